"""`cruxd explain`: one score, from the prompt to the prices."""

import json
from collections.abc import Iterator
from pathlib import Path

import click

from cruxd.cli import options
from cruxd.cli.score_text import explain_score
from cruxd.results.caveats import caveats
from cruxd.results.output.table_formats import print_caveats
from cruxd.results.output.terminal import plain, say, say_fields, say_heading, say_mode, say_quoted
from cruxd.results.output.wording import counted, figure
from cruxd.state import (
    activity,
    articles,
    calls,
    cruxes,
    deliveries,
    meta,
    repairs,
    scores,
    verdicts,
    windows,
)
from cruxd.state.cruxes import StoredCrux
from cruxd.state.database import Database
from cruxd.state.files import open_for_reading
from cruxd.state.records.benchmark import Window
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import Instant, format_day, format_time
from cruxd.state.verdicts import StoredVerdict

_MATCHES_NAMED = 5
# Where the providers' formats keep a prompt's words, with the instructions first.
_PROMPT_KEYS = (
    *("system", "systemInstruction", "instructions", "messages", "input", "contents"),
    *("content", "parts", "text"),
)
_FLAGS = {
    "restates_market": "it asks the market's own question",
    "asks_price": "it asks about the market's price",
    "early_prior": "its prior includes an hour before the seal",
}
_VOID_REASONS = {
    "market_closed": "the market closed before the window was final",
    "price_gap": "too many hours in a row have no price",
    "resolver_outage": "the resolver or the news failed for too long",
}
_BASES = {
    "report": "reports that followed the crux's subject",
    "page": "a page that the crux names",
    "search": "an outside search that answered, and found no such event",
}
_STAGES = {
    "interim": "on the news as it came",
    "closing": "in the closing run",
    "verifier": "as the verifier",
    "recorded": "as recorded",
    "override": "as an operator's override",
    "re-resolve": "on resolving again",
}


@click.command()
@options.crux_argument
@options.database_options
@options.market_option
@options.model_option
@options.start_option
@options.sample_option
def explain(
    path: Path,
    crux_id: int | None,
    market: str | None,
    model: str | None,
    window_start: Instant | None,
    sample: int | None,
) -> None:
    """Show how one score came about, from prompt to prices.

    CRUX is a crux_id from the crux_scores view. With no crux named, it shows the best score.
    """
    with open_for_reading(path) as database, database.transaction():
        if (crux_id, market, model, window_start, sample) == (None,) * 5:
            crux_id = activity.best_crux(database)
            if crux_id is None:
                raise UserError(f"{database.path} holds no crux yet; `cruxd status` says why")
        crux = _only(options.find_cruxes(database, crux_id, market, model, window_start, sample))
        window = windows.get(database, crux.window_id)
        history = verdicts.history(database, crux.id)
        say_mode(meta.mode(database))
        print_caveats(caveats(database, crux.board, provisional=window.status != "final"))
        say(f"Crux {crux.id}, by {plain(crux.model)}", "bold")
        say(plain(_outcome(database, crux, history)))
        say(_standing(window))
        _say_samples(database, crux)
        if (feeds_only := scores.is_feeds_only(database, crux.id)) is not None:
            say(f"It was judged {'on feeds only' if feeds_only else 'with an outside search'}.")
        _say_window(database, window, crux)
        _say_exchange(database, crux)
        if crux.sealed_at is not None:
            _say_seal(database, crux, crux.sealed_at)
        if history:
            _say_verdicts(database, history)
        explain_score(database, window, crux, history[-1].verdict.resolved_at if history else None)


def _say_samples(db: Database, crux: StoredCrux) -> None:
    own = [each for each in cruxes.of_window(db, crux.window_id) if each.model == crux.model]
    if len(own) > 1:
        say(
            f"It is sample {crux.sample} of cruxes {', '.join(str(each.id) for each in own)}. "
            "The model's score here is their mean, less any that were missed."
        )


def _only(found: list[StoredCrux]) -> StoredCrux:
    if len(found) == 1:
        return found[0]
    named = "; ".join(
        f"{crux.id} is {crux.model} on {crux.market_id} from {format_day(crux.start)}"
        + f", sample {crux.sample}" * (crux.sample > 1)
        for crux in found[-_MATCHES_NAMED:]
    )
    raise UserError(
        f"{len(found):,} cruxes match; give one's number, or all of --market, --model, "
        f"--window-start and any --sample ({named})"
    )


