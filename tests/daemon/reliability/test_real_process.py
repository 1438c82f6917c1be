"""`cruxd run` in a process of its own, through a whole window and an outage."""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager, suppress

from cruxd.offline.demo import START
from cruxd.sandbox.world_player import SKILLS, settings_for
from cruxd.state import articles, heartbeat
from cruxd.state.files import open_for_reading
from cruxd.state.records.times import DAY, HOUR
from tests.support.one_window import FINAL, MARKET, OneWindow, world_with_ruling
from tests.support.shell import write_config
from tests.support.simulated_daemon import simulated_daemon
from tests.support.waiting import until

# The real command. Its clock is a file that the test writes, and its loops rest less.
PROGRAM = """
import os
from cruxd.cli.main import main
from cruxd.daemon import process
from cruxd.daemon.runtime.loops import Service

def hurried(self, loops, jobs, init=Service.__init__):
    for loop in loops:
        loop.seconds = 0.1
    init(self, loops, jobs)

Service.__init__ = hurried
process.system_time = process.uptime = lambda: int(os.stat("clock").st_mtime)
main()
"""


class RealRun:
    def __init__(self, staged, folder):
        self._staged, self._sim, self._folder = staged, staged.sim, folder
        self._clock, self.log = folder / "clock", folder / "log"
        self._clock.touch()

    @asynccontextmanager
    async def running(self):
        self._set_clock()
        command = sys.executable, "-c", PROGRAM, "run", "--config", "cruxd.toml"
        with self.log.open("a") as log:
            process = await asyncio.create_subprocess_exec(*command, cwd=self._folder, stderr=log)
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    async def run_until(self, last):
        """In steps that are short enough for the socket to stay trusted and the feeds whole."""
        sim = self._sim
        while sim.time < last:
            await until(self._has_caught_up, every=0.05)
            step = min(last, sim.time + 12 * HOUR, sim.simulation.player.next_at() or last)
            sim.simulation.clock.time = step
            self._set_clock()
            await sim.simulation.player.play()

    def _set_clock(self):
        os.utime(self._clock, (self._sim.time, self._sim.time))

    def _has_caught_up(self):
        now = self._sim.time
        with open_for_reading(self._sim.path) as db:
            beat, feeds = heartbeat.last(db), articles.feed_states(db).values()
            price = db.value("SELECT round(price, 3) FROM latest_quotes")
        polled = all(feed.due_at > now for feed in feeds)
        heard = price == self._staged.truth.price(MARKET, now + 1)
        return beat.at == now and not beat.jobs and polled and heard


async def test_a_kill_and_an_outage_over_the_event_leave_the_true_score(tmp_path):
    world = world_with_ruling()
    async with simulated_daemon(world, tmp_path / "cruxd.db") as sim:
        staged, url = OneWindow(sim, world), sim.simulation.url
        for model in SKILLS:
            sim.host.add(model, lambda _: staged.answer)
        tables = settings_for(url) | {
            "database": "cruxd.db",
            "windows": {"days": 3, "min_days": 2, "seed": 1},
            "gdelt": {"url": url, "spacing_seconds": 0, "searches_per_crux": 0},
        }
        tables["polymarket"]["silence_minutes"] = 24 * 60
        write_config(tmp_path / "cruxd.toml", tables)
        real = RealRun(staged, tmp_path)

        async with real.running():
            await until(
                lambda: real.log.read_text().count("crux_sealed") == len(SKILLS), every=0.05
            )
            sim.publisher.forget_after("world", 14 * HOUR)
            await real.run_until(START + 12 * HOUR)
        await sim.run_for(30 * HOUR)  # the ruling is reported, and scrolls off its feed
        sim.exchange.faults.trades_lag = 30 * HOUR
        async with real.running() as process:
            await real.run_until(START + 3 * DAY)
            sim.exchange.faults.trades_lag = 0
            await real.run_until(FINAL + 6 * HOUR)
            await until(lambda: staged.window()["status"] != "settling", every=0.05)
            process.terminate()
            assert await process.wait() == 0

        staged.journal = [json.loads(line) for line in real.log.read_text().splitlines()]
        audit = staged.audit()
        assert audit.broken == {} and audit.compared["final scores"] == len(SKILLS)
        assert staged.cruxes("resolution") == ["Yes"] * len(SKILLS)
        assert staged.events("news_hole") and staged.events("backfill_failed")
        assert {hour["source"] for hour in staged.hours(START, FINAL)} == {"stream", "backfill"}
