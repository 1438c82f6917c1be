"""`cruxd review`: a person checks a sample of verdicts, as in the paper's Section 3.2."""

import hashlib
import shlex
from collections import defaultdict
from itertools import zip_longest
from pathlib import Path
from typing import get_args

import click
from msgspec import Struct
from msgspec.structs import replace

from cruxd.cli.options import FILE, database_options
from cruxd.cli.review_answers import Order, ReviewAnswer, add_answer, read_answers
from cruxd.cli.verdict_text import RESOLUTIONS, event_time, in_words, rate
from cruxd.daemon.corrections.override import Override, verdict_for
from cruxd.daemon.lifecycle.resolution import agree
from cruxd.results.output.terminal import plain, say, say_fields, say_mode
from cruxd.results.output.wording import counted, time_or_none
from cruxd.state import articles, cruxes, meta, verdicts
from cruxd.state.cruxes import StoredCrux
from cruxd.state.database import Database
from cruxd.state.files import open_for_reading
from cruxd.state.records.benchmark import Resolution, Verdict
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import Instant, Now, format_day, format_time
from cruxd.state.records.world import Article
from cruxd.state.verdicts import Reviewable


class _Sampling(Struct, frozen=True):
    seed: int
    resolver: str | None
    order: Order


class _Case(Struct, frozen=True):
    crux: StoredCrux
    verdict_id: int
    verdict: Verdict
    cited: list[Article]


class _ReviewedCase(Struct, frozen=True):
    case: _Case
    right: Verdict  # in the reviewer's eyes


@click.command()
@database_options
@click.option(
    "--size",
    default=20,
    show_default=True,
    type=click.IntRange(1, 10_000),
    help="Draw this many.",
)
@click.option("--seed", default=1, show_default=True, help="Choose the sample by this number.")
@click.option(
    "--order",
    default="random",
    show_default=True,
    type=click.Choice(get_args(Order)),
    help="With influence, start with the windows whose oracle is largest.",
)
@click.option("--resolver", metavar="NAME", help="Draw only this resolver's verdicts.")
@click.option(
    "--answers",
    type=FILE,
    metavar="FILE",
    help="Save each answer here as JSON lines, and go on from those that it holds.",
)
def review(
    path: Path, size: int, seed: int, order: Order, resolver: str | None, answers: Path | None
) -> None:
    """Check a sample of verdicts yourself."""
    resolver = resolver and plain(resolver)
    sampling = _Sampling(seed, resolver, order)
    # Read at once: a snapshot held while a person thinks would keep the daemon's log growing.
    with open_for_reading(path) as database, database.transaction():
        population = verdicts.reviewable(database, resolver)
        done = _resumed(database, answers, sampling) if answers and population else {}
        left = [crux_id for crux_id in _sample(population, sampling) if crux_id not in done]
        cases = [_case(database, crux_id) for crux_id in left[: max(size - len(done), 0)]]
        mode, now = meta.mode(database), meta.clock_of(database)
    if not population:
        raise UserError(
            f"{path} has no verdict by {resolver} to review; crux_scores names each one's resolver"
            if resolver
            else f"{path} has no verdict to review yet; wait for the first closing runs"
        )
    total = len(done) + len(cases)
    say_mode(mode)
    chosen = f"drawn evenly from the models with seed {seed}"
    if order == "influence":
        chosen = "from the windows whose oracle is largest"
    say(
        f"{total:,} of {counted(len(population), 'verdict')}, {chosen}. Scores and authors are "
        "hidden. Search for yourself, too: the articles shown are only those that the resolver "
        "chose."
    )
    if not answers:
        say("Your answers will not be saved; --answers FILE keeps them.", "yellow")
    elif done:
        say(f"{plain(str(answers))} holds {counted(len(done), 'answer')} already.")
    try:
        for case in cases:
            _show(case, f"{len(done) + 1} of {total}")
            right = _ask(case, now)
            done[case.crux.id] = _ReviewedCase(case, right) if right else None
            if answers:
                add_answer(answers, _answer(case, right, mode, sampling))
    except click.Abort:  # what has been reviewed is still worth a report
        say()
    findings = [finding for finding in done.values() if finding]
    _print_agreement(findings, len(done) - len(findings), order)
    _print_overrides(findings, path, sampling)


