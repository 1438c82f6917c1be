"""Figures that take a pass over the whole database, which after some months takes seconds."""

import threading
import time
from collections import defaultdict
from dataclasses import dataclass

from cruxd.state import ledger, meta
from cruxd.state.database import Database
from cruxd.state.records.times import Instant
from cruxd.web.page import Data, Summary, moment

_QUICK_SECONDS = 0.05  # of CPU time
_QUICK_ENTRIES = 5_000  # of the ledger, which stand for the time until it has been measured


class Pending(Exception):
    """A summary is not ready, and would be slow to make."""


@dataclass(frozen=True)
class _Kept:
    stamp: object
    data: Data
    slow: bool
    entries: int = 0
    at: Instant = 0


class Summaries:
    """Keeps each summary. A quick one is made on demand, and a slow one on another thread."""

    def __init__(self) -> None:
        self._kept: dict[Summary, _Kept] = {}
        self._making: dict[Summary, threading.Lock] = defaultdict(threading.Lock)
        self.refreshes = 0

    def get(self, db: Database, summary: Summary, *, wait: bool) -> Data:
        """Unless told to `wait`, raise `Pending` in place of slow work."""
        kept = self._kept.get(summary)
        slow = kept.slow if kept else _entries(db) > _QUICK_ENTRIES
        if kept and slow and summary.may_lag:
            behind = kept.entries != _entries(db)
            return kept.data | {"summarised_at": moment(kept.at) if behind else None}
        if not kept or kept.stamp != summary.stamp(db, meta.now(db)):
            if slow and not wait:
                raise Pending
            kept = self._current(db, summary)
        return kept.data | ({"summarised_at": None} if summary.may_lag else {})

    def refresh(self, db: Database, summary: Summary) -> None:
        """Bring a summary up to date. Call it on another thread, so that no page waits."""
        kept = self._kept.get(summary)
        if kept and not kept.slow and summary.may_lag:
            return  # these change often, and are made when asked for
        if self._current(db, summary) is not kept:
            self.refreshes += 1

    def _current(self, db: Database, summary: Summary) -> _Kept:
        with self._making[summary], db.transaction():
            kept, began = self._kept.get(summary), time.thread_time()
            try:
                stamp = summary.stamp(db, meta.now(db))
                if kept and kept.stamp == stamp:
                    return kept
                data = summary.gather(db)
            except Exception:
                # So that a request meets the fault too, and gets no old figures or endless wait.
                self._kept[summary] = _Kept(object(), {}, slow=False)
                raise
            slow = time.thread_time() - began > _QUICK_SECONDS
            self._kept[summary] = kept = _Kept(stamp, data, slow, _entries(db), meta.clock(db))
            return kept


def _entries(db: Database) -> int:
    return head.position if (head := ledger.head(db)) else 0