def _outcome(db: Database, crux: StoredCrux, history: list[StoredVerdict]) -> str:
    if crux.status == "resolved":
        verdict = history[-1].verdict
        kl = scores.of_window(db, crux.window_id).get(crux.id, scores.CruxScore()).kl
        at = format_time(verdict.resolved_at or 0)
        return f"Resolved {verdict.resolution} at {at}; scores {figure(kl)} bits."
    fault = crux.fault or "its event came at or before the seal"
    return {
        "asking": "Asking: the model has not answered yet.",
        "open": "Open: no verdict yet. Until there is one it counts 0 in the provisional scores.",
        "unresolvable": "Unresolvable: it could not be settled, so it scores 0.",
        "invalid": f"Invalid, so it scores 0: {fault}.",
        "missed": "Missed: no reply came in time. It is left out of the model's mean.",
    }[crux.status]


def _standing(window: Window) -> str:
    if window.void_reason:
        return (
            f"Its window is void ({window.void_reason}): {_VOID_REASONS[window.void_reason]}. "
            "Nothing in it is ranked, for any model."
        )
    if window.status == "final":
        return "Its window is final."
    final_at = format_time(window.rules.final_at(window.end))
    return f"Provisional: its window is {window.status}, and is not ranked before {final_at}."


def _say_window(db: Database, window: Window, crux: StoredCrux) -> None:
    say_heading(f"Window {window.id}")
    say_fields(
        [
            ("Market", plain(f"{window.market_id}: {window.question}")),
            ("Outcomes", plain(", ".join(each.label for each in window.alternatives))),
            ("Planned end", window.planned_end and format_time(window.planned_end)),
            ("Runs", f"{format_time(window.start)} to {format_time(window.end)}"),
            ("Board", crux.board),
        ]
    )
    brief = windows.brief(db, window.id)
    say_heading(f"Brief: {counted(len(brief), 'article')}")
    for article in brief:
        say(f"  {format_time(article.seen_at)}  {plain(f'{article.title} ({article.source})')}")


def _say_exchange(db: Database, crux: StoredCrux) -> None:
    call = calls.generator_reply(db, crux.id)
    if call is None:
        if crux.sealed_at is not None and deliveries.awaited(db, crux.id) is None:
            say("\nThe answer was recorded elsewhere, so there is no prompt or reply to show.")
        return
    say_heading(f"Prompt (template {call.template}, {call.digest[:12]})")
    say_quoted(_prompt(call.request))
    served = f"from {call.served_model} " if call.served_model else ""
    late = ", too late to count" if crux.status == "missed" else ""
    say_heading(f"Reply {served}at {format_time(call.finished_at)} ({call.finish_reason}{late})")
    say_quoted(call.text)


def _prompt(request: str) -> str:
    try:
        return "\n\n".join(_words(json.loads(request))) or request
    except ValueError:
        return request


def _words(part: object) -> Iterator[str]:
    if isinstance(part, str):
        yield part
    elif isinstance(part, list):
        for item in part:
            yield from _words(item)
    elif isinstance(part, dict):
        for key in _PROMPT_KEYS:
            yield from _words(part.get(key))


def _say_seal(db: Database, crux: StoredCrux, sealed_at: Instant) -> None:
    score = scores.of_window(db, crux.window_id).get(crux.id)
    flags = [*crux.flags, *(["early_prior"] if score and score.early_prior else [])]
    flagged = "; ".join(f"{flag}: {_FLAGS[flag]}" if flag in _FLAGS else flag for flag in flags)
    say_heading(f"Sealed at {format_time(sealed_at)}")
    say_fields(
        [
            ("Question", plain(crux.question or "")),
            ("Criteria", plain(crux.criteria or "")),
            ("Deadline", crux.deadline and format_time(crux.deadline)),
            ("Unusable", crux.fault),
            ("Repaired", repairs.of_crux(db, crux.id)),
            ("Flags", f"{flagged}. It counts 0 in the audited mean." if flags else "none"),
        ]
    )


def _say_verdicts(db: Database, history: list[StoredVerdict]) -> None:
    for number, stored in enumerate(history, start=1):
        verdict = stored.verdict
        standing = "in force" if stored is history[-1] else "superseded"
        say_heading(f"Verdict {number} of {len(history)}, {standing}")
        found = "Unresolvable"
        if verdict.resolved_at is not None:
            found = f"{verdict.resolution} at {format_time(verdict.resolved_at)}"
        notes = ", ".join(filter(None, (verdict.rule, verdict.precision, verdict.failure)))
        how = _STAGES.get(stored.stage, stored.stage)
        say_fields(
            [
                ("Finding", f"{found} ({notes})" if notes else found),
                ("Rests on", verdict.basis and _BASES[verdict.basis]),
                ("By", plain(f"{stored.author}, {how}, at {format_time(stored.made_at)}")),
                ("Reason", plain(verdict.reason)),
            ]
        )
        for citation in verdict.citations:
            for article in articles.get(db, [citation.article_id]):
                say_quoted(citation.quote)
                seen = f"first seen {format_time(article.seen_at)}"
                say(f"    {plain(f'{article.source}, {seen}, {article.url}')}", "dim")
