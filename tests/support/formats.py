"""A database of each released format, kept as an SQL dump.

Before a release that adds a format, run `python -m tests.support.formats`, and commit the new dump.
"""

import asyncio
import gzip
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from cruxd.daemon.app import live_daemon
from cruxd.daemon.services.roster import Roster
from cruxd.offline.demo import START, simulation
from cruxd.sandbox.world import World
from cruxd.state.files import open_for_writing
from cruxd.state.migrations import FORMAT_VERSION
from cruxd.state.records.clock import VirtualClock
from cruxd.state.records.times import DAY

FOLDER = Path(__file__).parents[1] / "state" / "released"
_DAYS = 12


def dump_of(version):
    return FOLDER / f"{version:03}.sql.gz"


def load(version, path):
    """The file as that release left it. No code of today's touches it."""
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(gzip.decompress(dump_of(version).read_bytes()).decode())
    return path


def _dump(db):
    """Python's own iterdump cannot restore a full-text index."""
    parts = db.rows(
        """SELECT type, name, sql FROM sqlite_master
        WHERE sql IS NOT NULL AND name NOT GLOB '*_fts_*' ORDER BY type != 'table', rowid"""
    )
    yield "BEGIN"
    for kind, name, sql in parts:
        if not name.startswith("sqlite_"):
            yield sql
        if sql.startswith("CREATE VIRTUAL"):
            yield f"INSERT INTO {name} ({name}) VALUES ('rebuild')"
        elif kind == "table" and not name.startswith("sqlite_"):
            columns = db.column("SELECT name FROM pragma_table_info(?)", name)
            quoted = ", ".join(f'quote("{column}")' for column in columns)
            for row in db.rows(f'SELECT {quoted} FROM "{name}"'):
                yield f'INSERT INTO "{name}" VALUES ({",".join(row)})'
    for pragma in ("application_id", "user_version"):
        yield f"PRAGMA {pragma} = {db.value(f'PRAGMA {pragma}')}"
    yield "COMMIT"


async def _simulate(db):
    clock = VirtualClock(START)
    async with simulation(World(1, START, 60, 8), clock) as simulated:
        config = simulated.config(windows={"per_day": 1, "days": 7, "seed": 1})
        async with live_daemon(db, config, Roster(config), clock) as daemon:
            await simulated.run(daemon, START + _DAYS * DAY)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, open_for_writing(Path(folder, "x"), "demo") as db:
        asyncio.run(_simulate(db))
        text = "".join(f"{statement};\n" for statement in _dump(db))
    FOLDER.mkdir(exist_ok=True)
    dump_of(FORMAT_VERSION).write_bytes(gzip.compress(text.encode(), mtime=0))
    print(f"Wrote {dump_of(FORMAT_VERSION)}.")
