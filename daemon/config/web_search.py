"""A model provider's own web search as a search service. It needs no further key.

Only the addresses are taken from the provider, since a quotation can be checked only against a page
that we have read ourselves.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

import structlog
from msgspec.structs import replace

from cruxd.agents.llm.client import Client
from cruxd.agents.templates import builtin, fill, quoted
from cruxd.state.records.errors import OutsideError, PageRefused
from cruxd.state.records.pages import Page
from cruxd.state.records.times import Instant, Now, format_day, format_time
from cruxd.state.records.world import Article
from cruxd.streams.news import prediction_markets
from cruxd.streams.news.identity import feed_key, is_web_address
from cruxd.streams.news.page_text import MAX_TEXT_CHARS
from cruxd.streams.news.parse import Item, make_article
from cruxd.streams.news.search import Receipt, plain_query
from cruxd.streams.news.settings import WebSearchSettings

log = structlog.get_logger()

_FEWEST_TITLE_WORDS = 4  # a shorter one may be only the name of a site or a file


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
        """Raises OutsideError if no page can be read.

        None is dropped for its date or its rank, since a story that is rewritten keeps its first
        date, and only the resolver can tell which page holds the news.
        """
        receipt = receipt or Receipt()
        titles = await self._addresses(query, since, until, receipt)
        read = await asyncio.gather(*(read_result(self._read, url, self._now) for url in titles))
        for (url, title), result in zip(titles.items(), read, strict=True):
            if not (isinstance(result, Article) and _is_what_was_found(result, url, title)):
                receipt.unread.append(url)
            if may_pass(result):
                receipt.failing.append(url)
        receipt.too_little = 2 * len(set(receipt.unread) & set(titles)) >= len(titles)
        found = [result for result in read if isinstance(result, Article)]
        if titles and not found:
            raise OutsideError(f"none of the {len(titles)} pages that it found could be read")
        return sorted(found, key=lambda article: article.public_at < since)

    async def _addresses(
        self, query: str, since: Instant, until: Instant, receipt: Receipt
    ) -> dict[str, str]:
        instructions, message = fill(
            builtin("web_search"),
            query=quoted(plain_query(self.name, query)),
            since=format_day(since),
            until=format_day(until),
        )
        requests = self._client().search_web(instructions, message, prediction_markets.HOSTS)
        async for search in requests:
            used = search.exchange
            receipt.input_tokens, receipt.output_tokens = used.input_tokens, used.output_tokens
            if used.dollars is not None:
                receipt.dollars = used.dollars + search.billed_searches * self._settings.fee_dollars
            if search.paused and receipt.renew:
                await receipt.renew()
        if search.failure and not search.urls:
            raise search.failure
        if search.failure:
            log.warning("search_failed", service=self.name, error=str(search.failure))
            receipt.unfinished = True
        allowed = [url for url in search.urls if not prediction_markets.is_prediction_market(url)]
        if not allowed:
            receipt.unread.append(prediction_markets.LEFT_OUT)
        urls = list(filter(is_web_address, allowed))[: self._settings.pages_per_search]
        return {url: search.urls[url] for url in urls}


async def read_result(
    read: Callable[[str], Awaitable[Page]], url: str, now: Now
) -> Article | OutsideError:
    try:
        page = await read(url)
    except OutsideError as error:
        log.info("page_unavailable", url=feed_key(url), error=str(error))
        return error
    date = format_time(page.published_at) if page.published_at else ""
    article = make_article(Item(title=page.title, link=page.url, date=date), now())
    if article is None:
        return PageRefused("it has no title")
    return replace(article, text=page.text[:MAX_TEXT_CHARS])


def may_pass(result: Article | OutsideError) -> bool:
    return isinstance(result, OutsideError) and result.kind == "passing"


def _is_what_was_found(article: Article, url: str, title: str) -> bool:
    """A wall, or a redirect to another page, lacks the words of the title that was found."""
    words = set(re.findall(r"\w{4,}", title.casefold())) if " " in title else set()
    if len(words) < _FEWEST_TITLE_WORDS:
        return _is_home(url) or not _is_home(article.url)
    said = f"{article.title} {article.text}".casefold()
    return 2 * sum(word in said for word in words) >= len(words)


def _is_home(url: str) -> bool:
    return not urlsplit(url).path.strip("/") and not urlsplit(url).query
