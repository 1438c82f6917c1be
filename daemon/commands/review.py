"""`cruxd review`: a person checks a random sample of verdicts, as in the paper's Section 3.2."""

import hashlib
import shlex
from collections import defaultdict
from itertools import zip_longest
from pathlib import Path

import click
from msgspec import Struct

from cruxd.daemon.commands.options import config_option, database_path, db_option
from cruxd.daemon.commands.verdict_words import RESOLUTIONS, event_time, in_words, rate
from cruxd.daemon.inbox import clock_of
from cruxd.daemon.lifecycle.overriding import Override, verdict_for
from cruxd.daemon.lifecycle.ruling import agree
from cruxd.daemon.terminal import counted, plain, say, say_fields, say_mode
from cruxd.state import articles, cruxes, meta, verdicts
from cruxd.state.cruxes import StoredCrux
from cruxd.state.database import Database
from cruxd.state.files import open_for_reading
from cruxd.state.records.benchmark import Resolution, Verdict
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import Instant, Now, format_day, format_time
from cruxd.state.records.world import Article


class _Case(Struct, frozen=True):
    crux: StoredCrux
    verdict: Verdict
    cited: list[Article]


class _Finding(Struct, frozen=True):
    case: _Case
    right: Verdict  # in the reviewer's eyes


@click.command()
@db_option
@config_option
@click.option(
    "--size",
    default=20,
    show_default=True,
    type=click.IntRange(1, 10_000),
    help="Verdicts to draw.",
)
@click.option("--seed", default=1, show_default=True, help="Chooses the sample.")
@click.option("--resolver", metavar="NAME", help="Only this resolver's verdicts.")
def review(
    db: Path | None, config: Path | None, size: int, seed: int, resolver: str | None
) -> None:
    """Check a random sample of verdicts by hand."""
    path = database_path(db, config)
    # Read at once: a snapshot held while a person thinks would keep the daemon's log growing.
    with open_for_reading(path) as database, database.transaction():
        population = verdicts.reviewable(database, resolver and plain(resolver))
        cases = [_case(database, crux_id) for crux_id in _sample(population, seed)[:size]]
        mode, now = meta.mode(database), clock_of(database)
    if not cases:
        raise UserError(
            f"{path} has no verdict by {resolver} to review; crux_scores names each one's resolver"
            if resolver
            else f"{path} has no verdict to review yet; wait for the first closing runs"
        )
    say_mode(mode)
    say(
        f"{len(cases):,} of {counted(len(population), 'verdict')}, drawn evenly from the models "
        f"with seed {seed}. Scores and authors are hidden. Search for yourself, too: the articles "
        "shown are only those that the resolver chose."
    )
    findings, skipped = [], 0
    try:
        for number, case in enumerate(cases, start=1):
            _show(case, f"{number} of {len(cases)}")
            if right := _ask(case, now):
                findings.append(_Finding(case, right))
            else:
                skipped += 1
    except click.Abort:  # what has been reviewed is still a random sample
        say()
    _print_agreement(findings, skipped)
    _print_overrides(findings, path, seed)


def _sample(population: list[tuple[str, int]], seed: int) -> list[int]:
    """Rounds of one crux from each model, so that any first few are balanced."""

    def lot(crux_id: int, purpose: str = "draw") -> bytes:
        return hashlib.sha256(f"{seed}/{purpose}/{crux_id}".encode()).digest()

    by_model = defaultdict(list)
    for model, crux_id in population:
        by_model[model].append(crux_id)
    rounds = zip_longest(*(sorted(ids, key=lot) for ids in by_model.values()))
    return [
        crux_id
        for drawn in rounds
        for crux_id in sorted(filter(None, drawn), key=lambda each: lot(each, "order"))
    ]


def _case(db: Database, crux_id: int) -> _Case:
    stored = verdicts.last_judged(db, crux_id)
    assert stored is not None
    cited = articles.get(db, (citation.article_id for citation in stored.verdict.citations))
    return _Case(cruxes.get(db, crux_id), stored.verdict, cited)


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


def _print_agreement(findings: list[_Finding], skipped: int) -> None:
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
    say("The paper has 92.6%, 96.9% and 95.7%, from about 20 cruxes a model.", "dim")


def _print_overrides(findings: list[_Finding], path: Path, seed: int) -> None:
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
        words += ["--reason", f"Found in a review with seed {seed}"]
        say(f'{shlex.join(words)} --author "$USER"')


def _agrees(finding: _Finding) -> bool:
    return agree(finding.right, finding.case.verdict)
