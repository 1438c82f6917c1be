"""Retries on real time, for work that cannot wait for a later tick as a job does."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from typing import TypeVar

import structlog

from cruxd.state.database import StorageError
from cruxd.state.records.errors import OutsideError

log = structlog.get_logger()

T = TypeVar("T")

LONGEST_WAIT = 300  # seconds
_WAITS = (2, 10, 30, 60)


def usual_wait(error: OutsideError, failures: int) -> float:
    """Return the seconds to wait for a provider, or infinity if another try is pointless."""
    if error.kind != "passing" or failures >= len(_WAITS):
        return math.inf
    return max(_WAITS[failures], error.retry_after or 0)


async def retry(
    work: Callable[[], Awaitable[T]],
    wait_after: Callable[[OutsideError, int], float] = usual_wait,
    *,
    before_wait: Callable[[OutsideError], None] = lambda _: None,
    after_wait: Callable[[OutsideError], None] = lambda _: None,
    progress: Callable[[], int] = lambda: 0,
) -> T:
    """Repeat `work` until it succeeds, or raise its error once the wait is over LONGEST_WAIT.

    `wait_after` is told the number of earlier failures since `progress` last changed.
    """
    failures, done = 0, progress()
    while True:
        try:
            return await work()
        except OutsideError as error:
            if done != (done := progress()):
                failures = 0
            if (wait := wait_after(error, failures)) > LONGEST_WAIT:
                raise
            before_wait(error)
            await asyncio.sleep(wait)
            after_wait(error)
            failures += 1


async def until_stored(
    store: Callable[[], Awaitable[object]],
    seconds: float,
    loop: str | None = None,
    stopping: Callable[[], bool] = lambda: False,
) -> None:
    """Repeat `store` until the disk takes it. Failures are logged if a `loop` is named."""
    while True:
        try:
            await store()
            return
        except StorageError as error:
            if stopping():
                raise
            if loop:
                log.error("storage_failed", loop=loop, error=str(error))
            await asyncio.sleep(seconds)
