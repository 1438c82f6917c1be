"""Finds markets in Gamma, Polymarket's catalogue."""

from collections.abc import AsyncIterator, Iterable
from typing import Any

import msgspec
import structlog

from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import Instant, Now, format_time
from cruxd.state.records.world import Market
from cruxd.streams.http import Http, without_secrets
from cruxd.streams.polymarket.listing import read_market
from cruxd.streams.polymarket.settings import PolymarketSettings

log = structlog.get_logger()

PAGE_SIZE = 50  # 100 is documented, but pages over 50 have been refused with 406
MAX_PAGES = 20_000


class _Page(msgspec.Struct):
    markets: list[Any]
    next_cursor: str | None = None


class Gamma:
    """Every failure is an OutsideError."""

    def __init__(self, http: Http, settings: PolymarketSettings, now: Now) -> None:
        self._http = http
        self._url = f"{settings.gamma_url.rstrip('/')}/markets/keyset"
        self._now = now
        self._page_size = PAGE_SIZE
        self.unreadable = 0

    async def sweep(self, min_volume: float, ends_after: Instant) -> AsyncIterator[list[Market]]:
        """Open markets, a page at a time. A market's absence says nothing: use `lookup`."""
        filters = [
            ("closed", "false"),
            ("volume_num_min", f"{min_volume:.2f}"),
            ("end_date_min", format_time(ends_after)),
        ]
        async for records in self._pages(filters):
            markets = self._read(records)
            if still_open := [market for market in markets if market.closed_at is None]:
                yield still_open

    async def lookup(self, ids: Iterable[str]) -> list[Market]:
        """These markets, open or closed. One that Gamma does not list is left out."""
        wanted = dict.fromkeys(ids)
        records: dict[str, Any] = {}
        # Gamma hides closed markets, even from a look-up by id, unless asked for them alone.
        for closed in ("false", "true"):
            missing = [market_id for market_id in wanted if market_id not in records]
            for first in range(0, len(missing), PAGE_SIZE):
                batch = [("id", market_id) for market_id in missing[first : first + PAGE_SIZE]]
                async for page in self._pages([("closed", closed), *batch]):
                    asked_for = {_id(record): record for record in page if _id(record) in wanted}
                    if page and not asked_for:
                        raise self._failure("answered with markets other than those asked for")
                    records |= asked_for
        return self._read(list(records.values()))

    async def _pages(self, filters: list[tuple[str, str]]) -> AsyncIterator[list[Any]]:
        cursors: set[str] = set()
        ids: set[str] = set()
        position: list[tuple[str, str]] = []
        for _ in range(MAX_PAGES):
            page = await self._page([*filters, *position])
            page_ids = {_id(record) for record in page.markets} - {""}
            if page.next_cursor in cursors or (page_ids and page_ids <= ids):
                raise self._failure("repeats itself instead of turning the page")
            ids |= page_ids
            yield page.markets
            if not page.next_cursor:  # a short page is not the last: Gamma cuts them silently
                return
            cursors.add(page.next_cursor)
            position = [("after_cursor", page.next_cursor)]
        raise self._failure(f"sent more than the limit of {MAX_PAGES:,} pages")

    async def _page(self, filters: list[tuple[str, str]]) -> _Page:
        while True:
            params = [*filters, ("include_tag", "true"), ("limit", str(self._page_size))]
            try:
                return msgspec.convert(await self._http.json(self._url, params), _Page)
            except msgspec.ValidationError as error:
                raise self._failure(f"sent no page of markets: {error}") from None
            except OutsideError as error:
                if error.status != 406:
                    raise
                if self._page_size == 1:
                    self._page_size = PAGE_SIZE  # so size was not the cause
                    raise
                self._page_size //= 2

    def _read(self, records: list[Any]) -> list[Market]:
        markets, failures = [], []
        now = self._now()
        for record in records:
            try:
                markets.append(read_market(record, now))
            except ValueError as error:
                failures.append((_id(record)[:80], str(error)[:200]))
        if failures:
            self.unreadable += len(failures)
            market_id, cause = failures[0]
            log.warning("market_unreadable", market=market_id, error=cause, count=len(failures))
            if not markets:
                raise self._failure(f"sent no market that can be read: {cause}")
        return markets

    def _failure(self, what: str) -> OutsideError:
        return OutsideError(f"{without_secrets(self._url)} {what}")


def _id(record: object) -> str:
    return str(record.get("id") or "") if isinstance(record, dict) else ""
