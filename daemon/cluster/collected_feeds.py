"""Stands where the daemon's own polling would, and stores what collectors have polled.

The stored state of each feed is what closing runs wait on, and what status and alerts show. So it
says when the feed was really read, however late that news reaches us.
"""

import structlog
from msgspec.structs import replace

from cruxd.daemon.cluster.messages import Poll, Unusable
from cruxd.daemon.context import Context
from cruxd.daemon.sources import holes
from cruxd.daemon.sources.feeds import Feeds
from cruxd.state import articles
from cruxd.state.records.times import MINUTE, Instant
from cruxd.state.records.world import Article, FeedState
from cruxd.streams.http import Http
from cruxd.streams.news import feeds

log = structlog.get_logger()

UNPOLLED = "no collector has polled it; check the broker, and that a collector lists this feed"
_POLL_DELAY = 5 * MINUTE  # for a poll to be made and to reach us


class CollectedFeeds(Feeds):
    def __init__(self, ctx: Context, http: Http) -> None:
        super().__init__(ctx, http)
        self._listed_at: dict[str, Instant] = {}
        self._reporter: dict[str, str] = {}  # whose word on each feed is stored

    async def tick(self) -> None:
        self._note_removals()
        now, states = self._ctx.now(), self._states().values()
        for state in states:
            due_at = feeds.next_poll_at(state, states)
            overdue = now > max(due_at, self._listed_at.setdefault(state.url, now)) + _POLL_DELAY
            if overdue and state.error != UNPOLLED:
                # One failure, however long it lasts: our own outage does not make a feed dead.
                unpolled = replace(state, failures=state.failures or 1, error=UNPOLLED)
                articles.save_feed_state(self._ctx.db, unpolled)
                holes.note_failure(self._ctx.db, state.url, now)
                log.warning("feed_failed", feed=state.url, error=UNPOLLED)
            if overdue or due_at > now:
                self._tried.add(state.url)

    def store(self, poll: Poll) -> None:
        db, now, key = self._ctx.db, self._ctx.now(), poll.state.url
        stored = {state.url: state for state in self._states().values()}.get(key)
        if stored is None:
            raise Unusable("it is from a feed that the daemon's configuration does not list")
        received = [_received(article, now) for article in poll.articles]
        result = feeds.PollResult(poll.state, received, poll.unreadable, poll.listed)
        if self._is_better_word(poll, stored, now):
            read_at = max(min(poll.state.succeeded_at or 0, now), stored.succeeded_at or 0)
            state = replace(poll.state, succeeded_at=read_at or None)
            self._store(replace(result, state=state), stored)
            self._reporter[key] = poll.collector
        elif not poll.state.failures:
            with db.transaction():
                holes.store_poll(db, result, stored, now)
            self.unreadable += poll.unreadable

    def _is_better_word(self, poll: Poll, stored: FeedState, now: Instant) -> bool:
        """One collector's failure says nothing of a feed that another is reading."""
        if not poll.state.failures:
            return (poll.state.succeeded_at or 0) >= (stored.succeeded_at or 0)
        read_by_another = self._reporter.get(stored.url) != poll.collector and not stored.failures
        return not (read_by_another and stored.succeeded_at and now <= stored.due_at + _POLL_DELAY)


def _received(article: Article, now: Instant) -> Article:
    """One that was held up keeps the collector's evidence of when it was public."""
    published_at = (
        article.public_at if now - article.seen_at > _POLL_DELAY else article.published_at
    )
    return replace(article, seen_at=now, published_at=published_at, text="", id=0)
