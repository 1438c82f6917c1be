"""Routing's memory: its place in the archive, each crux's spending, and the leads."""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec.structs import asdict

from cruxd.state import articles
from cruxd.state.database import Database, to_json
from cruxd.state.records.leads import Lead, Spending
from cruxd.state.records.times import Instant
from cruxd.state.records.world import Article


def cursor(db: Database) -> int:
    return int(db.value("SELECT article_id FROM routing_cursor"))


def advance(db: Database, article_id: int) -> None:
    db.execute("UPDATE routing_cursor SET article_id = ?", article_id)


def spending(db: Database, crux_ids: Sequence[int]) -> dict[int, Spending]:
    rows = db.rows(
        """SELECT crux_id, headlines, screens, at FROM routing_spending
        WHERE crux_id IN (SELECT value FROM json_each(?))""",
        to_json(crux_ids),
    )
    return {crux_id: Spending(*spent) for crux_id, *spent in rows}


def save_spending(db: Database, crux_id: int, spent: Spending) -> None:
    db.insert("routing_spending", replace=True, crux_id=crux_id, **asdict(spent))


def add(db: Database, lead: Lead) -> None:
    db.insert("leads", **asdict(lead))


def has_wording(db: Database, crux_id: int, wording: str, since: Instant) -> bool:
    sql = "SELECT 1 FROM leads WHERE crux_id = ? AND wording = ? AND found_at >= ?"
    return bool(db.value(sql, crux_id, wording, since))


def cruxes_due(db: Database, now: Instant) -> list[int]:
    """Those with a lead that is due, the longest overdue first."""
    sql = """SELECT crux_id FROM leads INDEXED BY leads_waiting
        WHERE status = 'waiting' AND due_at <= ? ORDER BY due_at, crux_id"""
    return list(dict.fromkeys(db.column(sql, now)))


def next_due(db: Database, after: Instant) -> Instant | None:
    sql = "SELECT min(due_at) FROM leads WHERE status = 'waiting' AND due_at > ?"
    due_at: Instant | None = db.value(sql, after)
    return due_at


def cruxes_promising(db: Database) -> list[int]:
    sql = "SELECT DISTINCT crux_id FROM leads INDEXED BY leads_promising WHERE status = 'promising'"
    return db.column(sql)


def best(
    db: Database, crux_id: int, status: Literal["waiting", "promising"], limit: int
) -> list[Article]:
    """The most pressing of a crux's leads, in the order that they were seen."""
    sql = """SELECT article_id FROM leads WHERE crux_id = ? AND status = ?
        ORDER BY due_at, score DESC LIMIT ?"""
    return articles.get(db, sorted(db.column(sql, crux_id, status, limit)))


def screen(db: Database, crux_id: int, is_promising: Mapping[int, bool], now: Instant) -> None:
    db.many(
        """UPDATE leads SET status = ?, screened_at = ?
        WHERE crux_id = ? AND article_id = ? AND status = 'waiting'""",
        [
            ("promising" if chosen else "dismissed", now, crux_id, article_id)
            for article_id, chosen in is_promising.items()
        ],
    )


def examine(db: Database, crux_id: int, article_ids: Sequence[int]) -> None:
    db.many(
        "UPDATE leads SET status = 'examined' WHERE crux_id = ? AND article_id = ?",
        [(crux_id, article_id) for article_id in article_ids],
    )


def drop(db: Database, crux_id: int, status: Literal["waiting", "promising"]) -> None:
    sql = "UPDATE leads SET status = 'dropped' WHERE crux_id = ? AND status = ?"
    db.execute(sql, crux_id, status)