def _answer(
    case: _Case, right: Verdict | None, mode: meta.Mode, sampling: _Sampling
) -> ReviewAnswer:
    verdict = case.verdict
    skipped = ReviewAnswer(
        mode=mode,
        seed=sampling.seed,
        only_resolver=sampling.resolver,
        order=sampling.order,
        crux_id=case.crux.id,
        verdict_id=case.verdict_id,
        question=case.crux.question or "",
        resolution=verdict.resolution,
        resolved_at=time_or_none(verdict.resolved_at),
        finding="skipped",
    )
    if right is None:
        return skipped
    fault = "wrong_time" if right.resolution == verdict.resolution else "wrong_label"
    return replace(
        skipped,
        finding="right" if agree(right, verdict) else fault,
        right_resolution=right.resolution,
        right_resolved_at=time_or_none(right.resolved_at),
    )


def _resumed(db: Database, path: Path, sampling: _Sampling) -> dict[int, _ReviewedCase | None]:
    """By crux, with None for a skip. Each is of the verdict that was shown, whatever came since."""
    done: dict[int, _ReviewedCase | None] = {}
    for answer in read_answers(path):
        if _Sampling(answer.seed, answer.only_resolver, answer.order) != sampling:
            only = f"--resolver {answer.only_resolver}" if answer.only_resolver else "no --resolver"
            raise UserError(
                f"{path} was begun with --seed {answer.seed}, --order {answer.order} and {only}; "
                "give the same, or choose another --answers"
            )
        shown = [v for v in verdicts.history(db, answer.crux_id) if v.id == answer.verdict_id]
        if not shown or (crux := cruxes.get(db, answer.crux_id)).question != answer.question:
            raise UserError(f"{path} is a review of another database; choose another --answers")
        at = event_time(answer.right_resolved_at) if answer.right_resolved_at else None
        right = Verdict(resolution=answer.right_resolution, resolved_at=at)
        finding = _ReviewedCase(_Case(crux, shown[0].id, shown[0].verdict, []), right)
        done[crux.id] = None if answer.finding == "skipped" else finding
    return done


def _sample(population: list[Reviewable], sampling: _Sampling) -> list[int]:
    """The cruxes in order. At random, it is rounds of one from each model, to keep them even."""

    def sort_key(crux_id: int, purpose: str = "draw") -> bytes:
        return hashlib.sha256(f"{sampling.seed}/{purpose}/{crux_id}".encode()).digest()

    if sampling.order == "influence":  # shuffled within a window, or its order would name authors
        ranked = sorted(population, key=lambda each: (-each.oracle_kl, sort_key(each.crux_id)))
        return [each.crux_id for each in ranked]
    by_model = defaultdict(list)
    for each in population:
        by_model[each.model].append(each.crux_id)
    rounds = zip_longest(*(sorted(ids, key=sort_key) for ids in by_model.values()))
    return [
        crux_id
        for drawn in rounds
        for crux_id in sorted(filter(None, drawn), key=lambda each: sort_key(each, "order"))
    ]


def _case(db: Database, crux_id: int) -> _Case:
    stored = verdicts.last_judged(db, crux_id)
    assert stored is not None
    cited = articles.get(db, (citation.article_id for citation in stored.verdict.citations))
    return _Case(cruxes.get(db, crux_id), stored.id, stored.verdict, cited)


