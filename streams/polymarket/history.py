"""Backfills hourly bars from Polymarket's price history and its list of trades."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from typing import Any, TypeVar

import msgspec
import structlog

from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import DAY, HOUR, MINUTE, Instant, Now, floor_hour
from cruxd.state.records.world import Bar, Market
from cruxd.streams.http import Http, without_secrets
from cruxd.streams.polymarket.settings import PolymarketSettings
from cruxd.streams.polymarket.units import MICROS, Number, cash_micros, full_condition_id

log = structlog.get_logger()

T = TypeVar("T")

POINT_HOLDS = 2 * HOUR  # bridges one skipped hourly point, and no more
LEGACY_LATENESS = MINUTE  # the legacy route stamps each hour's point up to this late
MAX_PAGES = 500
_LONGEST_REQUEST = 14 * DAY  # both price routes refuse more than 15
_FINE_BUCKETS_KEPT = 59 * DAY  # five-minute buckets are promised for 60 days, half-hourly for 90


class _Pagination(msgspec.Struct):
    next_cursor: str | None = None
    has_more: bool = False


class _Page(msgspec.Struct):
    data: list[Any]
    pagination: _Pagination


class _Bucket(msgspec.Struct):
    timestamp: Instant
    price: float
    resolution_seconds: int


class _LegacyPage(msgspec.Struct):
    history: list[Any]


class _LegacyPoint(msgspec.Struct):
    t: Instant
    p: float


class _Trade(msgspec.Struct):
    condition_id: str
    token_id: str
    transaction_hash: str
    timestamp: Instant
    price: Number
    size: Number


class History:
    """Ranges of hours are inclusive. An hour that is left out of an answer is unknown, not zero.

    Every failure is an OutsideError.
    """

    def __init__(self, http: Http, settings: PolymarketSettings, now: Now) -> None:
        self._http = http
        self._prices_url = f"{settings.data_url.rstrip('/')}/v2/prices-history"
        self._trades_url = f"{settings.data_url.rstrip('/')}/v2/trades"
        self._legacy_url = f"{settings.clob_url.rstrip('/')}/prices-history"
        self._now = now
        self.unreadable = 0

    async def bars(self, market: Market, first_hour: Instant, last_hour: Instant) -> list[Bar]:
        """A bar for each hour whose price and trades are both known."""
        asked_at = self._now()  # an hour that ends while we are asking is not complete
        prices = await self._prices_by_either_route(market, first_hour, last_hour)
        if not prices:
            return []
        volumes = await self.volumes(market, min(prices), max(prices))
        if not volumes and market.volume_total:
            raise _failure(self._trades_url, f"lacks the trades of market {market.id}")
        return [
            Bar(market.id, hour, price, volumes[hour], "backfill", hour + HOUR <= asked_at)
            for hour, price in sorted(prices.items())
            if hour in volumes
        ]

    async def prices(
        self, market: Market, first_hour: Instant, last_hour: Instant
    ) -> dict[Instant, float]:
        """From the Data API. A bucket's price is seen anywhere in it, so it must have ended."""
        hours = self._hours(market, first_hour, last_hour)
        if not hours or not market.yes_token:
            return {}
        buckets: list[_Bucket] = []
        for start, end in _spans(hours[0] - POINT_HOLDS, hours[-1]):
            fine = self._now() - start < _FINE_BUCKETS_KEPT
            params: dict[str, str | int] = {
                "token_id": market.yes_token,
                "start": start,
                "end": end,
                "bucket_seconds": 5 * MINUTE if fine else 30 * MINUTE,
                "limit": 10_000,
            }
            async for page in self._pages(self._prices_url, params):
                buckets += self._rows(market, page.data, _Bucket)
        # A row with no resolution is the latest tick or a settlement's payout.
        ended = sorted(
            (bucket.timestamp + bucket.resolution_seconds, bucket.timestamp, bucket.price)
            for bucket in buckets
            if bucket.resolution_seconds > 0 and 0 < bucket.price < 1
        )
        prices = {}
        for hour in hours:
            if count := bisect_right(ended, hour, key=lambda bucket: bucket[0]):
                _, began, price = ended[count - 1]
                if hour - began <= POINT_HOLDS:
                    prices[hour] = price
        return prices

    async def legacy_prices(
        self, market: Market, first_hour: Instant, last_hour: Instant
    ) -> dict[Instant, float]:
        """From the order book's older route, which samples once an hour."""
        hours = self._hours(market, first_hour, last_hour)
        if not hours or not market.yes_token:
            return {}
        rows: list[_LegacyPoint] = []
        for start, end in _spans(hours[0] - POINT_HOLDS, hours[-1] + LEGACY_LATENESS + 1):
            params: dict[str, str | int] = {
                "market": market.yes_token,
                "startTs": start,
                "endTs": end,
                "fidelity": 60,
            }
            page = await self._get(self._legacy_url, params, _LegacyPage)
            rows += self._rows(market, page.history, _LegacyPoint)
        points = sorted(
            (row.t, row.p)
            for row in rows
            if 0 < row.p < 1 and (market.closed_at is None or row.t < market.closed_at)
        )
        prices = {}
        for hour in hours:
            after = bisect_left(points, hour, key=lambda point: point[0])
            if after < len(points) and points[after][0] <= hour + LEGACY_LATENESS:
                prices[hour] = points[after][1]
            elif after and hour - points[after - 1][0] < POINT_HOLDS - LEGACY_LATENESS:
                prices[hour] = points[after - 1][1]
        return prices

    async def volumes(
        self, market: Market, first_hour: Instant, last_hour: Instant
    ) -> dict[Instant, float]:
        """Takers' cash on both tokens. The route has no time filter, so walk back from now."""
        hours = self._hours(market, first_hour, last_hour)
        if not hours or not market.condition_id:
            return {}
        walk = _TradeWalk(market.condition_id, self._now())
        params: dict[str, str | int] = {
            "condition": market.condition_id,
            "taker_only": "true",
            "limit": 1000,
        }
        unreadable, exhausted = 0, False
        async for page in self._pages(self._trades_url, params):
            counted, skipped = len(walk.counted), 0
            for row in page.data:
                skipped += not walk.add(row)
            unreadable += skipped
            if page.data and skipped == len(page.data) > 1 and not walk.counted:
                raise _failure(self._trades_url, "sent no trade that can be read")
            if len(page.data) > skipped and len(walk.counted) == counted:
                break  # the same rows again
            exhausted = not (page.pagination.next_cursor or page.pagination.has_more)
            if walk.oldest < hours[0]:
                break
        self._count_unreadable(market, unreadable)
        return walk.volumes(hours, exhausted)

    async def _prices_by_either_route(
        self, market: Market, first_hour: Instant, last_hour: Instant
    ) -> dict[Instant, float]:
        failure = None
        try:
            prices = await self.prices(market, first_hour, last_hour)
        except OutsideError as error:
            prices, failure = {}, error
        missing = [h for h in self._hours(market, first_hour, last_hour) if h not in prices]
        if missing:
            try:
                prices = await self.legacy_prices(market, missing[0], missing[-1]) | prices
            except OutsideError as error:
                if failure:
                    raise failure from None
                failure = error
        if failure:
            if not prices and failure.status not in (404, 410):
                raise failure  # an outage must not pass for an empty history
            log.warning("price_route_failed", market=market.id, error=str(failure))
        return prices

    def _hours(self, market: Market, first_hour: Instant, last_hour: Instant) -> range:
        last = min(last_hour, self._now())
        if market.closed_at is not None:
            last = min(last, market.closed_at)
        return range(floor_hour(first_hour), last + 1, HOUR)

    async def _pages(self, url: str, params: dict[str, str | int]) -> AsyncIterator[_Page]:
        """Stops early at a repeated cursor or the page limit."""
        cursors: set[str] = set()
        for _ in range(MAX_PAGES):
            page = await self._get(url, params, _Page)
            yield page
            cursor = page.pagination.next_cursor
            if not cursor or cursor in cursors:
                return
            cursors.add(cursor)
            params = params | {"cursor": cursor}  # a cursor does not remember the filters

    async def _get(self, url: str, params: dict[str, str | int], shape: type[T]) -> T:
        try:
            return msgspec.convert(await self._http.json(url, params), shape)
        except msgspec.ValidationError as error:
            raise _failure(url, f"sent an answer of an unknown shape: {error}") from None

    def _rows(self, market: Market, raw: list[Any], shape: type[T]) -> list[T]:
        rows = []
        for row in raw:
            try:
                rows.append(msgspec.convert(row, shape, strict=False))
            except msgspec.ValidationError:
                continue
        self._count_unreadable(market, len(raw) - len(rows))
        if raw and not rows:
            raise OutsideError("Polymarket's price history has no row that can be read")
        return rows

    def _count_unreadable(self, market: Market, count: int) -> None:
        if count:
            self.unreadable += count
            log.warning("history_unreadable", market=market.id, count=count)


