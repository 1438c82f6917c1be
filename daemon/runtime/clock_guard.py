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

from cruxd.daemon.runtime.loops import Loop
from cruxd.state import ledger, meta
from cruxd.state.database import Database
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import DAY, MINUTE, Instant, Now, format_time
from cruxd.streams.polymarket.settings import PolymarketSettings

log = structlog.get_logger()

Stopwatch: TypeAlias = Callable[[], float]

_DRIFT = MINUTE  # a smaller step is followed, or waited out, without a word
_AGREEMENT = 5 * MINUTE  # any further ahead, and the backfill would take unfinished hours for whole
_ASK_AGAIN = 30
_UNCHECKED_STOP = DAY  # a clock that is wrong by less cannot bring a closing run before a deadline


def uptime() -> float:
    """Seconds that nobody can set. Linux's count goes on while the machine is suspended."""
    return time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class ClockGuard:
    """`now` follows the system's clock, but never runs backwards and never leaps on its word.

    It keeps a count of its own, from the database's last time on. So a stop is a jump too.
    """

    def __init__(
        self, db: Database, settings: PolymarketSettings, system: Now, stopwatch: Stopwatch
    ) -> None:
        self._settings = settings
        self._system = system
        self.stopwatch = stopwatch
        head = ledger.head(db)
        self._latest = max(meta.clock(db), head.at if head else 0)
        self._origin = (self._latest or system()) - stopwatch()
        self._overruled = 0.0  # a jump that Polymarket has shown to be a mistake
        self._disputed = False
        self._asked_at: float | None = None

    def now(self) -> Instant:
        system, elapsed = self._system(), self.stopwatch()
        if -_DRIFT <= system - self._origin - elapsed <= _DRIFT:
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
            return "Polymarket's clock has not confirmed the system's; check that it is set right"
        if now - self._count() > _DRIFT:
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
        """Ask Polymarket at the start, once a day, and for as long as there is doubt."""
        last_asked, rest = self._asked_at, _ASK_AGAIN if self._in_doubt() else DAY
        if last_asked is not None and self.stopwatch() < last_asked + rest:
            return
        from cruxd.streams.polymarket.server_time import server_time  # slow to import

        self._asked_at = self.stopwatch()
        try:
            self._decide(await server_time(self._settings), starting=last_asked is None)
        except OutsideError as error:
            if last_asked is None and 0 <= self._jump() <= _UNCHECKED_STOP:
                self._count_from(self._system())
            elif self._in_doubt():
                log.error("clock_in_doubt", seconds=round(self._jump()), error=str(error))

    def _decide(self, theirs: Instant | None, *, starting: bool) -> None:
        """Two of the three clocks must agree. If Polymarket tells no time, the system's stands."""
        system, seconds = self._system(), round(self._jump())
        self._disputed = False
        if theirs is None or abs(system - theirs) <= _AGREEMENT:
            self._count_from(system)
            if seconds < -_DRIFT:
                log.error("clock_set_back", seconds=seconds, error=self.obstacle())
            elif seconds > _DRIFT and not starting:
                log.warning("clock_jumped", seconds=seconds)
        elif abs(self._count() - theirs) <= _AGREEMENT:
            self._overruled = seconds
            log.error("clock_overruled", seconds=seconds)
        else:
            self._disputed = True
            self._count_from(min(self._count(), theirs))  # time that has run ahead is hard to undo
            cause = f"Polymarket's clock says {format_time(theirs)}; set the system's clock"
            log.error("clock_in_doubt", seconds=system - theirs, error=cause)

    def _count(self) -> float:
        return self._origin + self.stopwatch()

    def _count_from(self, instant: float) -> None:
        self._origin, self._overruled = instant - self.stopwatch(), 0.0

    def _jump(self) -> float:
        return self._system() - self._count()

    def _in_doubt(self) -> bool:
        jump = self._jump()
        return self._disputed or min(abs(jump), abs(jump - self._overruled)) > _DRIFT

    async def _unless_held(self, tick: Callable[[], Awaitable[bool | None]]) -> bool | None:
        return None if self.obstacle() else await tick()
