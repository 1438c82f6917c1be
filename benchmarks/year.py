"""A simulated year through the real lifecycle: its memory, ticks, scoreboard and restart.

    python -m benchmarks.year [--scale 10] [--days 365]

Scale 1 is 10 windows a day with 8 models. Any other scale is run after scale 1, and compared.
The draw, the asking, the scoring, the settling and the ledger are the real ones. To keep it to
minutes, the clock steps a day at a time; prices and news come from memory; generators answer in
the process; news is not routed, and verdicts arrive as a tape's do; and provisional scores are
refreshed monthly.
Ticks and restarts are then timed on the whole daemon, on the files of day 60 and of the last day.
"""

import argparse
import asyncio
import json
import math
import resource
import shutil
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import structlog

from benchmarks.year_database import MODELS, START, WINDOWS_A_DAY, news_of, phrase
from cruxd.agents.llm.chat import Meter, Reply, Tool
from cruxd.daemon.app import Lifecycle, live_daemon, open_context
from cruxd.daemon.config.settings import Config
from cruxd.daemon.context import Context
from cruxd.daemon.lifecycle.draw import Draw
from cruxd.daemon.lifecycle.resolution import rule
from cruxd.daemon.runtime.loops import Loop, Service
from cruxd.daemon.services.models import Models
from cruxd.daemon.services.roster import Roster
from cruxd.results.standings import rank_also
from cruxd.sandbox.exchange import PolymarketServer
from cruxd.sandbox.model_host import ModelHost
from cruxd.sandbox.publisher import Publisher
from cruxd.sandbox.server import serve
from cruxd.sandbox.world_player import settings_for
from cruxd.state import articles, cruxes, leads, markets, meta, prices, search, windows
from cruxd.state.files import open_for_reading, open_for_writing
from cruxd.state.records import benchmark
from cruxd.state.records.clock import VirtualClock
from cruxd.state.records.times import DAY, HOUR, Instant
from cruxd.state.records.world import Bar, Market

MONTH = 30
EARLY = 2 * MONTH  # windows take 33 days, so the load is steady from then on
TICKS = 200
ROUNDS = 3
NOISE = 1.15  # figures this close count as the same


class Source:
    """New markets each day, just enough for the draw, and a day of bars for each followed one."""

    def __init__(self, ctx: Context, random: Random) -> None:
        self._ctx = ctx
        self._random = random
        self._listed: list[Market] = []

    def add_day(self, count: int) -> None:
        db, now = self._ctx.db, self._ctx.now()
        self._listed = [self._market(f"{now // DAY}-{number}", now) for number in range(count)]
        with db.transaction():
            articles.add(db, news_of(now - DAY, self._random))
            markets.save(db, self._listed, now)
            for market_id in windows.unfinished_markets(db):
                self._add_bars(market_id, hours=24)

    def catalogue(self) -> list[Market]:
        return self._listed

    async def prepare(self, market: Market) -> Market:
        self._add_bars(market.id, hours=97)
        return market

    def flush(self) -> None:
        pass

    def has_told_all(self, window: benchmark.Window) -> bool:
        return True

    def _market(self, name: str, now: Instant) -> Market:
        question = f"Will {phrase(self._random)} under {_spelled(name)}?"
        return Market(
            id=name,
            question=question,
            event_id=name,
            end=now + 90 * DAY,
            volume_total=1e6,
            volume_month=1e5,
            price=0.5,
        )

    def _add_bars(self, market_id: str, hours: int) -> None:
        now, price = self._ctx.now(), round(self._random.uniform(0.4, 0.6), 3)
        span = range(now - (hours - 1) * HOUR, now + 1, HOUR)
        prices.save_bars(self._ctx.db, [Bar(market_id, h, price, 100.0, "stream") for h in span])


def _spelled(name: str) -> str:
    """Questions that differ only in their numbers are one question to the draw."""
    return name.translate(str.maketrans("0123456789-", "bcdfghjklma"))


