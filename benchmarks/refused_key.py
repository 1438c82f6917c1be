"""How many requests and warnings 12 hours of a failing resolver cost, with 2,640 cruxes open.

The daemon's routing, jobs, probes and client run on a virtual clock against a stand-in provider.
One made-up headline bears on every crux. The provider then recovers.
"""

import argparse
import asyncio
import tempfile
from functools import partial
from pathlib import Path

from structlog.testing import capture_logs

from cruxd.daemon.app import open_context
from cruxd.daemon.context import Context
from cruxd.daemon.lifecycle.draw import open_window
from cruxd.daemon.lifecycle.generation import seal
from cruxd.daemon.lifecycle.probes import probe_failing
from cruxd.daemon.lifecycle.resolution import CruxResolution
from cruxd.daemon.runtime.loops import Loop, Service
from cruxd.daemon.services.models import Models
from cruxd.daemon.services.roster import Roster
from cruxd.sandbox.model_host import ModelHost, ModelResponse
from cruxd.sandbox.server import serve
from cruxd.state import articles, cruxes, markets, schedule
from cruxd.state.files import open_for_writing
from cruxd.state.records.benchmark import Answer
from cruxd.state.records.clock import VirtualClock
from cruxd.state.records.times import DAY, HOUR, MINUTE
from tests.support import tapes
from tests.support.tapes import START

WINDOWS, GENERATORS, HOURS = 330, 8, 12
STEP = 10 * MINUTE


def open_cruxes(ctx: Context) -> None:
    end = START + 30 * DAY
    answer = Answer(question="Will the Arden Senate approve the funding?", deadline=end - 1)
    with ctx.db.transaction():
        for number in range(WINDOWS):
            market = tapes.market(id=f"m{number}", event_id=f"e{number}")
            markets.save(ctx.db, [market], START)
            open_window(ctx, market, START, end, [], ctx.config.scoring)
        for crux in cruxes.asking(ctx.db):
            seal(ctx.db, crux, answer, START)


async def main(path: Path, response: ModelResponse, pausing: bool) -> None:
    host, clock = ModelHost(), VirtualClock(START)
    host.add("judge", lambda _: response)
    async with serve(host) as url:
        generators = [tapes.model(f"g{number}", url) for number in range(GENERATORS)]
        config = tapes.config(models=[*generators, tapes.model("judge", url, "resolver")])
        with open_for_writing(path, "demo") as db, capture_logs() as logged:
            models = Models(db, config, Roster(config), clock, pausing=pausing)
            async with open_context(models) as ctx:
                open_cruxes(ctx)
                loops = [Loop("routing", CruxResolution(ctx).tick)]
                loops += [Loop("probing", partial(probe_failing, ctx))] * pausing
                service = Service(loops, ctx.jobs)
                articles.add(db, [tapes.article("Arden Senate to approve the funding", START + 1)])
                for clock.time in range(START + STEP, START + HOURS * HOUR + 1, STEP):
                    await service.step()
                waiting = len(schedule.of_kinds(db, "screen"))
                warnings = sum(line["log_level"] != "info" for line in logged)
                print(f"{host.requests:,} requests, {warnings:,} warnings, {waiting:,} jobs wait")
                host.add("judge", lambda _: ModelResponse('{"may_settle": []}'))
                mended_at = clock.time
                while pausing and len(schedule.of_kinds(db, "screen")) > waiting // 20:
                    clock.time += STEP
                    await service.step()
                if pausing:
                    print(f"95% were done {(clock.time - mended_at) // MINUTE} min after the mend")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--failure", choices=["bad_key", "quota", "overloaded"], default="bad_key")
    parser.add_argument("--no-pause", action="store_true", help="as a comparison")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        failing = ModelResponse(failure=asked.failure)
        asyncio.run(main(Path(folder) / "x.db", failing, not asked.no_pause))
