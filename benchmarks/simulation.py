"""Runs the seeded simulation many times, and holds each run to the promises.

    python -m benchmarks.simulation [--first 0] [--runs 200] [--keep FOLDER]

It needs the test dependencies. With --keep, a failing run leaves its database and journal there.
"""

import argparse
import asyncio
import json
import shutil
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support import fault_simulation
from tests.support.promises import Audit, Record


async def simulate(seeds: range, keep: Path | None, totals: Counter[str]) -> list[int]:
    """Returns the seeds that failed."""
    calm: dict[int, Record] = {}
    failed = []
    for seed in seeds:
        with TemporaryDirectory() as scratch:
            path, world = Path(scratch, f"{seed}.db"), seed % fault_simulation.WORLDS
            if world not in calm:
                calm[world] = await fault_simulation.calm_record(world, Path(scratch))
            try:
                journal, truth, trouble = await fault_simulation.disturbed_run(seed, path)
            except Exception as error:
                error.add_note(f"in the run with seed {seed}")
                raise
            record = fault_simulation.read(path)
            audit = Audit(record, journal, truth, calm[world])
            voids = Counter(f"void: {w['void_reason']}" for w in record.void_windows)
            totals.update(Counter(runs=1) + trouble + audit.compared + voids)
            print(f"seed {seed}: {audit.broken or 'ok'}", flush=True)
            if audit.broken:
                failed.append(seed)
                if keep:
                    lines = (json.dumps(entry) + "\n" for entry in journal)
                    (keep / f"{seed}.jsonl").write_text("".join(lines))
                    shutil.copy(path, keep)
    return failed


def main() -> None:
    parser = argparse.ArgumentParser(description="Run the seeded simulation many times.")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--keep", type=Path, help="a folder for the files of failing runs")
    options = parser.parse_args()
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    seeds = range(options.first, options.first + options.runs)
    totals: Counter[str] = Counter()
    try:
        failed = asyncio.run(simulate(seeds, options.keep, totals))
    finally:  # an interrupted series still says what it covered
        for name, count in totals.items():
            print(f"{count:>9,}  {name}")
        print(f"{time.process_time():>9,.0f}  CPU-seconds")
    sys.exit(f"promises broken under the seeds {failed}" if failed else 0)


if __name__ == "__main__":
    main()
