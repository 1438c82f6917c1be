"""Copies of the database, taken while it is written: whole and sound, or not there at all."""

import os
import re
import shutil
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from cruxd.state import files, invariants, lock, meta
from cruxd.state.database import DamagedDatabase, Database
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import DAY, Instant, format_time

SPARE_BYTES = 256 * 2**20  # a copy must not fill the disk that the daemon writes to
SIDE_FILES = ("-wal", "-shm", "-journal")
_PARTIAL = ".partial"


def copy(source: Path, target: Path) -> meta.Mode:
    """One snapshot, in the format that the source has, as a file that needs no other beside it."""
    with files.open_as_it_is(source) as db:
        check_free(source, target)
        try:
            _check_room(db, target.parent)
            with tempfile.TemporaryDirectory(_PARTIAL, f".{source.stem}-", target.parent) as folder:
                draft = Path(folder, "copy")
                _write(db, draft)
                draft.chmod(source.stat().st_mode & 0o666 | 0o600)
                sync(draft)
                check_free(source, target)
                draft.rename(target)
            sync(target.parent)
        except OSError as error:
            raise UserError(
                f"cannot write {target}: {error.strerror}; "
                "choose a folder that exists and that you may write to"
            ) from None
        return meta.mode(db)


def dated_name(source: Path, now: Instant) -> str:
    return f"{source.stem}-{compact_time(now)}.db"


def compact_time(now: Instant) -> str:
    return re.sub("[-:]", "", format_time(now))


def rotate(source: Path, newest: Path, keep: int) -> list[Path]:
    """Delete the oldest of the source's dated copies, and any draft that a killed one left."""
    stem, beside = re.escape(source.stem), sorted(newest.parent.iterdir(), reverse=True)
    older = [
        p for p in beside if p != newest and re.fullmatch(rf"{stem}-\d{{8}}T\d{{6}}Z\.db", p.name)
    ]
    for path in older[keep - 1 :]:
        path.unlink()
    for path in beside:
        is_draft = re.fullmatch(rf"\.{stem}-\w+{re.escape(_PARTIAL)}", path.name)
        if is_draft and path.stat().st_mtime < time.time() - DAY:
            shutil.rmtree(path)
    return older[keep - 1 :]


def check_free(source: Path, target: Path) -> None:
    if os.path.lexists(target):
        raise UserError(f"{target} exists already; give a new name, or a folder for dated copies")
    if target.resolve() in (lock.beside(source, end) for end in (*SIDE_FILES, ".lock")):
        raise UserError(f"{target} is a name that {source} itself uses; give another")
    # SQLite would apply another database's log to the copy, and so destroy it.
    for stale in (lock.beside(target, end) for end in SIDE_FILES):
        if stale.exists():
            raise UserError(f"{stale} is left from another database; move it away with that one")


def _check_room(db: Database, folder: Path) -> None:
    needed = db.value("PRAGMA page_count") * db.value("PRAGMA page_size") + SPARE_BYTES
    if (free := shutil.disk_usage(folder).free) < needed:
        raise UserError(
            f"{folder} has {free // 2**20:,} MiB free, and a copy needs {needed // 2**20:,}; "
            "make room, or choose another disk"
        )


def _write(db: Database, draft: Path) -> None:
    with closing(sqlite3.connect(draft, isolation_level=None)) as connection:
        db.connection.backup(connection)
        connection.execute("PRAGMA journal_mode = DELETE")
        if damage := invariants.damage(Database(connection, draft)):
            raise DamagedDatabase(damage[0])


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
