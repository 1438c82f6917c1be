"""`cruxd backtest`: a new model, on the recorded windows that opened after its cutoff."""

import asyncio
import signal
import sys
import tempfile
from collections.abc import Awaitable
from contextlib import ExitStack, suppress
from pathlib import Path

import click

from cruxd.cli import options
from cruxd.cli.board_text import print_board
from cruxd.daemon.config.load import find_config, load_config
from cruxd.daemon.config.settings import Config
from cruxd.daemon.runtime import logs
from cruxd.daemon.services.budget import covers
from cruxd.daemon.services.roster import Roster
from cruxd.offline.backtest import file, plan
from cruxd.offline.backtest.run import run
from cruxd.results.output import wording
from cruxd.results.output.terminal import plain, say, say_mode
from cruxd.results.output.wording import counted
from cruxd.state import backtests, windows
from cruxd.state.files import open_for_reading, open_for_writing
from cruxd.state.records.clock import system_time
from cruxd.state.records.errors import UserError
from cruxd.state.spending import Cost


@click.command("backtest")
@click.argument("tape", metavar="[TAPE]", type=options.PATH, required=False)
@click.option("--db", type=options.PATH, help="Read this run, and not the configuration's.")
@options.config_option
@click.option(
    "--model",
    "names",
    metavar="NAME",
    multiple=True,
    required=True,
    help="Test this entry of [[models]]. Repeat it to compare several, such as two prompts.",
)
@click.option("--out", type=options.FILE, help="Write this database, or go on with it.")
@click.option("--dry-run", is_flag=True, help="Give the windows, cost and time, and call nothing.")
def backtest(
    tape: Path | None,
    db: Path | None,
    config: Path | None,
    names: tuple[str, ...],
    out: Path | None,
    dry_run: bool,
) -> None:
    """Test a model on windows that have already ended.

    The windows are those of TAPE, or of a run, that opened after the model's knowledge_cutoff.
    """
    if tape and db:
        raise UserError("a tape and --db do not go together; give one")
    if not (out or dry_run):
        raise UserError("name the database to write with --out, or give --dry-run")
    whole = load_config(find_config(config))
    settings, source = plan.settings_for(whole, names), tape or db or whole.database_path
    roster = Roster(settings, needs_keys=not dry_run)
    for table in () if dry_run else settings.searches().values():
        table.key()
    with ExitStack() as stack:
        if resuming := out and out.exists() and out:
            file.check_unfinished(resuming, settings, source)
        elif source.is_dir():
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="cruxd-"))
            source = file.played(source, Path(folder, "tape.db"), whole)
        with open_for_reading(resuming or source) as database, database.transaction():
            file.check_judges(database, settings)
            planned = plan.plan(database, settings, roster, resuming=bool(resuming))
            spent = backtests.own_spending(database) if resuming else Cost()
        _say_plan(planned, settings, spent, dry_run)
        if dry_run or out is None:
            return
        if not resuming:
            file.create(source, out, settings)
    _run(out, settings, planned)


def _say_plan(planned: plan.BacktestPlan, settings: Config, spent: Cost, dry_run: bool) -> None:
    say_mode("backtest")
    for model in settings.models_in("generator"):
        say(f"The stated knowledge cutoff of {model.name} is {model.knowledge_cutoff}.")
    cost, limits = planned.cost, settings.budget
    basis = "the run's own calls" if cost.measured else "guesses at the calls' sizes"
    cruxes = counted(planned.cruxes, "crux", "cruxes")
    say(f"To do: {counted(planned.windows, 'window')}, with {cruxes}.")
    say(f"Cost: about {wording.money_and_calls(cost.total, cost.unpriced)}, from {basis}.")
    pace = "a higher `concurrency` shortens it"
    if planned.waits_for_searches:
        pace = "most of it is the pause between searches"
    say(f"Time: roughly {wording.duration(planned.seconds)}; {pace}.")
    if not covers(limits, Cost(limits.dollars or 0, limits.calls or 0) - spent, cost.total):
        say("That is more than [budget] allows, so the back-test may stop short.", "yellow")
    for caution in planned.cautions:
        say(caution, "yellow")
    say("This was a dry run: nothing was called or written." if dry_run else "")


def _run(out: Path, settings: Config, planned: plan.BacktestPlan) -> None:
    logs.configure(system_time, "backtest")
    with open_for_writing(out, "backtest") as db:
        total, each = len(windows.every(db)), planned.cost.total * (1 / planned.windows)
        with logs.progress(0, total, lambda done: f"{done:,} of {total:,} windows") as reached:
            work = run(db, file.named_as_stored(db, settings), each, reached)
            why = asyncio.run(_until_stopped(work))
        print_board(db)
        spent, left = backtests.own_spending(db), len(windows.unfinished(db))
    unpriced = planned.cost.unpriced
    say(f"The back-test has spent {wording.money_and_calls(spent, unpriced)}.")
    if left:
        message = f"{counted(left, 'window')} left undecided, and ranked for no model: {why}"
        click.echo(f"cruxd: {plain(message)}; the same command goes on from here", err=True)
        sys.exit(1)


async def _until_stopped(work: Awaitable[str | None]) -> str | None:
    """The first SIGTERM or Ctrl-C lets the calls in flight end. A second does not wait."""
    task = asyncio.ensure_future(work)

    def stop() -> None:
        if task.cancelling():
            raise KeyboardInterrupt
        task.cancel()
        click.echo("cruxd: waiting for the replies being paid for; Ctrl-C drops them", err=True)

    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(RuntimeError):  # only the main thread gets signals
            asyncio.get_running_loop().add_signal_handler(number, stop)
    try:
        return await task
    except asyncio.CancelledError:
        raise click.Abort from None
