"""What watching, checking and copying a large database cost.

python -m benchmarks.year_database year.db && python -m benchmarks.operations year.db
"""

import argparse
import tempfile
import time
from pathlib import Path

from cruxd.daemon.config.settings import BudgetSettings
from cruxd.daemon.ops import survey
from cruxd.results.integrity import problems
from cruxd.state import backups, meta
from cruxd.state.files import open_for_reading


def timed(name, work, times=1):
    cpu, wall = time.process_time(), time.perf_counter()
    for _ in range(times):
        result = work()
    cpu, wall = (time.process_time() - cpu) / times, (time.perf_counter() - wall) / times
    print(f"{name}: {cpu:.3f} s of CPU, {wall:.3f} s in all")
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", type=Path)
    path = parser.parse_args().database
    with open_for_reading(path) as db, tempfile.TemporaryDirectory(dir=path.parent) as folder:
        now = meta.clock(db)
        seen = timed("survey for /metrics", lambda: survey.take(path, BudgetSettings(), now), 10)
        timed("backup", lambda: backups.copy(path, Path(folder, "copy.db")))
        found = timed("check", lambda: problems(db))
    print(f"{path.stat().st_size / 1e6:.0f} MB; windows: {seen.windows}; problems: {len(found)}")


if __name__ == "__main__":
    main()
