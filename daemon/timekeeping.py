"""Keeps the daemon's time true when the system's clock jumps.

A window made void or final cannot be reopened, so a jump is not acted on until Polymarket's own
clock has shown whether it was a mistake or a correction.
"""

import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import structlog

from cruxd.daemon.service import Loop
from cruxd.state import ledger, meta
from cruxd.state.database import Database
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import DAY, MINUTE, Instant, Now, format_time
from cruxd.streams.polymarket.server_time import server_time
from cruxd.streams.polymarket.settings import PolymarketSettings

log = structlog.get_logger()

Stopwatch: TypeAlias = Callable[[], float]

_DRIFT = MINUTE  # a smaller step is followed, or waited out, without a word
_AGREEMENT = 10 * MINUTE
_ASK_EVERY = 30
# A clock that is wrong by less cannot bring a closing run before its deadline.
_UNCHECKED_STOP = DAY


def uptime() -> float:
    """Seconds that nobody can set. Linux's count goes on while the machine is suspended."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class Timekeeper:
    """`now` follows the system's clock, but never runs backwards and never leaps on its word."""

    def __init__(
        self, db: Database, settings: PolymarketSettings, system: Now, stopwatch: Stopwatch
    ) -> None:
        self._settings = settings
        self._system = system
        self._stopwatch = stopwatch
        head = ledger.head(db)
        self._latest = max(meta.clock(db), head.at if head else 0)
        began = system()
        if self._latest and not 0 <= began - self._latest <= _UNCHECKED_STOP:
            began = self._latest
        self._origin = began - stopwatch()
        self._jump = 0.0  # how far the system's clock is ahead of our own count
        self._overruled = 0.0  # a jump that Polymarket has shown to be a mistake
        self._ask_at = 0.0

    def now(self) -> Instant:
        system, elapsed = self._system(), self._stopwatch()
        self._jump = system - self._origin - elapsed
        if -_DRIFT <= self._jump <= _DRIFT:
            self._origin, self._overruled = system - elapsed, 0.0
        else:
            system = int(self._origin + elapsed)
        if system > self._latest:
            self._latest = system
        return self._latest

    def obstacle(self) -> str | None:
        """Why nothing may be done just now."""
        now = self.now()
        if self._in_doubt():
            return "the system's clock has jumped, and Polymarket's has not confirmed it"
        if now - (self._origin + self._stopwatch()) > _DRIFT:
            return (
                f"the clock was ahead, and the database holds times up to {format_time(now)}; "
                "wait until then, or restore a backup from before the clock went wrong"
            )
        return None

    def guard(self, loops: Iterable[Loop]) -> list[Loop]:
        """The same loops, idle while there is an obstacle, behind the one that removes it."""
        guarded = (replace(loop, tick=partial(self._unless_held, loop.tick)) for loop in loops)
        return [Loop("clock", self.check), *guarded]

    async def check(self) -> None:
        self.now()
        if not self._in_doubt() or self._stopwatch() < self._ask_at:
            return
        self._ask_at = self._stopwatch() + _ASK_EVERY
        try:
            theirs = await server_time(self._settings)
        except OutsideError as error:
            log.error("clock_in_doubt", seconds=round(self._jump), error=str(error))
            return
        self.now()
        if self._in_doubt():
            self._decide(theirs)

    def _decide(self, theirs: Instant | None) -> None:
        system, seconds = self._system(), round(self._jump)
        system_error = 0 if theirs is None else abs(system - theirs)
        own_error = abs(system - seconds - (theirs or system))
        if min(system_error, own_error) > _AGREEMENT:
            cause = "Polymarket's clock disagrees with the system's; set the system's clock"
            log.error("clock_in_doubt", seconds=seconds, error=cause)
            return
        self._ask_at = 0.0
        if own_error < system_error:
            self._overruled = seconds
            log.error("clock_overruled", seconds=seconds)
            return
        self._origin = system - self._stopwatch()
        if reason := self.obstacle():
            log.error("clock_set_back", seconds=seconds, error=reason)
        else:
            log.info("clock_confirmed", seconds=seconds)

    def _in_doubt(self) -> bool:
        return min(abs(self._jump), abs(self._jump - self._overruled)) > _DRIFT

    async def _unless_held(self, tick: Callable[[], Awaitable[bool | None]]) -> bool | None:
        return None if self.obstacle() else await tick()
