"""Which articles may go, and a request to delete them a batch at a time."""

from msgspec import Struct

from cruxd.agents.resolver import LOOK_BACK
from cruxd.daemon.runtime.inbox import Request
from cruxd.state import retention
from cruxd.state.database import Database
from cruxd.state.records.times import DAY, Instant, floor_day

BATCH = 1000  # the daemon does nothing else meanwhile


class Prune(Request, frozen=True, kw_only=True):
    keep_days: int
    after_id: int = 0


class Pruned(Struct, frozen=True):
    count: int
    last_id: int


def cut_off(db: Database, keep_days: int, now: Instant) -> Instant:
    """Never within the resolver's reach, for a window that is undecided or has yet to open."""
    earliest_start = min(retention.earliest_undecided_start(db) or now, now)
    return floor_day(max(0, min(now - keep_days * DAY, earliest_start - LOOK_BACK)))


def prune_batch(db: Database, request: Prune, now: Instant) -> Pruned:
    ids = retention.unused(db, cut_off(db, request.keep_days, now), request.after_id, BATCH)
    retention.delete(db, ids)
    return Pruned(len(ids), max(ids, default=0))
