"""Runs the seeded simulation many times, and holds each run to the promises.

    python -m benchmarks.simulation [--first 0] [--runs 1000] [--kinds KIND ...] [--season]

It needs the test dependencies. With --keep, a failing run leaves its database and journal there.
"""

import argparse
import asyncio
import json
import shutil
import sys
import time
import traceback
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support import fault_simulation
from tests.support.fault_worlds import SEASON, WEEK, WORLDS
from tests.support.promises import Audit, Record

SEARCH = ("without search", "with search")


class Series:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._scale = SEASON if options.season else WEEK
        self._calm: dict[int, Record] = {}
        self.totals: Counter[str] = Counter()
        self.failed: list[int] = []

    def run(self, seed: int) -> None:
        with TemporaryDirectory() as scratch:
            try:
                report = asyncio.run(self._run(seed, Path(scratch)))
            except Exception:
                self.failed.append(seed)
                report = traceback.format_exc()
            if self._options.keep and seed in self.failed:
                shutil.copytree(scratch, self._options.keep, dirs_exist_ok=True)
        print(f"seed {seed}: {report}", flush=True)

    async def _run(self, seed: int, folder: Path) -> str:
        path, world, scale = folder / f"{seed}.db", seed % WORLDS, self._scale
        if world not in self._calm:
            self._calm[world] = await fault_simulation.calm_record(world, folder, scale)
        journal, truth, trouble = await fault_simulation.run(seed, path, scale, self._options.kinds)
        audit = Audit(fault_simulation.read(path), journal, truth, self._calm[world])
        search = SEARCH[fault_simulation.has_search(seed)]
        self.totals.update(audit.compared + Counter({"runs": 1, f"{search}: windows": audit.due}))
        self.totals.update({f"fault: {kind}": count for kind, count in trouble.items()})
        self.totals.update({f"{search}: lost, {why}": count for why, count in audit.lost.items()})
        if audit.broken:
            self.failed.append(seed)
            path.with_suffix(".jsonl").write_text("".join(json.dumps(e) + "\n" for e in journal))
        lost = f"{audit.lost.total()} of {audit.due} lost {search}"
        return f"{audit.broken or 'ok'}; {lost}; {' '.join(trouble)}"

    def summarise(self) -> None:
        for name, count in sorted(self.totals.items()):
            print(f"{count:>9,}  {name}")
        for search in SEARCH:
            lost = sum(n for name, n in self.totals.items() if name.startswith(f"{search}: lost"))
            if windows := self.totals[f"{search}: windows"]:
                print(f"{lost / windows:>9.1%}  of windows lost {search}")
        print(f"{time.process_time():>9,.0f}  CPU-seconds")


def main() -> None:
    kinds = fault_simulation.KINDS
    parser = argparse.ArgumentParser(description="Run the seeded simulation many times.")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--kinds", nargs="+", choices=kinds, default=kinds, help="of fault")
    parser.add_argument("--season", action="store_true", help="90 days of 30-day windows")
    parser.add_argument("--keep", type=Path, help="a folder for the files of failing runs")
    options = parser.parse_args()
    series = Series(options)
    try:
        for seed in range(options.first, options.first + options.runs):
            series.run(seed)
    finally:  # an interrupted series still says what it covered
        series.summarise()
    sys.exit(f"promises broken under the seeds {series.failed}" if series.failed else 0)


if __name__ == "__main__":
    main()
