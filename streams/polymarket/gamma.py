"""Finds markets in Gamma, Polymarket's catalogue."""

from collections.abc import AsyncIterator, Iterable
from typing import Any, TypeAlias

import msgspec
import structlog

from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import Instant, Now, format_time
from cruxd.state.records.world import Market
from cruxd.streams.http import Http
from cruxd.streams.polymarket.listing import read_market
from cruxd.streams.polymarket.requests import Requests, failure
from cruxd.streams.polymarket.settings import PolymarketSettings

log = structlog.get_logger()

PAGE_SIZE = 50  # 100 is documented, but pages over 50 have been refused with 406
MAX_PAGES = 20_000
_BACKWARDS = [("order", "id"), ("ascending", "false")]
_SPLITS_IN_A_ROW = 12  # enough to single out two neighbours in a batch; any more is an outage

_Filters: TypeAlias = list[tuple[str, str]]
_Record: TypeAlias = tuple[str, Any]  # with its id, or "" if it has none


class _MarketsPage(msgspec.Struct):
    markets: list[Any]
    next_cursor: str | None = None


class Gamma:
    """Every failure is an OutsideError."""

    def __init__(self, http: Http, settings: PolymarketSettings, now: Now) -> None:
        self._requests = Requests(http, now)
        self._url = f"{settings.gamma_url.rstrip('/')}/markets/keyset"
        self._now = now
        self._page_size = PAGE_SIZE
        self._last_fault = ""
        self.unreadable = 0

    async def sweep(self, min_volume: float, ends_after: Instant) -> AsyncIterator[list[Market]]:
        """Open markets, a page at a time. A market's absence says nothing: use `lookup`.

        It may fail after some pages, which are then all that could be reached.
        """
        # Gamma is not asked to filter by its end dates, since they can be wrong.
        filters = [("closed", "false"), ("volume_num_min", f"{min_volume:.2f}")]
        records = readable = 0
        async for page in self._pages_from_both_ends(filters):
            markets = self._read(page)
            records, readable = records + len(page), readable + len(markets)
            if wanted := [m for m in markets if m.closed_at is None and (m.end or 0) >= ends_after]:
                yield wanted
        if records and not readable:
            raise self._nothing_readable()

    async def listed_between(
        self, min_volume: float, since: Instant, until: Instant
    ) -> AsyncIterator[list[Market]]:
        """Markets whose listed life touches the period, open or closed, a page at a time.

        Closed markets are too many to read whole, so the listed dates must do. Open ones are held
        to the same dates, or a market's being chosen would depend on whether it closed later.
        """
        filters = [
            ("volume_num_min", f"{min_volume:.2f}"),
            ("start_date_max", format_time(until)),
            ("end_date_min", format_time(since)),
        ]
        for closed in ("false", "true"):  # in this order, so that none slips between the two
            async for page in self._pages([("closed", closed), *filters]):
                yield self._read(page)

    async def lookup(self, ids: Iterable[str]) -> list[Market]:
        """These markets, open or closed. One that Gamma does not list is left out."""
        wanted = dict.fromkeys(ids)
        records: dict[str, Any] = {}
        # Gamma hides closed markets, even from a look-up by id, unless asked for them alone.
        for closed in ("false", "true"):
            missing = [market_id for market_id in wanted if market_id not in records]
            await self._find(missing, closed, records)
        markets = self._read(list(records.items()))
        if records and not markets:
            raise self._nothing_readable()
        return markets

    async def _find(self, ids: list[str], closed: str, records: dict[str, Any]) -> None:
        """Add to `records`. One record can fail a whole batch, which is halved to leave it out."""
        batches = [ids[first : first + PAGE_SIZE] for first in range(0, len(ids), PAGE_SIZE)]
        splits = 0
        while batches:
            batch = batches.pop()
            try:
                async for page in self._pages([("closed", closed), *(("id", i) for i in batch)]):
                    if page and not any(market_id in ids for market_id, _ in page):
                        raise failure(self._url, "answered with markets other than those asked for")
                    records |= {market_id: raw for market_id, raw in page if market_id in ids}
                splits = 0
            except OutsideError as error:
                splits += 1
                is_last_hope = len(batch) == 1 and not (batches or records)
                if error.status != 500 or splits > _SPLITS_IN_A_ROW or is_last_hope:
                    raise
                if half := len(batch) // 2:
                    batches += [batch[:half], batch[half:]]
                else:
                    self._note_unreadable([(batch[0], str(error))])

    async def _pages_from_both_ends(self, filters: _Filters) -> AsyncIterator[list[_Record]]:
        """No cursor leads past a page that keeps failing, so the rest are read backwards."""
        seen: set[str] = set()
        for order in ([], _BACKWARDS):
            try:
                async for page in self._pages([*filters, *order], paced=False):
                    yield [record for record in page if record[0] not in seen]
                    seen.update(market_id for market_id, _ in page if market_id)
                return
            except OutsideError as error:
                if order or not (error.status == 500 or (seen and error.retry_after is None)):
                    raise

    async def _pages(self, filters: _Filters, paced: bool = True) -> AsyncIterator[list[_Record]]:
        cursors: set[str] = set()
        ids: set[str] = set()
        position: _Filters = []
        for _ in range(MAX_PAGES):
            page = await self._page([*filters, *position], paced)
            records = [(_id(raw), raw) for raw in page.markets]
            page_ids = {market_id for market_id, _ in records if market_id}
            if page.next_cursor in cursors or (page_ids and page_ids <= ids):
                raise failure(self._url, "repeats itself instead of turning the page")
            ids |= page_ids
            yield records
            if not page.next_cursor:  # a short page is not the last: Gamma cuts them silently
                return
            cursors.add(page.next_cursor)
            position = [("after_cursor", page.next_cursor)]
        raise failure(self._url, f"sent more than the limit of {MAX_PAGES:,} pages")

    async def _page(self, filters: _Filters, paced: bool) -> _MarketsPage:
        while True:
            params = [*filters, ("include_tag", "true"), ("limit", str(self._page_size))]
            try:
                return await self._requests.get(self._url, params, _MarketsPage, paced=paced)
            except OutsideError as error:
                if error.status != 406:
                    raise
                if self._page_size == 1:
                    self._page_size = PAGE_SIZE  # so size was not the cause
                    raise
                self._page_size //= 2

    def _read(self, records: list[_Record]) -> list[Market]:
        markets, failures = [], []
        now = self._now()
        for market_id, raw in records:
            try:
                market = read_market(raw, now)
                msgspec.json.encode(market)  # refuses text that could not be stored
                markets.append(market)
            except (ValueError, OverflowError, RecursionError) as error:
                failures.append((market_id, str(error)))
        if failures:
            self._note_unreadable(failures)
        return markets

    def _note_unreadable(self, failures: list[tuple[str, str]]) -> None:
        self.unreadable += len(failures)
        market_id, self._last_fault = failures[0][0][:80], failures[0][1][:200]
        log.warning(
            "market_unreadable", market=market_id, error=self._last_fault, count=len(failures)
        )

    def _nothing_readable(self) -> OutsideError:
        return failure(self._url, f"sent no market that can be read: {self._last_fault}")


def _id(record: object) -> str:
    return str(record.get("id") or "") if isinstance(record, dict) else ""
