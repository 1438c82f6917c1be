"""Takes a back-test's windows through the daemon's own steps, many at once."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import structlog

from cruxd.daemon.app import open_context
from cruxd.daemon.config.settings import Config
from cruxd.daemon.context import Context
from cruxd.daemon.lifecycle.generation import Generation
from cruxd.daemon.lifecycle.outages import NewsGap
from cruxd.daemon.lifecycle.settlement import finalise
from cruxd.daemon.runtime.jobs import Postponed
from cruxd.offline.backtest.calls import BacktestModels
from cruxd.offline.backtest.replies import settle
from cruxd.offline.cap import Cap
from cruxd.results.standings import rank_also
from cruxd.state import backtests, cruxes, horizon, meta, schedule, windows
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Window
from cruxd.state.records.errors import OutsideError, OverBudget
from cruxd.state.records.jobs import Job
from cruxd.state.spending import Cost

log = structlog.get_logger()

_FAILURES_TO_STOP = 10  # with so many windows in a row it is a model, not the window


@asynccontextmanager
async def open_backtest(db: Database, config: Config) -> AsyncIterator[Context]:
    """A context whose clock is each task's horizon."""
    models = BacktestModels(db, config)
    async with open_context(models) as ctx:
        ctx.now = models.moment
        yield ctx


async def run(
    db: Database, config: Config, each: Cost, progress: Callable[[int], None] = lambda _: None
) -> str | None:
    """Finish every window that can be, and return why the others are left, if any are.

    `each` is what one window is expected to cost. `progress` is told how many are final.
    """
    async with open_backtest(db, config) as ctx:
        queue = _Queue(ctx, each, progress)
        async with asyncio.TaskGroup() as tasks:
            for _ in range(sum(model.concurrency for model in config.models)):
                tasks.create_task(queue.work())
    return queue.stopped_by or queue.last_error


class _Queue:
    def __init__(self, ctx: Context, each: Cost, progress: Callable[[int], None]) -> None:
        self._ctx, self._each, self._progress = ctx, each, progress
        # Those that failed before go last, or they could stop the run before it reached the others.
        left = windows.unfinished(ctx.db)
        self._left = deque(sorted(left, key=lambda w: schedule.get(ctx.db, _job(w)).failures))
        self._running = self._failures_in_a_row = 0
        self.stopped_by: str | None = None
        self.last_error: str | None = None

    async def work(self) -> None:
        """As the budget runs out fewer work, so that what is left of it buys whole windows."""
        cap = self._ctx.budget
        assert isinstance(cap, Cap)
        while self._left and not self.stopped_by:
            if self._running and not cap.covers(self._each * (self._running + 1)):
                return
            window = self._left.popleft()
            self._running += 1
            try:
                await _finish(self._ctx, window)
                self._failures_in_a_row = 0
            except OverBudget as error:
                self._left.appendleft(window)
                if self._running == 1:  # or else the calls in flight may cost less than they could
                    self.stopped_by = f"{error}; raise it under [budget]"
                return
            except OutsideError as error:
                self._note_failure(window, error)
            finally:
                self._running -= 1
            self._progress(windows.counts(self._ctx.db)["final"])

    def _note_failure(self, window: Window, error: OutsideError) -> None:
        self.last_error = str(error)
        schedule.failed(self._ctx.db, _job(window), self._ctx.now(), 0, str(error))
        log.warning("backtest_failed", market=window.market_id, window=window.id, error=str(error))
        self._failures_in_a_row += not isinstance(error, NewsGap | Postponed)
        if error.status in (401, 402, 404) or self._failures_in_a_row >= _FAILURES_TO_STOP:
            self.stopped_by = str(error)


async def _finish(ctx: Context, window: Window) -> None:
    db = ctx.db
    own = [crux for crux in cruxes.of_window(db, window.id) if crux.model in ctx.roster.generators]
    with horizon.at(window.start):
        for crux in own:
            if crux.status == "asking":
                await Generation(ctx).collect(crux)
    await settle(ctx, window, [crux.id for crux in own])
    with db.transaction():
        windows.mark_verified(db, window.id, final_at := backtests.first_final_at(db, window.id))
        finalise(db, window, final_at)
        rank_also(db, [window.id])
        schedule.forget(db, _job(window))
        meta.put(db, "clock", ctx.now())


def _job(window: Window) -> Job:
    return Job("settle", window.id)
