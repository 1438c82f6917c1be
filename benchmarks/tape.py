"""Time and memory to read a tape and to play it: `python -m benchmarks.tape FOLDER`."""

import resource
import sys
import time
from collections import Counter
from pathlib import Path

from cruxd.state.records.times import DAY, HOUR, floor_hour
from cruxd.streams.tapes.playback import Playback
from cruxd.streams.tapes.reader import read_tape


def main(folder: Path) -> None:
    started = time.process_time()
    tape = read_tape(folder)
    read = time.process_time()
    print(f"{len(tape.readings):,} readings, {len(tape.news):,} articles, {tape.skipped} skipped")

    playback = Playback(tape)
    sources: Counter[str] = Counter()
    for now in range(floor_hour(tape.first), tape.last + 1, HOUR):
        sources.update(bar.source for bar in playback.advance(now).bars)
        if now % DAY == 0:
            playback.catalogue(now)
    played = time.process_time()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"bars: {dict(sources)}")
    print(f"CPU: {read - started:.1f} s to read, {played - read:.1f} s to play; peak {peak:.0f} MB")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
