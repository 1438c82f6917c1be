"""Exa: a paid search of the whole web, which gives the passages that bear on the query."""

import math
from typing import Any

from msgspec.structs import replace

from cruxd.state.records.errors import OutsideError
from cruxd.state.records.text import one_line
from cruxd.state.records.times import Instant, floor_day, format_time
from cruxd.state.records.world import Article
from cruxd.streams.news import prediction_markets
from cruxd.streams.news.parse import Item, text_field
from cruxd.streams.news.search import (
    KeyedService,
    Receipt,
    hiding_key,
    plain_query,
    read_results,
    within,
)
from cruxd.streams.news.settings import ExaSettings

_MAX_RESULTS = 10  # more would cost extra
_MAX_TEXT_CHARS = 20_000
_MOST_BELIEVABLE_DOLLARS = 1.0  # one absurd bill would otherwise spend a month's budget


class Exa(KeyedService[ExaSettings]):
    name = "exa"

    def dollars(self, since: Instant) -> float:
        return self._settings.dollars_per_search

    async def search(
        self, query: str, since: Instant, until: Instant, limit: int, receipt: Receipt | None = None
    ) -> list[Article]:
        """Pages dated from `since` through `until`, or not dated. A failure raises OutsideError."""
        since = floor_day(since)  # it often knows only a page's day
        request = {
            "query": plain_query(self.name, query),
            "type": "auto",  # with no category, since "news" leaves out official sites
            "numResults": min(limit, _MAX_RESULTS),
            "startPublishedDate": format_time(since),
            "endPublishedDate": format_time(until),
            "excludeDomains": prediction_markets.HOSTS,
            "contents": {"highlights": True},
        }
        url = f"{self._settings.url.rstrip('/')}/search"
        async with self._limiter.turn():
            with hiding_key(self.name, self._api_key, self._settings.api_key_env):
                reply = await self._http.json(
                    url, headers={"x-api-key": self._api_key}, json=request
                )
        if not isinstance(reply, dict) or reply.get("error"):
            raise OutsideError(f"{self.name} sent no list of articles; its API may have changed")
        if receipt:
            receipt.dollars = _bill(reply)
        rows = reply.get("results")
        articles = read_results(self.name, rows, _item, self._now(), needs_date=False)
        texts = {_item(row).link: _passages(row) for row in rows or () if isinstance(row, dict)}
        return [_with_text(a, texts[a.url]) for a in within(articles, since, until, limit)]


def _bill(reply: dict[str, Any]) -> float | None:
    cost = reply.get("costDollars")
    total = cost.get("total") if isinstance(cost, dict) else None
    stated = total if isinstance(total, int | float) else math.nan
    return float(stated) if 0 <= stated <= _MOST_BELIEVABLE_DOLLARS else None


def _passages(row: dict[str, Any]) -> str:
    highlights = row.get("highlights")
    listed = highlights if isinstance(highlights, list) else []
    passages = " ... ".join(each for each in listed if isinstance(each, str))
    return one_line(passages or text_field(row, "text"), _MAX_TEXT_CHARS)


def _item(row: dict[str, Any]) -> Item:
    return Item(
        title=text_field(row, "title"),
        summary=_passages(row),
        link=text_field(row, "url"),
        date=text_field(row, "publishedDate"),
    )


def _with_text(article: Article, passages: str) -> Article:
    """Keeps as its text the passages that are too long for a summary."""
    return article if passages == article.summary else replace(article, text=passages)
