"""`cruxd run` in a process of its own, through a whole window with an outage or a restore."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
from contextlib import asynccontextmanager, suppress

import pytest

from cruxd.offline.demo import START
from cruxd.sandbox.world_player import SKILLS, settings_for
from cruxd.state import articles, heartbeat
from cruxd.state.files import open_for_reading
from cruxd.state.records.times import DAY, HOUR
from tests.support.one_window import FINAL, MARKET, OneWindow, world_with_ruling
from tests.support.shell import cruxd, query, write_config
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
        self.staged, self._sim, self._folder = staged, staged.sim, folder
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

    async def until_sealed(self):
        await until(lambda: self.log.read_text().count("crux_sealed") == len(SKILLS), every=0.05)

    async def finish(self, process):
        await self.run_until(FINAL + 6 * HOUR)
        await until(lambda: self.staged.window()["status"] != "settling", every=0.05)
        process.terminate()
        assert await process.wait() == 0

    def assert_true_scores(self):
        self.staged.journal = [json.loads(line) for line in self.log.read_text().splitlines()]
        audit = self.staged.audit()
        assert audit.broken == {} and audit.compared["final scores"] == len(SKILLS)
        assert self.staged.cruxes("resolution") == ["Yes"] * len(SKILLS)

    def _set_clock(self):
        os.utime(self._clock, (self._sim.time, self._sim.time))

    def _has_caught_up(self):
        now = self._sim.time
        with open_for_reading(self._sim.path) as db:
            beat, feeds = heartbeat.last(db), articles.feed_states(db).values()
            price = db.value("SELECT round(price, 3) FROM latest_quotes")
        polled = all(feed.due_at > now for feed in feeds)
        heard = price == self.staged.truth.price(MARKET, now + 1)
        return beat.at == now and not beat.jobs and polled and heard


@pytest.fixture
async def real(tmp_path):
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
        yield RealRun(staged, tmp_path)


async def test_a_kill_and_an_outage_over_the_event_leave_the_true_score(real):
    staged, sim = real.staged, real.staged.sim
    async with real.running():
        await real.until_sealed()
        sim.publisher.forget_after("world", 14 * HOUR)
        await real.run_until(START + 12 * HOUR)
    await sim.run_for(30 * HOUR)  # the ruling is reported, and scrolls off its feed
    sim.exchange.faults.trades_lag = 30 * HOUR
    async with real.running() as process:
        await real.run_until(START + 3 * DAY)
        sim.exchange.faults.trades_lag = 0
        await real.finish(process)

    real.assert_true_scores()
    assert staged.events("news_hole") and staged.events("backfill_failed")
    assert {hour["source"] for hour in staged.hours(START, FINAL)} == {"stream", "backfill"}


@asynccontextmanager
async def replicating(path, replica):
    """Litestream follows the file, and copies what is left when it is stopped."""
    process = await asyncio.create_subprocess_exec("litestream", "replicate", path, replica)
    try:
        await until(lambda: query(path, "SELECT 1 FROM sqlite_master WHERE name GLOB '_lites*'"))
        yield
    finally:
        process.terminate()
        await process.wait()


def restore_from(replica, path):
    """The guide's steps, after the loss of the whole file."""
    for lost in path.parent.glob(f"{path.name}*"):
        lost.unlink()
    shutil.rmtree(path.with_name(f".{path.name}-litestream"))
    copy = path.with_name("replica.db")
    subprocess.run(["litestream", "restore", "-o", copy, replica], check=True)
    for command in (("restore", copy), ("check",), ("verify",)):
        ran = cruxd(*command, "--db", path)
        assert ran.status == 0, ran
    copy.unlink()


@pytest.mark.skipif(not shutil.which("litestream"), reason="litestream is not installed")
async def test_a_run_goes_on_from_a_litestream_replica(real, tmp_path):
    path, replica = real.staged.sim.path, (tmp_path / "replica").as_uri()
    async with real.running():
        await real.until_sealed()
        async with replicating(path, replica):
            await real.run_until(START + 2 * DAY)
    restore_from(replica, path)
    async with replicating(path, replica), real.running() as process:
        await real.finish(process)
    restore_from(replica, path)

    real.assert_true_scores()
    assert not real.staged.events("storage_failed")
