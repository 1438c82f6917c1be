"""A model provider's own web search as a search service. It needs no further key.

Only the addresses are taken from the provider, since a quotation can be checked only against a page
that we have read ourselves.
"""

import asyncio
from collections.abc import Awaitable, Callable

import structlog
from msgspec.structs import replace

from cruxd.agents.llm.client import Client
from cruxd.agents.templates import builtin, fill, quoted
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.pages import Page
from cruxd.state.records.times import Instant, Now, floor_day, format_day, format_time
from cruxd.state.records.world import Article
from cruxd.streams.news import prediction_markets
from cruxd.streams.news.identity import feed_key, is_web_address
from cruxd.streams.news.page_text import MAX_TEXT_CHARS
from cruxd.streams.news.parse import Item, make_article
from cruxd.streams.news.search import Receipt, plain_query, within
from cruxd.streams.news.settings import WebSearchSettings

log = structlog.get_logger()


class ProviderSearch:
    name = "web_search"
    matches_every_word = False

    def __init__(
        self,
        settings: WebSearchSettings,
        client: Callable[[], Client],
        read: Callable[[str], Awaitable[Page]],
        now: Now,
    ) -> None:
        self.searches_per_crux = settings.searches_per_crux
        self._settings = settings
        self._client = client  # a reload replaces it
        self._read = read
        self._now = now

    def dollars(self, since: Instant) -> float:
        return self._settings.dollars_per_search

    async def search(
        self, query: str, since: Instant, until: Instant, limit: int, receipt: Receipt | None = None
    ) -> list[Article]:
        """Pages dated within the period, or not dated. Raises OutsideError if none can be read."""
        receipt = receipt or Receipt()
        urls = await self._addresses(query, since, until, receipt)
        read = await asyncio.gather(*map(self._article, urls))
        receipt.unread += [url for url, article in zip(urls, read, strict=True) if not article]
        if urls and not any(read):
            raise OutsideError(f"none of the {len(urls)} pages that it found could be read")
        return within([article for article in read if article], floor_day(since), until, limit)

    async def _addresses(
        self, query: str, since: Instant, until: Instant, receipt: Receipt
    ) -> list[str]:
        instructions, message = fill(
            builtin("web_search"),
            query=quoted(plain_query(self.name, query)),
            since=format_day(since),
            until=format_day(until),
        )
        search = await self._client().search_web(instructions, message, prediction_markets.HOSTS)
        used = search.exchange
        receipt.input_tokens, receipt.output_tokens = used.input_tokens, used.output_tokens
        if used.dollars is not None:
            receipt.dollars = used.dollars + search.billed_searches * self._settings.fee_dollars
        if search.failure:
            raise search.failure
        allowed = [url for url in search.urls if not prediction_markets.is_prediction_market(url)]
        if search.urls and not allowed:
            receipt.unread.append(prediction_markets.LEFT_OUT)
        return list(filter(is_web_address, allowed))[: self._settings.pages_per_search]

    async def _article(self, url: str) -> Article | None:
        try:
            page = await self._read(url)
        except OutsideError as error:
            log.info("page_unavailable", url=feed_key(url), error=str(error))
            return None
        date = format_time(page.published_at) if page.published_at else ""
        article = make_article(Item(title=page.title, link=page.url, date=date), self._now())
        return article and replace(article, text=page.text[:MAX_TEXT_CHARS])
