"""Time and memory to replay a tape with no model: `python -m benchmarks.replay FOLDER`."""

import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

TARGET_SECONDS = 60
TARGET_MEGABYTES = 500


def main(tape: Path) -> int:
    with TemporaryDirectory() as scratch:
        db = Path(scratch, "replay.db")
        started = time.monotonic()
        done = subprocess.run(
            [sys.executable, "-m", "cruxd.daemon", "replay", tape, "--db", db],
            capture_output=True,
            text=True,
        )
        wall = time.monotonic() - started
        if done.returncode:
            sys.exit(done.stderr.splitlines()[-1])
        size = db.stat().st_size / 1e6
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    print(done.stdout, end="")
    print(
        f"{wall:.1f} s on the clock, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, "
        f"peak {peak:.0f} MB; {usage.ru_oublock * 512 / 1e6:,.0f} MB written "
        f"for a database of {size:.0f} MB"
    )
    met = wall < TARGET_SECONDS and peak < TARGET_MEGABYTES
    print(f"Target of {TARGET_SECONDS} s and {TARGET_MEGABYTES} MB: {'met' if met else 'MISSED'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
