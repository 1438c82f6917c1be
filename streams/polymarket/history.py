"""Backfills hourly bars from Polymarket's price history and its list of trades."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from itertools import groupby, pairwise
from typing import Annotated, Any, TypeVar

import msgspec
import structlog

from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import DAY, HOUR, MINUTE, Instant, Now, floor_hour
from cruxd.state.records.world import Bar, Market
from cruxd.streams.http import Http
from cruxd.streams.polymarket.requests import Requests, failure
from cruxd.streams.polymarket.settings import PolymarketSettings
from cruxd.streams.polymarket.trades import TradeWalk

log = structlog.get_logger()

T = TypeVar("T")

POINT_HOLDS = 2 * HOUR  # bridges one skipped hourly point, and no more
LEGACY_LATENESS = MINUTE  # the legacy route stamps each hour's point up to this late
USUAL_LAG = 5 * MINUTE  # the Data API's answers may be cached for so long
MAX_PAGES = 500
_NEAR_A_HALF = 0.05  # 0.5 is also what a history may make of an empty book, so it gets less room
_LONGEST_REQUEST = 14 * DAY  # both price routes refuse more than 15
_FINE_BUCKETS_KEPT = 59 * DAY  # five-minute buckets are promised for 60 days, half-hourly for 90


class _Pagination(msgspec.Struct):
    next_cursor: str | None = None
    has_more: bool = False


class _HistoryPage(msgspec.Struct):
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


class _Serving(msgspec.Struct):
    lag_seconds: Annotated[float, msgspec.Meta(lt=1e9)]


class _Status(msgspec.Struct):
    serving: _Serving
    age_seconds: Annotated[float, msgspec.Meta(lt=1e9)] = 0  # of this report


class _StatusPage(msgspec.Struct):
    data: _Status


class History:
    """Ranges of hours are inclusive. An hour that is left out of an answer is unknown, not zero.

    Every failure is an OutsideError.
    """

    def __init__(self, http: Http, settings: PolymarketSettings, now: Now) -> None:
        self._requests = Requests(http, now)
        self._prices_url = f"{settings.data_url.rstrip('/')}/v2/prices-history"
        self._trades_url = f"{settings.data_url.rstrip('/')}/v2/trades"
        self._status_url = f"{settings.data_url.rstrip('/')}/v2/status"
        self._legacy_url = f"{settings.clob_url.rstrip('/')}/prices-history"
        self._now = now
        self._half_spread = settings.max_spread / 2
        self._status_error: OutsideError | None = None
        self._last_traded = 0, ""  # the newest trade's time, and its market's condition
        self.lag_seconds = 0  # of the index of trades, when it last said
        self.unreadable = 0

    async def bars(
        self, market: Market, first_hour: Instant, last_hour: Instant, traded_at: Instant = 0
    ) -> list[Bar]:
        """A bar for each hour whose price and trades are both known.

        An index with no trade since `traded_at` is behind, whatever it reports.
        """
        asked_at = self._now()  # an hour that ends while we are asking is not complete
        indexed = await self._indexed_through()
        if indexed is not None and indexed < first_hour - USUAL_LAG:
            return []
        prices = await self.prices_by_either_route(market, first_hour, last_hour)
        if not prices:
            return []
        walk = TradeWalk(market.condition_id or "", self._now())
        span = min(prices), max(prices)
        volumes = await self._volumes(market, *span, asked_at, indexed, walk, traded_at)
        if not volumes and market.volume_total and not self.delay(min(prices)):
            raise failure(self._trades_url, f"lacks the trades of market {market.id}")
        belied = self.belied(prices, walk.prices(market.yes_token))
        return [
            Bar(market.id, hour, price, volumes[hour], "backfill", hour + HOUR <= asked_at)
            for hour, price in sorted(prices.items())
            if hour in volumes and hour not in belied
        ]

    def belied(self, prices: dict[Instant, float], traded: dict[Instant, float]) -> set[Instant]:
        """The hours in which history stands still, though trades keep printing far to one side.

        No book with a quote could have made them, so the price is stale or a wide book's midpoint.
        """
        found: set[Instant] = set()
        runs = groupby(enumerate(sorted(prices)), lambda at: (prices[at[1]], at[1] - at[0] * HOUR))
        for (price, _), run in runs:
            hours = [hour for _, hour in run]
            room = min(self._half_spread, _NEAR_A_HALF) if price == 0.5 else self._half_spread
            gaps = [(hour, traded[hour] - price) for hour in hours[:-1] if hour in traded]
            for (since, one), (_, other) in pairwise(gaps):
                if min(one, other) > room + 1e-6 or max(one, other) < -room - 1e-6:
                    found.update(hour for hour in hours if hour >= since)
                    break
        return found

    def delay(self, hour: Instant) -> OutsideError | None:
        """Why this hour's trades may be missing for now, going by the index's last report."""
        if self._status_error:
            cause = f"Polymarket does not say how far its trades reach: {self._status_error}"
            return OutsideError(cause, retry_after=self._status_error.retry_after)
        if hour + HOUR > self._now() - self.lag_seconds:
            hours = math.ceil(self.lag_seconds / HOUR)
            return OutsideError(
                f"Polymarket's index of trades is up to {hours} h behind; keep cruxd running, "
                "and it fetches those hours as the index catches up"
            )
        return None

    async def prices(
        self, market: Market, first_hour: Instant, last_hour: Instant
    ) -> dict[Instant, float]:
        """From the Data API. A bucket's price is seen anywhere in it, so it must have ended."""
        hours = self._hours(market, first_hour, last_hour)
        if not hours or not market.yes_token:
            return {}
        buckets: list[_Bucket] = []
        for start, end in self._spans(hours):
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
        # A point bridges a skipped hour, but does not stand in for a history that has stalled.
        reached = max((each.timestamp + each.resolution_seconds for each in buckets), default=0)
        prices = {}
        for hour in hours:
            if hour <= reached and (count := bisect_right(ended, hour, key=lambda each: each[0])):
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
        for start, end in self._spans(hours):
            params: dict[str, str | int] = {
                "market": market.yes_token,
                "startTs": start,
                "endTs": end,
                "fidelity": 60,
            }
            page = await self._requests.get(self._legacy_url, params, _LegacyPage)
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
            elif (
                0 < after < len(points)
                and hour - points[after - 1][0] < POINT_HOLDS - LEGACY_LATENESS
            ):
                prices[hour] = points[after - 1][1]
        return prices

    async def volumes(
        self, market: Market, first_hour: Instant, last_hour: Instant
    ) -> dict[Instant, float]:
        """Takers' cash on both tokens, as far as the index of trades has reached."""
        return (await self.trades(market, first_hour, last_hour))[0]

    async def trades(
        self,
        market: Market,
        first_hour: Instant,
        last_hour: Instant,
        earlier_shares: float = 0,
        traded_at: Instant = 0,
    ) -> tuple[dict[Instant, float], TradeWalk]:
        """The volumes, and a walk back to where `earlier_shares` lie before `first_hour`."""
        asked_at = self._now()
        indexed = await self._indexed_through()
        walk = TradeWalk(market.condition_id or "", asked_at, earlier_shares)
        span = first_hour, last_hour
        return await self._volumes(market, *span, asked_at, indexed, walk, traded_at), walk

    async def _indexed_through(self) -> Instant | None:
        """Ask before the trades, which can only have got further by then. None if unknown."""
        asked_at = self._now()
        try:
            status = (await self._requests.get(self._status_url, {}, _StatusPage)).data
        except OutsideError as error:
            self._status_error = error
            return None
        self._status_error = None
        self.lag_seconds = math.ceil(
            max(status.serving.lag_seconds, 0) + max(status.age_seconds, 0)
        )
        return asked_at - self.lag_seconds

    async def _volumes(
        self,
        market: Market,
        first_hour: Instant,
        last_hour: Instant,
        asked_at: Instant,
        indexed: Instant | None,
        walk: TradeWalk,
        traded_at: Instant,
    ) -> dict[Instant, float]:
        """The route has no time filter, so walk back from now."""
        hours = self._hours(market, first_hour, last_hour)
        if not hours or not market.condition_id:
            return {}
        params: dict[str, str | int] = {
            "condition": market.condition_id,
            "taker_only": "true",
            "limit": 1000,
        }
        # With no report, the index is known to have reached the newest trade that it lists.
        reached = await self._newest_elsewhere(market) if indexed is None else indexed
        unreadable, exhausted = 0, False
        async for page in self._pages(self._trades_url, params):
            counted, skipped = len(walk.counted), 0
            for row in page.data:
                skipped += not walk.add(row)
            unreadable += skipped
            if page.data and skipped == len(page.data) > 1 and not walk.counted:
                raise failure(self._trades_url, "sent no trade that can be read")
            if len(page.data) > skipped and len(walk.counted) == counted:
                break  # the same rows again
            exhausted = not (page.pagination.next_cursor or page.pagination.has_more)
            if walk.has_passed(hours[0]):
                break
        self._count_unreadable(market, unreadable)
        self._last_traded = max(self._last_traded, (walk.newest, market.condition_id))
        if indexed is None:
            reached = max(reached, walk.newest)
        if walk.lacks(traded_at):
            reached = min(reached, walk.newest)
            self.lag_seconds = max(self.lag_seconds, asked_at - reached)
        running = floor_hour(asked_at) if reached >= asked_at - USUAL_LAG else None
        volumes = walk.volumes(hours, exhausted)
        return {h: cash for h, cash in volumes.items() if h + HOUR <= reached or h == running}

    async def _newest_elsewhere(self, market: Market) -> Instant:
        """The newest trade of the market that traded last, which vouches for a quiet one's hours.

        It is asked for each time, since an index that is being rebuilt goes backwards.
        """
        _, other = self._last_traded
        walk = TradeWalk(other, self._now())
        if other not in ("", market.condition_id):
            with suppress(OutsideError):
                params: dict[str, str | int] = {"condition": other, "limit": 1}
                for row in (await self._requests.get(self._trades_url, params, _HistoryPage)).data:
                    walk.add(row)
        return min(walk.newest, self._now())

    async def prices_by_either_route(
        self, market: Market, first_hour: Instant, last_hour: Instant
    ) -> dict[Instant, float]:
        fault = None
        try:
            prices = await self.prices(market, first_hour, last_hour)
        except OutsideError as error:
            prices, fault = {}, error
        missing = [h for h in self._hours(market, first_hour, last_hour) if h not in prices]
        if missing:
            try:
                older = await self.legacy_prices(market, missing[0] - POINT_HOLDS, missing[-1])
                # The hours before a gap may only have been bridged, so the other route has them.
                gaps = [hour for hour in missing if hour < max(prices, default=0)]
                bridged = {hour - back for hour in gaps for back in (HOUR, POINT_HOLDS)}
                wanted = {*missing, *bridged.intersection(prices)}
                prices |= {hour: price for hour, price in older.items() if hour in wanted}
            except OutsideError as error:
                if fault:
                    raise fault from None
                fault = error
        if fault:
            if not prices and fault.status not in (404, 410):
                raise fault  # an outage must not pass for an empty history
            log.warning("price_route_failed", market=market.id, error=str(fault))
        return prices

    def _hours(self, market: Market, first_hour: Instant, last_hour: Instant) -> range:
        last = min(last_hour, self._now())
        if market.closed_at is not None:
            last = min(last, market.closed_at)
        return range(floor_hour(first_hour), last + 1, HOUR)

    async def _pages(self, url: str, params: dict[str, str | int]) -> AsyncIterator[_HistoryPage]:
        """Stops early at a repeated cursor or the page limit."""
        cursors: set[str] = set()
        for _ in range(MAX_PAGES):
            page = await self._requests.get(url, params, _HistoryPage)
            yield page
            cursor = page.pagination.next_cursor
            if not cursor or cursor in cursors:
                return
            cursors.add(cursor)
            params = params | {"cursor": cursor}  # a cursor does not remember the filters

    def _spans(self, hours: range) -> Iterator[tuple[Instant, Instant]]:
        """The requests that cover these hours, and the points on both sides of a skipped one."""
        end = min(hours[-1] + POINT_HOLDS, max(self._now(), hours[-1] + LEGACY_LATENESS + 1))
        for first in range(hours[0] - POINT_HOLDS, end, _LONGEST_REQUEST):
            yield first, min(first + _LONGEST_REQUEST, end)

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
