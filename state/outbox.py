"""Events that await the broker. The triggers in sql/001_outbox.sql write most of them."""

from collections.abc import Mapping

from msgspec import Struct

from cruxd.state import meta
from cruxd.state.database import Database, to_json
from cruxd.state.records.times import Instant


class OutboxEvent(Struct, frozen=True):
    sequence: int
    id: str
    type: str
    at: Instant
    data: str  # a JSON object


def switch(db: Database, *, on: bool) -> None:
    """It stays on after a stop, so that a correction made meanwhile is published too."""
    meta.put(db, "outbox", int(on))


def add(db: Database, event_type: str, data: Mapping[str, object], now: Instant) -> None:
    if meta.get(db, "outbox"):
        db.insert("outbox", type=event_type, at=now, data=to_json(data))


def after(db: Database, sequence: int, limit: int) -> list[OutboxEvent]:
    sql = "SELECT sequence, id, type, at, data FROM outbox WHERE sequence > ? ORDER BY 1 LIMIT ?"
    return [OutboxEvent(*row) for row in db.rows(sql, sequence, limit)]


def waiting(db: Database) -> int:
    return int(db.value("SELECT count(*) FROM outbox WHERE published_at IS NULL"))


def mark_published(db: Database, through: int, now: Instant, forget_before: Instant) -> None:
    with db.transaction():
        sql = "UPDATE outbox SET published_at = ? WHERE sequence <= ?"
        db.execute(sql + " AND published_at IS NULL", now, through)
        sql = "DELETE FROM outbox WHERE sequence <= ? AND published_at < ?"
        db.execute(sql, through, forget_before)
