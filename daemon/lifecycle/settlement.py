"""Keeps provisional scores fresh, and takes windows on to settling and then to final or void."""

import structlog

from cruxd.daemon.context import Context, MarketSource
from cruxd.daemon.lifecycle.outages import judges_keep_failing
from cruxd.results.standings import rank_also
from cruxd.results.window_scores import rescore, window_series
from cruxd.scoring.prices import longest_run
from cruxd.state import cruxes, markets, scores, windows
from cruxd.state.database import Database
from cruxd.state.records.benchmark import VoidReason, Window
from cruxd.state.records.times import HOUR, Instant

log = structlog.get_logger()

_WINDOWS_A_TICK = 10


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
        with db.transaction():
            for window in stale[:_WINDOWS_A_TICK]:
                rescore(db, window, now)
        return len(stale) > _WINDOWS_A_TICK

    async def settle(self) -> None:
        db, now = self._ctx.db, self._ctx.now()
        with db.transaction():
            due = windows.needing_attention(db, now)
            rank_also(db, [window.id for window in due if self._advance(window, now) == "final"])

    def _advance(self, window: Window, now: Instant) -> str:
        db = self._ctx.db
        rules = window.rules
        final_at = rules.final_at(window.end)
        closures = (markets.first_closure(db, each, window.start) for each in window.market_ids)
        if any(closed_at is not None and closed_at < final_at for closed_at in closures):
            return void(db, window, "market_closed", now).status
        if window.status == "open" and now >= window.end:
            window = windows.change(db, window, "settling", now)
            log.info("window_settling", market=window.market_id, window=window.id)
        if now < final_at:
            return window.status
        if not self._source.has_told_all(window):
            return window.status
        if has_price_gap(db, window):
            return void(db, window, "price_gap", now).status
        if is_decided(db, window):
            return finalise(db, window, now).status
        if now >= rules.given_up_at(window.end) and judges_keep_failing(self._ctx, window):
            return void(db, window, "resolver_outage", now).status
        return window.status


def has_price_gap(db: Database, window: Window) -> bool:
    rules = window.rules
    return any(
        not series.prices or longest_run(series.blind) > rules.max_blind_hours
        for series in window_series(db, window, rules.last_scored_hour(window.end))
    )


def is_decided(db: Database, window: Window) -> bool:
    return windows.is_verified(db, window.id) or not cruxes.of_window(db, window.id)


def finalise(db: Database, window: Window, now: Instant) -> Window:
    """The caller ranks again afterwards."""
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
