"""How quickly the site serves a year's database, and what its readers cost ingestion.

    python -m benchmarks.site_speed [--db year.db] [--cpu] [--pages]

The year is made up, by year_database.py and year_forecasts.py; one given with --db is copied.
Pages are timed over loopback HTTP. For ingestion, this process plays the daemon: it folds
ingest.py's synthetic bursts, stores the quotes and carries the site. A second process sends the
frames and holds the streams.
"""

import argparse
import asyncio
import json
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import structlog
from aiohttp import web
from aiohttp.test_utils import TestServer
from websockets.asyncio.server import ServerConnection, serve

from benchmarks import ingest, year_database, year_forecasts
from cruxd.daemon.lifecycle import settlement
from cruxd.results import standings, window_scores
from cruxd.state import meta, prices, windows
from cruxd.state.database import Database
from cruxd.state.files import open_for_writing
from cruxd.state.records.clock import system_time
from cruxd.state.records.times import MINUTE
from cruxd.state.records.world import Market
from cruxd.streams.http import Http
from cruxd.streams.polymarket.settings import PolymarketSettings
from cruxd.streams.polymarket.stream import PriceStream
from cruxd.web.server import serving
from cruxd.web.site import add_site

Timer = Callable[[], float]

ROUNDS = 7
STREAMS = 200
SECONDS_A_ROUND = 4
PAGE_TARGET_MS = 100
UPDATE_TARGET_MS = 2000
SLOWING_ALLOWED = 0.05
PASTED = "Will Faroll's court sign the treaty?"
PAGES = (
    *("", "api/scoreboard", "windows", "windows/2000", "windows/3600", "models/2", "operations"),
    *("cruxes", "cruxes?page=500", "cruxes?order=best", "cruxes?q=treaty+court", "cruxes?q=Élysée"),
    *("cruxes?status=resolved&order=verdict", "cruxes?after=9000", f"cruxes?q={PASTED}", "models"),
    *("forecasts", "inferability", "inferability?page=40", "inferability?q=treaty&status=L1"),
)
AUDIENCES = {
    "none": "no reader",
    "listening": f"{STREAMS} event streams",
    "reloading": f"{STREAMS} streams, each reloading another window",
}


def rescore_one(db: Database) -> None:
    """Makes every page stale, as a verdict or the hourly rescoring does."""
    with db.transaction():
        meta.put(db, "clock", meta.clock(db) + MINUTE)
        window_scores.rescore(db, windows.unfinished(db)[0], meta.clock(db))


def finalise_one(db: Database) -> None:
    with db.transaction():
        settlement.finalise(db, windows.unfinished(db)[0], meta.clock(db))
        standings.rank(db)


async def quiet() -> None:
    """Waits until the site's threads have nothing left to work out."""
    used = 1.0
    while used > 0.1:
        began = time.process_time()
        await asyncio.sleep(2)
        used = time.process_time() - began


def report(name: str, values: list[float], places: int = 1) -> float:
    low, middle, high = (f"{pick(values):,.{places}f}" for pick in (min, statistics.median, max))
    print(f"  {name:<54}{middle:>9} ({low} to {high})")
    return statistics.median(values)


async def get(client: aiohttp.ClientSession, path: str, timer: Timer) -> tuple[float, float]:
    """Milliseconds to the first answer, and to one with current figures, which a 202 lacks."""
    began, times = timer(), []
    while True:
        async with client.get(f"/{path}", raise_for_status=True) as response:
            await response.read()
        times.append(1000 * (timer() - began))
        if response.status == 200:
            return times[0], times[-1]
        await asyncio.sleep(0.5)  # as a browser does


def report_both(name: str, pairs: list[tuple[float, float]]) -> float:
    first = report(name, [pair[0] for pair in pairs])
    report("  and until its figures are current", [pair[1] for pair in pairs])
    return first


