"""`cruxd replay`: a recorded stretch of the world, through the real lifecycle."""

import asyncio
from pathlib import Path

import click

from cruxd.cli.board_text import print_board
from cruxd.cli.options import FILE, PATH, TIME
from cruxd.daemon.config.load import load_config
from cruxd.daemon.runtime import logs
from cruxd.daemon.services.roster import Roster
from cruxd.offline.replay import replay, span
from cruxd.offline.tape_script import check_script
from cruxd.results.output.terminal import say
from cruxd.results.output.wording import counted
from cruxd.state.files import open_for_writing
from cruxd.state.records.clock import VirtualClock
from cruxd.state.records.times import Instant
from cruxd.streams.tapes.reader import read_tape


@click.command("replay")
@click.argument("folder", metavar="TAPE", type=PATH)
@click.option("--db", type=FILE, required=True, help="Write this database.")
@click.option(
    "--config", type=FILE, help="Read this configuration. Without one, no model is called."
)
@click.option("--until", type=TIME, help="Stop at this time. Run again to go on from there.")
def replay_command(folder: Path, db: Path, config: Path | None, until: Instant | None) -> None:
    """Play a tape of recorded prices and news."""
    settings = load_config(config)
    roster = Roster(settings)
    tape = read_tape(folder)
    check_script(tape, settings)
    first, last = span(tape, until)
    clock = VirtualClock(first)
    logs.configure(clock, "replay")
    with open_for_writing(db, "replay") as database:
        with logs.progress(first, last) as reached:
            asyncio.run(replay(database, tape, settings, roster, clock, last, reached))
        print_board(database)
    if tape.skipped:
        say(f"Skipped {counted(tape.skipped, 'malformed row')} of the tape; the log has the lines.")
