"""`cruxd override` and `cruxd re-resolve`: an operator's corrections."""

import asyncio
from collections import Counter
from functools import partial
from pathlib import Path
from typing import get_args

import click
import structlog
from msgspec.structs import replace

from cruxd.cli import options
from cruxd.cli.paid_work import run_or_follow, while_daemon_runs
from cruxd.cli.verdict_text import RESOLUTIONS, event_time, in_words, rate
from cruxd.daemon.app import inbox_loop, open_context
from cruxd.daemon.config.load import find_config, load_config
from cruxd.daemon.config.settings import Config
from cruxd.daemon.corrections.comparison import (
    BoardPosition,
    RerunComparison,
    VerdictChange,
    compare,
)
from cruxd.daemon.corrections.override import NamedRule, Overridden, Override, apply_override
from cruxd.daemon.corrections.re_resolve import (
    Reruns,
    Started,
    StartRerun,
    StopRerun,
    check_resolver,
    mark_stopped,
)
from cruxd.daemon.runtime import inbox, logs
from cruxd.daemon.runtime.loops import Loop, Service
from cruxd.daemon.services.models import Models
from cruxd.daemon.services.roster import GuestRoster
from cruxd.results.caveats import caveats
from cruxd.results.output.table_formats import print_caveats
from cruxd.results.output.terminal import plain, say, say_fields, say_mode, say_table
from cruxd.results.output.wording import counted, estimate, figure, spent
from cruxd.results.window_scores import pivot_of
from cruxd.state import cruxes, meta, reruns, schedule, scores, spending, windows
from cruxd.state.database import Database
from cruxd.state.files import open_for_reading, open_for_writing
from cruxd.state.records.benchmark import Failure
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import Instant
from cruxd.state.reruns import Rerun

log = structlog.get_logger()

_LONGEST = {"--author": 100, "--reason": 2_000}
_CHANGES_SHOWN = 20
_PROGRESS_SECONDS = 10


@click.command()
@options.crux_argument
@options.market_option
@options.model_option
@options.start_option
@options.sample_option
@click.option(
    "--resolution",
    required=True,
    type=click.Choice(RESOLUTIONS, case_sensitive=False),
    help="Put this verdict in force.",
)
@click.option(
    "--at",
    metavar="TIME",
    help="Give the time when it became public. A No defaults to the deadline.",
)
@click.option(
    "--rule",
    type=click.Choice(get_args(NamedRule)),
    help="Mark a Yes that no event made: a state held at --at, or nothing happened in time.",
)
@click.option("--failure", type=click.Choice(get_args(Failure)), help="Say why it is unresolvable.")
@click.option("--author", required=True, metavar="NAME", help="Say who makes the correction.")
@click.option("--reason", required=True, help="Say why, with a source if there is one.")
@options.database_options
def override(
    crux_id: int | None,
    market: str | None,
    model: str | None,
    window_start: Instant | None,
    sample: int | None,
    resolution: str,
    at: str | None,
    rule: NamedRule | None,
    failure: Failure | None,
    author: str,
    reason: str,
    path: Path,
) -> None:
    """Correct one verdict, and score its crux again."""
    if crux_id is None and not (market and model):
        raise UserError("no crux is named; give its number, or --market and --model")
    with open_for_reading(path) as database:
        found = options.find_cruxes(database, crux_id, market, model, window_start, sample)
        logs.configure(meta.clock_of(database), meta.mode(database))
    if len(found) > 1:
        numbers = ", ".join(str(crux.id) for crux in found[:10])
        option = "--window-start" if found[0].window_id != found[-1].window_id else "--sample"
        raise UserError(f"several cruxes match ({numbers}); give one's number, or {option}")
    request = Override(
        crux_id=found[0].id,
        resolution=RESOLUTIONS[resolution],
        at=None if at is None else event_time(at),
        rule=rule,
        failure=failure,
        author=_words("--author", author),
        reason=_words("--reason", reason),
    )
    result = inbox.submit(path, request, Overridden, apply_override)
    with open_for_reading(path) as database, database.transaction():
        _print_override(database, request.crux_id, result)


def _words(option: str, text: str) -> str:
    if not 0 < len(line := plain(text)) <= _LONGEST[option]:
        raise UserError(f"{option} is kept on record; give 1 to {_LONGEST[option]:,} characters")
    return line


