"""What the outside search services have in common."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, Generic, TypeVar

import structlog
from msgspec import Struct

from cruxd.state.records.errors import OutsideError
from cruxd.state.records.text import one_line
from cruxd.state.records.times import DAY, Instant, Now
from cruxd.state.records.world import Article
from cruxd.streams.http import Http
from cruxd.streams.news.parse import Item, make_article
from cruxd.streams.news.settings import AskNewsSettings, ExaSettings

log = structlog.get_logger()

_MAX_QUERY_CHARS = 400
_Settings = TypeVar("_Settings", bound=AskNewsSettings | ExaSettings)


class Receipt(Struct):
    """What a search was billed and missed, filled in as soon as known, since it may still fail."""

    dollars: float | None = None  # None: the service did not say
    input_tokens: int | None = None
    output_tokens: int | None = None
    unread: list[str] = []  # addresses that it found, whose pages could not be read
    failing: list[str] = []  # those of them that a retry may read
    too_little: bool = False  # was read for its silence to show anything
    unfinished: bool = False  # the service failed after it had found something
    # Stores this bill and starts another, before a further request. It may raise OutsideError.
    renew: Callable[[], Awaitable[None]] | None = None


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


class KeyedService(Generic[_Settings]):
    """A paid service, whose requests carry a key and are spaced."""

    name: str
    matches_every_word = False

    def __init__(self, http: Http, settings: _Settings, api_key: str, now: Now) -> None:
        self.searches_per_crux = settings.searches_per_crux
        self._http = http
        self._settings = settings
        self._api_key = api_key.strip()
        self._now = now
        self._limiter = RateLimiter(self.name, settings.spacing_seconds, now)


def plain_query(service: str, query: str) -> str:
    query = one_line(query, _MAX_QUERY_CHARS)
    if not re.search(r"\w", query):
        raise OutsideError(f"{service} cannot search for a query with no words")
    return query


@contextmanager
def hiding_key(service: str, api_key: str, variable: str) -> Iterator[None]:
    """Rewords a request's failure, since a refusal may quote the key, whole or in part."""
    try:
        yield
    except OutsideError as error:
        cause = str(error).replace(api_key, "[key]") if api_key else str(error)
        if error.status in (401, 403):
            cause = f"{service} answered {error.status}; check the key in {variable}, and its plan"
        raise OutsideError(cause, status=error.status, retry_after=error.retry_after) from None


def read_results(
    service: str,
    rows: object,
    read: Callable[[dict[str, Any]], Item],
    now: Instant,
    *,
    needs_date: bool = True,
) -> list[Article]:
    """The rows that have a headline, an address and a date. If none has, the API has changed."""
    if not isinstance(rows, list):
        raise OutsideError(f"{service} sent no list of articles; its API may have changed")
    made = (make_article(read(row), now) for row in rows if isinstance(row, dict))
    articles = [article for article in made if article and (article.published_at or not needs_date)]
    if rows and not articles:
        raise OutsideError(f"none of {service}'s results can be read; its API may have changed")
    if len(articles) < len(rows):
        log.warning("search_results_skipped", service=service, count=len(rows) - len(articles))
    return articles


def within(articles: list[Article], since: Instant, until: Instant, limit: int) -> list[Article]:
    """The first `limit` distinct articles of the period or of no date. Services stray from it."""
    dates = [article.public_at for article in articles if article.published_at]
    if len(dates) >= limit and not any(since - DAY <= date <= until + DAY for date in dates):
        # Other days' articles filled the reply, so it says nothing of these.
        raise OutsideError("the search service ignored the dates that it was asked for")
    kept = []
    seen: set[str] = set()
    for article in articles:
        in_period = article.published_at is None or since <= article.public_at <= until
        if in_period and seen.isdisjoint(article.fingerprints):
            kept.append(article)
            seen.update(article.fingerprints)
    return kept[:limit]
