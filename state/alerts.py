"""Incidents in progress and notices not yet delivered, kept so that a restart repeats neither."""

from typing import Literal

import msgspec
from msgspec import Struct

from cruxd.state import meta
from cruxd.state.database import Database, to_json
from cruxd.state.records.times import Instant


class Notice(Struct, frozen=True, kw_only=True):
    status: Literal["firing", "resolved"] = "firing"
    kind: str
    subject: str
    message: str
    since: Instant


class Incident(Struct):
    notice: Notice
    raised: bool = False
    clear_since: Instant | None = None


class AlertState(Struct):
    incidents: dict[str, Incident] = {}
    undelivered: list[Notice] = []


def load(db: Database) -> AlertState:
    return msgspec.json.decode(meta.get(db, "alerts") or "{}", type=AlertState)


def save(db: Database, record: AlertState) -> None:
    if (text := to_json(record)) != meta.get(db, "alerts"):
        meta.put(db, "alerts", text)
