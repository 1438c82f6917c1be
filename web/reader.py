"""A thread with its own read-only connection, so that no query runs on the daemon's loop."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

from cruxd.state.database import Database
from cruxd.state.files import open_for_reading
from cruxd.web.page import PageError

T = TypeVar("T")

_MOST_WAITING = 512
_BURST_SECONDS = 0.5


class Reader:
    """Renders on a thread, past a burst only `share` of the time, as the loop needs the GIL."""

    def __init__(self, path: Path, share: float = 1.0) -> None:
        self._path = path
        self._share = share
        self._thread = ThreadPoolExecutor(1, "site")
        self._open = ExitStack()
        self._db: Database | None = None
        self._closing = threading.Event()
        self._waiting = 0
        self._rested_at = 0.0  # when the work so far will have been made up for

    async def run(self, work: Callable[[Database], T]) -> T:
        if self._waiting >= _MOST_WAITING or self._closing.is_set():
            raise PageError(503, "The site is busy. Try again in a moment.")
        self._waiting += 1
        try:
            return await asyncio.wrap_future(self._thread.submit(self._run, work))
        finally:
            self._waiting -= 1

    async def aclose(self) -> None:
        self._closing.set()
        await asyncio.wrap_future(self._thread.submit(self._open.close))
        self._thread.shutdown()

    def _run(self, work: Callable[[Database], T]) -> T:
        if self._closing.wait(self._rested_at - _BURST_SECONDS / self._share - time.monotonic()):
            raise PageError(503, "The site is stopping.")
        began, cpu = time.monotonic(), time.thread_time()
        try:
            self._db = self._db or self._open.enter_context(open_for_reading(self._path))
            return work(self._db)
        finally:
            spent = time.thread_time() - cpu
            self._rested_at = max(self._rested_at, began) + spent / self._share
