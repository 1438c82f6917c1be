"""Polls the feeds that are due, one request to a host at a time."""

from functools import partial

import structlog
from msgspec.structs import replace

from cruxd.daemon.context import Context
from cruxd.daemon.sources import holes
from cruxd.state import articles
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import DAY
from cruxd.state.records.world import FeedState
from cruxd.streams.http import Http
from cruxd.streams.news import feeds
from cruxd.streams.news.settings import FeedSettings

log = structlog.get_logger()


class Feeds:
    def __init__(self, ctx: Context, http: Http) -> None:
        self._ctx = ctx
        self._http = http
        self._tried: set[str] = set()
        self._configured: set[str] | None = None
        self.unreadable = 0

    async def tick(self) -> bool | None:
        ctx = self._ctx
        self._note_removals()
        states = self._states()
        for feed, state in states.items():
            # The cause of a failure may be what the operator restarted us to mend.
            if state.failures and not state.gone and feed.key not in self._tried:
                state = replace(state, due_at=0)
            if feeds.next_poll_at(state, states.values()) <= ctx.now():
                ctx.jobs.start(Job("feed", feeds.host(state)), partial(self._poll, feed, state))
            else:
                self._tried.add(feed.key)
        return None

    def obstacle(self) -> str | None:
        """A draw with no news would turn every market away, and the day would be lost."""
        states = self._states().values()
        if any(state.url not in self._tried for state in states):
            return "the first poll of the news has not finished"
        if states and all((state.succeeded_at or 0) < self._ctx.now() - DAY for state in states):
            return "no feed has answered in the last day; `cruxd doctor` says why"
        return None

    def _states(self) -> dict[FeedSettings, FeedState]:
        stored = articles.feed_states(self._ctx.db)
        listed = {f: stored.pop(f.key, FeedState(url=f.key)) for f in self._ctx.config.feeds}
        if stored:
            articles.keep_feed_states(self._ctx.db, (state.url for state in listed.values()))
        return listed

    def _note_removals(self) -> None:
        config = self._ctx.config
        configured = {feed.key for feed in config.feeds}
        if config.mqtt.url:
            configured.add(holes.BROKER)
        if configured != self._configured:
            holes.note_removals(self._ctx.db, configured, self._ctx.now())
            self._configured = configured

    async def _poll(self, feed: FeedSettings, state: FeedState) -> None:
        try:
            result = await feeds.poll(self._http, feed, state, self._ctx.now)
        finally:
            self._tried.add(feed.key)
        self._store(result, state)

    def _store(self, result: feeds.PollResult, before: FeedState) -> None:
        db = self._ctx.db
        with db.transaction():
            added = holes.store_poll(db, result, before, self._ctx.now())
            articles.save_feed_state(db, result.state)
        self.unreadable += result.unreadable
        if before.succeeded_at is None and result.state.succeeded_at:
            log.info("feed_reached", feed=before.url, articles=added)
