"""One short demo, with a time-stamping authority and one of each mishap, made only once."""

import asyncio
import fcntl
import os
import pickle
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import pytest
from structlog.testing import capture_logs

from cruxd.daemon.app import live_daemon
from cruxd.daemon.lifecycle.resolution import rule
from cruxd.daemon.lifecycle.settlement import void
from cruxd.daemon.services.roster import Roster
from cruxd.offline.demo import START, simulation
from cruxd.results.standings import rank
from cruxd.results.window_scores import rescore_unfinished
from cruxd.sandbox import stand_ins
from cruxd.sandbox.authority import PATH, Authority
from cruxd.sandbox.model_host import ModelResponse
from cruxd.sandbox.server import serve
from cruxd.sandbox.world import World
from cruxd.state import cruxes, ledger, windows
from cruxd.state.files import open_for_writing
from cruxd.state.records.benchmark import Verdict
from cruxd.state.records.clock import VirtualClock
from cruxd.state.records.times import DAY, HOUR
from tests.support.tapes import answer

DAYS = 14
FIGURES = ("boards", "youden", "verdict_history")


class Demo(NamedTuple):
    db: Path
    root: Path  # the authority's certificate
    logs: list
    published: dict  # by head, the figures that a reader saw at the time

    def altered(self, folder, script=""):
        """A copy, changed as anyone could change it in the sqlite3 shell."""
        path = Path(shutil.copy(self.db, folder / "altered.db"))
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(f"DROP TRIGGER cruxes_stay_sealed; {script}")
        return path


def figures(db):
    """All that a head promises to give again."""
    queries = [
        *(f"SELECT * FROM {view}" for view in FIGURES),
        "SELECT * FROM crux_scores WHERE window_status = 'final'",
        "SELECT * FROM window_scores WHERE status = 'final'",
        "SELECT crux_id, question, status, resolved_at, reason FROM crux_scores",
        "SELECT window_id, status, void_reason, market_outcome FROM window_scores",
    ]
    return [sorted(map(tuple, db.rows(sql)), key=repr) for sql in queries]


@pytest.fixture(scope="module")
def demo(tmp_path_factory, worker_id):
    own = tmp_path_factory.getbasetemp()
    folder = (own if worker_id == "master" else own.parent) / "stamped"  # for all of the workers
    folder.mkdir(exist_ok=True)
    with (folder / "made.pickle").open("a+b") as saved:
        fcntl.flock(saved, fcntl.LOCK_EX)
        if not saved.seek(0, os.SEEK_END):
            made = Demo(folder / "demo.db", folder / "root.pem", [], {})
            with open_for_writing(made.db, "demo") as db, capture_logs() as logs:
                asyncio.run(_play(db, made))
            pickle.dump(made._replace(logs=logs), saved)
        saved.seek(0)
        return pickle.load(saved)


async def _play(db, made):
    clock = VirtualClock(START)
    authority = Authority(lambda: clock.time + 3)
    made.root.write_bytes(authority.root_pem)
    async with serve(authority) as url, simulation(World(3, START, DAYS, 8), clock) as world:
        world.player.host.add("stand-in-dull", _erratic(clock))
        config = world.config(
            windows={"per_day": 2, "seed": 1, "days": 7, "min_articles": 1},
            proof={"authority_url": url + PATH},
        )
        async with live_daemon(db, config, Roster(config), clock, 5 * DAY) as daemon:
            while clock.time < START + DAYS * DAY:
                world.player.host.down = 2 * DAY <= clock.time - START <= 2 * DAY + HOUR
                await world.step(daemon, START + DAYS * DAY)
                if (head := ledger.head(db).hash) not in made.published:
                    made.published[head] = figures(db)
            await daemon.service.step()
            _correct(db, clock.time)
            rescore_unfinished(db, clock.time)


def _erratic(clock):
    usual, mishaps = (
        stand_ins.generator(0.0, 2),
        [
            ModelResponse("I would rather not."),
            answer("Will the Yes price on Polymarket rise above 60%?"),
        ],
    )
    return lambda prompt: mishaps.pop() if mishaps else usual(prompt)


def _correct(db, now):
    """In final windows: an event before its seal, a subject never covered, and a new time."""
    final = [window for window in windows.every(db) if window.status == "final"]
    usable = [c for w in final for c in cruxes.of_window(db, w.id) if c.usable]
    early, uncovered, moved = [crux for crux in usable if not crux.flags][:3]
    flagged = next(crux for crux in usable if crux.flags)
    for crux, verdict in (
        (early, Verdict(resolution="Yes", resolved_at=early.sealed_at - HOUR)),
        (uncovered, Verdict(resolution=None, failure="no_coverage")),
        (moved, Verdict(resolution="Yes", resolved_at=moved.sealed_at + 30 * HOUR)),
        (flagged, Verdict(resolution="Yes", resolved_at=flagged.sealed_at + 3 * DAY)),
    ):
        rule(db, crux, verdict, "override", "operator", now)
    void(db, windows.unfinished(db)[0], "price_gap", now)
    rank(db)
