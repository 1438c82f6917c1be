"""A full disk and a long read, under the whole daemon."""

import asyncio
import sqlite3
from contextlib import closing, suppress

from cruxd.offline.demo import START
from cruxd.sandbox.model_host import ModelResponse
from cruxd.state.database import StorageError
from cruxd.state.records.times import DAY, HOUR, MINUTE
from tests.support.one_window import one_window
from tests.support.simulated_daemon import GENERATORS
from tests.support.waiting import until


async def test_prices_and_news_outlast_a_full_disk(tmp_path):
    async with one_window(tmp_path) as s:
        await s.sim.run_for(6 * HOUR)
        with s.sim.disk_full():
            await s.sim.run_until(START + 2 * DAY)
            assert s.cruxes("status") == ["open", "open"]
        await s.sim.run_for(HOUR)
        assert {hour["source"] for hour in s.hours(START + HOUR, START + 2 * DAY)} == {"stream"}
        await s.ends_well()


async def test_a_reply_that_meets_a_full_disk_is_kept_and_not_asked_for_again(tmp_path):
    async with one_window(tmp_path) as s:
        replies = []

        def answer_at_length(_):
            s.sim.db.execute("PRAGMA max_page_count = 1")  # SQLite keeps it at the present size
            replies.append(s.answer.text + " " * 200_000)
            return ModelResponse(replies[-1])

        s.sim.host.add(GENERATORS[0], answer_at_length)
        working = asyncio.create_task(s.sim.work())
        await until(lambda: s.sim.db.connection.failures)
        assert s.cruxes("status")[0] == "asking"
        s.sim.db.execute("PRAGMA max_page_count = 1000000")
        await working
        await s.sim.run_for(MINUTE)
        assert (s.cruxes("status"), len(replies)) == (["open", "open"], 1)


async def test_a_full_disk_neither_stops_the_loops_nor_floods_the_sources(tmp_path):
    async with one_window(tmp_path) as s:
        await s.sim.work()
        await s.sim.simulation.pass_time(START + DAY, s.sim.daemon)
        service, asked = s.sim.daemon.service, s.sim.publisher.answered.total()
        with s.sim.disk_full():
            running = asyncio.create_task(service.run())
            await until(lambda: service.storage_failure() and s.events("storage_failed"))
            for _ in range(20):
                with suppress(StorageError):
                    await s.sim.daemon.feeds.tick()
                await s.sim.daemon.ctx.jobs.drain()
            assert not running.done()
            running.cancel()
            await asyncio.wait([running])
        assert s.sim.publisher.answered.total() == asked + 1
        assert not s.events("job_crashed")


async def test_an_hour_long_read_sees_one_moment_and_holds_nothing_up(tmp_path):
    async with one_window(tmp_path, step=10 * MINUTE) as s:
        log = s.sim.path.with_name("cruxd.db-wal")
        s.sim.db.execute("PRAGMA wal_autocheckpoint = 10")  # as if the hour were a busy one
        s.sim.db.execute("PRAGMA journal_size_limit = 0")
        with closing(sqlite3.connect(f"file:{s.sim.path}?mode=ro", uri=True)) as researcher:
            researcher.execute("BEGIN")
            count = "SELECT count(*) FROM crux_scores"
            assert researcher.execute(count).fetchall() == [(0,)]
            await s.sim.run_for(HOUR)
            assert (s.cruxes("status"), s.sim.db.connection.failures) == (["open", "open"], 0)
            assert researcher.execute(count).fetchall() == [(0,)]
            grown = log.stat().st_size
        await s.sim.run_for(20 * MINUTE)
        assert log.stat().st_size < grown / 4


async def test_a_long_read_does_not_hold_up_a_restart(tmp_path):
    async with one_window(tmp_path) as s:
        with closing(sqlite3.connect(f"file:{s.sim.path}?mode=ro", uri=True)) as researcher:
            researcher.execute("BEGIN")
            researcher.execute("SELECT count(*) FROM news").fetchall()
            await s.sim.work()
            await s.sim.stop()
            await s.sim.start()
            await s.sim.run_until(START + 2 * DAY)
            assert s.cruxes("resolution") == ["Yes", "Yes"]
