"""Sends SIGKILL to a working daemon at random moments, and holds what is left to the promises.

    python -m benchmarks.kills [--kills 100]

Each life is a child process: the daemon on a file with a live run's settings, and the simulated
world, which is played again up to where the last life ended. The kernel's page cache outlives a
kill, so this tests recovery, not a power cut. It needs Linux and the test dependencies.
"""

import argparse
import asyncio
import json
import multiprocessing
import signal
import sys
import time
from collections import Counter
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.processes import cpu_seconds
from cruxd.offline.demo import START
from cruxd.state.records.times import DAY
from tests.support import fault_simulation
from tests.support.fault_worlds import SEASON, world_of
from tests.support.promises import Audit, witnessing
from tests.support.truth import Truth

LAST = START + SEASON.days * DAY
LONGEST_LIFE = 0.8  # CPU-seconds


async def live(seed: int, path: Path, at: int, journal: Path, started: Connection) -> None:
    async with fault_simulation.staged(world_of(seed, SEASON), seed, path, SEASON, at) as sim:
        sim.mode = "live"
        with journal.open("ab", buffering=0) as file:

            def note(entry: dict[str, Any]) -> None:
                file.write(b"\n" + json.dumps(entry).encode())

            with witnessing(sim, note):
                started.send(time.process_time())
                await sim.start()
                while True:
                    note({"event": "turn", "at": sim.time})
                    await sim.work()
                    if sim.time >= LAST:
                        return
                    await sim.move_on(LAST)


def read_journal(path: Path) -> list[dict[str, Any]]:
    lines = path.read_bytes().splitlines() if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith(b"}")]  # a kill may cut the last


def was_killed(seed: int, path: Path, journal: Path, lifespan: float) -> bool:
    """One life. False if it reached the world's last day first."""
    at = max((entry["at"] for entry in read_journal(journal)), default=START)
    fork = multiprocessing.get_context("fork")
    hears, says = fork.Pipe(duplex=False)
    child = fork.Process(target=lambda: asyncio.run(live(seed, path, at, journal, says)))
    child.start()
    says.close()
    try:
        # Timing it by the child's own work spreads the kills evenly on a busy machine too.
        dies_at = hears.recv() + lifespan
        while child.is_alive() and cpu_seconds(child.pid) < dies_at:
            child.join(0.005)
    finally:
        child.kill()
        child.join()
    if child.exitcode not in (0, -signal.SIGKILL):
        sys.exit(f"the daemon failed by itself, with seed {seed}")
    return child.exitcode != 0


def main() -> None:
    parser = argparse.ArgumentParser(description="Kill a working daemon at random moments.")
    parser.add_argument("--kills", type=int, default=100)
    wanted = parser.parse_args().kills
    totals: Counter[str] = Counter()
    for seed in count():
        random = Random(seed)
        with TemporaryDirectory() as scratch:
            path, journal = Path(scratch, "killed.db"), Path(scratch, "journal.jsonl")
            # This also loads the libraries, once for all the children.
            calm = asyncio.run(fault_simulation.calm_record(seed, Path(scratch), SEASON))
            while was_killed(seed, path, journal, random.uniform(0, LONGEST_LIFE)):
                totals["kills"] += 1
            truth = Truth(world_of(seed, SEASON))
            audit = Audit(fault_simulation.read(path), read_journal(journal), truth, calm)
        print(f"seed {seed}: {audit.broken or 'ok'}", flush=True)
        if audit.broken:
            sys.exit(f"promises broken under the seed {seed}")
        totals += audit.compared + Counter(
            {"final windows in the calm runs": len(calm.final_windows)}
        )
        if totals["kills"] >= wanted:
            break
    for name, number in totals.items():
        print(f"{number:>9,}  {name}")


if __name__ == "__main__":
    main()