class Generator:
    """A model that answers at once. Its calls are stored like any other's."""

    def __init__(self, meter: Meter, random: Random) -> None:
        self._meter = meter
        self._random = random

    def chat(
        self, template: benchmark.Template, instructions: str, tools: Sequence[Tool] = ()
    ) -> "Generator":
        self._template = template
        return self

    async def say(self, text: str) -> Reply:
        reply = json.dumps({"question": f"Will {phrase(self._random)}?", "resolution_criteria": ""})
        call_id = await self._meter.reserve(self._template, 0.0)
        await self._meter.settle(call_id, benchmark.Exchange(request="", text=reply))
        return Reply(reply)


def configuration(url: str, per_day: int, *, judge: bool) -> Config:
    tables = settings_for(url)
    generator, resolver = tables["models"][0], tables["models"][-1]
    tables["models"] = [generator | {"name": f"stand-in-{n + 1}"} for n in range(MODELS)]
    tables["models"] += [resolver] if judge else []
    return msgspec.convert(tables | {"windows": {"per_day": per_day, "min_articles": 0}}, Config)


async def live_through(folder: Path, per_day: int, days: int) -> dict[str, Any]:
    """Leaves early.db and late.db. Returns each day's CPU-seconds and peak megabytes."""
    clock, random = VirtualClock(START), Random(0)
    config = configuration("http://127.0.0.1:9", per_day, judge=False)  # never called
    roster = Roster(config)
    for client in roster.clients.values():
        client.metered = lambda meter: Generator(meter, random)
    verdicts_due: dict[Instant, list[int]] = defaultdict(list)
    seconds, megabytes = [], []
    with open_for_writing(folder / "late.db", "demo") as db:
        async with open_context(Models(db, config, roster, clock)) as ctx:
            source = Source(ctx, random)
            loops = Lifecycle(ctx, source, rescore_every=MONTH * DAY).loops()
            service = Service([Loop("draw", Draw(ctx, source).tick), *loops], ctx.jobs)
            for day in range(days):
                began, clock.time = time.process_time(), START + day * DAY
                source.add_day(per_day)
                for crux_id in verdicts_due.pop(clock.time, ()):
                    at = clock.time - random.randrange(1, DAY)
                    verdict = benchmark.Verdict(resolution="Yes", resolved_at=at, rule="yes_event")
                    rule(db, cruxes.get(db, crux_id), verdict, "recorded", "tape", clock.time)
                await service.step()
                for window in windows.started_since(db, clock.time):
                    for crux in cruxes.of_window(db, window.id):
                        verdicts_due[clock.time + random.randint(1, 30) * DAY].append(crux.id)
                leads.advance(db, search.newest_id(db))  # or a restart would route it all
                meta.put(db, "clock", clock.time)
                seconds.append(time.process_time() - began)
                megabytes.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
                if day + 1 == EARLY:
                    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                    shutil.copy(db.path, folder / "early.db")
        return {"seconds": seconds, "megabytes": megabytes, "windows": windows.counts(db)}


async def restart(path: Path, per_day: int) -> dict[str, float]:
    """Start the whole daemon on the file, and tick every loop: once, and then when all is done."""
    with open_for_writing(path) as db:
        clock = VirtualClock(meta.clock(db))
        async with serve(PolymarketServer(clock), Publisher(clock), ModelHost()) as url:
            config = configuration(url, per_day, judge=True)
            async with live_daemon(db, config, Roster(config), clock, MONTH * DAY) as daemon:

                async def tick() -> float:
                    began = time.thread_time()
                    for loop in daemon.service.loops:
                        await loop.tick()
                    return time.thread_time() - began

                await tick()
                started = {"at": time.time(), "cpu": time.process_time()}
                await daemon.service.step()
                idle = median([await tick() for _ in range(TICKS)])
                latest = [w.id for w in windows.every(db) if w.status == "final"][-per_day:]

                def ranking() -> float:
                    began = time.thread_time()
                    with db.transaction():
                        rank_also(db, latest)
                    return time.thread_time() - began

                return started | {"tick": idle, "rank": median(ranking() for _ in range(TICKS))}


