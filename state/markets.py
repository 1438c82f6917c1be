"""The catalogue of markets."""

from collections.abc import Iterable, Iterator

import msgspec

from cruxd.state import ledger
from cruxd.state.database import Database, to_json
from cruxd.state.records.times import Instant
from cruxd.state.records.world import Market

_decode = msgspec.json.Decoder(Market).decode
_PAGE = 200


def save(db: Database, markets: Iterable[Market], now: Instant) -> list[Market]:
    """Return those whose closure or outcome has changed."""
    changed = []
    with db.transaction():
        for market in markets:
            before = db.row("SELECT closed_at, outcome FROM markets WHERE id = ?", market.id)
            db.execute(
                """INSERT INTO markets VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO UPDATE
                SET question = ?2, record = ?3, closed_at = ?4, outcome = ?5, updated_at = ?6""",
                market.id,
                market.question,
                to_json(market),
                market.closed_at,
                market.outcome,
                now,
            )
            was = (before[0] is not None, before[1]) if before else (False, None)
            if was != (market.closed_at is not None, market.outcome):
                changed.append(market)
                closure_id = db.insert(
                    "closures",
                    market_id=market.id,
                    closed_at=market.closed_at,
                    outcome=market.outcome,
                    noted_at=now,
                )
                if db.value("SELECT 1 FROM window_markets WHERE market_id = ?", market.id):
                    ledger.append(db, "closure", closure_id, now)
    return changed


def get(db: Database, ids: Iterable[str]) -> list[Market]:
    sql = "SELECT record FROM markets WHERE id IN (SELECT value FROM json_each(?)) ORDER BY id"
    return [_decode(record) for record in db.column(sql, to_json(list(ids)))]


def changed(db: Database, markets: Iterable[Market]) -> list[Market]:
    """Those that are new, or differ from what is stored."""
    sql = "SELECT 1 FROM markets WHERE id = ? AND record = ?"
    return [market for market in markets if not db.value(sql, market.id, to_json(market))]


def mark_listed(db: Database, ids: Iterable[str]) -> None:
    db.many(
        """INSERT INTO listings VALUES (?, NULL)
        ON CONFLICT DO UPDATE SET last_listed_at = NULL WHERE last_listed_at IS NOT NULL""",
        zip(ids),
    )


def listed_ids(db: Database) -> list[str]:
    # One string, since an object for each of so many rows would stall the event loop.
    sql = "SELECT json_group_array(market_id) FROM listings WHERE last_listed_at IS NULL"
    return msgspec.json.decode(db.value(sql), type=list[str])


def mark_unlisted(db: Database, ids: Iterable[str], last_listed_at: Instant) -> None:
    sql = "UPDATE listings SET last_listed_at = ? WHERE market_id = ?"
    db.many(sql, ((last_listed_at, market_id) for market_id in ids))


def listed_since(db: Database, since: Instant) -> Iterator[Market]:
    """The markets listed or saved since then. It reads a page at a time, so a caller may await."""
    after = ""
    while rows := db.rows(
        """SELECT id, record FROM markets WHERE id > ?2 AND (+updated_at >= ?1 OR EXISTS (
            SELECT 1 FROM listings WHERE market_id = id AND coalesce(last_listed_at, ?1) >= ?1))
        ORDER BY id LIMIT ?3""",
        since,
        after,
        _PAGE,
    ):
        yield from db.readable("market", rows, lambda row: _decode(row[1]))
        after = rows[-1][0]


def first_closure(db: Database, market_id: str, since: Instant) -> Instant | None:
    """Counts a closure that was later undone, unless it was undone before `since`."""
    return db.value(  # type: ignore[no-any-return]
        """SELECT min(closed_at) FROM (
            SELECT closed_at FROM closures WHERE market_id = ?1 AND noted_at >= ?2
            UNION ALL SELECT closed_at FROM markets WHERE id = ?1)""",
        market_id,
        since,
    )


def awaiting_outcome(db: Database, closed_since: Instant) -> list[str]:
    """Markets that have had a window, and whose outcome is unknown or could still be disputed."""
    return db.column(
        """SELECT id FROM markets WHERE id IN (SELECT market_id FROM windows)
        AND (closed_at IS NULL OR closed_at >= ?)""",
        closed_since,
    )
