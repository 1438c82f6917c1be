"""What the running daemon last said of itself, for commands that only read."""

import msgspec

from cruxd.state import meta
from cruxd.state.database import Database, to_json
from cruxd.state.records.cluster import Cluster
from cruxd.state.records.times import Instant


class Heartbeat(msgspec.Struct, frozen=True, kw_only=True):
    at: Instant
    waiting_for: str | None = None  # why no window may open
    jobs: dict[str, int] = {}
    markets_followed: int = 0
    markets_seen: int = 0
    stream_error: str | None = None
    unreadable: dict[str, int] = {}  # since it started
    budget_dollars: float | None = None
    budget_calls: int | None = None
    budget_days: int = 30
    cluster: Cluster | None = None
    paused: list[str] = []  # models and search services
    feed_names: dict[str, str] = {}  # by key, for the feeds that have one


def save(db: Database, pulse: Heartbeat) -> None:
    with db.transaction():
        meta.put(db, "pulse", to_json(pulse))
        meta.put(db, "clock", pulse.at)


def last(db: Database) -> Heartbeat | None:
    stored = meta.get(db, "pulse")
    return msgspec.json.decode(stored, type=Heartbeat) if stored else None