async def time_start(db: Database, timer: Timer) -> bool:
    """A daemon, unlike `cruxd serve`, answers before it has worked anything out."""

    async def first(path: str) -> tuple[float, float]:
        app = web.Application()
        add_site(app, db.path)
        async with TestServer(app) as site, aiohttp.ClientSession(site.make_url("/")) as client:
            return await get(client, path, timer)

    print(f"Milliseconds for a daemon's first page, as it starts: median (range) of {ROUNDS}")
    times = [
        report_both(f"/{path}", [await first(path) for _ in range(ROUNDS)])
        for path in ("", "forecasts", "inferability")
    ]
    return max(times) < PAGE_TARGET_MS


async def time_pages(db: Database, timer: Timer) -> bool:
    async with serving(db.path, "127.0.0.1:0") as url, aiohttp.ClientSession(url) as client:

        async def fetch(path: str) -> float:
            return (await get(client, path, timer))[1]

        async def after(change, path: str, wait: float = 0) -> float:
            change(db)
            await asyncio.sleep(wait)
            return await fetch(path)

        async def on_final(path: str) -> tuple[float, float]:
            finalise_one(db)
            return await get(client, path, timer)

        async def update() -> float:
            async with client.get("/api/events") as stream:
                await stream.content.readuntil(b"]}")
                await asyncio.sleep(1.1)  # past the watcher's first look, to just after its second
                while stream.content.read_nowait():
                    pass
                rescore_one(db)
                began = time.perf_counter()
                await stream.content.readuntil(b'"results"')
                await fetch("")
                return 1000 * (time.perf_counter() - began)

        print(f"Milliseconds for a page that must be made afresh: median (range) of {ROUNDS}")
        times = [report("/, the first request of all", [await fetch("")])]
        await quiet()
        times += [
            report(f"/{path}", [await after(rescore_one, path) for _ in range(ROUNDS)])
            for path in PAGES
        ]
        later = [await after(finalise_one, "", wait=1) for _ in range(ROUNDS)]
        times.append(report("/, first a second after a window becomes final", later))
        at_once = [await on_final("") for _ in range(ROUNDS)]
        times.append(report_both("/, at that very instant", at_once))
        waits = [await after(finalise_one, "api/scoreboard") for _ in range(ROUNDS)]
        report("/api/scoreboard, which then waits for the statistics", waits)
        meanwhile = [await after(rescore_one, "forecasts", wait=0.5) for _ in range(50)]
        times.append(report("/forecasts, 50 times as the summaries are made again", meanwhile))
        await quiet()
        report("/, unchanged", [await fetch("") for _ in range(ROUNDS)])
        delay = report(
            "from a commit to the new page, by the clock", [await update() for _ in range(ROUNDS)]
        )
    return max(times) < PAGE_TARGET_MS and delay < UPDATE_TARGET_MS


async def outside(job: dict) -> None:
    """The exchange and the readers. Each line of input names the next audience."""
    burst = ingest.Burst()
    heard = 0

    async def answer(socket: ServerConnection) -> None:
        request = json.loads(await socket.recv())
        await socket.send(json.dumps([burst.snapshots[token] for token in request["assets_ids"]]))
        socket.transport.write(burst.wire)
        await socket.wait_closed()

    async def read(stream: aiohttp.ClientResponse, page: str | None) -> None:
        nonlocal heard
        async with stream:
            async for chunk in stream.content.iter_any():
                heard += chunk.count(b'"prices"')
                if page:
                    async with client.get(page) as response:
                        await response.read()

    unlimited = aiohttp.TCPConnector(limit=0)
    async with (
        serve(answer, "127.0.0.1", 0, compression=None) as server,
        aiohttp.ClientSession(job["site"], connector=unlimited, raise_for_status=True) as client,
    ):
        url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        print(json.dumps({"url": url, "tokens": burst.tokens}), flush=True)
        readers: list[asyncio.Task[None]] = []
        while audience := (await asyncio.to_thread(sys.stdin.readline)).strip():
            for reader in readers:
                reader.cancel()
                with suppress(asyncio.CancelledError):
                    await reader
            readers = []
            for window_id in job["windows"] if audience != "none" else ():
                page = f"/windows/{window_id}" if audience == "reloading" else None
                readers.append(asyncio.create_task(read(await client.get("/api/events"), page)))
            print(heard, flush=True)
            heard = 0


