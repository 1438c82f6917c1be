"""Keeps provisional scores fresh, and takes windows on to settling and then to final or void."""

from collections.abc import Callable
from functools import partial
from itertools import islice

import structlog

from cruxd.daemon.context import Context, MarketSource
from cruxd.daemon.lifecycle.outages import reopen_doubtful
from cruxd.results.standings import rank_also
from cruxd.results.window_scores import has_price_gap, rescore
from cruxd.state import cruxes, markets, schedule, scores, windows
from cruxd.state.database import Database
from cruxd.state.records.benchmark import VoidReason, Window
from cruxd.state.records.jobs import Job, Kind
from cruxd.state.records.times import DAY, HOUR, Instant

log = structlog.get_logger()

_WINDOWS_A_TICK = 5


class Settlement:
    def __init__(self, ctx: Context, source: MarketSource, rescore_every: int = HOUR) -> None:
        self._ctx = ctx
        self._source = source
        self._rescore_every = rescore_every

    async def rescore_stale(self) -> bool:
        db, now = self._ctx.db, self._ctx.now()
        stale = windows.scored_before(db, now - now % self._rescore_every)
        if stale:
            self._source.flush()
        done = (w for w in stale if self._run("score", w, partial(rescore, db, w, now)))
        return len(list(islice(done, _WINDOWS_A_TICK))) == _WINDOWS_A_TICK

    async def settle(self) -> bool:
        """Stops at the first window that ends, since a day's windows are all due together."""
        db, now = self._ctx.db, self._ctx.now()
        for window in windows.needing_attention(db, now):
            done = self._run("settle", window, partial(self._settle, window, now))
            if done and windows.get(db, window.id).status in ("final", "void"):
                return True
        return False

    def _run(self, kind: Kind, window: Window, work: Callable[[], object]) -> bool:
        fields = {"market": window.market_id, "window": window.id}
        return self._ctx.jobs.run(Job(kind, window.id), work, fields)

    def _settle(self, window: Window, now: Instant) -> None:
        status = self._advance(window, now)
        if status == "final":
            rank_also(self._ctx.db, [window.id])
        if status in ("final", "void"):
            schedule.forget_moot(self._ctx.db)

    def _advance(self, window: Window, now: Instant) -> str:
        db = self._ctx.db
        rules = window.rules
        if has_closed_market(db, window):
            return void(db, window, "market_closed", now).status
        if window.status == "open" and now >= window.end:
            window = windows.change(db, window, "settling", now)
            log.info("window_settling", market=window.market_id, window=window.id)
        if now < rules.final_at(window.end):
            return window.status
        if not self._source.has_told_all(window):
            return window.status
        if has_price_gap(db, window):
            return void(db, window, "price_gap", now).status
        if is_decided(db, window) and not reopen_doubtful(self._ctx, window):
            return finalise(db, window, now).status
        if now >= rules.given_up_at(window.end) and self._judges_keep_failing(window):
            return void(db, window, "resolver_outage", now).status
        return window.status

    def _judges_keep_failing(self, window: Window) -> bool:
        """Whether its closing runs or verifier have failed for a day. A stop does not count."""
        ctx = self._ctx
        crux_ids = {crux.id for crux in cruxes.of_window(ctx.db, window.id)}
        return not ctx.roster.judge("resolver") or any(
            each.has_failed_for(DAY, ctx.now())
            for each in schedule.of_kinds(ctx.db, "close", "verify")
            if each.job.window_id == window.id or each.job.crux_id in crux_ids
        )


def has_closed_market(db: Database, window: Window) -> bool:
    """Whether any of its markets closed before the window could be final, which voids it."""
    closures = (markets.first_closure(db, each, window.start) for each in window.market_ids)
    return any(at is not None and at < window.rules.final_at(window.end) for at in closures)


def is_decided(db: Database, window: Window) -> bool:
    return windows.is_verified(db, window.id) or not cruxes.of_window(db, window.id)


def finalise(db: Database, window: Window, now: Instant) -> Window:
    """Make a window final, and score it for the last time. The caller ranks again afterwards."""
    rules = window.rules
    hours = rules.first_hour(window.start), rules.last_scored_hour(window.end)
    with db.transaction():
        window = windows.change(db, window, "final", now, rests_on=hours)
        rescore(db, window, now)
    baselines = scores.baselines(db, window.id)
    log.info(
        "window_final",
        market=window.market_id,
        window=window.id,
        random_kl=round(baselines.random_kl or 0, 6),
        oracle_kl=round(baselines.oracle_kl or 0, 6),
    )
    return window


def void(db: Database, window: Window, reason: VoidReason, now: Instant) -> Window:
    with db.transaction():
        window = windows.change(db, window, "void", now, void_reason=reason)
        rescore(db, window, now)
    log.warning("window_void", market=window.market_id, window=window.id, reason=reason)
    return window