class _TradeWalk:
    """Adds up one market's trades, newest first, and knows which hours it has seen whole."""

    def __init__(self, condition_id: str, now: Instant) -> None:
        self._condition_id = full_condition_id(condition_id)
        self._micros: Counter[Instant] = Counter()
        self._doubts: list[tuple[Instant, Instant]] = []  # spans that hold an unreadable row
        self._after_unreadable = False
        self.counted: set[tuple[str, str]] = set()
        self.oldest = now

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
        key = (trade.transaction_hash, trade.token_id)
        if key in self.counted:
            return True
        if self.counted and trade.timestamp > self.oldest + MINUTE:
            raise OutsideError("Polymarket's list of trades is not newest first")
        if self._after_unreadable:
            self._doubts.append((floor_hour(trade.timestamp), self.oldest))
            self._after_unreadable = False
        self.oldest = min(self.oldest, trade.timestamp) if self.counted else trade.timestamp
        self.counted.add(key)
        self._micros[floor_hour(trade.timestamp)] += micros
        return True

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


def _spans(start: Instant, end: Instant) -> Iterator[tuple[Instant, Instant]]:
    for first in range(start, end, _LONGEST_REQUEST):
        yield first, min(first + _LONGEST_REQUEST, end)


def _failure(url: str, what: str) -> OutsideError:
    return OutsideError(f"{without_secrets(url)} {what}")
