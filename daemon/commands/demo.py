"""`cruxd demo`: the whole benchmark in a simulated world, with no network and no keys."""

import asyncio
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from cruxd.daemon import demo as world
from cruxd.daemon import logs
from cruxd.daemon.clock import VirtualClock
from cruxd.daemon.commands.options import FILE
from cruxd.daemon.commands.scoreboard import print_board
from cruxd.daemon.terminal import say
from cruxd.state import meta
from cruxd.state.database import Database
from cruxd.state.files import open_for_writing
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import DAY, Instant


@click.command()
@click.option("--db", type=FILE, help="Keep the database in this new file.")
@click.option("--seed", default=1, show_default=True, help="Chooses the world.")
@click.option("--days", default=75, show_default=True, type=click.IntRange(1, 400))
def demo(db: Path | None, seed: int, days: int) -> None:
    """Run a simulated world, with no network or keys."""
    clock = VirtualClock(world.START)
    logs.configure(clock, "demo")
    with (
        TemporaryDirectory() as scratch,
        open_for_writing(db or Path(scratch, "demo.db"), "demo") as database,
    ):
        if meta.clock(database):
            raise UserError(f"{db} holds a demo already; delete it, or choose another file")
        asyncio.run(_play(database, clock, seed, days))
        print_board(database)
    if db:
        say(f"Next, see how its best score came about: cruxd explain --db {db}", "dim")
    else:
        say("To keep the database and look inside it: cruxd demo --db demo.db", "dim")


async def _play(db: Database, clock: VirtualClock, seed: int, days: int) -> None:
    with logs.progress(clock.time, clock.time + days * DAY) as reached:

        async def after_step(now: Instant) -> None:
            reached(now)

        await world.demo(db, clock, seed, days, after_step)
