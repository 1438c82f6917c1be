"""Builds a sound file from a backup and a damaged one, and puts it in the damaged one's place."""

import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from msgspec import Struct

from cruxd.state import backups, coverage, ledger, lock, meta, salvage, search
from cruxd.state.database import DamagedDatabase, Database, to_json
from cruxd.state.files import connect_read_only
from cruxd.state.migrations import APPLICATION_ID, FORMAT_VERSION, migrate
from cruxd.state.reconciliation import changes_the_past, reconcile
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import Instant

_COUNTED = {
    "articles": "articles",
    "seals": "cruxes WHERE sealed_at IS NOT NULL",
    "verdicts": "verdicts",
}
_COVERAGE = {"sqlite_sequence", "news_sources", "carried", "holes"}


class Restoration(Struct, kw_only=True):
    backup_at: Instant
    damaged_tables: list[str] | None = None  # None if nothing could be read
    salvaged: dict[str, int] = {}  # how many of each were gained on the backup
    hole: tuple[Instant, Instant] | None = None
    rechained_from: int | None = None


@contextmanager
def replacing(path: Path, kept_as: Path) -> Iterator[Path]:
    """Yield a name for a new file, which then takes the place of `path`. Nothing is deleted."""
    with (
        lock.hold(path),
        tempfile.TemporaryDirectory(".partial", f".{path.stem}-", path.resolve().parent) as folder,
    ):
        draft = Path(folder, "draft")
        yield draft
        if path.exists():
            draft.chmod(path.stat().st_mode)
            with suppress(PermissionError):  # root may be mending the service's file
                os.chown(draft, path.stat().st_uid, path.stat().st_gid)
        backups.sync(draft)
        for ending in (*backups.SIDE_FILES, ""):
            if (old := lock.beside(path, ending)).exists():
                old.rename(lock.beside(kept_as, ending))
        draft.rename(path.resolve())
        backups.sync(path.resolve().parent)


def restore(
    backup: Path, damaged: Path, draft: Path, rescore: Callable[[Database], None], now: Instant = 0
) -> Restoration:
    """Make `draft` the backup, with all that `damaged` can add. `now` is for a virtual clock."""
    for overwrite in (True, False):
        draft.unlink(missing_ok=True)
        backups.copy(backup, draft)
        with _open(draft) as db:
            head, last_article, before = ledger.head(db), search.newest_id(db), _counts(db)
            sound_through = head.position if head else 0
            done = Restoration(backup_at=max(meta.clock(db), ledger.latest_time(db)))
            with _readable(damaged) as source:
                if source and _continues(source, db, head):
                    done.damaged_tables = _salvage(source, db, overwrite=overwrite)
            migrate(db.connection)
            if overwrite and changes_the_past(db, sound_through):
                continue  # damage can read as a sound row, so this time the backup's rows stand
            now = max(now, meta.now(db))
            with salvage.without_triggers(db):
                done.rechained_from = reconcile(db, sound_through, last_article, now)
            if not (overwrite and _has_all_news(db, done.damaged_tables, last_article)):
                done.hole = done.backup_at, now
                coverage.record_loss(db, *done.hole)
            done.salvaged = {name: max(0, n - before[name]) for name, n in _counts(db).items()}
            db.insert(
                "restores",
                backup_at=done.backup_at,
                at=now,
                damaged_tables=None
                if done.damaged_tables is None
                else to_json(done.damaged_tables),
                rechained_from=done.rechained_from,
            )
            rescore(db)
            break
    return done


def repair(damaged: Path, draft: Path, rescore: Callable[[Database], None]) -> None:
    """Make `draft` a copy of the facts in `damaged`, with every index and score made afresh."""
    with _readable(damaged) as source, _open(draft) as db:
        if source is None:
            raise UserError(f"nothing can be read from {damaged}; `cruxd restore` uses a backup")
        migrate(db.connection, _format(source))
        if lost := [name for name in _salvage(source, db) if name not in salvage.DERIVED]:
            raise UserError(
                f"the damage is in {', '.join(lost)}, which cannot be derived again, so nothing "
                "was changed; `cruxd restore` puts a backup back and salvages the rest"
            )
        migrate(db.connection)
        rescore(db)


@contextmanager
def _open(draft: Path) -> Iterator[Database]:
    """Foreign keys are not enforced, since rows come back in any order."""
    with closing(sqlite3.connect(draft, isolation_level=None)) as connection:
        yield Database(connection, draft)


@contextmanager
def _readable(path: Path) -> Iterator[Database | None]:
    """None if the file is absent, or has lost its list of tables."""
    if not path.is_file():
        yield None
        return
    with closing(connect_read_only(path)) as connection:
        db = Database(connection, path)
        try:
            db.execute("PRAGMA writable_schema = ON")  # or a file that was cut short is refused
            tables = db.value("SELECT count(*) FROM sqlite_master")
        except DamagedDatabase:
            tables = 0
        if tables and db.value("PRAGMA application_id") != APPLICATION_ID:
            raise UserError(f"{path} is another program's database; choose another file")
        if tables and _format(db) > FORMAT_VERSION:
            raise UserError(f"{path} was written by a newer cruxd; upgrade cruxd")
        yield db if tables else None


def _continues(damaged: Database, backup: Database, head: ledger.Entry | None) -> bool:
    """Whether the damaged file went on from the backup. Raises UserError if it is another run's."""
    with suppress(DamagedDatabase):
        last = ledger.head(damaged)
        shared = min(last.position if last else 0, head.position if head else 0)
        if ledger.hash_at(damaged, shared) != ledger.hash_at(backup, shared):
            raise UserError(
                f"that backup is not a copy of {damaged.path}: their ledgers differ; choose "
                "another, or move that file away to restore the backup alone"
            )
        if shared < (head.position if head else 0) or 0 < meta.clock(damaged) < meta.clock(backup):
            return False
    return _format(damaged) >= _format(backup)


def _salvage(damaged: Database, db: Database, *, overwrite: bool = True) -> list[str]:
    migrate(db.connection, _format(damaged))
    with salvage.without_triggers(db):
        return salvage.copy_rows(damaged, db, overwrite=overwrite)


def _has_all_news(db: Database, damaged_tables: list[str] | None, last_article: int) -> bool:
    """Damage to articles that the backup holds loses nothing."""
    if damaged_tables is None or _COVERAGE.intersection(damaged_tables):
        return False
    given = db.value("SELECT max(seq) FROM sqlite_sequence WHERE name = 'articles'") or 0
    held = db.value("SELECT count(*) FROM articles WHERE id > ?", last_article)
    return "articles" not in damaged_tables or held == given - last_article


def _counts(db: Database) -> dict[str, int]:
    return {name: db.value(f"SELECT count(*) FROM {rows}") for name, rows in _COUNTED.items()}


def _format(db: Database) -> int:
    return int(db.value("PRAGMA user_version"))
