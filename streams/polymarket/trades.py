"""Adds up the Data API's list of one market's trades into hourly volumes."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import Any

import msgspec

from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import MINUTE, Instant, floor_hour
from cruxd.streams.polymarket.units import (
    MICROS,
    TELLING_MICROS,
    Number,
    cash_micros,
    full_condition_id,
    read_price,
)


class _Trade(msgspec.Struct):
    condition_id: str
    token_id: str
    transaction_hash: str
    timestamp: Instant
    price: Number
    size: Number
    side: Any = None
    proxy_wallet: Any = None  # only tells fills apart, and is never stored


class TradeWalk:
    """Adds up one market's trades, newest first, and knows which hours it has seen whole."""

    def __init__(self, condition_id: str, now: Instant, earlier_shares: float = 0) -> None:
        """It goes on past the hours wanted until it has also seen `earlier_shares`."""
        self._earlier_shares = earlier_shares
        self._condition_id = full_condition_id(condition_id)
        self._micros: Counter[Instant] = Counter()
        self._paid: defaultdict[Instant, Counter[tuple[str, float]]] = defaultdict(Counter)
        self._doubts: list[tuple[Instant, Instant]] = []  # spans that hold an unreadable row
        self._after_unreadable = False
        self.counted: set[Hashable] = set()
        self.shares: defaultdict[Instant, float] = defaultdict(float)  # by hour, as Gamma counts
        self.oldest = now
        self.newest = 0

    def add(self, row: object) -> bool:
        """Whether the row could be read."""
        try:
            trade = msgspec.convert(row, _Trade, strict=False)
            micros = cash_micros(trade.price, trade.size)
        except ValueError:
            micros = None
        if micros is None:
            self._after_unreadable = True
            return False
        if full_condition_id(trade.condition_id) != self._condition_id:
            raise OutsideError("Polymarket's list of trades holds another market's")
        # One transaction can hold several fills.
        fill = read_price(trade.price), micros, str(trade.side), str(trade.proxy_wallet)
        key = trade.transaction_hash, trade.token_id, fill
        if key in self.counted:
            return True
        if self.counted and trade.timestamp > self.oldest + MINUTE:
            raise OutsideError("Polymarket's list of trades is not newest first")
        if self._after_unreadable:
            self._doubts.append((floor_hour(trade.timestamp), self.oldest))
            self._after_unreadable = False
        self.oldest = min(self.oldest, trade.timestamp) if self.counted else trade.timestamp
        self.newest = max(self.newest, trade.timestamp)
        self.counted.add(key)
        self._micros[floor_hour(trade.timestamp)] += micros
        self._paid[floor_hour(trade.timestamp)][trade.token_id, fill[0] or 0] += micros
        self.shares[floor_hour(trade.timestamp)] += float(trade.size or 0)
        return True

    def has_passed(self, hour: Instant) -> bool:
        earlier = (shares for at, shares in self.shares.items() if at < hour)
        return self.oldest < hour and sum(earlier) >= self._earlier_shares

    def prices(self, yes_token: str | None) -> dict[Instant, float]:
        """The mean Yes price of each hour's trades, weighted by cash."""
        return {
            hour: sum(
                cash * (p if token == yes_token else 1 - p) for (token, p), cash in paid.items()
            )
            / self._micros[hour]
            for hour, paid in self._paid.items()
            if self._micros[hour] >= TELLING_MICROS
        }

    def lacks(self, traded_at: Instant) -> bool:
        """Whether the list ends before a time by which the market is known to have traded again."""
        return bool(self.counted) and self.newest + MINUTE < traded_at

    def volumes(self, hours: range, exhausted: bool) -> dict[Instant, float]:
        if not self.counted:
            return {}  # no trade in three years is likelier a fault than a fact
        reached_the_first_trade = exhausted and not self._after_unreadable
        return {
            hour: self._micros[hour] / MICROS
            for hour in hours
            if (reached_the_first_trade or hour > self.oldest)
            and not any(first <= hour <= last for first, last in self._doubts)
        }
