"""Keeps the news while the clock is in doubt, and dates it once the time is known.

An article's first-seen time can move a score, so none is stored on a doubtful clock. The polls are
held in the database instead, and later dated by how long ago the stopwatch says that they were.
"""

from functools import partial

import msgspec
from msgspec.structs import replace

from cruxd.daemon.context import Context
from cruxd.daemon.runtime.clock_guard import ClockGuard
from cruxd.daemon.sources.feeds import Feeds
from cruxd.state import activity, held_polls, ledger
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import Instant
from cruxd.state.records.world import FeedState
from cruxd.streams.http import Http
from cruxd.streams.news import feeds
from cruxd.streams.news.feeds import PollResult
from cruxd.streams.news.settings import FeedSettings


class HoldingFeeds(Feeds):
    """`hold` is the tick of a loop that the clock's guard does not stop."""

    def __init__(self, ctx: Context, http: Http, clock: ClockGuard) -> None:
        super().__init__(ctx, http)
        self._clock = clock
        self._started = clock.stopwatch()
        self._origin = ctx.now() - self._started  # of a time that serves only to pace the polls
        self._paced: dict[FeedSettings, FeedState] = {}
        self._held_at: dict[int, float] = {}

    async def hold(self) -> None:
        if not self._clock.obstacle():
            self._paced.clear()
            return
        self._paced = {
            feed: self._paced.get(feed) or replace(state, due_at=0, host_due_at=0)
            for feed, state in self._states().items()
            if not state.gone
        }
        for feed, state in self._paced.items():
            if feeds.next_poll_at(state, self._paced.values()) <= self._pace():
                self._ctx.jobs.start(Job("feed", feeds.host(state)), partial(self._hold, feed))

    async def tick(self) -> bool | None:
        """The held polls come first, so that each is compared with the one before it."""
        db = self._ctx.db
        if (held := held_polls.oldest(db)) is None:
            return await super().tick()
        poll_id, body = held
        result = msgspec.json.decode(body, type=PollResult)
        with db.transaction():
            held_polls.delete(db, poll_id)
            if before := {s.url: s for s in self._states().values()}.get(result.state.url):
                self._store(_dated(result, self._time_of(poll_id)), before)
        self._held_at.pop(poll_id, None)
        return True

    def obstacle(self) -> str | None:
        if held_polls.oldest(self._ctx.db):
            return "the news that was kept while the clock was in doubt is being stored"
        return super().obstacle()

    def _pace(self) -> Instant:
        return int(self._origin + self._clock.stopwatch())

    async def _hold(self, feed: FeedSettings) -> None:
        if (state := self._paced.get(feed)) is None:
            return
        result = await feeds.poll(self._http, feed, state, self._pace)
        if not result.state.failures:
            poll_id = held_polls.add(self._ctx.db, msgspec.json.encode(result))
            self._held_at[poll_id] = self._clock.stopwatch()
        self._paced[feed] = result.state

    def _time_of(self, poll_id: int) -> Instant:
        """Never too early: an earlier process's polls count from our start, and none precedes
        the latest seal or article.
        """
        db = self._ctx.db
        ago = self._clock.stopwatch() - self._held_at.get(poll_id, self._started)
        head = ledger.head(db)
        earliest = max(head.at + 1 if head else 0, activity.last_article_at(db) or 0)
        return min(max(self._ctx.now() - int(ago), earliest), self._ctx.now())


def _dated(result: PollResult, at: Instant) -> PollResult:
    seen = [replace(article, seen_at=at) for article in result.articles]
    state = result.state
    wait = state.due_at - (state.succeeded_at or 0)
    dates = (article.public_at for article in seen if article.published_at)
    newest_at = max(dates, default=state.newest_at)
    state = replace(state, succeeded_at=at, due_at=at + wait, host_due_at=0, newest_at=newest_at)
    return replace(result, articles=seen, state=state)