def _print_override(db: Database, crux_id: int, result: Overridden) -> None:
    crux = cruxes.get(db, crux_id)
    window = windows.get(db, crux.window_id)
    say_mode(meta.mode(db))
    print_caveats(caveats(db, crux.board, provisional=True))
    say_fields(
        (
            (f"Crux {crux.id}", plain(f"{crux.model}: {crux.question}")),
            ("Was", f"{in_words(result.before)}; score {figure(result.kl_before)}"),
            ("Now", f"{in_words(result.after)}; score {figure(result.kl_after)}"),
        )
    )
    if crux.status == "invalid":
        say("That time is at or before the seal, so the crux is invalid and counts 0.")
    if window.status == "final":
        say("Its window is final, so the scoreboard has been ranked again.")
    elif window.void_reason == "resolver_outage":
        say("Its window is void (resolver_outage); `cruxd re-resolve` can lift that.")
    elif window.status == "void":
        say(f"Its window is void ({window.void_reason}), so no board changes.")
    else:
        say(f"Its window is {window.status}, so the score is provisional.")
    was = result.before
    moved = was and was.resolved_at not in (None, result.after.resolved_at)
    if was and moved and not was.at_deadline:
        times = scores.resolution_times(db, window.id)
        if twins := [str(other) for other, at in times.items() if at == was.resolved_at]:
            say(f"These cruxes of the window still have the old time: {', '.join(twins)}.")


@click.command("re-resolve")
@click.option("--resolver", required=True, metavar="NAME", help="Ask this resolver.")
@click.option("--since", type=options.TIME, help="Use windows that opened at or after this.")
@click.option("--dry-run", is_flag=True, help="Change no verdict. It still calls the resolver.")
@options.db_option
@options.config_option
def re_resolve(
    resolver: str, since: Instant | None, dry_run: bool, db: Path | None, config: Path | None
) -> None:
    """Resolve cruxes again with another resolver."""
    path = options.database_path(db, config)
    request = StartRerun(resolver=plain(resolver), since=since or 0, dry_run=dry_run)
    with open_for_reading(path) as database:
        logs.configure(meta.clock_of(database), meta.mode(database))

    def here() -> int:
        settings = load_config(find_config(config))
        check_resolver(settings, request.resolver)
        with open_for_writing(path) as database:
            return asyncio.run(_run_here(database, settings, request))

    def cancel(started: Started) -> None:
        inbox.submit(path, StopRerun(rerun_id=started.rerun_id), bool, mark_stopped)

    rerun_id = run_or_follow(path, request, Started, here, partial(_follow, path, request), cancel)
    with open_for_reading(path) as database, database.transaction():
        rerun = reruns.get(database, rerun_id)
        found = compare(database, rerun, meta.now(database))
        _print_comparison(database, rerun, found)
    if found.left:
        raise SystemExit(1)


def _follow(path: Path, request: StartRerun, started: Started, _: int) -> int:
    with open_for_reading(path) as db:
        _print_start(db, request, started)
    for progress_due in while_daemon_runs(path, _PROGRESS_SECONDS):
        with open_for_reading(path) as db:
            rerun = reruns.get(db, started.rerun_id)
        if rerun.finished_at is not None:
            return rerun.id
        if progress_due:
            log.info("rerun_progress", windows_left=rerun.windows_left)
    raise UserError(
        "the daemon has stopped; it goes on with the re-resolve when it starts, "
        "or repeat this command to go on now"
    )


