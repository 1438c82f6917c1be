"""Reads for an export: any view whole, and what a tape needs."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from cruxd.state import ledger, meta
from cruxd.state.database import Database
from cruxd.state.records.times import HOUR, Instant
from cruxd.state.records.world import Article, Bar

# Columns, in any table, that hold a publisher's words, or free text by a model that has read them.
WORDS = frozenset(
    {"title", "summary", "text", "quote", "excerpt", "evidence", "headline", "beginning"}
    | {"request", "response", "error", "reason", "background", "rationale", "event_group", "note"}
    | {"draft", "request_pieces", "response_pieces"}
)
_TYPES = {"TEXT": str, "INTEGER": int, "INT": int, "REAL": float, "BLOB": bytes}


def without_article_text(db: Database) -> AbstractContextManager[None]:
    return reading_as_null(db, lambda _, column: column in WORDS)


@contextmanager
def reading_as_null(db: Database, hidden: Callable[[str, str], object]) -> Iterator[None]:
    """SQLite reads these tables' columns as null, so no view can bring them back by a new name."""

    def authorize(action: int, table: str | None, column: str | None, *_: str | None) -> int:
        ignored = action == sqlite3.SQLITE_READ and hidden(table or "", column or "")
        return sqlite3.SQLITE_IGNORE if ignored else sqlite3.SQLITE_OK

    db.connection.set_authorizer(authorize)
    try:
        yield
    finally:
        # Only setting an authorizer expires cached statements, which would go on reading nulls.
        db.connection.set_authorizer(lambda *_: sqlite3.SQLITE_OK)
        db.connection.set_authorizer(None)


def columns_read(db: Database, queries: Iterable[str]) -> set[tuple[str, str]]:
    """Each table and column that these queries read. Each query takes one id."""
    found: set[tuple[str, str]] = set()
    with reading_as_null(db, lambda table, column: found.add((table, column))):
        for query in queries:
            db.rows(query, 0)
    return found


def views(db: Database) -> list[str]:
    return db.column("SELECT name FROM main.sqlite_master WHERE type = 'view' ORDER BY name")


def columns(db: Database, view: str) -> list[str]:
    return db.column("SELECT name FROM pragma_table_info(?)", view)


def column_types(db: Database, view: str) -> dict[str, type]:
    """As declared. A computed column declares nothing, so it gets the widest type that it holds."""
    declared = dict(map(tuple, db.rows("SELECT name, type FROM pragma_table_info(?)", view)))
    types = {name: _TYPES.get(kind, str) for name, kind in declared.items()}
    if computed := [name for name, kind in declared.items() if kind not in _TYPES]:
        kinds = ", ".join(f"typeof({_quoted(name)})" for name in computed)
        found = db.rows(f"SELECT DISTINCT {kinds} FROM {_quoted(view)}")
        for index, name in enumerate(computed):
            held = {row[index].upper() for row in found}
            widest = (kind for kind in ("TEXT", "BLOB", "REAL", "INTEGER") if kind in held)
            types[name] = _TYPES[next(widest, "TEXT")]
    return types


def rows(db: Database, view: str) -> Iterator[tuple[Any, ...]]:
    return map(tuple, db.connection.execute(f"SELECT * FROM {_quoted(view)}"))


def latest_time(db: Database) -> Instant:
    """The clock is saved only every few seconds, so an entry can be later."""
    return max(meta.clock(db), ledger.latest_time(db))


def end_of_prices(db: Database) -> Instant:
    return int(db.value("SELECT max(hour) FROM bars") or 0) + HOUR


def market_ids(db: Database) -> list[str]:
    """Those with prices or a window: the rest of the catalogue is of no use to a replay."""
    return db.column(
        """SELECT id FROM markets WHERE EXISTS (SELECT 1 FROM bars WHERE market_id = markets.id)
        OR id IN (SELECT market_id FROM window_markets) ORDER BY id"""
    )


def bars(db: Database, market_id: str, through: Instant) -> list[Bar]:
    sql = "SELECT * FROM bars WHERE market_id = ? AND hour <= ? ORDER BY hour"
    return [Bar(*row) for row in db.rows(sql, market_id, through)]


def news(db: Database, through: Instant = 2**62) -> Iterator[Article]:
    # A replay would take a page, which a crux's author may have written, for a feed's article.
    sql = """SELECT url, source, title, summary, published_at, seen_at FROM articles
        WHERE origin != 'page' AND +seen_at <= ? ORDER BY id"""
    return (Article(**row) for row in db.connection.execute(sql, [through]))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
