import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from cruxd.daemon.app import live_daemon
from cruxd.daemon.corrections.re_resolve import Started, StartRerun
from cruxd.daemon.runtime import inbox
from cruxd.daemon.runtime.inbox import Inbox, Request, submit
from cruxd.daemon.services.roster import Roster
from cruxd.offline.demo import START, simulation
from cruxd.sandbox.world import World
from cruxd.state import lock, meta
from cruxd.state.files import open_for_reading, open_for_writing
from cruxd.state.records.clock import VirtualClock
from cruxd.state.records.errors import UserError

# Adds 1 as a stopped daemon's command would, and is killed at the step named.
DIES = """
import os, pathlib, signal, sys
from cruxd.daemon.runtime import inbox
from cruxd.state import meta, requests

class Add(inbox.Request, frozen=True):
    amount: int

def add(db, request, now):
    meta.put(db, "total", request.amount)

owner, name = {
    "waiting": (inbox.Inbox, "answer_all"),
    "applying": (requests, "save"),
    "tidying": (pathlib.Path, "unlink"),
}[sys.argv[2]]
setattr(owner, name, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
inbox.submit(pathlib.Path(sys.argv[1]), Add(1), int, add)
"""


class Add(Request, frozen=True):
    amount: int


def add(db, request, now):
    meta.put(db, "total", total := (meta.get(db, "total") or 0) + request.amount)
    if request.amount < 0:
        raise UserError("too little")
    return total // min(request.amount, 1)


@pytest.fixture
def path(tmp_path):
    with open_for_writing(tmp_path / "live.db", "live") as db:
        return db.path


def left(path):
    return list(lock.beside(path, ".inbox").iterdir())


@pytest.mark.parametrize("step", ["waiting", "applying", "tidying"])
def test_a_request_is_applied_once_wherever_its_writer_is_killed(path, step):
    assert subprocess.run([sys.executable, "-c", DIES, path, step], check=False).returncode == -9
    assert submit(path, Add(10), int, add) == 11
    assert not left(path)


def test_commands_at_once_are_each_applied_once(path):
    with ThreadPoolExecutor(6) as pool:
        totals = pool.map(lambda _: submit(path, Add(1), int, add), range(6))
    assert sorted(totals) == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(("amount", "cause"), [(-1, "too little"), (0, "changed nothing")])
def test_a_refused_or_crashing_request_is_undone_and_not_tried_again(path, amount, cause):
    with pytest.raises(UserError, match=cause):
        submit(path, Add(amount), int, add)
    with open_for_reading(path) as db:
        assert meta.get(db, "total") is None and not left(path)


def test_a_request_that_nobody_takes_is_withdrawn(path, monkeypatch):
    monkeypatch.setattr(inbox, "TIMEOUT_SECONDS", 0)
    with lock.hold(path), pytest.raises(UserError, match="nothing was changed"):
        submit(path, Add(1), int, add)
    assert not left(path)


def test_a_torn_file_holds_up_nothing_and_an_unknown_kind_is_left(path):
    submit(path, Add(1), int, add)
    folder = lock.beside(path, ".inbox")
    (folder / "1-a-Add.json").write_text('{"amou')
    (folder / "2-a-Other.json").write_text("{}")
    with open_for_writing(path) as db:
        box = Inbox(db, VirtualClock(0))
        box.accept(Add, add)
        box.answer_all()
    assert left(path) == [folder / "2-a-Other.json"]


@pytest.mark.parametrize(("database", "folder"), [(0o600, 0o700), (0o660, 0o770)])
def test_the_inbox_is_as_open_as_the_database(path, database, folder):
    path.chmod(database)
    submit(path, Add(1), int, add)
    assert lock.beside(path, ".inbox").stat().st_mode & 0o777 == folder


async def test_the_real_daemon_answers(tmp_path):
    clock, path = VirtualClock(START), tmp_path / "demo.db"
    async with simulation(World(1, START, 1, 2), clock) as simulated:
        config = simulated.config()
        with open_for_writing(path, "demo") as db:
            async with live_daemon(db, config, Roster(config), clock) as daemon:
                request = StartRerun(resolver=config.models_in("resolver")[0].name)
                asking = asyncio.create_task(asyncio.to_thread(submit, path, request, Started))
                while not asking.done():
                    await daemon.service.step()
                    await asyncio.wait([asking], timeout=0.05)
    assert asking.result().windows == 0
