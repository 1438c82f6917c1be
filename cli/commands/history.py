"""`cruxd history`: a tape from Polymarket's past, so that a first board need not wait a month."""

import asyncio
import shlex
from pathlib import Path

import click

from cruxd.cli.options import PATH, TIME, config_option
from cruxd.daemon.config.load import find_config, load_config
from cruxd.daemon.runtime import logs
from cruxd.offline.history import build, check_dates, last_day
from cruxd.offline.history_source import dated_searches
from cruxd.results.output.terminal import say, say_table
from cruxd.results.output.wording import counted
from cruxd.state.records.clock import system_time
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import DAY, Instant


@click.command()
@click.option(
    "--from", "since", metavar="DATE", type=TIME, required=True, help="Start on this day."
)
@click.option(
    "--to", "until", metavar="DATE", type=TIME, required=True, help="Stop before this day."
)
@click.option("--out", metavar="TAPE", type=PATH, required=True, help="Write this new folder.")
@config_option
@click.option(
    "--hindsight",
    is_flag=True,
    help="Add the paper's filters: resolved markets only, one window each, ended before closure.",
)
def history(
    since: Instant, until: Instant, out: Path, config: Path | None, hindsight: bool
) -> None:
    """Build a tape of windows from Polymarket's past.

    If it stops, run the same command again to go on.
    """
    settings = load_config(find_config(config))
    check_dates(settings, since, until, system_time())
    for table in dated_searches(settings):
        table.key()  # a missing one is reported before anything is written
    with logs.progress(since, min(until, last_day(settings, system_time()) + DAY)) as reached:
        work = build(
            out, settings, since, until, system_time, hindsight=hindsight, progress=reached
        )
        try:
            made = asyncio.run(work)
        except OutsideError as error:
            raise OutsideError(f"{error}; run the same command again to go on") from None
    say_table(("markets tried", "times"), ((name, f"{n:,}") for name, n in made.tried.items()))
    windows, searches = counted(made.windows, "window"), " and ".join(made.searches)
    say(f"Wrote {out}: {windows}, {made.first_day} to {made.last_day}, briefs from {searches}.")
    for reason, count in made.void.items():
        say(f"Void for {reason}: {counted(count, 'window')}.")
    if made.blind_hours:
        say(f"Marked blind, since Polymarket lacks them: {counted(made.blind_hours, 'hour')}.")
    for note in made.notes:
        say(note, "yellow")
    if not (settings.asknews or settings.exa or settings.gdelt):
        say("Add [gdelt] or [exa] to the configuration, or a back-test can settle no crux.")
    given = ["--config", str(config)] if config else []
    command = shlex.join(["cruxd", "backtest", str(out), *given])
    say(f"Next: {command} --model NAME --out first.db", "dim")
