"""Whether `cruxd history`, against a sandbox that serves a tape's prices, gives its baselines.

Run as `python -m benchmarks.history FOLDER FROM TO`. The sandbox's day is a week after the tape's.
"""

import asyncio
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace
from structlog.testing import capture_logs

from cruxd.offline.history import build
from cruxd.state import prices, scores, windows
from cruxd.state.files import open_for_writing
from cruxd.state.records.times import DAY, parse_time
from cruxd.streams.polymarket import requests
from cruxd.streams.tapes.reader import read_tape
from tests.support import tapes
from tests.support.past_exchange import serving


async def final_baselines(path, tape):
    """The random and oracle scores of each final window that lacks no hour."""
    found = {}
    with open_for_writing(path, "replay") as db:
        await tapes.play(db, tape)
        for each in windows.every(db):
            hours = each.rules.first_hour(each.start), each.rules.last_scored_hour(each.end)
            if each.status == "final" and not any(prices.series(db, each.market_id, *hours).blind):
                own = scores.baselines(db, each.id)
                found[each.market_id, each.start] = own.random_kl, own.oracle_kl
    return found


async def main(folder, since, until, scratch):
    requests.BURST = sys.maxsize  # the sandbox's clock stands still
    source = read_tape(folder)
    today = source.last + 7 * DAY
    async with serving(source, lambda: today) as (exchange, _, tables):
        config = tapes.config(**tables, windows={"min_articles": 0})
        started = time.process_time()
        made = await build(scratch / "tape", config, since, until, lambda: today)
        seconds = time.process_time() - started
    print(f"{made.windows} windows, void: {made.void}; tried: {made.tried}")
    print(f"{seconds:.0f} s of CPU with the sandbox's; requests: {dict(exchange.requests)}")
    tape = read_tape(scratch / "tape")
    bare = [replace(each, brief=None, void_reason=None) for each in tape.windows]
    readings = [each for each in source.readings if each.market_id in tape.markets]
    theirs = replace(source, windows=bare, readings=readings, news=[])
    expected = await final_baselines(scratch / "source.db", theirs)
    found = await final_baselines(scratch / "history.db", tape)
    gaps = [
        max(abs(a - b) for a, b in zip(expected[key], found[key], strict=True))
        for key in expected.keys() & found.keys()
    ]
    print(
        f"The source has {len(expected)} final windows with every hour; history has {len(found)}."
    )
    print(f"Of {len(gaps)} in both, {sum(gap < 1e-9 for gap in gaps)} agree to 1e-9.")
    print(f"The largest difference is {max(gaps):.1e} bits.")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, capture_logs():
        asyncio.run(main(Path(sys.argv[1]), *map(parse_time, sys.argv[2:4]), Path(scratch)))
