"""Routing's memory: its place in the archive, each crux's spending and vector, and the leads."""

from collections.abc import Mapping, Sequence
from typing import Literal

from msgspec.structs import asdict

from cruxd.state.database import Database, to_json
from cruxd.state.records.leads import Lead, Spending
from cruxd.state.records.times import Instant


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


def vectors(db: Database, digests: Mapping[int, str]) -> dict[int, bytes]:
    """By crux, the stored vectors that were made from what these digests stand for."""
    rows = db.rows("SELECT crux_id, digest, vector FROM crux_vectors")
    return {crux_id: vector for crux_id, digest, vector in rows if digests.get(crux_id) == digest}


def save_vectors(db: Database, digests: Mapping[int, str], made: Mapping[int, bytes]) -> None:
    """Also forgets the vectors of every crux that `digests` leaves out."""
    with db.transaction():
        sql = "DELETE FROM crux_vectors WHERE crux_id NOT IN (SELECT value FROM json_each(?))"
        db.execute(sql, to_json(list(digests)))
        db.many(
            "INSERT OR REPLACE INTO crux_vectors VALUES (?, ?, ?)",
            [(crux_id, digests[crux_id], vector) for crux_id, vector in made.items()],
        )


def screened_with(db: Database, crux_id: int) -> list[int]:
    """The cruxes whose leads share its calls, itself included: all of its window but entrants'.

    An entrant could word its crux to mislead the screener about a rival's, so it has its own calls.
    """
    sql = """SELECT c.id FROM cruxes c JOIN models m ON m.id = c.model_id
        WHERE c.window_id = (SELECT window_id FROM cruxes WHERE id = ?)
            AND c.board != 'open' AND m.provider != 'http' ORDER BY +c.id"""
    sharing = db.column(sql, crux_id)
    return sharing if crux_id in sharing else [crux_id]


def add(db: Database, lead: Lead) -> None:
    """An article that is already a lead for the crux stays as it is."""
    sql = "SELECT 1 FROM leads WHERE crux_id = ? AND article_id = ?"
    if not db.value(sql, lead.crux_id, lead.article_id):
        db.insert("leads", **asdict(lead))


def has_wording(db: Database, crux_id: int, wording: str, since: Instant) -> bool:
    sql = "SELECT 1 FROM leads WHERE crux_id = ? AND wording = ? AND found_at >= ?"
    return bool(db.value(sql, crux_id, wording, since))


def cruxes_due(db: Database, now: Instant) -> list[int]:
    """Those with a lead that is due, the longest overdue first."""
    sql = """SELECT crux_id FROM leads INDEXED BY leads_waiting
        WHERE status = 'waiting' AND due_at <= ? GROUP BY crux_id ORDER BY min(due_at), crux_id"""
    return db.column(sql, now)


def next_due(db: Database, after: Instant) -> Instant | None:
    sql = "SELECT min(due_at) FROM leads WHERE status = 'waiting' AND due_at > ?"
    due_at: Instant | None = db.value(sql, after)
    return due_at


def cruxes_promising(db: Database) -> list[int]:
    sql = "SELECT DISTINCT crux_id FROM leads INDEXED BY leads_promising WHERE status = 'promising'"
    return db.column(sql)


def best(
    db: Database, crux_id: int, status: Literal["waiting", "promising"], limit: int
) -> dict[int, str]:
    """The ids of the articles that are a crux's most pressing leads, in order, with excerpts."""
    sql = """SELECT article_id, excerpt FROM leads WHERE crux_id = ? AND status = ?
        ORDER BY due_at, score DESC LIMIT ?"""
    return {row[0]: row[1] for row in db.rows(sql, crux_id, status, limit)}


def screen(db: Database, crux_id: int, is_promising: Mapping[int, bool], now: Instant) -> None:
    db.many(
        """UPDATE leads SET status = ?, screened_at = ?, excerpt = ''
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
    sql = "UPDATE leads SET status = 'dropped', excerpt = '' WHERE crux_id = ? AND status = ?"
    db.execute(sql, crux_id, status)


def forget_dismissed(db: Database, crux_id: int) -> None:
    """They served only to fold repeats. The screener's calls still show what it saw."""
    db.execute("DELETE FROM leads WHERE crux_id = ? AND status = 'dismissed'", crux_id)
