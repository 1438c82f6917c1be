"""The real daemon under a year's steady load: `python -m benchmarks.year TAPE [--days 3]`.

The file starts with 330 unfinished windows of eight cruxes, and the tape's earlier headlines. The
daemon then runs on a clock that steps by the hour, against year_world.py in another process. To
save time, it sweeps and rescores twice a day. A new process then restarts it. Each serves the site
in its last hour. The exchange lacks the seeded hours' trades, so the first recounts log a failure.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as in the systemd unit

import asyncio
import gc
import logging
import multiprocessing
import selectors
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import click
import msgspec
import structlog

from benchmarks.processes import peak_megabytes
from benchmarks.year_world import START, World
from cruxd.daemon import process
from cruxd.daemon.app import Daemon, live_daemon, open_context
from cruxd.daemon.config.settings import Config
from cruxd.daemon.lifecycle.draw import open_window
from cruxd.daemon.lifecycle.resolution import rule
from cruxd.daemon.ops.monitor import Monitor
from cruxd.daemon.services.models import Models
from cruxd.daemon.services.roster import Roster
from cruxd.daemon.sources.polymarket import DISCOVERY
from cruxd.sandbox.world_player import settings_for
from cruxd.state import articles, cruxes, leads, markets, meta, prices, schedule, search, windows
from cruxd.state.files import open_for_reading, open_for_writing
from cruxd.state.records.benchmark import Answer, Verdict
from cruxd.state.records.clock import VirtualClock
from cruxd.state.records.leads import Spending
from cruxd.state.records.times import DAY, HOUR, Instant
from cruxd.state.records.world import Bar
from cruxd.streams.tapes.reader import read_news

SPAWN = multiprocessing.get_context("spawn")
WARM_UP = 6 * HOUR  # left out of the growth, since it stores the whole catalogue


class StallWatch(selectors.DefaultSelector):
    """The event loop's longest turn, in its thread's CPU time and by the wall clock."""

    cpu = wall = 0.0
    _began: tuple[float, float] | None = None

    def select(self, timeout=None):
        if self._began:
            self.cpu = max(self.cpu, time.thread_time() - self._began[0])
            self.wall = max(self.wall, time.monotonic() - self._began[1])
        ready = super().select(timeout)
        self._began = time.thread_time(), time.monotonic()
        return ready


def configuration(url: str) -> Config:
    tables = settings_for(url)
    generator, *_, judge = tables["models"]
    tables["models"] = [generator | {"name": f"g{n}", "model": "generator"} for n in range(8)]
    tables["models"].append(judge | {"model": "judge"})
    tables["polymarket"]["discovery_minutes"] = 12 * 60
    tables |= {"news": {}, "routing": {}, "web": {"listen": "127.0.0.1:0"}}
    return msgspec.convert(tables | {"feeds": [{"url": f"{url}/feeds/news.xml"}]}, Config)


def serve_world(tape: Path, urls: multiprocessing.SimpleQueue) -> None:
    asyncio.run(World(read_news(tape)).run(urls.put))


async def seed(path: Path, url: str, tape: Path) -> None:
    news, config, clock = read_news(tape), configuration(url), VirtualClock(START - 33 * DAY)
    world, rules = World(news), config.scoring
    with open_for_writing(path, "demo") as db:
        articles.add(db, (article for article in news if article.seen_at < START - HOUR))
        leads.advance(db, search.newest_id(db))
        async with open_context(Models(db, config, Roster(config), clock)) as ctx:
            for number in range(330):
                start = clock.time = START - (33 - number // 10) * DAY
                end, market = start + 30 * DAY, world.market(10 * number)
                markets.save(db, [market], start)
                hours = range(rules.first_hour(start), START, HOUR)
                prices.save_bars(db, [Bar(market.id, hour, 0.5, 100.0, "stream") for hour in hours])
                window = open_window(ctx, market, start, end, [], rules)
                for crux in cruxes.of_window(db, window.id):
                    question, criteria = world.crux(start, end - 1)
                    texts = {"background": world.prose(400), "rationale": world.prose(200)}
                    answer = Answer(question=question, criteria=criteria, deadline=end - 1, **texts)
                    cruxes.seal(db, crux.id, answer, start)
                    leads.save_spending(db, crux.id, Spending(0.3, 0.1, START))  # as in mid-life
                    if end + rules.closing_hours * HOUR <= START:
                        verdict = Verdict(resolution=None, failure="no_coverage")
                        rule(db, cruxes.get(db, crux.id), verdict, "recorded", "tape", end)
        meta.put(db, "clock", START)


def table_bytes(path: Path) -> Counter[str]:
    """Each table's pages with its indexes', and what the calls would take if stored whole."""
    with open_for_reading(path) as db:
        rows = db.rows(
            """SELECT tbl_name, sum(pgsize) FROM dbstat('main', 1) JOIN sqlite_master USING (name)
            GROUP BY 1 UNION ALL SELECT 'whole', total(length(CAST(request || response AS BLOB)))
            FROM model_calls"""
        )
    return Counter(dict(map(tuple, rows)))


async def request(method: str, url: str) -> None:
    async with aiohttp.request(method, url, raise_for_status=True) as reply:
        await reply.read()


async def advance(daemon: Daemon, clock: VirtualClock, url: str, to: Instant) -> None:
    clock.time = to
    await request("POST", f"{url}/clock/{to}")
    await daemon.polymarket.stream.caught_up()


async def in_own_turn(tick):
    """A live daemon's loops are tasks, whereas a step would run their ticks back to back."""
    await asyncio.sleep(0)
    return await tick()


