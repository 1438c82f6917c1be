"""Single facts about the database as a whole."""

from typing import Any, Literal, TypeAlias

from cruxd.state.database import Database
from cruxd.state.records.clock import VirtualClock, system_time
from cruxd.state.records.times import Instant, Now

Mode: TypeAlias = Literal["live", "demo", "replay", "backtest"]


def get(db: Database, key: str) -> Any:
    return db.value("SELECT value FROM meta WHERE key = ?", key)


def put(db: Database, key: str, value: str | float) -> None:
    db.insert("meta", replace=True, key=key, value=value)


def mode(db: Database) -> Mode:
    return get(db, "mode")  # type: ignore[no-any-return]


def clock(db: Database) -> Instant:
    """The writer's time at its last tick, which in a replay or a demo is virtual."""
    return int(get(db, "clock") or 0)


def clock_of(db: Database) -> Now:
    """Return the file's clock, which stands still unless the run is live, and never goes back."""
    reached = clock(db)
    if mode(db) == "live":
        return lambda: max(system_time(), reached)
    return VirtualClock(reached)


def now(db: Database) -> Instant:
    return clock_of(db)()
