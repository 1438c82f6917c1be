"""Heads of the ledger that have been made known: in the log, or to a time-stamping authority."""

from msgspec import Struct
from msgspec.structs import asdict

from cruxd.state import meta
from cruxd.state.database import Database
from cruxd.state.records.times import Instant


class Stamp(Struct, frozen=True):
    position: int
    authority: str
    stamped_at: Instant
    reply: bytes


class StampedCrux(Struct, frozen=True):
    crux_id: int
    market_id: str
    model: str
    sealed_at: Instant
    stamped_at: Instant | None  # by the first stamp that covers its seal
    resolved_at: Instant | None


def add(db: Database, stamp: Stamp) -> None:
    db.insert("ledger_stamps", **asdict(stamp))


def every(db: Database) -> list[Stamp]:
    return [Stamp(**row) for row in db.rows("SELECT * FROM ledger_stamps ORDER BY position")]


def last_stamped(db: Database) -> int:
    return int(db.value("SELECT max(position) FROM ledger_stamps") or 0)


def last_logged(db: Database) -> int:
    return int(meta.get(db, "ledger_logged") or 0)


def mark_logged(db: Database, position: int) -> None:
    meta.put(db, "ledger_logged", position)


def oldest_after(db: Database, position: int) -> tuple[Instant | None, Instant | None]:
    """Of the entries past `position`, when the first seal was made, and the first of any kind."""
    sql = "SELECT min(at) FILTER (WHERE kind = 'crux'), min(at) FROM ledger WHERE position > ?"
    seal, entry = db.rows(sql, position)[0]
    return seal, entry


def sealed_cruxes(db: Database) -> list[StampedCrux]:
    rows = db.rows(
        """SELECT c.id, w.market_id, m.name, c.sealed_at,
            (SELECT stamped_at FROM ledger_stamps WHERE position >= l.position ORDER BY position),
            iif(c.status = 'resolved', v.resolved_at, NULL)
        FROM cruxes c JOIN ledger l ON l.kind = 'crux' AND l.subject = c.id
        JOIN windows w ON w.id = c.window_id JOIN models m ON m.id = c.model_id
        LEFT JOIN verdicts v ON v.id = c.verdict_id
        WHERE c.sealed_at IS NOT NULL ORDER BY c.id"""
    )
    return [StampedCrux(*row) for row in rows]
