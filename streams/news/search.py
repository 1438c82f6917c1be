"""What the outside search services have in common."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import structlog

from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import Instant, Now
from cruxd.state.records.world import Article
from cruxd.streams.news.parse import Item, make_article

log = structlog.get_logger()


class RateLimiter:
    """One request at a time, spaced in real time, and none while the service has asked for rest."""

    def __init__(self, service: str, spacing_seconds: float, now: Now) -> None:
        self._service = service
        self._spacing_seconds = spacing_seconds
        self._now = now
        self._lock = asyncio.Lock()
        self._opens_at = time.monotonic()
        self._resting_until = 0.0

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._lock:
            if (rest := self._resting_until - self._now()) > 0:
                raise OutsideError(
                    f"{self._service} asked us to wait {rest:.0f} s more", retry_after=rest
                )
            await asyncio.sleep(self._opens_at - time.monotonic())
            try:
                yield
            except OutsideError as error:
                if error.retry_after:
                    self._resting_until = self._now() + error.retry_after
                raise
            finally:
                self._opens_at = time.monotonic() + self._spacing_seconds


def read_results(
    service: str, rows: object, read: Callable[[dict[str, Any]], Item], now: Instant
) -> list[Article]:
    """The rows that have a headline, an address and a date. If none has, the API has changed."""
    if not isinstance(rows, list):
        raise OutsideError(f"{service} sent no list of articles; its API may have changed")
    made = (make_article(read(row), now) for row in rows if isinstance(row, dict))
    articles = [article for article in made if article and article.published_at]
    if rows and not articles:
        raise OutsideError(f"none of {service}'s results can be read; its API may have changed")
    if len(articles) < len(rows):
        log.warning("search_results_skipped", service=service, count=len(rows) - len(articles))
    return articles


def within(articles: list[Article], since: Instant, until: Instant, limit: int) -> list[Article]:
    """The first `limit` distinct articles of the period: neither service keeps to its dates."""
    kept = []
    seen: set[str] = set()
    for article in articles:
        if since <= article.public_at <= until and seen.isdisjoint(article.fingerprints):
            kept.append(article)
            seen.update(article.fingerprints)
    return kept[:limit]
