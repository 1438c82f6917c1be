"""Which markets may have a window. Pure: each answer is a rejection's reason, or None."""

import hashlib
from collections.abc import Iterable

from cruxd.daemon.config.settings import WindowSettings
from cruxd.daemon.lifecycle import selection, topics
from cruxd.state.prices import Series
from cruxd.state.records.benchmark import Window
from cruxd.state.records.times import DAY, Instant, floor_day, format_day
from cruxd.state.records.world import Market


def window_end(start: Instant, planned_end: Instant, settings: WindowSettings) -> Instant:
    return min(
        floor_day(start) + settings.days * DAY, floor_day(planned_end - settings.buffer_days * DAY)
    )


def is_too_short(start: Instant, end: Instant, settings: WindowSettings) -> bool:
    """The day of the opening counts whole, since a live draw is always some time after midnight."""
    return end - floor_day(start) < settings.fewest_days * DAY or end - start < DAY // 2


def earliest_end(now: Instant, settings: WindowSettings) -> Instant:
    """A market that plans to end before this can have no window."""
    return floor_day(now) + (settings.fewest_days + settings.buffer_days) * DAY


def market_rejection(market: Market, now: Instant, settings: WindowSettings) -> str | None:
    if unwanted := selection.rejection(market, settings):
        return unwanted
    if not market.tradable or market.closed_at is not None:
        return "not_tradable"
    if sorted(outcome.lower() for outcome in market.outcomes) != ["no", "yes"]:
        return "not_yes_no"
    if market.end is None:
        return "no_planned_end"
    if market.end - (market.start or now) < settings.min_life_days * DAY:
        return "short_life"
    if is_too_short(now, window_end(now, market.end, settings), settings):
        return "ends_too_soon"
    if market.volume_total < settings.min_volume:
        return "low_volume"
    if market.volume_month < settings.min_month_volume:
        return "low_recent_volume"
    if rejection := _price_rejection(market.price, settings):
        return rejection
    dropped = topics.is_excluded(market) and not selection.overrides_topic(market, settings)
    return "topic" if dropped else None


def history_rejection(recent: Series, settings: WindowSettings) -> str | None:
    """`recent` ends with the running hour, which is not yet history."""
    if recent.blind[:-1].count(False) < settings.min_history_hours:
        return "short_history"
    return _price_rejection(recent.prices[-1], settings) if recent.prices else None


def _price_rejection(price: float | None, settings: WindowSettings) -> str | None:
    if price is None:
        return "no_price"
    return None if settings.min_price < price < settings.max_price else "price"


class Holds:
    """The events and questions that windows hold, so that one story is not scored twice."""

    def __init__(self, windows: Iterable[Window], now: Instant) -> None:
        self._events: set[str | None] = set()
        self._questions: set[str] = set()
        self.running = [w for w in windows if w.status != "void" and now < w.end]
        for window in self.running:
            self.add(window)

    def add(self, holder: Window | Market) -> None:
        self._events.add(holder.event_id)
        self._questions.add(topics.normalised(holder.question))

    def rejection(self, market: Market) -> str | None:
        if market.event_id and market.event_id in self._events:
            return "event_held"
        return "question_held" if topics.normalised(market.question) in self._questions else None


def day_seed(origin: object, day: Instant) -> str:
    return hashlib.sha256(f"{origin or 0}/{format_day(day)}".encode()).hexdigest()[:16]


def in_draw_order(markets: Iterable[Market], seed: str) -> list[Market]:
    """A shuffle in which a market's place does not depend on which others are listed."""
    return sorted(markets, key=lambda m: hashlib.sha256(f"{seed}/{m.id}".encode()).digest())
