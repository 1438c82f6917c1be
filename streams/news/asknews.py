"""AskNews: a paid search with summaries and exact dates."""

import math
from typing import Any

from cruxd.state.records.times import HOUR, Instant
from cruxd.state.records.world import Article
from cruxd.streams.news.parse import Item, text_field
from cruxd.streams.news.search import (
    KeyedService,
    Receipt,
    hiding_key,
    plain_query,
    read_results,
    within,
)
from cruxd.streams.news.settings import ARCHIVE_CREDITS, RECENT_CREDITS, AskNewsSettings

_RECENT = 48 * HOUR  # anything older is in the archive
_MAX_RESULTS = 10  # the default page, which is the one whose price we know


class AskNews(KeyedService[AskNewsSettings]):
    name = "asknews"

    def dollars(self, since: Instant) -> float:
        """What one search that reaches back to `since` costs."""
        used = ARCHIVE_CREDITS if self._needs_archive(since) else RECENT_CREDITS
        return used * self._settings.dollars_per_credit

    async def search(
        self, query: str, since: Instant, until: Instant, limit: int, receipt: Receipt | None = None
    ) -> list[Article]:
        """Articles published from `since` through `until`. A failure raises OutsideError."""
        params: dict[str, str | int] = {
            "query": plain_query(self.name, query),
            "n_articles": min(limit, _MAX_RESULTS),
            "method": "both",
            "return_type": "dicts",
            "podcasts": "none",
            "time_filter": "pub_date",
            "start_timestamp": since,
            "end_timestamp": until,
            # It defaults to a day, and might win over the timestamps.
            "hours_back": max(1, math.ceil((self._now() - since) / HOUR)),
            "historical": "true" if self._needs_archive(since) else "false",
        }
        async with self._limiter.turn():
            reply = await self._get(params)
        rows = reply.get("as_dicts", "absent") if isinstance(reply, dict) else "absent"
        articles = read_results(self.name, [] if rows is None else rows, _item, self._now())
        return within(articles, since, until, limit)

    def _needs_archive(self, since: Instant) -> bool:
        return self._now() - since > _RECENT

    async def _get(self, params: dict[str, str | int]) -> Any:
        url = f"{self._settings.url.rstrip('/')}/v1/news/search"
        headers = {"Authorization": f"Bearer {self._api_key}"}
        with hiding_key(self.name, self._api_key, self._settings.api_key_env):
            return await self._http.json(url, params, headers=headers)


def _item(row: dict[str, Any]) -> Item:
    points = row.get("key_points")
    points = [point for point in points if isinstance(point, str)] if type(points) is list else []
    return Item(
        title=text_field(row, "eng_title", "title"),
        summary=" ".join(points) or text_field(row, "summary"),
        link=text_field(row, "article_url"),
        date=text_field(row, "pub_date", "crawl_date"),
    )
