"""Compares a window's streamed hours with the Data API's history, once, before it is final.

A socket can miss trades, or a price that is soon replaced, and yet agree with every REST book.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import structlog

from cruxd.daemon.context import Context
from cruxd.state import markets, prices, schedule, windows
from cruxd.state.records.benchmark import Window
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import DAY, HOUR, Instant
from cruxd.state.records.world import Bar
from cruxd.streams.polymarket.history import USUAL_LAG, History

log = structlog.get_logger()

_SAME_PRICE = 0.00051  # history may round a midpoint to the smallest tick


class Recount:
    def __init__(self, ctx: Context, history: History, on_taken_back: Callable[[], None]) -> None:
        self._ctx = ctx
        self._history = history
        self._on_taken_back = on_taken_back
        self._done: set[int] = set()  # by window; after a restart it is done again

    async def tick(self) -> None:
        ctx, now = self._ctx, self._ctx.now()
        for window in windows.needing_attention(ctx.db, now):
            due_at = window.rules.last_scored_hour(window.end) + HOUR + USUAL_LAG
            if now >= due_at and window.id not in self._done:
                ctx.jobs.start(Job("recount", window.id), partial(self._recount, window))

    def has_tried_enough(self, window: Window) -> bool:
        """If the recount fails for a day, the socket's word stands."""
        attempts = schedule.get(self._ctx.db, Job("recount", window.id))
        return window.id in self._done or attempts.has_failed_for(DAY, self._ctx.now())

    async def _recount(self, window: Window) -> None:
        db, rules = self._ctx.db, window.rules
        span = rules.first_hour(window.start), rules.last_scored_hour(window.end)
        for market in markets.get(db, window.market_ids):
            if not (streamed := prices.streamed_bars(db, market.id, *span)):
                continue
            first, last = min(streamed), max(streamed)
            hours = _short_hours(streamed, await self._history.volumes(market, first, last))
            with suppress(OutsideError):  # without its prices, no backfill could replace ours
                hours |= _stale_hours(
                    streamed, await self._history.prices(market, first, last), hours
                )
            if hours:
                prices.save_bars(db, (Bar(market.id, hour, None, 0.0, "blind") for hour in hours))
                schedule.hasten_kinds(db, "history")  # no earlier try has covered these hours
                self._on_taken_back()
                log.warning("trades_missed", market=market.id, window=window.id, hours=len(hours))
            if delay := self._history.delay(last):
                raise delay
        self._done.add(window.id)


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