@asynccontextmanager
async def outside_process(job: dict) -> AsyncIterator[asyncio.subprocess.Process]:
    command = [sys.executable, "-m", "benchmarks.site_speed", "--outside", json.dumps(job)]
    process = await asyncio.create_subprocess_exec(
        *command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ingest.ROOT
    )
    try:
        yield process
    finally:
        process.kill()
        await process.wait()


async def fold_bursts(db: Database, exchange: dict, timer: Timer) -> float:
    """Frames a second, flat out, storing quotes far more often than the daemon does."""
    tokens, base = exchange["tokens"], exchange["url"].replace("ws", "http", 1)
    settings = PolymarketSettings(
        ws_url=exchange["url"], gamma_url=base, clob_url=base, data_url=base
    )
    markets = [
        Market(id=str(n), question="?", yes_token=tokens[2 * n], no_token=tokens[2 * n + 1])
        for n in range(ingest.MARKETS)
    ]
    frames, began, until = 0, timer(), time.monotonic() + SECONDS_A_ROUND
    async with Http(system_time) as http:
        while time.monotonic() < until:
            stream = PriceStream(http, settings, system_time)
            stream.follow(markets)
            running = asyncio.create_task(stream.run())
            while stream.health().frames <= ingest.FRAMES:
                await asyncio.sleep(0.02)
                prices.save_quotes(db, stream.take_quotes())
            frames += stream.health().frames
            running.cancel()
            await asyncio.wait([running])
    return frames / (timer() - began)


async def time_ingestion(db: Database, timer: Timer) -> bool:
    app = web.Application()
    add_site(app, db.path)
    rates: dict[str, list[float]] = {audience: [] for audience in AUDIENCES}
    watched = [window.id for window in windows.unfinished(db)][:STREAMS]
    async with (
        TestServer(app) as site,
        outside_process({"site": str(site.make_url("/")), "windows": watched}) as process,
    ):

        async def seat(audience: str) -> int:
            """Returns how many changes of price the last audience heard of."""
            process.stdin.write(f"{audience}\n".encode())
            return int(await process.stdout.readline())

        exchange = json.loads(await process.stdout.readline())
        for audience in list(AUDIENCES) * ROUNDS:
            await seat(audience)
            rates[audience].append(await fold_bursts(db, exchange, timer))
            if await seat("none") < 2 * STREAMS and audience == "listening":
                sys.exit("the streams heard too little for the round to count")
            await asyncio.sleep(1.5)  # for the streams to close
    print(f"Frames folded a second: median (range) of {ROUNDS} interleaved rounds")
    alone, listening, reloading = (report(AUDIENCES[a], rates[a], 0) for a in AUDIENCES)
    print(f"With streams it keeps {listening / alone:.0%} of its pace; with reloads too, ", end="")
    print(f"{reloading / alone:.0%}")
    return listening / alone > 1 - SLOWING_ALLOWED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--db", type=Path, help="a year that is built already")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    parser.add_argument("--pages", action="store_true", help="leave out the cost to ingestion")
    parser.add_argument("--outside", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    if options.outside:
        asyncio.run(outside(options.outside))
        return
    timer = time.process_time if options.cpu else time.perf_counter
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "year.db")
        if options.db:
            shutil.copy(options.db, path)
        else:
            year_database.build(path)
        with open_for_writing(path) as db:
            if not options.db:
                year_forecasts.add(db)
            print(
                f"{sum(windows.counts(db).values()):,} made-up windows, timed by {timer.__name__}"
            )
            parts = [time_pages, time_start, *(() if options.pages else [time_ingestion])]
            met = [asyncio.run(part(db, timer)) for part in parts]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
