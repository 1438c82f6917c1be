"""The calls that workers are making."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct

from cruxd.state.calls import Attribution
from cruxd.state.database import Database, to_json

_decode_attribution = msgspec.json.Decoder(Attribution).decode


class Lease(Struct, frozen=True):
    attempt: str
    call_id: int
    worker: str
    model: str
    attribution: Attribution
    superseded: bool = False


def grant(db: Database, lease: Lease) -> None:
    sql = "INSERT INTO leases (attempt, call_id, worker, errand) VALUES (?, ?, ?, ?)"
    db.execute(sql, lease.attempt, lease.call_id, lease.worker, to_json(lease.attribution))


def find(db: Database, attempt: str) -> Lease | None:
    """Abandoned or not, unless its call has been settled."""
    return next(iter(_unsettled(db, "l.attempt = ?", attempt)), None)


def held(db: Database) -> list[Lease]:
    return _unsettled(db, "NOT l.abandoned")


def abandon(db: Database, attempt: str) -> None:
    db.execute("UPDATE leases SET abandoned = 1 WHERE attempt = ?", attempt)


def supersede(db: Database, attempts: Iterable[str]) -> None:
    db.many("UPDATE leases SET superseded = 1 WHERE attempt = ?", zip(attempts))


def end(db: Database, attempt: str) -> None:
    db.execute("DELETE FROM leases WHERE attempt = ?", attempt)


def _unsettled(db: Database, condition: str, *params: object) -> list[Lease]:
    rows = db.rows(
        f"""SELECT l.attempt, l.call_id, l.worker, c.name, l.errand, l.superseded
        FROM leases l JOIN calls c ON c.id = l.call_id
        WHERE c.finished_at IS NULL AND {condition}""",
        *params,
    )
    return [
        Lease(attempt, call_id, worker, model, _decode_attribution(attribution), bool(late))
        for attempt, call_id, worker, model, attribution, late in rows
    ]
