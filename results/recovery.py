"""Restores or repairs a damaged database, and derives its scores again."""

from pathlib import Path

from cruxd.results.standings import rank
from cruxd.results.window_scores import rescore
from cruxd.state import backups, lock, meta, restoration, scores, windows
from cruxd.state.database import Database
from cruxd.state.records.clock import system_time
from cruxd.state.records.times import Instant
from cruxd.state.restoration import Restoration


def kept_as(path: Path) -> Path:
    """A free name for the file that is about to be replaced."""
    stem = f".damaged-{backups.compact_time(system_time())}"
    names = (lock.beside(path, stem + "-again" * number) for number in range(100))
    return next(name for name in names if not name.exists())


def restore(backup: Path, path: Path, damaged: Path, kept: Path, now: Instant = 0) -> Restoration:
    with restoration.replacing(path, kept) as draft:
        return restoration.restore(backup, damaged, draft, _rescore_all, now)


def repair(path: Path, kept: Path) -> None:
    with restoration.replacing(path, kept) as draft:
        restoration.repair(path, draft, _rescore_all)


def _rescore_all(db: Database) -> None:
    """A void window keeps the time of its last scoring, since its prices stopped there."""
    with db.transaction():
        now, scored_at = meta.now(db), scores.clear(db)
        for window in windows.every(db):
            rescore(db, window, scored_at.get(window.id, now) if window.status == "void" else now)
        rank(db)