def _show(case: _Case, heading: str) -> None:
    crux, verdict = case.crux.anonymous(), case.verdict
    evidence = [
        (
            "Evidence",
            f'"{plain(citation.quote)}"\n{plain(article.source)}, '
            f"{format_time(article.public_at)}: {plain(article.url)}",
        )
        for citation, article in zip(verdict.citations, case.cited, strict=True)
    ]
    say()
    say(heading, "bold")
    say_fields(
        (
            ("Question", plain(crux.question)),
            ("Criteria", plain(crux.criteria)),
            ("Period", f"{format_day(crux.start)} through {format_time(crux.deadline)}"),
            ("Verdict", in_words(verdict)),
            ("Reason", plain(verdict.reason)),
            *evidence,
        )
    )


def _ask(case: _Case, now: Now) -> Verdict | None:
    """The right verdict, or None for a skip."""
    verdict = case.verdict
    match _choose("Is the label right?", "yes", "no", "skip", "quit"):
        case "quit":
            raise click.Abort
        case "skip":
            return None
        case "no":
            others = [word for word, label in RESOLUTIONS.items() if label != verdict.resolution]
            return _corrected(case, RESOLUTIONS[_choose("The right label?", *others)], now)
    if verdict.resolution is None or _choose("Is the time right?", "yes", "no") == "yes":
        return verdict
    return _corrected(case, verdict.resolution, now)


def _choose(question: str, *choices: str) -> str:
    def chosen(answer: str) -> str:
        for choice in choices:
            if choice.startswith(answer.strip().lower() or "?"):
                return choice
        raise click.UsageError(f"answer {', '.join(choices)}, or a first letter")

    return str(click.prompt(f"{question} ({', '.join(choices)})", value_proc=chosen))


def _corrected(case: _Case, label: Resolution | None, now: Now) -> Verdict:
    while True:
        try:
            at: Instant | None = None
            if label:
                hint = 'UTC, or "deadline"' if label == "No" else "UTC"
                answer = click.prompt(f"The right time ({hint})").strip()
                at = None if (label, answer.lower()) == ("No", "deadline") else event_time(answer)
            request = Override(crux_id=case.crux.id, resolution=label, at=at)
            return verdict_for(request, case.crux, now())
        except UserError as error:
            say(plain(str(error)), "yellow")


def _print_agreement(findings: list[_ReviewedCase], skipped: int, order: Order) -> None:
    labelled = [f for f in findings if f.right.resolution == f.case.verdict.resolution]
    timed = [f for f in labelled if f.right.resolution]
    say()
    say_fields(
        (
            ("Reviewed", f"{len(findings):,}" + (f", and {skipped:,} skipped" if skipped else "")),
            ("Agreement", rate(sum(map(_agrees, findings)), len(findings))),
            ("Right label", rate(len(labelled), len(findings))),
            ("Of those, right time", rate(sum(map(_agrees, timed)), len(timed))),
        )
    )
    if order == "random":
        say("The paper has 92.6%, 96.9% and 95.7%, from about 20 cruxes a model.", "dim")
    else:
        say("This is no random sample, so these rates say nothing of other verdicts.", "yellow")


def _print_overrides(findings: list[_ReviewedCase], path: Path, sampling: _Sampling) -> None:
    how = f"with seed {sampling.seed}" if sampling.order == "random" else "by influence"
    wrong = [finding for finding in findings if not _agrees(finding)]
    if wrong:
        say()
        say("Nothing has been changed. To make the corrections, add your sources to the reasons:")
    for finding in wrong:
        right = finding.right
        words = ["cruxd", "override", str(finding.case.crux.id), "--db", str(path)]
        words += ["--resolution", (right.resolution or "unresolvable").lower()]
        if right.resolved_at is not None:
            words += ["--at", format_time(right.resolved_at)]
        words += ["--reason", f"Found in a review {how}"]
        say(f'{shlex.join(words)} --author "$USER"')


def _agrees(finding: _ReviewedCase) -> bool:
    return agree(finding.right, finding.case.verdict)
