"""Health means that work is getting done, and one fault costs only itself."""

import asyncio
import json
import sqlite3
from contextlib import suppress

import pytest
import structlog

from cruxd.daemon.ops import incidents
from cruxd.daemon.runtime import logs, loops
from cruxd.daemon.runtime.loops import Loop, Service
from cruxd.results.status import gather
from cruxd.state import articles, files, meta, schedule
from cruxd.state.database import QueryError, StorageError
from cruxd.state.records.errors import UserError
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import DAY, HOUR
from tests.support import tapes
from tests.support.waiting import until

TWO_WINDOWS = {"per_day": 2, "days": 7, "min_articles": 0}


async def test_a_zeroed_page_of_the_search_index_is_unhealthy_and_told(running, db, hook):
    async with running() as daemon:
        articles.add(db, [tapes.article("The dam opens", 1000)])
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        await daemon.monitor.inspect_file()
        assert incidents.faults(daemon) == []
        page = db.value("SELECT rootpage FROM sqlite_master WHERE name = 'articles_fts_data'")
        with db.path.open("r+b") as file:
            file.seek((page - 1) * db.value("PRAGMA page_size"))
            file.write(bytes(4096))
        await daemon.monitor.inspect_file()
        await daemon.monitor.alert()
        assert "the file is damaged" in incidents.faults(daemon)[0]
        assert hook.told("database_damaged") == [("firing", "the file")]


@pytest.mark.parametrize("ending", ["", "-wal"])
async def test_a_deleted_file_is_unhealthy_and_told(running, db, hook, ending):
    async with running() as daemon:
        db.path.with_name(db.path.name + ending).unlink()
        await daemon.monitor.alert()
        assert "deleted or replaced" in incidents.faults(daemon)[0]
        assert hook.told("database_damaged") == [("firing", "deleted")]


def test_what_was_written_to_a_deleted_file_is_saved_at_the_stop(tmp_path):
    with files.open_for_writing(tmp_path / "x.db", "live") as db:
        for path in tmp_path.glob("x.db*"):
            path.unlink()
        meta.put(db, "clock", 5)
    with files.open_for_reading(files.rescue_path(db)) as rescued:
        assert meta.clock(rescued) == 5

    with pytest.raises(UserError, match="rescued"), files.open_for_writing(db.path, "live"):
        pass
    files.rescue_path(db).rename(db.path)
    with files.open_for_writing(db.path, "live") as again:
        assert meta.clock(again) == 5


async def test_a_crashing_loop_is_unhealthy_until_it_recovers_and_stops_no_other(
    running, monkeypatch
):
    monkeypatch.setattr(loops, "_RETRY_SECONDS", 0.01)
    ticks, broken = [], [True]

    async def crash():
        assert not broken

    async def count():
        ticks.append(1)

    async with running() as daemon:
        parts = [Loop("odd", crash, 0.01), Loop("even", count, 0.01)]
        daemon.service = Service(parts, daemon.ctx.jobs)
        task = asyncio.create_task(daemon.service.run())
        await until(lambda: len(ticks) > 3)
        assert incidents.faults(daemon) == ["the odd loop keeps crashing; the log says why"]
        broken.clear()
        await until(lambda: not incidents.faults(daemon))
        task.cancel()


@pytest.mark.parametrize(
    "spoil",
    [
        'UPDATE windows SET settings = \'{"tail_hours": "x"}\' WHERE id = 1',
        "UPDATE cruxes SET flags = '[' WHERE window_id = 1",
    ],
)
async def test_one_bad_row_costs_only_its_own_window(running, world, db, spoil):
    world.stride = 12 * HOUR
    async with running(windows=TWO_WINDOWS) as daemon:
        await world.run(daemon, world.clock.time + HOUR)
        db.execute(spoil)
        with structlog.testing.capture_logs():  # drawing each traceback would take seconds
            await world.run(daemon, world.clock.time + 11 * DAY)
        first, second = db.column("SELECT status FROM windows WHERE id <= 2 ORDER BY id")
        assert (first in ("open", "settling"), second) == (True, "final")
        assert "is damaged" in incidents.faults(daemon)[0]


async def test_a_job_that_is_no_longer_wanted_stops_failing(running, world, db):
    world.stride = 12 * HOUR
    async with running() as daemon:
        await world.run(daemon, world.clock.time + HOUR)
        job = Job("history", "1:gone")
        schedule.failed(db, job, world.clock.time, 2**40, "it timed out")
        assert [each.error for each in gather(db).failing] == ["it timed out"]
        await world.run(daemon, world.clock.time + 11 * DAY)
        assert (gather(db).failing, schedule.get(db, job).failures) == ([], 0)


def test_an_event_is_logged_only_once_its_transaction_commits(db, capsys):
    def logged():
        return [json.loads(line)["event"] for line in capsys.readouterr().err.splitlines()]

    logs.configure()
    with suppress(StorageError), db.transaction():
        meta.put(db, "clock", 1)
        structlog.get_logger().info("undone")
        raise StorageError("disk I/O error")
    with db.transaction():
        meta.put(db, "clock", 2)
        structlog.get_logger().info("done")
        assert logged() == []
    assert logged() == ["done"]


def test_a_mistake_in_a_query_is_not_taken_for_a_full_disk(db):
    with pytest.raises(QueryError) as caught:
        db.rows("SELECT nope")
    assert not isinstance(caught.value, StorageError)
    db.execute("PRAGMA max_page_count = 1")
    with pytest.raises(sqlite3.OperationalError, match="full"):
        meta.put(db, "long", "x" * 10**7)
