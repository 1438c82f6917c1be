"""Figures that take a pass over the whole database, which after some months takes seconds."""

import threading
import time
from collections import defaultdict
from dataclasses import dataclass

from cruxd.state import meta
from cruxd.state.database import Database
from cruxd.web.page import Data, Summary

_QUICK_SECONDS = 0.05  # of CPU time


@dataclass(frozen=True)
class _Kept:
    stamp: object
    data: Data
    slow: bool


class Summaries:
    """Keeps each summary. A quick one is made on demand, and a slow one only by `refresh`."""

    def __init__(self) -> None:
        self._kept: dict[Summary, _Kept] = {}
        self._making: dict[Summary, threading.Lock] = defaultdict(threading.Lock)
        self.refreshes = 0

    def get(self, db: Database, summary: Summary) -> Data:
        kept = self._kept.get(summary)
        return (kept if kept and kept.slow else self._current(db, summary)).data

    def refresh(self, db: Database, summary: Summary) -> None:
        """Bring a slow summary up to date. Call it on another thread, so that no page waits."""
        kept = self._kept.get(summary)
        if kept and not kept.slow:
            return
        try:
            if self._current(db, summary) is not kept:
                self.refreshes += 1
        except Exception:
            self._kept.pop(summary, None)  # so that a request fails too, and gets no old figures
            raise

    def _current(self, db: Database, summary: Summary) -> _Kept:
        with self._making[summary], db.transaction():
            kept, stamp = self._kept.get(summary), summary.stamp(db, meta.now(db))
            if not kept or kept.stamp != stamp:
                began = time.thread_time()
                data = summary.gather(db)
                slow = time.thread_time() - began > _QUICK_SECONDS
                self._kept[summary] = kept = _Kept(stamp, data, slow)
            return kept
