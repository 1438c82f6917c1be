"""Compares all of a window's hours with the Data API's history before it is final.

A socket can miss trades, or a price that is soon replaced, and yet agree with every REST book. A
backfill can have asked an index that was behind and did not say so.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import structlog
from msgspec.structs import replace

from cruxd.daemon.context import Context
from cruxd.daemon.runtime.jobs import Postponed
from cruxd.results.window_scores import rescore
from cruxd.state import markets, prices, schedule, windows
from cruxd.state.records.benchmark import Window
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import DAY, HOUR, Instant, format_time
from cruxd.state.records.world import Bar, Market
from cruxd.streams.polymarket.history import USUAL_LAG, History
from cruxd.streams.polymarket.units import NEAR

log = structlog.get_logger()

_SAME_PRICE = 0.00051  # history may round a midpoint to the smallest tick


class Recount:
    def __init__(self, ctx: Context, history: History, on_taken_back: Callable[[], None]) -> None:
        self._ctx = ctx
        self._history = history
        self._on_taken_back = on_taken_back
        # By window, the backfilled hours that its recount covered. A restart does it again.
        self._covered: dict[int, set[tuple[str, Instant]]] = {}

    async def tick(self) -> None:
        ctx, now = self._ctx, self._ctx.now()
        waiting = windows.needing_attention(ctx.db, now)
        self._covered = {w.id: self._covered[w.id] for w in waiting if w.id in self._covered}
        for window in waiting:
            due_at = window.rules.last_scored_hour(window.end) + HOUR + USUAL_LAG
            if now >= due_at and not self._is_done(window):
                ctx.jobs.start(Job("recount", window.id), partial(self._recount, window))

    def has_tried_enough(self, window: Window) -> bool:
        """If the recount fails for a day, the hours that it has not taken back stand."""
        attempts = schedule.get(self._ctx.db, Job("recount", window.id))
        return self._is_done(window) or attempts.has_failed_for(DAY, self._ctx.now())

    def _is_done(self, window: Window) -> bool:
        return window.id in self._covered and self._backfilled(window) <= self._covered[window.id]

    def _backfilled(self, window: Window) -> set[tuple[str, Instant]]:
        return {
            (market_id, hour)
            for market_id in window.market_ids
            for hour in prices.backfilled_hours(self._ctx.db, market_id, *_span(window))
        }

    async def _recount(self, window: Window) -> None:
        backfilled, faults = self._backfilled(window), []
        for market in markets.get(self._ctx.db, window.market_ids):
            try:
                await self._recount_market(window, market)
            except OutsideError as error:  # the window's other markets still need their turn
                faults.append(error)
        if faults:
            raise faults[0]
        self._covered[window.id] = backfilled & self._backfilled(window)

    async def _recount_market(self, window: Window, market: Market) -> None:
        db, history = self._ctx.db, self._history
        if not (bars := prices.whole_bars(db, market.id, *_span(window))):
            return
        first, last = min(bars), max(bars)
        traded_at = prices.last_streamed_trade(db, market.id, self._ctx.now() - USUAL_LAG)
        indexed, walk = await history.trades(market, first, last, traded_at=traded_at)
        delay, traded = history.delay(last), walk.prices(market.yes_token)

        if hollow := _hollow_hours(bars, traded):
            with db.transaction():
                prices.drop_prices(db, market.id, hollow)
                rescore(db, windows.get(db, window.id), self._ctx.now())
            bars |= {hour: replace(bars[hour], price=None) for hour in hollow}
        filled = {hour: bar for hour, bar in bars.items() if bar.source == "backfill"}
        streamed = {hour: bar for hour, bar in bars.items() if hour not in filled}
        hours = _short_hours(streamed, indexed)
        with suppress(OutsideError):  # without its prices, no backfill could replace ours
            sampled = await history.prices_by_either_route(market, first, last)
            hours |= _stale_hours(streamed, sampled, hours) | _moved_hours(bars, sampled)
        hours |= {hour for hour, bar in filled.items() if indexed.get(hour, 0) > bar.volume + 0.01}
        hours |= history.belied({h: bar.price for h, bar in filled.items() if bar.price}, traded)

        # Only a later trade shows that the index had passed an hour. One that has lost trades
        # which it once listed is being rebuilt, and says nothing of how far it had got.
        unpassed = {hour for hour in filled if hour + HOUR > walk.newest}
        is_rebuilt = any(filled[hour].volume for hour in unpassed if hour > walk.newest)
        if walk.lacks(traded_at) and not is_rebuilt:
            hours |= unpassed

        if hours:
            prices.take_back(db, market.id, hours)
            schedule.hasten_kinds(db, "history")  # no earlier try has covered these hours
            self._on_taken_back()
            log.warning("trades_missed", market=market.id, window=window.id, hours=len(hours))
        if delay:
            raise delay
        if unpassed:
            raise Postponed(
                f"Polymarket lists no trade of market {market.id} after the backfilled hour "
                f"{format_time(min(unpassed))}; cruxd takes it for quiet if none comes in a day"
            )


def _span(window: Window) -> tuple[Instant, Instant]:
    return window.rules.first_hour(window.start), window.rules.last_scored_hour(window.end)


def _short_hours(streamed: dict[Instant, Bar], indexed: dict[Instant, float]) -> set[Instant]:
    """The hours that lack trades, and the next of each, whose price may have been missed too."""

    def lacks_trades(*hours: Instant) -> bool:
        known = [hour for hour in hours if hour in streamed and hour in indexed]
        # The two sources round a trade's price differently.
        return sum(indexed[hour] * 0.9999 - streamed[hour].volume for hour in known) > 0.01

    # A trade at the turn of the hour is a second or two later in the index, and is no loss.
    short = {hour for hour in streamed if lacks_trades(hour) and lacks_trades(hour - HOUR, hour)}
    return (short | {hour + HOUR for hour in short}) & streamed.keys()


def _stale_hours(
    streamed: dict[Instant, Bar], history: dict[Instant, float], short: set[Instant]
) -> set[Instant]:
    """The hours in which the socket held on to a price that history shows to have moved.

    A mere difference is no evidence, since history may have stalled or priced a wide book.
    """
    stale: set[Instant] = set()
    held = None
    for hour, bar in streamed.items():
        before = hour - HOUR
        stood_still = before in streamed and bar.price in (None, held)
        held = bar.price or held
        if held and stood_still and abs(history.get(hour, held) - held) > _SAME_PRICE:
            had_agreed = abs(history.get(before, -1) - held) <= _SAME_PRICE
            if before in short or before in stale or (had_agreed and bar.source == "stream"):
                stale.add(hour)
    return stale


def _moved_hours(bars: dict[Instant, Bar], history: dict[Instant, float]) -> set[Instant]:
    """The hours at which history left a carried price, and not away from the next one seen."""
    moved: set[Instant] = set()
    held: float | None = None
    sampled: float | None = None
    for hour, bar in bars.items():
        held = bar.price or held
        before, sampled = sampled, history.get(hour, sampled)
        if bar.source != "carried" or not held or not sampled or before in (None, sampled):
            continue
        later = _next_seen(bars, hour)
        leads_there = later is None or abs(sampled - later) < abs(held - later)
        if abs(sampled - held) > NEAR and leads_there and not _is_hollow(sampled, held, later):
            moved.add(hour)
            held = sampled
    return moved


def _hollow_hours(bars: dict[Instant, Bar], traded: dict[Instant, float]) -> list[Instant]:
    """The backfilled hours whose price is that of a book which had no quote when next seen."""
    hollow: list[Instant] = []
    suspects: list[Instant] = []
    held = None
    for hour, bar in bars.items():
        if bar.source == "carried":
            hollow += suspects
        elif bar.source == "backfill" and held and bar.price:
            witnesses = traded.get(hour - HOUR), traded.get(hour), _next_seen(bars, hour)
            if _is_hollow(bar.price, held, *witnesses):
                suspects.append(hour)
                continue
        held, suspects = bar.price or held, []
    return hollow


def _is_hollow(sampled: float, held: float, *witnesses: float | None) -> bool:
    """Whether it is the midpoint of a book that lost a side or both, and nothing else agrees."""
    if any(known and abs(sampled - known) <= NEAR for known in (held, *witnesses)):
        return False
    return any(abs(sampled - each) <= NEAR for each in (held / 2, 0.5, (held + 1) / 2))


def _next_seen(bars: dict[Instant, Bar], hour: Instant) -> float | None:
    seen = (bar.price for bar in bars.values() if bar.hour > hour and bar.source != "backfill")
    return next(filter(None, seen), None)
