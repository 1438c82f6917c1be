"""Verdicts. A later one supersedes an earlier one, and both stay."""

from typing import Literal, TypeAlias

import msgspec

from cruxd.state import ledger
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Citation, CruxStatus, Verdict
from cruxd.state.records.times import Instant

Stage: TypeAlias = Literal["interim", "closing", "verifier", "recorded", "override", "re-resolve"]


class StoredVerdict(msgspec.Struct, frozen=True):
    id: int
    verdict: Verdict
    stage: Stage
    author: str
    made_at: Instant


class Reviewable(msgspec.Struct, frozen=True):
    crux_id: int
    model: str
    oracle_kl: float  # of its window: the most that a verdict there can be worth


def status_under(verdict: Verdict, sealed_at: Instant) -> CruxStatus:
    if verdict.resolved_at is None:
        return "unresolvable"
    return "resolved" if verdict.resolved_at > sealed_at else "invalid"


def add(
    db: Database, crux_id: int, verdict: Verdict, stage: Stage, author: str, now: Instant
) -> CruxStatus:
    """Put a verdict in force, and return the crux's new status."""
    sql = "SELECT sealed_at, deadline, verdict_id FROM cruxes WHERE id = ?"
    sealed_at, deadline, superseded = db.rows(sql, crux_id)[0]
    if verdict.resolved_at is not None and verdict.resolved_at > min(deadline, now):
        raise ValueError("a verdict's time may be neither past the deadline nor in the future")
    status = status_under(verdict, sealed_at)
    columns = msgspec.structs.asdict(verdict)
    del columns["citations"], columns["basis"]
    with db.transaction():
        verdict_id = db.insert(
            "verdicts",
            crux_id=crux_id,
            stage=stage,
            author=author,
            supersedes=superseded,
            made_at=now,
            **columns,
        )
        db.many(
            "INSERT INTO citations VALUES (?, ?, ?, ?)",
            ((verdict_id, n, c.article_id, c.quote) for n, c in enumerate(verdict.citations)),
        )
        sql = "UPDATE cruxes SET verdict_id = ?, status = ? WHERE id = ?"
        db.execute(sql, verdict_id, status, crux_id)
        ledger.append(db, "verdict", verdict_id, now)
        if verdict.basis:
            db.insert("verdict_bases", id=verdict_id, basis=verdict.basis)
            ledger.append(db, "basis", verdict_id, now)
    return status


def history(db: Database, crux_id: int) -> list[StoredVerdict]:
    """Oldest first, so that the last is in force."""
    found = []
    every = (
        "SELECT * FROM verdicts LEFT JOIN verdict_bases USING (id) WHERE crux_id = ? ORDER BY id"
    )
    for row in db.rows(every, crux_id):
        sql = "SELECT article_id, quote FROM citations WHERE verdict_id = ? ORDER BY position"
        verdict = Verdict(
            citations=tuple(Citation(*cited) for cited in db.rows(sql, row["id"])),
            **{name: row[name] for name in Verdict.__struct_fields__ if name != "citations"},
        )
        found.append(StoredVerdict(row["id"], verdict, row["stage"], row["author"], row["made_at"]))
    return found


def in_force(db: Database, crux_id: int) -> StoredVerdict | None:
    return next(reversed(history(db, crux_id)), None)


def last_judged(db: Database, crux_id: int) -> StoredVerdict | None:
    """The last that no operator made."""
    return next((each for each in reversed(history(db, crux_id)) if each.stage != "override"), None)


def reviewable(db: Database, resolver: str | None) -> list[Reviewable]:
    """Each crux that a resolver has had its last word on.

    One that was overridden is among them, or each error found would improve the next review.
    """
    rows = db.rows(
        """SELECT c.id, m.name, coalesce(b.oracle_kl, 0) FROM cruxes c
        JOIN windows w ON w.id = c.window_id JOIN models m ON m.id = c.model_id
        LEFT JOIN baselines b ON b.window_id = w.id
        JOIN verdicts v ON v.id = (
            SELECT max(id) FROM verdicts
            WHERE crux_id = c.id AND stage NOT IN ('verifier', 'override'))
        WHERE c.closed_at IS NOT NULL AND w.status != 'void' AND v.author = coalesce(?, v.author)
        ORDER BY c.id""",
        resolver,
    )
    return [Reviewable(*row) for row in rows]