async def last_hour(daemon: Daemon) -> float:
    """Run as `cruxd run` does. Returns the process's CPU time when it first routes an article."""
    db, monitor = daemon.ctx.db, Monitor(daemon)
    async with process._serving(monitor, db.path, daemon.ctx.config.web) as site:
        cursor = leads.cursor(db)
        tasks = [asyncio.create_task(each.run()) for each in (daemon.service, monitor)]
        while leads.cursor(db) == cursor:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        routed = time.process_time()
        for page in ("", "api/windows", "api/cruxes", "metrics"):
            await request("GET", f"{site.rstrip('/')}/{page}")
        for task in tasks:
            task.cancel()
        await daemon.ctx.jobs.drain()
    return routed


async def live(path: Path, url: str, days: int) -> None:
    config, clock, end = configuration(url), VirtualClock(START), START + WARM_UP + days * DAY
    await request("POST", f"{url}/clock/{START}")
    with open_for_writing(path) as db:
        async with live_daemon(db, config, Roster(config), clock, 12 * HOUR) as daemon:
            assert await daemon.ctx.embedder.fingerprint(), "the embedding model cannot be had"
            for loop in daemon.service.loops:
                loop.tick = partial(in_own_turn, loop.tick)
            while clock.time < end:
                await daemon.service.step()
                if clock.time == START + WARM_UP:
                    before = await asyncio.to_thread(table_bytes, path)
                await advance(daemon, clock, url, clock.time + HOUR)
            await last_hour(daemon)
            await daemon.service.step()
        grown = await asyncio.to_thread(table_bytes, path) - before
        sql = "SELECT purpose, count(*) / ? FROM calls WHERE started_at > ? GROUP BY 1"
        calls = dict(map(tuple, db.rows(sql, days, START + WARM_UP)))
        print(f"windows: {windows.counts(db)}; articles: {search.newest_id(db):,}")
    yearly = {name: size * 365 / days / 1e9 for name, size in grown.most_common()}
    print(f"calls a day: {calls}; stored whole, {yearly.pop('whole', 0):.1f} GB a year")
    # The first windows start with none, whereas a month on they are deleted as fast as they come.
    print(f"leads, which stop growing after a month: {yearly.pop('leads', 0) / 12:.2f} GB")
    largest = ", ".join(f"{name} {size:.2f}" for name, size in list(yearly.items())[:8])
    print(f"growth in a year: {sum(yearly.values()):.1f} GB ({largest})")


async def restart(path: Path, url: str) -> None:
    with open_for_writing(path) as db:
        config, clock = configuration(url), VirtualClock(meta.clock(db) + HOUR)
        await request("POST", f"{url}/clock/{clock.time}")
        schedule.hasten(db, DISCOVERY)
        async with live_daemon(db, config, Roster(config), clock) as daemon:
            routed = await last_hour(daemon)
    print(f"from a restart to the first routed article: {routed:.1f} CPU-s")


def run_part(part, *arguments: object) -> None:
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
    gc.freeze()  # as `cruxd run` does
    watch = StallWatch()
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(watch)) as runner:
        runner.run(part(*arguments))
    if part is not seed:
        print(
            f"{part.__name__}: {time.process_time():.0f} CPU-s; "
            f"peak memory {peak_megabytes(os.getpid()):.0f} MB; "
            f"longest stall {watch.cpu * 1000:.0f} ms of CPU, {watch.wall * 1000:.0f} ms in all",
            flush=True,
        )


@click.command(help=__doc__)
@click.argument("tape", type=click.Path(exists=True, path_type=Path))
@click.option("--days", type=click.IntRange(1, 20), default=3)
def main(tape: Path, days: int) -> None:
    urls = SPAWN.SimpleQueue()
    SPAWN.Process(target=serve_world, args=(tape, urls), daemon=True).start()
    with TemporaryDirectory() as folder, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        path, url = Path(folder, "year.db"), urls.get()
        pool.submit(run_part, seed, path, url, tape).result()
        pool.submit(run_part, live, path, url, days).result()
        pool.submit(run_part, restart, path, url).result()


if __name__ == "__main__":
    main()
