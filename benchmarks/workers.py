"""How the time for a day's cruxes falls with the number of workers.

Each worker is the real command in a process of its own, making two calls at once, through a real
nats-server. The stand-in model takes a fixed time and no CPU. The clock runs from the first job
to the last stored reply, and the workers are started before it.
"""

import argparse
import asyncio
import statistics
import tempfile
import time
from contextlib import AsyncExitStack
from itertools import product
from pathlib import Path

import structlog

from cruxd.daemon.app import Daemon, live_daemon
from cruxd.daemon.cluster.messages import MAX_BARS, Bars, decode, encode
from cruxd.daemon.services.roster import Roster
from cruxd.offline.demo import START, simulation
from cruxd.sandbox.model_host import ModelResponse, Prompt
from cruxd.sandbox.world import World
from cruxd.state import collected_bars
from cruxd.state.calls import Attribution
from cruxd.state.files import open_for_writing
from cruxd.state.records.benchmark import Template
from cruxd.state.records.clock import VirtualClock
from cruxd.state.records.times import HOUR
from cruxd.state.records.world import Bar
from tests.support import cluster_runs, tapes
from tests.support.brokers import Nats

AT_ONCE = 2
TARGET = 3.5
TEMPLATE = Template("benchmark", "rule " * 500)


async def seconds_for(daemon: Daemon, jobs: int) -> float:
    async def ask() -> None:
        with daemon.ctx.model("slow", Attribution("screen")) as model:
            await model.chat(TEMPLATE, TEMPLATE.text).say("news " * 600)

    began = time.perf_counter()
    await asyncio.gather(*(ask() for _ in range(jobs)))
    return time.perf_counter() - began


def time_bars(folder: Path) -> None:
    """What one hour of bars costs the daemon, when two collectors each send all of it."""
    with open_for_writing(folder / "bars.db", "demo") as db:
        ids = [str(500_000 + number) for number in range(20 * MAX_BARS)]
        cpu, sent = 0.0, 0
        for hour, collector in product(range(START, START + 3 * HOUR, HOUR), "ab"):
            for first in range(0, len(ids), MAX_BARS):
                bars = [Bar(key, hour, 0.415, 123.4, "stream") for key in ids[first:][:MAX_BARS]]
                body = encode(Bars(collector=collector, bars=tuple(bars)))
                began = time.process_time()
                collected_bars.merge(db, collector, decode(body, Bars).bars, START)
                cpu, sent = cpu + time.process_time() - began, sent + len(bars)
    print(
        f"a bar: {len(body) / MAX_BARS:.0f} bytes sent, {cpu / sent * 1e6:.0f} µs of CPU to store"
    )


async def main(folder: Path, jobs: int, seconds: float, rounds: int) -> None:
    async def slow(_: Prompt) -> ModelResponse:
        await asyncio.sleep(seconds)
        return ModelResponse("word " * 80)

    async with AsyncExitStack() as stack:
        enter, clock = stack.enter_async_context, VirtualClock(START)
        nats = await enter(Nats(folder / "nats"))
        simulated = await enter(simulation(World(1, START, 1, 1), clock))
        simulated.player.host.add("slow", slow)
        model = tapes.model("slow", simulated.url) | {"remote": True, "concurrency": AT_ONCE}
        tables = {"models": [model], "nats": {"url": nats.url}}
        config = simulated.config(**tables)
        db = stack.enter_context(open_for_writing(folder / "cruxd.db", "demo"))
        daemon = await enter(live_daemon(db, config, Roster(config, has_workers=True), clock))
        print(f"{jobs} calls of {seconds:g} s, {AT_ONCE} at once on each worker")
        medians = {}
        for count in (1, 2, 4):
            for number in range(daemon.hub.health().workers, count):
                await enter(cluster_runs.worker(folder, f"worker-{number}", tables))
            await cluster_runs.until(lambda count=count: daemon.hub.health().workers == count, 300)
            await seconds_for(daemon, count * AT_ONCE)
            cpu = time.process_time()
            times = [await seconds_for(daemon, jobs) for _ in range(rounds)]
            cpu = (time.process_time() - cpu) / (jobs * rounds)
            medians[count] = statistics.median(times)
            print(
                f"{count} workers: {medians[count]:.2f} s ({min(times):.2f} to {max(times):.2f}), "
                f"{medians[1] / medians[count]:.2f} times as fast as one; "
                f"{cpu * 1000:.1f} ms of CPU a call in the daemon and the stand-in"
            )
    if medians[1] / medians[4] < TARGET:
        raise SystemExit(f"Four workers miss the target of {TARGET} times.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=48)
    parser.add_argument("--seconds", type=float, default=0.5, help="of each call")
    parser.add_argument("--rounds", type=int, default=3)
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    with tempfile.TemporaryDirectory() as scratch:
        arguments = vars(parser.parse_args())
        time_bars(Path(scratch))
        asyncio.run(main(Path(scratch), **arguments))
