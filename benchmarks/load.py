"""The real daemon under a steady flood: 5,000 markets at 5,000 frames a second, for 10 minutes.

    python -m benchmarks.load [--seconds 600] [--markets 5000] [--rate 5000]

It needs Linux and two idle cores. The sandbox exchange runs in this process, without TLS, and the
daemon in another: `cruxd run`'s own code, on a live file, plus a probe of its event loop. With
`per_day = "all"` and no models, it follows every market and opens no window. Every frame is one
event: 2% are trades, and each of the others moves a price, which is the costliest kind.
"""

import argparse
import asyncio
import json
import re
import sys
import time
from pathlib import Path
from random import Random
from statistics import quantiles
from tempfile import TemporaryDirectory

import msgspec

from benchmarks.processes import cpu_seconds, peak_megabytes
from cruxd.daemon.config.settings import Config
from cruxd.daemon.process import run_until_stopped
from cruxd.daemon.runtime import logs
from cruxd.daemon.services.roster import Roster
from cruxd.sandbox.exchange import PolymarketServer
from cruxd.sandbox.publisher import Publisher
from cruxd.sandbox.server import serve
from cruxd.sandbox.world_player import settings_for
from cruxd.state.files import open_for_reading, open_for_writing
from cruxd.state.records.clock import system_time
from cruxd.state.records.times import DAY
from cruxd.state.records.world import Market
from cruxd.streams.http import Http

PROBE_SECONDS = 0.01
QUOTES_LAG = 5  # the most that the `quotes` view may be behind the stream


async def probed_daemon(url: str, path: Path) -> None:
    """On SIGTERM, prints when each probe was due and how late it ran."""
    tables = settings_for(url)
    tables["polymarket"] = {k: v for k, v in tables["polymarket"].items() if k.endswith("_url")}
    tables |= {"models": [], "windows": {"per_day": "all"}, "web": {"listen": "127.0.0.1:0"}}
    config = msgspec.convert(tables | {"feeds": tables["feeds"][:1]}, Config)
    logs.configure()
    lags = []
    with open_for_writing(path, "live") as db:
        running = asyncio.create_task(run_until_stopped(db, config, Roster(config), None))
        due = time.monotonic()
        while not running.done():
            # On a fixed grid, so that a long stall counts once for each probe that it delays.
            due += PROBE_SECONDS
            if due > time.monotonic():
                await asyncio.sleep(due - time.monotonic())
            lags.append((due, time.monotonic() - due))
        running.result()
    print(json.dumps(lags))


async def flood(
    exchange: PolymarketServer, markets: int, rate: int, seconds: float
) -> dict[str, float]:
    """Returns each market's last price."""
    random, cents = Random(1), [50] * markets
    began = time.monotonic()
    for count in range(round(rate * seconds)):
        number = random.randrange(markets)
        if random.random() < 0.02:
            await exchange.trade(str(number), cents[number] / 100, 20)
        else:
            cents[number] += 1 if random.randrange(20, 80) > cents[number] else -1
            await exchange.quote(str(number), (cents[number] - 1) / 100, (cents[number] + 1) / 100)
        ahead = began + count / rate - time.monotonic()
        await asyncio.sleep(ahead if ahead > 0.002 else 0)  # or events would share a frame
    return {str(number): price / 100 for number, price in enumerate(cents)}


async def frames_read(http: Http, site: str) -> int:
    metrics = (await http.request(f"{site}/metrics")).body.decode()
    return round(float(re.findall(r"^cruxd_frames_total (\S+)", metrics, re.M)[0]))


async def measure(folder: Path, markets: int, rate: int, seconds: float) -> bool:
    exchange, publisher = PolymarketServer(system_time), Publisher(system_time)
    publisher.add_feed("world")
    for number in range(markets):
        ends = system_time() + 200 * DAY
        fields = {"end": ends, "volume_total": 1e5, "volume_month": 1e4, "price": 0.5}
        exchange.list_market(Market(id=str(number), question=f"Will {number} pass?", **fields))
    path, log = folder / "load.db", folder / "log"
    async with serve(exchange, publisher) as url, Http(system_time) as http:
        with log.open("w") as stderr:
            daemon = await asyncio.create_subprocess_exec(
                *(sys.executable, "-m", "benchmarks.load", "--daemon", url, str(path)),
                stdout=asyncio.subprocess.PIPE,
                stderr=stderr,
            )
        try:
            async with asyncio.timeout(120):
                while sum(len(client.tokens) for client in exchange.clients) < 2 * markets:
                    if daemon.returncode is not None:
                        sys.exit(log.read_text())
                    await asyncio.sleep(0.5)
            site = re.findall(r'"web": "([^"]+)"', log.read_text())[0].rstrip("/")
            sockets, sent = exchange.requests["/ws/market"], exchange.frames_sent
            began, cpu = time.monotonic(), cpu_seconds(daemon.pid)
            last_prices = await flood(exchange, markets, rate, seconds)
            ended, cpu = time.monotonic(), cpu_seconds(daemon.pid) - cpu
            sent = exchange.frames_sent - sent
            await asyncio.sleep(QUOTES_LAG)
            with open_for_reading(path) as db:
                stored = dict(map(tuple, db.rows("SELECT market_id, price FROM quotes")))
            # Heartbeats go on, so the count is taken between two of them.
            total = None
            while total != exchange.frames_sent:
                total = exchange.frames_sent
                await asyncio.sleep(0.5)
                dropped = total - await frames_read(http, site)
            reconnections = exchange.requests["/ws/market"] - sockets
            megabytes = peak_megabytes(daemon.pid)
        finally:
            if daemon.returncode is None:
                daemon.terminate()
            output, _ = await daemon.communicate()
    lags = [lag * 1000 for due, lag in json.loads(output) if began <= due <= ended]
    p99, cores = quantiles(lags, n=100)[98], cpu / (ended - began)
    wrong = sum(stored.get(market) != price for market, price in last_prices.items())
    reached = sent / (ended - began)
    print(
        f"{markets:,} markets on {sockets} sockets, {reached:,.0f} frames a second, {seconds:g} s"
    )
    print(f"  frames      {sent:,} sent, {dropped} dropped, {reconnections} reconnections")
    print(f"  quotes      {wrong} wrong, {QUOTES_LAG} s after the last frame")
    print(f"  daemon      {cores:.2f} of a core, {megabytes:.0f} MB at its peak")
    print(f"  event loop  lag p99 {p99:.1f} ms, longest {max(lags):.0f} ms")
    whole = reached >= 0.99 * rate and not (dropped or reconnections or wrong)
    return whole and cores < 1 and megabytes < 400 and p99 < 50


def main() -> None:
    parser = argparse.ArgumentParser(description="Flood the real daemon with frames.")
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--markets", type=int, default=5000)
    parser.add_argument("--rate", type=int, default=5000, help="frames a second")
    parser.add_argument("--daemon", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.daemon:
        asyncio.run(probed_daemon(options.daemon[0], Path(options.daemon[1])))
        return
    with TemporaryDirectory() as scratch:
        held = asyncio.run(measure(Path(scratch), options.markets, options.rate, options.seconds))
    sys.exit(0 if held else "a target was missed")


if __name__ == "__main__":
    main()