def in_own_process(*arguments: object) -> Any:
    command = [sys.executable, "-m", "benchmarks.year", "--part", *map(str, arguments)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def read_seconds(path: Path, view: str) -> float:
    began = time.perf_counter()
    with open_for_reading(path) as db:
        assert len(db.rows(f"SELECT * FROM {view}")) == MODELS
    return time.perf_counter() - began


def measure(scale: float, days: int) -> tuple[float, float, list[bool]]:
    """Prints the figures. Returns the CPU-seconds, the megabytes, and whether each target held."""
    per_day = round(WINDOWS_A_DAY * scale)
    ticks, ranks, restarts = defaultdict(list), defaultdict(list), []
    with TemporaryDirectory() as scratch:
        year = in_own_process("year", scratch, per_day, days)
        late = Path(scratch, "late.db")
        size = late.stat().st_size / 2**20
        board, live = (
            median(read_seconds(late, view) for _ in range(5)) * 1000
            for view in ("scoreboard", "scoreboard_live")
        )
        for name in ("early", "late") * ROUNDS:
            began = time.time()
            figures = in_own_process("restart", Path(scratch, f"{name}.db"), per_day)
            ticks[name].append(figures["tick"] * 1000)
            ranks[name].append(figures["rank"] * 1000)
            if name == "late":
                restarts.append((figures["at"] - began, figures["cpu"]))
    seconds, megabytes = year["seconds"], year["megabytes"]
    memory = megabytes[EARLY - 1], megabytes[-1]
    tick = median(ticks["early"]), median(ticks["late"])
    day = median(seconds[35:EARLY]) * 1000, median(seconds[-25:]) * 1000
    ranking = median(ranks["early"]), median(ranks["late"])
    wall, cpu = max(restarts)
    print(f"{days} simulated days, {MODELS} models, windows {year['windows']}, {size:.0f} MB")
    print(f"  in all                  {sum(seconds):.0f} CPU-seconds")
    print(
        f"  peak memory             {memory[0]:.0f} MB by day {EARLY}, {memory[1]:.0f} by the end"
    )
    print(f"  an idle tick, all loops {tick[0]:.1f} ms on day {EARLY}, {tick[1]:.1f} at the end")
    print(f"  a whole day's work      {day[0]:.0f} ms in month 2, {day[1]:.0f} in the last")
    print(f"  of it, ranking          {ranking[0]:.1f} ms, and {ranking[1]:.1f}")
    print(f"  reading the scoreboard  {board:.1f} ms (scoreboard_live: {live:.0f} ms)")
    print(f"  the slowest restart     {wall:.1f} s ({cpu:.1f} CPU-seconds)")
    flat = [late <= NOISE * early for early, late in (memory, tick, ranking)]
    held = [*flat, board < 50, wall < 5]
    return math.fsum(seconds), memory[1], held


def main() -> None:
    parser = argparse.ArgumentParser(description="Run a simulated year through the lifecycle.")
    parser.add_argument("--scale", type=float, default=1, help="1 is 10 windows a day")
    parser.add_argument("--days", type=int, default=365, help=f"at least {EARLY}")
    parser.add_argument("--part", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.part:
        structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("critical"))
        name, path, *numbers = options.part
        part = {"year": live_through, "restart": restart}[name]
        print(json.dumps(asyncio.run(part(Path(path), *map(int, numbers)))))
        return
    if options.days < EARLY:
        parser.error(f"--days must be at least {EARLY}")
    seconds, megabytes, held = measure(1, options.days)
    if options.scale != 1:
        scaled = measure(options.scale, options.days)
        ratios = scaled[0] / seconds, scaled[1] / megabytes
        print(
            f"{options.scale:g} times the windows: time x {ratios[0]:.1f}, memory x {ratios[1]:.1f}"
        )
        held.append(max(ratios) <= 1.2 * max(options.scale, 1))
    sys.exit(0 if all(held) else "a target was missed")


if __name__ == "__main__":
    main()
