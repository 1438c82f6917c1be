"""`cruxd run` in a process of its own, as systemd would run it."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

import aiohttp
import pytest

from cruxd.offline.demo import simulation
from cruxd.sandbox.world import World
from cruxd.sandbox.world_player import settings_for
from cruxd.state import articles
from cruxd.state.files import open_for_writing
from cruxd.state.records.clock import VirtualClock, system_time
from tests.support import tapes
from tests.support.shell import PROGRAM, closed_port, cruxd, query, write_config

UNITS = Path(__file__).parents[3] / "systemd"
# The real command, with a job that ignores being cancelled and a thread that never returns.
STUBBORN = """
import asyncio, threading
from cruxd.cli.main import main
from cruxd.daemon import process
from cruxd.daemon.sources.feeds import Feeds

async def poll(*_):
    print(flush=True)
    while True:
        try:
            await asyncio.to_thread(threading.Event().wait)
        except asyncio.CancelledError:
            if not {deaf}:
                raise

Feeds._poll, process.STOP_SECONDS = poll, {wait}
main()
"""


@pytest.fixture
def folder():
    """Short enough for a socket's path, and open to a user of the group."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o750)
        yield Path(name)


class Supervised(asyncio.DatagramProtocol):
    """Reads each notification at once, since the kernel queues only a few."""

    def __init__(self, log):
        self._log, self._said = log, asyncio.Queue()

    def datagram_received(self, data, _):
        self._said.put_nowait(data.decode().splitlines())

    async def hears(self, field):
        try:
            async with asyncio.timeout(120):
                while field not in await self._said.get():
                    pass
        except TimeoutError:
            pytest.fail(f"no {field}; the log has:\n{self._log.read_text()}")

    async def stop(self):
        self.process.terminate()
        await self.hears("STOPPING=1")
        return await asyncio.wait_for(self.process.wait(), 120)

    def events(self):
        return {line["event"]: line for line in map(json.loads, self._log.read_text().splitlines())}


@asynccontextmanager
async def supervised(folder, tables, program=PROGRAM):
    config, log = write_config(folder / "c.toml", tables | {"database": "x.db"}), folder / "log"
    env = os.environ | {"NOTIFY_SOCKET": str(folder / "notify"), "WATCHDOG_USEC": "4000000"}
    listener, daemon = await asyncio.get_running_loop().create_datagram_endpoint(
        lambda: Supervised(log), env["NOTIFY_SOCKET"], family=socket.AF_UNIX
    )
    with closing(listener), log.open("w") as errors:
        daemon.process = process = await asyncio.create_subprocess_exec(
            *program, "run", "--config", config, stdout=-1, stderr=errors, env=env, umask=0o027
        )
        try:
            await daemon.hears("READY=1")
            yield daemon
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()


async def test_it_starts_serves_reloads_prunes_and_stops_with_a_call_hanging(folder):
    asked, now = asyncio.Event(), system_time()

    async def hang(_):
        asked.set()
        await asyncio.Future()

    with open_for_writing(folder / "x.db", "live") as db:
        articles.add(db, [tapes.article("Long ago", 1000)])
    async with simulation(World(1, now, 60, 8), VirtualClock(now)) as world:
        world.player.host.add("hung", hang)
        tables = settings_for(world.url) | {"web": {"listen": "127.0.0.1:0"}, "models": []}
        tables["windows"] = {"per_day": 1, "min_articles": 0}
        async with supervised(folder, tables) as daemon, aiohttp.ClientSession() as session:
            await daemon.hears("WATCHDOG=1")
            url = daemon.events()["daemon_started"]["web"].rstrip("/")
            for path in ("/healthz", "/metrics", "/"):
                assert (await session.get(url + path)).status == 200
            assert (await session.get(f"{url}/{'x' * 8200}")).status == 400
            assert (await session.post(url, data=b"x")).status == 405

            tables["models"] = [
                tapes.model("hung", world.url),
                tapes.model("j", world.url, "resolver"),
            ]
            write_config(folder / "c.toml", tables | {"database": "x.db"})
            daemon.process.send_signal(signal.SIGHUP)
            await daemon.hears("RELOADING=1")
            await daemon.hears("READY=1")
            await asyncio.wait_for(asked.wait(), 120)

            prune = "prune", "--db", folder / "x.db", "--keep-days", 1, "--apply"
            assert "Deleted 1 article" in (await asyncio.to_thread(cruxd, *prune)).out
            assert (await asyncio.to_thread(cruxd, "check", "--db", folder / "x.db")).status == 0
            assert await daemon.stop() == 0
    assert "daemon_stopped" in daemon.events()
    assert not daemon.events().keys() & {"stop_forced", "monitor_failed"}
    assert query(folder / "x.db", "SELECT status FROM crux_scores") == [{"status": "asking"}]
    assert (folder / "x.db-wal").stat().st_size == 0


@pytest.mark.parametrize(("deaf", "wait"), [(False, 60), (True, 0.1)])
async def test_work_that_cannot_be_interrupted_does_not_hold_up_a_stop(folder, deaf, wait):
    program = [sys.executable, "-c", STUBBORN.format(deaf=deaf, wait=wait)]
    with closed_port() as url:
        async with supervised(folder, settings_for(url), program) as daemon:
            await daemon.process.stdout.readline()
            assert await daemon.stop() == 0
    assert "daemon_stopped" in daemon.events()
    assert ("stop_forced" in daemon.events()) == deaf


def test_a_taken_port_is_a_clear_mistake(tmp_path):
    with closed_port() as url, socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        tables = settings_for(url) | {"database": "x.db", "web": {"listen": listen}, "models": []}
        command = [*PROGRAM, "run", "--config", write_config(tmp_path / "c.toml", tables)]
        ran = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert ran.returncode == 2
    assert ran.stderr.startswith(f"cruxd: cannot listen on {listen}: address already in use")


@pytest.mark.skipif(os.geteuid() or not shutil.which("sqlite3"), reason="needs root and sqlite3")
def test_the_group_can_read_but_not_write_while_it_runs_and_after_a_clean_stop(folder):
    def as_member(sql):
        command = [shutil.which("sqlite3"), folder / "x.db", sql]
        member = {"user": 65534, "group": os.getegid(), "extra_groups": []}
        return subprocess.run(command, capture_output=True, text=True, **member)

    before = os.umask(0o027)
    try:
        with open_for_writing(folder / "x.db", "live") as db:
            articles.add(db, [tapes.article("Readable", 1000)])
            assert as_member("SELECT title FROM news").stdout == "Readable\n"
            assert "readonly" in as_member("DELETE FROM meta").stderr
    finally:
        os.umask(before)
    assert as_member("SELECT title FROM news").stdout == "Readable\n"


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_verifying_the_units_catches_a_misspelt_key(tmp_path):
    unit = (UNITS / "cruxd.service").read_text().replace("WatchdogSec", "WatchdogSecs")
    (tmp_path / "cruxd.service").write_text(unit)
    for other in UNITS.glob("cruxd-backup.*"):
        shutil.copy(other, tmp_path)
    ran = subprocess.run([UNITS / "verify", tmp_path], capture_output=True, text=True)
    assert ran.returncode and "WatchdogSecs" in ran.stderr
