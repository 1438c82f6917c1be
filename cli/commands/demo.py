"""`cruxd demo`: the whole benchmark in a simulated world, with no network and no keys."""

import asyncio
import logging
import time
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import structlog

from cruxd.cli.board_text import print_board, print_briers
from cruxd.cli.options import FILE, listen_option
from cruxd.daemon.runtime import logs
from cruxd.offline.demo import START, demo
from cruxd.results.output.terminal import say
from cruxd.state import meta
from cruxd.state.database import Database
from cruxd.state.files import as_scratch, open_for_writing
from cruxd.state.records.clock import VirtualClock
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import DAY, HOUR, Instant

_SECONDS_A_DAY = 3  # when it is watched


@click.command("demo")
@click.option("--db", type=FILE, help="Keep the database in this new file.")
@click.option("--seed", default=1, show_default=True, help="Choose the world by this number.")
@click.option(
    "--days",
    default=75,
    show_default=True,
    type=click.IntRange(1, 400),
    help="Play this many days.",
)
@click.option("--serve", is_flag=True, help="Play it slowly, and watch it in a browser.")
@listen_option
def demo_command(db: Path | None, seed: int, days: int, serve: bool, listen: str | None) -> None:
    """Play a simulated world, with no network or keys.

    The real daemon runs against made-up markets, news and models.
    """
    if listen is not None and not serve:
        raise UserError("--listen needs --serve; give both")
    clock = VirtualClock(START)
    logs.configure(clock, "demo")
    with (
        TemporaryDirectory() as scratch,
        open_for_writing(db or Path(scratch, "demo.db"), "demo") as database,
    ):
        if meta.clock(database):
            raise UserError(f"{db} holds a demo already; delete it, or choose another file")
        if serve:
            asyncio.run(_watch(database, clock, seed, days, listen))
        else:
            with nullcontext() if db else as_scratch(database):
                asyncio.run(_play(database, clock, seed, days))
            print_board(database)
            print_briers(database)
    if db:
        say(f"Next, see how its best score came about: cruxd explain --db {db}", "dim")
    else:
        say("To keep the database and look inside it: cruxd demo --db demo.db", "dim")


async def _play(db: Database, clock: VirtualClock, seed: int, days: int) -> None:
    with logs.progress(clock.time, clock.time + days * DAY) as reached:

        async def after_step(now: Instant) -> None:
            reached(now)

        await demo(db, clock, seed, days, after_step)


async def _watch(
    db: Database, clock: VirtualClock, seed: int, days: int, listen: str | None
) -> None:
    from cruxd.web.server import serving, stop_request  # slow to import

    reached, reached_at = clock.time, time.monotonic()

    async def keep_pace(now: Instant) -> None:
        nonlocal reached, reached_at
        await asyncio.sleep(reached_at + _SECONDS_A_DAY * (now - reached) / DAY - time.monotonic())
        reached, reached_at = now, time.monotonic()

    async def play(url: str) -> None:
        await demo(db, clock, seed, days, keep_pace, rescore_every=6 * HOUR)
        print_board(db)
        say(f"The demo is over. Serving {url} until Ctrl-C.")

    # The site shows each event, and a log of them would carry its address off the screen.
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
    stop = stop_request()
    async with serving(db.path, listen) as url, asyncio.TaskGroup() as tasks:
        say(f"A simulated day passes every {_SECONDS_A_DAY} seconds. Watch at {url}", "bold")
        playing = tasks.create_task(play(url))
        await stop.wait()
        playing.cancel()