async def _run_here(db: Database, config: Config, request: StartRerun) -> int:
    judges = (m for m in config.models if m.name == request.resolver or "verifier" in m.roles)
    config = replace(config, models=tuple(judges))
    if meta.mode(db) == "replay":  # the tape's news alone, as in the replay itself
        config = config.without_outside_search()
    now = meta.clock_of(db)
    async with open_context(Models(db, config, GuestRoster(config), now)) as ctx:
        if meta.mode(db) != "live":
            schedule.hasten_kinds(db, "model")  # on a stopped clock, a rest would never end
        if abandoned := reruns.unfinished(db):
            mark_stopped(db, StopRerun(rerun_id=abandoned.id), now())
        rerunning = Reruns(ctx)
        started = rerunning.start(db, request, now())

        async def tell_progress() -> None:
            log.info("rerun_progress", windows_left=reruns.get(db, started.rerun_id).windows_left)

        # This may take hours, so other commands are served too.
        loops = [inbox_loop(ctx, rerunning), Loop("progress", tell_progress, _PROGRESS_SECONDS)]
        serving = asyncio.create_task(Service(loops, ctx.jobs).run())
        try:
            _print_start(db, request, started)
            await rerunning.tick()
            await ctx.jobs.drain()
        finally:
            serving.cancel()
            mark_stopped(db, StopRerun(rerun_id=started.rerun_id), now())
    return started.rerun_id


def _print_start(db: Database, request: StartRerun, started: Started) -> None:
    say_mode(meta.mode(db))
    if started.to_ask:
        say(
            f"Asking {request.resolver} about {counted(started.to_ask, 'crux', 'cruxes')} in "
            f"{counted(started.windows, 'window')}: about {started.cost.calls:,.0f} calls, "
            f"for {estimate(started.cost.dollars, started.priced)}. Ctrl-C stops it."
        )
        if request.dry_run:
            say("A dry run spends as much as a real one, which then reuses its answers for free.")
    elif started.windows:
        say(f"Using the answers that {request.resolver} has already given.")
    else:
        say(f"No verdict is left for {request.resolver} to resolve again.")


def _print_comparison(db: Database, rerun: Rerun, found: RerunComparison) -> None:
    if found.windows:
        _print_agreement(found)
        _print_changes([each for each in found.verdicts if not _same_hour(each)])
        for board, after in found.after.items():
            print_caveats(caveats(db, board))
            _print_ranks(board, found.before.get(board, {}), after)
    say()
    say(spent(spending.bills_for(db, "re-resolve", rerun.after_call)))
    if rerun.dry_run:
        say("Dry run: no verdict, score or window was changed.")
    if rerun.stopped_by:
        say(f"Stopped early: {plain(rerun.stopped_by)}.")
    if found.left:
        say(f"Left unchanged: {counted(len(found.left), 'window')}. Repeat the command to go on.")
        causes = Counter(error for error in found.left.values() if error)
        for cause, count in causes.most_common(5):
            say(f"  {counted(count, 'window')}: {plain(cause)}")


def _print_agreement(found: RerunComparison) -> None:
    pairs = [each for each in found.verdicts if each.before]
    same = [c for c in pairs if c.before and c.before.resolution == c.after.resolution]
    say()
    say_fields(
        (
            ("Windows", f"{found.windows:,}"),
            ("Voids lifted", found.lifted or None),
            ("First verdicts", len(found.verdicts) - len(pairs) or None),
            ("Same label", rate(len(same), len(pairs))),
            ("Same label and hour", rate(sum(map(_same_hour, pairs)), len(pairs))),
        )
    )


def _same_hour(change: VerdictChange) -> bool:
    """Tell whether the label and the pivot are unchanged, and so the score."""
    if change.before is None:
        return False
    before, after = (
        (verdict.resolution, verdict.resolved_at and pivot_of(verdict.resolved_at))
        for verdict in (change.before, change.after)
    )
    return before == after


def _print_changes(changes: list[VerdictChange]) -> None:
    if changes:
        say()
        rows = (
            (c.crux_id, in_words(c.before), in_words(c.after)) for c in changes[:_CHANGES_SHOWN]
        )
        say_table(("crux", "before", "after"), rows, left=3)
    if len(changes) > _CHANGES_SHOWN:
        say(f"and {len(changes) - _CHANGES_SHOWN:,} more")


def _print_ranks(
    board: str, before: dict[str, BoardPosition], after: dict[str, BoardPosition]
) -> None:
    say()
    moved = sum(model in before and before[model].rank != after[model].rank for model in after)
    say(f"The {board} board: {counted(moved, 'change')} of rank", "bold")
    rows = []
    for model, place in after.items():
        was = before.get(model)
        voi = figure(was.voi_kl if was else None), figure(place.voi_kl)
        rows.append((model, was.rank if was else None, place.rank, *voi))
    say_table(("model", "rank before", "rank after", "VOI before", "VOI after"), rows)
