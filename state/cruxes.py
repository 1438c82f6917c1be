"""Cruxes: one row for each window, model and sample, from the opening on."""

from collections.abc import Sequence
from typing import get_args

import msgspec

from cruxd.state import leads, ledger
from cruxd.state.database import Database, Row, to_json
from cruxd.state.models import Registration
from cruxd.state.records.benchmark import Answer, Board, Crux, CruxStatus
from cruxd.state.records.times import Instant


class StoredCrux(msgspec.Struct, frozen=True, kw_only=True):
    id: int
    window_id: int
    market_id: str
    start: Instant
    model: str
    sample: int
    board: Board
    status: CruxStatus
    sealed_at: Instant | None
    question: str | None
    criteria: str | None
    background: str | None
    rationale: str | None
    deadline: Instant | None
    fault: str | None
    flags: list[str]
    call_id: int | None
    recorded: bool
    verdict_id: int | None
    closed_at: Instant | None

    @property
    def usable(self) -> bool:
        return self.sealed_at is not None and self.fault is None

    def anonymous(self) -> Crux:
        assert self.sealed_at is not None and self.deadline is not None
        return Crux(
            id=self.id,
            question=self.question or "",
            criteria=self.criteria or "",
            start=self.start,
            sealed_at=self.sealed_at,
            deadline=self.deadline,
        )

    def log_fields(self) -> dict[str, object]:
        return {
            "market": self.market_id,
            "window": self.window_id,
            "model": self.model,
            "crux": self.id,
        }


def add(
    db: Database, window_id: int, model_id: int, board: Board = "closed", sample: int = 1
) -> int:
    return db.insert("cruxes", window_id=window_id, model_id=model_id, board=board, sample=sample)


def add_samples(db: Database, window_id: int, generator: Registration, board: Board) -> None:
    for sample in range(1, generator.samples + 1):
        add(db, window_id, generator.model_id, board, sample)


def seal(
    db: Database,
    crux_id: int,
    answer: Answer,
    now: Instant,
    *,
    flags: Sequence[str] = (),
    call_id: int | None = None,
    recorded: bool = False,
) -> None:
    with db.transaction():
        db.execute(
            """UPDATE cruxes SET sealed_at = ?, question = ?, criteria = ?, background = ?,
                rationale = ?, deadline = ?, fault = ?, flags = ?, call_id = ?, recorded = ?,
                status = ?, closed_at = ?
            WHERE id = ?""",
            now,
            answer.question or None,
            answer.criteria or None,
            answer.background or None,
            answer.rationale or None,
            answer.deadline,
            answer.invalid,
            to_json(flags),
            call_id,
            recorded,
            "invalid" if answer.invalid else "open",
            now if answer.invalid else None,
            crux_id,
        )
        ledger.append(db, "crux", crux_id, now)


def miss(db: Database, crux_id: int, now: Instant) -> None:
    with db.transaction():
        sql = (
            "UPDATE cruxes SET status = 'missed', closed_at = ? WHERE id = ? AND status = 'asking'"
        )
        if db.execute(sql, now, crux_id):
            ledger.append(db, "crux", crux_id, now)


def close(db: Database, crux_id: int, now: Instant) -> None:
    db.execute("UPDATE cruxes SET closed_at = coalesce(closed_at, ?) WHERE id = ?", now, crux_id)
    leads.forget_dismissed(db, crux_id)


def get(db: Database, crux_id: int) -> StoredCrux:
    return _select(db, "c.id = ?", crux_id)[0]


def of_window(db: Database, window_id: int) -> list[StoredCrux]:
    return _select(db, "c.window_id = ?", window_id)


def matching(
    db: Database,
    *,
    crux_id: int | None = None,
    market_id: str | None = None,
    model: str | None = None,
    since: Instant | None = None,
) -> list[StoredCrux]:
    return _select(
        db,
        """(?1 IS NULL OR c.id = ?1) AND (?2 IS NULL OR w.market_id = ?2)
        AND (?3 IS NULL OR m.name = ?3) AND (?4 IS NULL OR w.start >= ?4)""",
        crux_id,
        market_id,
        model,
        since,
    )


def asking(db: Database) -> list[StoredCrux]:
    return db.readable("crux", _rows(db, "c.status = 'asking'"), _from_row)


def watched(db: Database) -> list[Crux]:
    """Open cruxes that the resolver must decide."""
    rows = db.rows(
        """SELECT c.id, c.question, coalesce(c.criteria, '') AS criteria, w.start, c.sealed_at,
            c.deadline
        FROM windows w CROSS JOIN cruxes c ON c.window_id = w.id
        WHERE w.status IN ('open', 'settling') AND +c.status = 'open' AND NOT c.recorded
            AND json_valid(c.flags)  -- a damaged row must not stop the routing of the others
        ORDER BY c.id"""
    )
    return [Crux(**row) for row in rows]


def unclosed(db: Database, deadline_by: Instant) -> list[StoredCrux]:
    """Cruxes of unfinished windows whose deadline has come, and whose closing run has not."""
    rows = _rows(
        db,
        """c.id IN (
            SELECT due.id FROM windows u CROSS JOIN cruxes due ON due.window_id = u.id
            WHERE u.status IN ('open', 'settling')
                AND due.closed_at IS NULL AND due.deadline <= ? AND NOT due.recorded)""",
        deadline_by,
    )
    return db.readable("crux", rows, _from_row)


def counts(db: Database) -> dict[str, int]:
    rows = db.rows(
        """SELECT c.status, count(*) FROM cruxes c JOIN windows w ON w.id = c.window_id
        WHERE w.status != 'void' GROUP BY 1"""
    )
    return dict.fromkeys(get_args(CruxStatus), 0) | {row[0]: row[1] for row in rows}


def _select(db: Database, condition: str, *params: object) -> list[StoredCrux]:
    return [_from_row(row) for row in _rows(db, condition, *params)]


def _rows(db: Database, condition: str, *params: object) -> list[Row]:
    return db.rows(
        f"""SELECT c.id, c.window_id, w.market_id, w.start, m.name AS model, c.status, c.sealed_at,
            c.question, c.criteria, c.background, c.rationale, c.deadline, c.fault, c.flags,
            c.call_id, c.recorded, c.verdict_id, c.closed_at, c.board, c.sample
        FROM cruxes c JOIN windows w ON w.id = c.window_id JOIN models m ON m.id = c.model_id
        WHERE {condition} ORDER BY +c.id""",
        *params,
    )


def _from_row(row: Row) -> StoredCrux:
    return StoredCrux(**{**row, "flags": msgspec.json.decode(row["flags"])})
