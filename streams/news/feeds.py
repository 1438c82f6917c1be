"""Polls a feed with good manners, and says when it is next due."""

import asyncio
import math
import re
from collections.abc import Iterable
from urllib.parse import urlsplit

import structlog
from msgspec import Struct
from msgspec.structs import replace

from cruxd.state.records.backoff import Backoff
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.text import one_line
from cruxd.state.records.times import DAY, HOUR, MINUTE, Instant, Now, format_time
from cruxd.state.records.world import Article, FeedState
from cruxd.streams.http import Http, Response, without_secrets
from cruxd.streams.news.identity import feed_key
from cruxd.streams.news.parse import parse_feed
from cruxd.streams.news.settings import FeedSettings

log = structlog.get_logger()

MAX_FEED_BYTES = 8 * 2**20
STALE_AFTER = 30 * DAY
# Items scroll off a busy feed within hours, so neither of these waits may be long.
_LONGEST_BACKOFF = 2 * HOUR
_LONGEST_MAX_AGE = HOUR
_GONE_FOR = 7 * DAY  # a 410 is sometimes a mistake, which nobody would be there to undo
_ACCEPT = "application/rss+xml, application/atom+xml, application/feed+json, */*;q=0.5"


class PollResult(Struct, frozen=True):
    """Store `state` and `articles` together: after a new ETag, the items are not sent again."""

    state: FeedState
    articles: list[Article] = []
    unreadable: int = 0
    listed: bool = False  # whether `articles` are all that the feed holds, even if that is none


async def poll(http: Http, feed: FeedSettings, state: FeedState, now: Now) -> PollResult:
    """Fetch the feed once. An outside failure is logged and recorded in the state, not raised."""
    url = state.moved_to or feed.url
    validators = {"If-None-Match": state.etag, "If-Modified-Since": state.last_modified}
    headers = {"Accept": _ACCEPT} | {name: value for name, value in validators.items() if value}
    try:
        response = await http.request(url, headers=headers, max_bytes=MAX_FEED_BYTES)
        if response.status == 304 and any(validators.values()):
            result = PollResult(state)
        else:
            result = await _read(response, feed, state, now())
    except OutsideError as error:
        return PollResult(_failed(feed, state, error, now()))

    fetched = _succeeded(feed, result.state, response, now())
    if state.failures:
        log.info("feed_recovered", feed=feed.key, failures=state.failures)
    if fetched.newest_at and is_stale(fetched) and not is_stale(state):
        log.warning("feed_stale", feed=feed.key, newest=format_time(fetched.newest_at))
    return replace(result, state=fetched)


def next_poll_at(state: FeedState, states: Iterable[FeedState]) -> Instant:
    """When a feed is due, given that a host's request to wait covers all of its feeds."""
    waits = (other.host_due_at for other in states if host(other) == host(state))
    return max([state.due_at, *waits])


def host(state: FeedState) -> str:
    return urlsplit(state.moved_to or state.url).netloc.lower()


def is_stale(state: FeedState) -> bool:
    """It answered, but with nothing dated in the month before."""
    if state.newest_at is None or state.succeeded_at is None:
        return False
    return state.succeeded_at - state.newest_at > STALE_AFTER


async def _read(
    response: Response, feed: FeedSettings, state: FeedState, now: Instant
) -> PollResult:
    content_type = response.headers.get("Content-Type", "")
    parsed = await asyncio.to_thread(
        parse_feed, response.body, content_type, feed.url, now, response.url
    )
    articles = parsed.articles
    if parsed.unreadable and not articles:
        raise OutsideError(f"none of its {parsed.unreadable} items can be read")
    if parsed.unreadable:
        log.warning("feed_items_skipped", feed=feed.key, count=parsed.unreadable)
    if feed.name:
        articles = [replace(article, source=feed.name) for article in articles]
    dates = [article.public_at for article in articles if article.published_at]
    state = replace(
        state,
        etag=_validator(response, "ETag"),
        last_modified=_validator(response, "Last-Modified"),
        newest_at=max(dates, default=None) if articles else state.newest_at,
    )
    return PollResult(state, articles, parsed.unreadable, listed=True)


def _validator(response: Response, header: str) -> str | None:
    """Exactly as received, provided that it can be stored and sent back."""
    value = response.headers.get(header, "")
    return value if 0 < len(value) <= 1000 and value.isascii() and value.isprintable() else None


def _succeeded(feed: FeedSettings, state: FeedState, response: Response, now: Instant) -> FeedState:
    # An address that may hold a secret cannot be stored, so its redirect is followed each time.
    if response.moved and all(feed_key(url) == url for url in (feed.url, response.url)):
        log.info("feed_moved", feed=feed.key, to=response.url)
        state = replace(state, moved_to=response.url)
    max_age = re.search(r"\bmax-age=(\d{1,10})", response.headers.get("Cache-Control", ""))
    fresh_for = min(int(max_age[1]), _LONGEST_MAX_AGE) if max_age else 0
    due_at = now + max(feed.poll_minutes * MINUTE, fresh_for)
    return replace(state, due_at=due_at, failures=0, error=None, gone=False, succeeded_at=now)


def _failed(feed: FeedSettings, state: FeedState, error: OutsideError, now: Instant) -> FeedState:
    cause = str(error).replace(without_secrets(state.moved_to or feed.url), feed.key)
    if error.status:
        cause = cause.partition(": ")[0]  # the reply's body may quote the address that we asked for
    gone = error.status == 410
    interval = feed.poll_minutes * MINUTE
    backoff = Backoff(interval, max(interval, _LONGEST_BACKOFF), jitter=0.25)
    wait = _GONE_FOR if gone else backoff.delay(state.failures, feed.key)
    asked = math.ceil(error.retry_after or 0)
    busy = error.status == 429 or (error.status == 503 and asked > 0)
    failed = replace(
        state,
        # The configured address knows best where the feed lives now.
        moved_to=state.moved_to if busy else None,
        due_at=now + max(wait, asked),
        host_due_at=now + (asked or wait) if busy else state.host_due_at,
        failures=state.failures + 1,
        error=one_line(cause, 300),
        gone=gone,
    )
    log.warning("feed_failed", feed=feed.key, error=failed.error, retry=format_time(failed.due_at))
    return failed
