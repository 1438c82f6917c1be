"""Follows a share of the markets and feeds for the daemon. Ticks stay here: only bars leave."""

import asyncio
import zlib
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import islice

import structlog
from msgspec.structs import replace

from cruxd.daemon.cluster import messages
from cruxd.daemon.cluster.messages import Assignment, Bars, CheckIn, Poll, Share, decode, encode
from cruxd.daemon.config.settings import Config
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import MINUTE, Now
from cruxd.state.records.world import Article, FeedState, Market, Quote
from cruxd.streams.http import Http
from cruxd.streams.nats.connection import NatsConnection
from cruxd.streams.nats.link import NatsLink
from cruxd.streams.news import feeds
from cruxd.streams.news.settings import FeedSettings
from cruxd.streams.polymarket.stream import PriceStream

log = structlog.get_logger()

MAX_BACKLOG_BYTES = 256 * 2**20  # compressed
_CLOCKS_MAY_DIFFER = MINUTE


class Collector:
    def __init__(
        self, name: str, share: Share, config: Config, link: NatsLink, http: Http, now: Now
    ) -> None:
        self.stream = PriceStream(http, config.polymarket, now)
        self._name = name
        self._share = share
        self._link = link
        self._http = http
        self._now = now
        # By host, so that a host's request to wait reaches whoever reads its other feeds.
        self._feeds = [f for f in config.feeds if share.holds(feeds.host(FeedState(url=f.key)))]
        self._states = {feed: FeedState(url=feed.key) for feed in self._feeds}
        self._sent: dict[FeedSettings, set[Article]] = {}
        self._polling: dict[str, asyncio.Task[None]] = {}  # by host
        self._quotes: dict[str, Quote] = {}
        self._resolved: list[str] = []
        self._daemon = self._edition = ""
        self._clock_is_wrong = False
        self._checking_in = asyncio.Lock()
        self._backlog: asyncio.Queue[bytes] = asyncio.Queue()
        self._backlog_bytes = 0

    async def run(self) -> None:
        """Until cancelled. It goes on collecting while the broker or the daemon is away."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.stay_connected())
            tasks.create_task(_repeat(self.gather, messages.BEAT_SECONDS))
            tasks.create_task(_repeat(self.check_in, messages.BEAT_SECONDS))
            tasks.create_task(_repeat(self.stream.check_quiet, 5))

    async def stay_connected(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self.stream.run())
                tasks.create_task(self._link.run(NatsConnection.lost))
                tasks.create_task(self._send_backlog())
        finally:
            for task in self._polling.values():
                task.cancel()

    async def finish(self) -> None:
        """Return when the broker has all that has been collected."""
        await self.gather()
        while self._polling:
            await asyncio.wait(self._polling.values())
        await self._backlog.join()

    async def gather(self) -> None:
        bars = self.stream.take_bars()
        for first in range(0, len(bars), messages.MAX_BARS):
            batch = tuple(bars[first : first + messages.MAX_BARS])
            self._queue(Bars(collector=self._name, bars=batch))
        for feed in self.feeds_due():
            if (host := feeds.host(self._states[feed])) not in self._polling:
                self._polling[host] = asyncio.create_task(self._poll(feed))
                self._polling[host].add_done_callback(partial(self._polled, host))

    async def check_in(self) -> None:
        """Hand over the latest quotes, and learn what to follow."""
        async with self._checking_in:
            await self._link.persist(self._check_in)

    async def _check_in(self, connection: NatsConnection) -> None:
        self._quotes |= {quote.market_id: quote for quote in self.stream.take_quotes()}
        self._resolved = (self._resolved + self.stream.take_resolved())[-messages.MAX_QUOTES :]
        while True:
            quotes = tuple(islice(self._quotes.values(), messages.MAX_QUOTES))
            asked_at = self._now()
            health = self.stream.health()
            if self._clock_is_wrong:
                health = replace(health, last_error=f"the clock of {self._name} is wrong")
            news = CheckIn(
                collector=self._name,
                share=self._share,
                edition=self._edition,
                health=health,
                quotes=quotes,
                resolved=tuple(self._resolved),
            )
            try:
                orders = decode(await connection.ask(messages.CHECK_IN, encode(news)), Assignment)
            except messages.Unusable as error:
                raise OutsideError(f"the daemon's orders are unusable: {error}") from None
            self._resolved = []
            for quote in quotes:
                del self._quotes[quote.market_id]
            self._obey(orders, asked_at)
            if not self._quotes:
                return

    def _obey(self, orders: Assignment, asked_at: int) -> None:
        if orders.now is not None:
            ahead, behind = asked_at - orders.now, orders.now - self._now()
            self._clock_is_wrong = max(ahead, behind) > _CLOCKS_MAY_DIFFER
        if self._clock_is_wrong:
            # Its hours would be mislabelled, and its word on when a feed was read would be false.
            error = "its clock and the daemon's are over a minute apart, so it collects nothing"
            log.error("collector_clock_wrong", error=error)
            self.stream.follow(())
            self._edition = ""
            return
        if orders.daemon != self._daemon:
            # Its database may have been restored from a backup, so it is sent what the feeds hold.
            self._daemon, self._sent = orders.daemon, {}
            for feed, state in self._states.items():
                self._states[feed] = replace(state, etag=None, last_modified=None)
        if orders.markets is None or orders.feeds is None:
            return
        self._edition = orders.edition
        self.stream.follow(
            Market(id=market_id, question="", yes_token=yes, no_token=no)
            for market_id, (yes, no) in orders.markets.items()
        )
        self._states = {
            feed: self._states.get(feed, FeedState(url=feed.key))
            for feed in self._feeds
            if feed.key in orders.feeds
        }
        self._sent = {feed: sent for feed, sent in self._sent.items() if feed in self._states}
        log.info("orders_received", markets=len(orders.markets), feeds=len(self._states))

    def feeds_due(self) -> list[FeedSettings]:
        states = {} if self._clock_is_wrong else self._states
        now = self._now()
        return [f for f, each in states.items() if feeds.next_poll_at(each, states.values()) <= now]

    async def _poll(self, feed: FeedSettings) -> None:
        before = self._states.get(feed, FeedState(url=feed.key))
        try:
            result = await feeds.poll(self._http, feed, before, self._now)
        except Exception as error:  # one odd feed must not stop the others, or be asked at once
            log.exception("job_crashed", job=f"feed:{feeds.host(before)}", error=repr(error))
            due_at = self._now() + feed.poll_minutes * MINUTE
            failed = replace(before, due_at=due_at, failures=before.failures + 1, error=repr(error))
            result = feeds.PollResult(failed)
        if feed not in self._states:
            return
        self._states[feed] = result.state
        # A listing that has changed is sent whole, since the daemon finds holes by comparing them.
        listing = {replace(article, seen_at=0) for article in result.articles}
        listed = result.listed and listing != self._sent.get(feed)
        if listed:
            self._sent[feed] = listing
        self._queue(
            Poll(
                collector=self._name,
                state=replace(result.state, etag=None, last_modified=None),
                articles=tuple(result.articles) if listed else (),
                unreadable=result.unreadable,
                listed=listed,
            )
        )

    def _polled(self, host: str, task: asyncio.Task[None]) -> None:
        del self._polling[host]
        if not task.cancelled() and (error := task.exception()):
            log.error("job_crashed", job=f"feed:{host}", error=repr(error), exc_info=error)

    def _queue(self, message: Bars | Poll) -> None:
        packed = zlib.compress(encode(message))
        self._backlog.put_nowait(packed)
        self._backlog_bytes += len(packed)
        while self._backlog_bytes > MAX_BACKLOG_BYTES:
            self._backlog_bytes -= len(self._backlog.get_nowait())
            self._backlog.task_done()
            log.error("backlog_full", error="the broker has been away so long that the oldest go")

    async def _send_backlog(self) -> None:
        """In order, since a bar may take back an earlier one."""
        while True:
            oldest = await self._backlog.get()
            self._backlog_bytes -= len(oldest)
            body = zlib.decompress(oldest)
            await self._link.deliver(messages.COLLECTED_SUBJECT, messages.COLLECTED, body)
            self._backlog.task_done()


async def _repeat(work: Callable[[], Awaitable[None]], seconds: float) -> None:
    while True:
        await work()
        await asyncio.sleep(seconds)
