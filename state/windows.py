"""Windows and their briefs."""

from collections.abc import Sequence
from functools import lru_cache
from typing import get_args

import msgspec

from cruxd.state import articles, ledger, prices
from cruxd.state.database import Database, Row, to_json
from cruxd.state.records.benchmark import Alternative, Board, VoidReason, Window, WindowStatus
from cruxd.state.records.rules import ScoringSettings
from cruxd.state.records.times import Instant
from cruxd.state.records.world import Article


def add(db: Database, window: Window, brief: Sequence[Article], now: Instant) -> Window:
    if any(article.seen_at > window.start for article in brief):
        raise ValueError("a brief may hold nothing first seen after its window opened")
    with db.transaction():
        window_id = db.insert(
            "windows",
            market_id=window.market_id,
            start=window.start,
            end=window.end,
            question=window.question,
            description=window.description,
            planned_end=window.planned_end,
            event_id=window.event_id,
            settings=to_json(window.settings),
            alternatives=to_json(window.alternatives),
        )
        for market_id in window.market_ids:
            db.insert("window_markets", window_id=window_id, market_id=market_id)
        for position, article in enumerate(brief):
            db.insert("briefs", window_id=window_id, position=position, article_id=article.id)
        ledger.append(db, "window", window_id, now)
    return msgspec.structs.replace(window, id=window_id)


def change(
    db: Database,
    window: Window,
    status: WindowStatus,
    now: Instant,
    *,
    void_reason: VoidReason | None = None,
    rests_on: tuple[Instant, Instant] | None = None,
) -> Window:
    """`rests_on` gives a final window's first and last hour, whose bars are frozen from now on."""
    first_hour, last_hour = rests_on or (None, None)
    with db.transaction():
        change_id = db.insert(
            "window_changes",
            window_id=window.id,
            status=status,
            void_reason=void_reason,
            first_hour=first_hour,
            last_hour=last_hour,
            at=now,
        )
        sql = "UPDATE windows SET status = ?, void_reason = ? WHERE id = ?"
        db.execute(sql, status, void_reason, window.id)
        if last_hour is not None:
            for market_id in window.market_ids:
                prices.freeze(db, market_id, last_hour)
        ledger.append(db, "window_change", change_id, now)
    return msgspec.structs.replace(window, status=status, void_reason=void_reason)


def get(db: Database, window_id: int) -> Window:
    return _from_row(_rows(db, "id = ?", window_id)[0])


def find(db: Database, market_id: str, start: Instant) -> Window | None:
    return next(iter(_select(db, "market_id = ? AND start = ?", market_id, start)), None)


def every(db: Database) -> list[Window]:
    return [_from_row(row) for row in _rows(db, "true")]


def unfinished(db: Database) -> list[Window]:
    return _select(db, "status IN ('open', 'settling')")


def unfinished_markets(db: Database) -> list[str]:
    return db.column(
        """SELECT DISTINCT m.market_id FROM windows w JOIN window_markets m ON m.window_id = w.id
        WHERE w.status IN ('open', 'settling')"""
    )


def needing_attention(db: Database, now: Instant) -> list[Window]:
    """Unfinished windows that are past their end, or whose market has closed."""
    return _select(
        db,
        """status IN ('open', 'settling') AND (end <= ? OR EXISTS (
            SELECT 1 FROM window_markets JOIN closures USING (market_id)
            WHERE window_id = windows.id))""",
        now,
    )


def scored_before(db: Database, time: Instant) -> list[Window]:
    return _select(
        db,
        """status IN ('open', 'settling')
        AND (SELECT scored_at FROM baselines WHERE window_id = windows.id) < ?""",
        time,
    )


def started_since(db: Database, since: Instant) -> list[Window]:
    return _select(db, "start >= ?", since)


def brief(db: Database, window_id: int) -> list[Article]:
    """Without full texts, which may have been fetched after the window opened."""
    rows = db.rows(
        f"""SELECT {articles.COLUMNS} FROM briefs b JOIN articles a ON a.id = b.article_id
        WHERE b.window_id = ? ORDER BY b.position""",
        window_id,
    )
    return [Article(**row) for row in rows]


def keep_recorded_brief(db: Database, recorded: Sequence[Article]) -> list[Article]:
    """Return a tape's brief with ids. The archive's own version will do only if it is identical.

    The others are stored as found by a search, since they do not show that a feed was followed.
    """
    names = ("url", "source", "title", "summary", "published_at", "seen_at")
    same = f"SELECT id FROM articles WHERE {' AND '.join(f'{name} IS ?' for name in names)}"
    first_version = "SELECT coalesce(revises, id) FROM articles WHERE url = ?"
    kept = []
    for article in recorded:
        fields = {name: getattr(article, name) for name in names}
        article_id = db.value(same, *fields.values()) or db.insert(
            "articles", **fields, origin="search", revises=db.value(first_version, article.url)
        )
        kept.append(msgspec.structs.replace(article, id=article_id))
    return kept


def is_verified(db: Database, window_id: int) -> bool:
    return db.value("SELECT verified_at FROM windows WHERE id = ?", window_id) is not None


def mark_verified(db: Database, window_id: int, now: Instant | None) -> None:
    db.execute("UPDATE windows SET verified_at = ? WHERE id = ?", now, window_id)


def awaiting_verifier(db: Database) -> list[Window]:
    """Unfinished windows that have had their last closing run."""
    return _select(
        db,
        """status IN ('open', 'settling') AND verified_at IS NULL
        AND EXISTS (SELECT 1 FROM cruxes WHERE window_id = windows.id)
        AND NOT EXISTS (SELECT 1 FROM cruxes WHERE window_id = windows.id AND closed_at IS NULL)""",
    )


def counts(db: Database) -> dict[str, int]:
    rows = db.rows("SELECT status, count(*) FROM windows GROUP BY 1")
    return dict.fromkeys(get_args(WindowStatus), 0) | {row[0]: row[1] for row in rows}


def void_counts(db: Database, board: Board | None = None) -> dict[str, int]:
    """Count void windows by reason: all of them, or those of the board's kind of market."""
    rows = db.rows(
        """SELECT void_reason, count(*) FROM windows WHERE status = 'void'
        AND (?1 IS NULL OR (alternatives != '[]') = (?1 = 'categorical')) GROUP BY 1""",
        board,
    )
    return dict.fromkeys(get_args(VoidReason), 0) | {row[0]: row[1] for row in rows}


def _select(db: Database, condition: str, *params: object) -> list[Window]:
    return db.readable("window", _rows(db, condition, *params), _from_row)


def _rows(db: Database, condition: str, *params: object) -> list[Row]:
    return db.rows(
        f"""SELECT id, market_id, start, end, question, description, planned_end, event_id,
            status, void_reason, settings, alternatives
        FROM windows WHERE {condition} ORDER BY +id""",  # so that the condition picks the index
        *params,
    )


@lru_cache(maxsize=1024)  # several loops read every unfinished window at each tick
def _from_row(row: Row) -> Window:
    msgspec.json.decode(row["settings"], type=ScoringSettings)  # so that `rules` cannot fail later
    decoded = {
        "settings": msgspec.json.decode(row["settings"]),
        "alternatives": msgspec.json.decode(row["alternatives"], type=tuple[Alternative, ...]),
    }
    return Window(**{**row, **decoded})
