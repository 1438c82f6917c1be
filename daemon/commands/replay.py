"""`cruxd replay`: a recorded stretch of the world, through the real lifecycle."""

import asyncio
from pathlib import Path

import click

from cruxd.daemon import logs
from cruxd.daemon import replay as player
from cruxd.daemon.clock import VirtualClock
from cruxd.daemon.commands.options import FILE, TIME
from cruxd.daemon.commands.scoreboard import print_board
from cruxd.daemon.config.load import load_config
from cruxd.daemon.lifecycle.recorded import check_script
from cruxd.daemon.roster import Roster
from cruxd.daemon.terminal import counted, say
from cruxd.state.files import open_for_writing
from cruxd.state.records.times import Instant
from cruxd.streams.tapes.reader import read_tape


@click.command()
@click.argument("folder", metavar="TAPE", type=click.Path(path_type=Path))
@click.option("--db", type=FILE, required=True, help="The database to write.")
@click.option("--config", type=FILE, help="Settings and models. Without it, no model is called.")
@click.option("--until", type=TIME, help="Stop at this time. Run again to go on from there.")
def replay(folder: Path, db: Path, config: Path | None, until: Instant | None) -> None:
    """Play a tape on a virtual clock."""
    settings = load_config(config)
    roster = Roster(settings)
    tape = read_tape(folder)
    check_script(tape, settings)
    first, last = player.span(tape, until)
    clock = VirtualClock(first)
    logs.configure(clock, "replay")
    with open_for_writing(db, "replay") as database:
        with logs.progress(first, last) as reached:
            asyncio.run(player.replay(database, tape, settings, roster, clock, last, reached))
        print_board(database)
    if tape.skipped:
        say(f"Skipped {counted(tape.skipped, 'malformed row')} of the tape; the log has the lines.")
