"""Whether the demo's whole world gives the same results in one process and spread out.

Spread out, it has three workers and two collectors, which both follow everything. A worker is
killed in a call, and nats-server and Mosquitto are each stopped once and killed once.
"""

import argparse
import asyncio
import tempfile
import time
from pathlib import Path

import msgspec
import structlog

from cruxd.offline import demo
from cruxd.sandbox.world import World
from cruxd.state import scores
from cruxd.state.records.times import DAY
from tests.support import cluster_runs
from tests.support.brokers import Mosquitto, Nats


async def main(folder: Path, days: int, seed: int) -> None:
    world, last = World(seed, demo.START, days, demo._MARKETS), demo.START + days * DAY
    windows = {"per_day": demo._WINDOWS_A_DAY, "spread": False, "seed": seed}
    began = time.perf_counter()
    async with cluster_runs.in_one_process(folder, world, windows=windows) as run:
        await run.play(last)
        expected, board = (
            cluster_runs.results(run.db),
            msgspec.to_builtins(scores.standings(run.db)),
        )
    print(f"one process: {time.perf_counter() - began:.0f} s")

    began = time.perf_counter()
    async with Nats(folder / "nats") as nats, Mosquitto(folder / "mosquitto") as mosquitto:
        mqtt = {"url": mosquitto.url}
        async with cluster_runs.spread_out(folder, world, nats, windows=windows, mqtt=mqtt) as run:
            await cluster_runs.disturb(run, nats, mosquitto, last)
            found, calls = cluster_runs.results(run.db), run.db.value("SELECT count(*) FROM calls")
            lost = run.db.value("SELECT count(*) FROM calls WHERE finished_at IS NULL")
            print(f"spread out: {time.perf_counter() - began:.0f} s; {calls:,} calls, {lost} lost")
            for view, rows in expected.items():
                differing = len(set(rows) ^ set(found[view]))
                print(f"{view}: {len(rows):,} rows, {differing:,} in one run but not the other")
            if found != expected:
                raise SystemExit("The results differ.")
            await cluster_runs.await_retained_scoreboard(mosquitto, board)
            print("The scoreboard retained by Mosquitto is the same too.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=75)
    parser.add_argument("--seed", type=int, default=1)
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch), **vars(parser.parse_args())))
