"""Runs the loops: each at its own pace on real time, or all in step on a virtual clock."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

import structlog

from cruxd.daemon.runtime.jobs import Jobs
from cruxd.state.database import StorageError

log = structlog.get_logger()

STALLED_SECONDS = 300  # a tick may wait out several outside requests, but never so many
_RETRY_SECONDS = 5.0


@dataclass
class Loop:
    """A tick does a bounded batch of what is due, and returns True if more is waiting."""

    name: str
    tick: Callable[[], Awaitable[bool | None]]
    seconds: float = 1.0
    ticked_at: float = field(default_factory=time.monotonic)
    storage_error: str | None = None  # of its last tick
    crash: str | None = None  # likewise


class Service:
    def __init__(self, loops: Sequence[Loop], jobs: Jobs) -> None:
        self.loops = loops
        self._jobs = jobs

    async def run(self) -> None:
        """Until cancelled. A loop that fails is tried again, while the others go on."""
        async with asyncio.TaskGroup() as tasks:
            for loop in self.loops:
                tasks.create_task(self._repeat(loop), name=loop.name)
                await asyncio.sleep(0)  # first ticks are the longest, so each has its own turn

    async def step(self) -> None:
        """Do everything that is due at this instant, and all that follows from it."""
        while True:
            for loop in self.loops:
                while await loop.tick():
                    pass
            if not await self._jobs.drain():
                return

    def stalled(self) -> list[str]:
        overdue = time.monotonic() - STALLED_SECONDS
        return [loop.name for loop in self.loops if loop.ticked_at + loop.seconds < overdue]

    def storage_failure(self) -> str | None:
        return next((loop.storage_error for loop in self.loops if loop.storage_error), None)

    async def _repeat(self, loop: Loop) -> None:
        while True:
            try:
                more = await loop.tick()
            except StorageError as error:
                log.error("storage_failed", loop=loop.name, error=str(error))
                loop.storage_error, rest = str(error), _RETRY_SECONDS
            except Exception as error:
                log.exception("loop_crashed", loop=loop.name, error=repr(error))
                loop.crash, rest = repr(error), _RETRY_SECONDS
            else:
                loop.storage_error = loop.crash = None
                rest = 0 if more else loop.seconds
            loop.ticked_at = time.monotonic()
            await asyncio.sleep(rest)
