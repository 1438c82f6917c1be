"""The answers to the inbox's requests."""

from msgspec import Struct

from cruxd.state.database import Database
from cruxd.state.records.times import Instant


class RequestOutcome(Struct, frozen=True):
    reply: str | None = None  # JSON
    refusal: str | None = None


def save(db: Database, name: str, receipt: RequestOutcome, now: Instant) -> None:
    db.insert("requests", name=name, reply=receipt.reply, refusal=receipt.refusal, at=now)


def receipt(db: Database, name: str) -> RequestOutcome | None:
    row = db.row("SELECT reply, refusal FROM requests WHERE name = ?", name)
    return RequestOutcome(*row) if row else None
