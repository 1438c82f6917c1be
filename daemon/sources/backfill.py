"""Finds the hours that a window needs and the stream missed, and fetches them."""

import asyncio
from functools import partial

import structlog
from msgspec import Struct

from cruxd.daemon.context import Context
from cruxd.daemon.runtime.jobs import record_failure
from cruxd.results.window_scores import rescore
from cruxd.scoring.prices import longest_run
from cruxd.state import markets, meta, prices, schedule, windows
from cruxd.state.records.backoff import Backoff
from cruxd.state.records.benchmark import Window
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import DAY, HOUR, MINUTE, Instant, floor_hour, format_time
from cruxd.state.records.world import Bar, Market
from cruxd.streams.polymarket.history import USUAL_LAG, History

log = structlog.get_logger()

_RETRY = Backoff(MINUTE, 3 * HOUR)
_WHILE_BEHIND = Backoff(15 * MINUTE, HOUR)
_AT_ONCE = 4
_RETRY_FOR = 3 * DAY  # an outage of a long weekend must not cost a month's windows


class _Leg(Struct, frozen=True):
    """One of the markets that a window is scored on."""

    window: Window
    market_id: str

    @property
    def key(self) -> str:
        return f"{self.window.id}:{self.market_id}"


class Backfill:
    def __init__(self, ctx: Context, history: History) -> None:
        self._ctx = ctx
        self._history = history
        self._whole_through: dict[str, Instant] = {}  # by leg, to save reading its hours again

    async def tick(self) -> None:
        ctx = self._ctx
        legs = [leg for window in windows.unfinished(ctx.db) for leg in _legs(window)]
        last_hour = self._last_whole_hour()
        self._whole_through = {leg.key: self._whole_through.get(leg.key, 0) for leg in legs}
        for leg in legs:
            if self._whole_through.get(leg.key, 0) >= last_hour:
                continue
            await asyncio.sleep(0)  # after a restart, every hour of every window is read
            if ctx.jobs.depths().get("backfill", 0) >= _AT_ONCE:
                return
            if not (missing := self._missing(leg)):
                if schedule.get(ctx.db, _attempts(leg)).failures:  # a collector has filled them
                    schedule.forget(ctx.db, _attempts(leg))
            elif self._is_due(leg):
                ctx.jobs.start(Job("backfill", leg.key), partial(self._fill, leg, missing))

    def rewind(self) -> None:
        """Read every hour again, since some that passed for seen have been taken back."""
        self._whole_through.clear()

    async def recent(self, market: Market) -> None:
        """Fetch the hours before a window that may open. Raises if they would void it."""
        ctx, now = self._ctx, self._ctx.now()
        first_hour = ctx.config.scoring.first_hour(now)
        missing = prices.unseen_hours(ctx.db, market.id, first_hour, floor_hour(now))
        bars = await self._history.bars(market, missing[0], floor_hour(now))
        # Trades may still be arriving for the last of them, so those stay open to a later fetch.
        last_hour = self._last_whole_hour()
        prices.save_bars(ctx.db, (b if b.hour <= last_hour else _unfinished(b) for b in bars))
        lead = prices.series(ctx.db, market.id, first_hour, last_hour)
        delay = self._history.delay(last_hour)
        if delay and lead.blind.count(False) < ctx.config.windows.min_history_hours:
            raise delay
        lost = (
            is_blind and not self._history.delay(lead.hour(i))
            for i, is_blind in enumerate(lead.blind)
        )
        if longest_run(lost) > ctx.config.scoring.in_mode(meta.mode(ctx.db)).blind_hours_allowed:
            raise OutsideError(f"Polymarket's history of market {market.id} has a gap")

    def has_tried_enough(self, window: Window) -> bool:
        return all(map(self._has_tried_enough, _legs(window)))

    def _has_tried_enough(self, leg: _Leg) -> bool:
        """After a stop, one failed request must not void every window: it has to keep failing."""
        rules, end = leg.window.rules, leg.window.end
        if not any(hour <= rules.last_scored_hour(end) for hour in self._missing(leg)):
            return True
        attempts = schedule.get(self._ctx.db, _attempts(leg))
        if attempts.tried_at < rules.final_at(end) or self._is_due(leg):  # or being tried now
            return False
        return not attempts.failing_since or attempts.has_failed_for(_RETRY_FOR, self._ctx.now())

    def _is_due(self, leg: _Leg) -> bool:
        attempts, now = schedule.get(self._ctx.db, _attempts(leg)), self._ctx.now()
        final_at = leg.window.rules.final_at(leg.window.end)
        return attempts.due_at <= now or attempts.tried_at < final_at <= now

    def _last_whole_hour(self) -> Instant:
        return floor_hour(self._ctx.now() - USUAL_LAG) - HOUR

    def _missing(self, leg: _Leg) -> list[Instant]:
        db, window, rules = self._ctx.db, leg.window, leg.window.rules
        last_hour = min(self._last_whole_hour(), floor_hour(rules.final_at(window.end)))
        first_hour = self._whole_through.get(leg.key, 0) + HOUR
        if first_hour == HOUR:
            lead = prices.series(db, leg.market_id, rules.first_hour(window.start), last_hour)
            first_hour = min(lead.first_hour, floor_hour(window.start))
        first_hour = max(first_hour, prices.frozen_through(db, leg.market_id) + HOUR)
        missing = prices.unseen_hours(db, leg.market_id, first_hour, last_hour)
        self._whole_through[leg.key] = missing[0] - HOUR if missing else last_hour
        return missing

    async def _fill(self, leg: _Leg, missing: list[Instant]) -> None:
        ctx, db = self._ctx, self._ctx.db
        about = {"market": leg.market_id, "window": leg.window.id}
        # Until something better comes, these hours must not pass for seen ones.
        prices.save_bars(db, (Bar(leg.market_id, hour, None, 0.0, "blind") for hour in missing))
        try:
            market = markets.get(db, [leg.market_id])[0]
            traded_at = prices.last_streamed_trade(db, market.id, ctx.now() - USUAL_LAG)
            bars = await self._history.bars(market, missing[0], missing[-1], traded_at)
        except OutsideError as error:
            retry_at = record_failure(db, _attempts(leg), error, _RETRY, ctx.now())
            log.warning("backfill_failed", **about, error=str(error), retry=format_time(retry_at))
            return
        left = set(missing).difference(bar.hour for bar in bars)
        filled, now = len(missing) - len(left), ctx.now()
        delay = self._history.delay(max(left)) if left else None
        was_failing = schedule.get(db, _attempts(leg)).failures
        with db.transaction():
            prices.save_bars(db, bars)
            # An empty answer may fill in later, but is not worth asking for again at once. An
            # index that is behind but advancing never counts as having failed for long.
            if filled or not delay:
                schedule.succeeded(db, _attempts(leg), now, now + (HOUR if left else 0))
            if delay:
                retry_at = record_failure(db, _attempts(leg), delay, _WHILE_BEHIND, now)
            rescore(db, windows.get(db, leg.window.id), now)
        if filled:
            log.info("backfilled", **about, hours=filled, still_blind=len(left))
        if delay and not was_failing:
            log.warning("backfill_failed", **about, error=str(delay), retry=format_time(retry_at))


def _legs(window: Window) -> list[_Leg]:
    return [_Leg(window, market_id) for market_id in window.market_ids]


def _attempts(leg: _Leg) -> Job:
    return Job("history", leg.key)


def _unfinished(bar: Bar) -> Bar:
    return Bar(bar.market_id, bar.hour, bar.price, bar.volume, bar.source, complete=False)
