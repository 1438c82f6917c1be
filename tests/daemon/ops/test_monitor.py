import asyncio
import re
import socket
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families
from structlog.testing import capture_logs

from cruxd.daemon.ops import systemd
from cruxd.daemon.runtime import loops
from cruxd.daemon.runtime.loops import Loop
from cruxd.sandbox.server import serve
from cruxd.state import meta
from cruxd.state.records.times import HOUR, MINUTE
from tests.support.waiting import until

ROOT = Path(__file__).parents[3]


async def get(daemon, path):
    async with (
        serve(daemon.monitor) as url,
        aiohttp.ClientSession() as session,
        session.get(url + path) as reply,
    ):
        return reply.status, await reply.text()


async def scrape(daemon):
    families = text_string_to_metric_families((await get(daemon, "/metrics"))[1])
    samples = (sample for family in families for sample in family.samples)
    return {" ".join([each.name, *each.labels.values()]): each.value for each in samples}


@asynccontextmanager
async def in_background(*works):
    tasks = [asyncio.create_task(work) for work in works]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


@pytest.fixture
def heard(monkeypatch, tmp_path):
    """Gives what systemd has been told since the last call."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        name = f"cruxd-test-{id(listener)}-{hash(tmp_path)}"
        listener.bind(f"\0{name}")
        listener.setblocking(False)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")

        def drain():
            messages = []
            with suppress(BlockingIOError):
                while True:
                    messages.append(listener.recv(4096).decode())
            return messages

        yield drain


async def test_metrics_follow_the_daemon_through_an_outage(running, world, db):
    async with running(budget={"dollars": 5, "calls": 10_000}) as daemon:
        await world.run(daemon, world.clock.time + 2 * HOUR)
        well = await scrape(daemon)
        world.player.exchange.down = world.player.publisher.down = True
        await world.run(daemon, world.clock.time + 9 * HOUR)
        ill = await scrape(daemon)
    assert (well["cruxd_windows open"], well["cruxd_blind_hours"]) == (1, 0)
    assert well["cruxd_spent_calls"] == db.value("SELECT count(*) FROM calls") > 0
    assert well["cruxd_markets_seen"] > 0 and well["cruxd_wal_bytes"] > 0
    feed = f"cruxd_feed_lag_seconds {daemon.ctx.config.feeds[0].key}"
    assert (well[feed], ill[feed]) == (0, 9 * HOUR)
    assert ill["cruxd_blind_hours"] in (8, 9) and ill["cruxd_windows_at_risk price_gap"] == 1
    assert (ill["cruxd_markets_seen"], ill["cruxd_healthy"]) == (0, 1)

    served = {name.split()[0] for name in well if name.startswith("cruxd_")}
    rules = (ROOT / "systemd/prometheus-rules.yml").read_text()
    assert set(re.findall(r"cruxd_\w+", rules)) <= served
    manual = (ROOT / "docs/reference/http-api.md").read_text()
    families = {re.sub("_(bucket|count|sum|created)$", "", name) for name in served}
    assert {name for name in families if f"`{name.removeprefix('cruxd_')}`" not in manual} == set()


async def test_the_summary_is_one_line_and_a_status(running, heard):
    async with running() as daemon:
        await daemon.service.step()
        with capture_logs() as logged:
            await daemon.monitor.summarise()
    (line,) = (each for each in logged if each["event"] == "summary")
    assert (line["windows_open"], line["feeds_answering"]) == (1, line["feeds"])
    assert heard()[0].startswith("STATUS=1 windows open")


async def test_the_watchdog_starves_while_a_loop_hangs(running, heard, monkeypatch):
    monkeypatch.setenv("WATCHDOG_USEC", "40000")
    released = asyncio.Event()
    async with running() as daemon:
        daemon.service.loops = [hung := Loop("hung", released.wait, 3600)]
        async with in_background(daemon.service.run(), daemon.monitor.run()):
            await until(lambda: "WATCHDOG=1\n" in heard())
            hung.ticked_at -= hung.seconds + loops.STALLED_SECONDS
            heard()
            with capture_logs() as logged:
                await until(lambda: len(logged) >= 3)
            assert heard() == [] and logged[0]["event"] == "loops_stalled"
            status, body = await get(daemon, "/healthz")
            assert status == 503 and "the hung loop has stalled" in body
            hung.tick = lambda: asyncio.sleep(0)
            released.set()
            await until(lambda: "WATCHDOG=1\n" in heard())
            assert (await get(daemon, "/healthz"))[0] == 200


async def test_a_failing_disk_is_unhealthy_but_no_cause_for_a_restart(
    running, world, hook, db, monkeypatch
):
    async def write():
        meta.put(db, "clock", 1)

    monkeypatch.setattr(loops, "_RETRY_SECONDS", 0.01)
    async with running() as daemon:
        daemon.service.loops = [writer := Loop("writer", write, 0.01)]
        writer.ticked_at -= 2 * loops.STALLED_SECONDS
        db.execute("PRAGMA query_only = ON")
        with capture_logs():
            async with in_background(daemon.service.run()):
                await until(daemon.service.storage_failure)
                assert (await get(daemon, "/healthz"))[0] == 503 and not daemon.service.stalled()
                for _ in range(2):
                    await daemon.monitor.alert()
                    world.clock.time += MINUTE
                db.execute("PRAGMA query_only = OFF")
                await until(lambda: not daemon.service.storage_failure())
    assert hook.told("storage_failing") == [("firing", "database")]


def test_a_watchdog_meant_for_another_process_is_left_alone(monkeypatch):
    monkeypatch.setenv("WATCHDOG_USEC", "120000000")
    assert systemd.watchdog_seconds() == 120
    monkeypatch.setenv("WATCHDOG_PID", "0")
    assert systemd.watchdog_seconds() is None


def test_a_value_cannot_start_a_notification_of_its_own(heard):
    systemd.notify(STATUS="fine\nREADY=1")
    assert heard() == ["STATUS=fine READY=1\n"]
