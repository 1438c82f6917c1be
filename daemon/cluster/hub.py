"""The daemon's end of the broker: it hears workers and collectors, and checks what they say."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import structlog

from cruxd.daemon.cluster import messages
from cruxd.daemon.cluster.collected_feeds import CollectedFeeds
from cruxd.daemon.cluster.collected_prices import CollectedPrices
from cruxd.daemon.cluster.dispatch import Dispatch
from cruxd.daemon.cluster.messages import Assignment, Bars, CheckIn, Claim, Grant, Hello, Poll
from cruxd.daemon.cluster.process import link_for
from cruxd.daemon.context import Context
from cruxd.daemon.runtime.clock_guard import ClockGuard
from cruxd.daemon.runtime.retries import until_stored
from cruxd.state import set_aside
from cruxd.state.database import StorageError
from cruxd.state.records.cluster import Cluster
from cruxd.streams.http import Http
from cruxd.streams.nats.connection import NatsConnection

log = structlog.get_logger()

_MAX_TICKETS = 1_000_000
_HOLD_SECONDS = 1

_Handle = Callable[[Any], Awaitable[messages.Message | None]]


class Hub:
    def __init__(self, ctx: Context, http: Http, clock: ClockGuard, dispatch: Dispatch) -> None:
        self._ctx = ctx
        self._clock = clock
        self._link = link_for(ctx.config, "daemon")
        self._queued: set[int] = set()  # the calls whose replies wait with the broker
        self._held_up = 0  # how many streams' messages are waiting for the disk or the clock
        settings = self._link.settings
        self.dispatch = dispatch
        self.prices = CollectedPrices(ctx, settings.patience_seconds)
        self.feeds = CollectedFeeds(ctx, http)
        self.has_collectors = settings.collectors
        self.on_hours_taken_back: Callable[[], None] = lambda: None

    async def run(self) -> None:
        """Until cancelled, on real time."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._link.run(self._session, self._declare_streams))
            while True:
                await asyncio.sleep(messages.BEAT_SECONDS)
                self.dispatch.beat(self._link.error, listening=not self._held_up)
                self.prices.beat(self._link.error)
                self._await_replies()

    def obstacle(self) -> str | None:
        """A draw that no generator can answer, or that has stale news, is better made later."""
        generators = self._ctx.config.models_in("generator")
        remote = [model for model in generators if model.remote]
        if self._link.error and (remote or self.has_collectors):
            return self._link.error
        if remote and remote == generators and not any(map(self.dispatch.serves, remote)):
            return "no worker serves any generator; start `cruxd worker`"
        return None

    def health(self) -> Cluster:
        remote = (model for model in self._ctx.config.models if model.remote)
        return Cluster(
            error=self._link.error,
            workers=len(self.dispatch.workers),
            collectors=len(self.prices.collectors),
            unserved=[model.name for model in remote if not self.dispatch.serves(model)],
        )

    async def _declare_streams(self, connection: NatsConnection) -> None:
        every_queue = f"{messages.JOBS_SUBJECT}.*"
        await connection.declare_stream(messages.JOBS, every_queue, most=_MAX_TICKETS)
        await connection.declare_stream(messages.REPLIES, messages.REPLIES_SUBJECT)
        if self.has_collectors:
            await connection.declare_stream(messages.COLLECTED, messages.COLLECTED_SUBJECT)

    async def _session(self, connection: NatsConnection) -> None:
        async def listen(subject: str, kind: Any, handle: _Handle) -> None:
            await connection.listen(subject, partial(self._answer, subject, kind, handle))

        def read(stream: str, subject: str, kind: Any, handle: _Handle) -> None:
            keep = partial(self._keep, subject, kind, handle)
            refuse = partial(self._set_aside, subject)
            tasks.create_task(connection.read_all(stream, subject, keep, refuse))

        async with asyncio.TaskGroup() as tasks:
            await listen(messages.HELLO, Hello, self._hear)
            await listen(messages.CLAIM, Claim, self.dispatch.grant)
            settle = partial(self.dispatch.settle, self._ctx.models)
            read(messages.REPLIES, messages.REPLIES_SUBJECT, messages.WorkerReply, settle)
            if self.has_collectors:
                await listen(messages.CHECK_IN, CheckIn, self._check_in)
                read(messages.COLLECTED, messages.COLLECTED_SUBJECT, Bars | Poll, self._store)
            await self.dispatch.post_tickets(connection, self._ctx.models)

    async def _hear(self, hello: Hello) -> None:
        await self.dispatch.hear(hello)
        if self._ctx.models.storing and not self._clock.obstacle():
            self.dispatch.note_deliveries(hello, self._ctx.now())
            self._await_replies()

    def _await_replies(self) -> None:
        """No crux is missed while its reply is queued with a broker that we can reach."""
        storing = self._ctx.models.storing
        storing -= self._queued
        self._queued = set() if self._link.error else self.dispatch.delivered_calls() - storing
        storing |= self._queued

    async def _check_in(self, news: CheckIn) -> Assignment:
        return self.prices.check_in(news, None if self._clock.obstacle() else self._ctx.now())

    async def _store(self, message: Bars | Poll) -> None:
        if isinstance(message, Poll):
            self.feeds.store(message)
        elif self.prices.store(message):
            self.on_hours_taken_back()

    async def _keep(self, subject: str, kind: Any, handle: _Handle, body: bytes) -> None:
        """Handle a message once we can stamp it and store it. Until then the broker keeps it."""

        async def store() -> None:
            while self._clock.obstacle():  # noqa: ASYNC110
                await asyncio.sleep(_HOLD_SECONDS)
            await self._answer(subject, kind, handle, body)

        self._held_up += 1
        try:
            await until_stored(store, _HOLD_SECONDS, "nats")
        finally:
            self._held_up -= 1

    async def _answer(self, subject: str, kind: Any, handle: _Handle, body: bytes) -> bytes | None:
        try:
            answer = await handle(messages.decode(body, kind))
        except StorageError:
            raise
        except messages.Unusable as error:
            await self._set_aside(subject, str(error), body)
        except Exception as error:  # it would come again, and block all that is behind it
            log.exception("job_crashed", job=f"nats:{subject}", error=repr(error))
            await self._set_aside(subject, repr(error), body)
        else:
            return messages.encode(answer) if answer else None
        return messages.encode(Grant()) if kind is Claim else None

    async def _set_aside(self, subject: str, reason: str, body: bytes) -> None:
        log.warning("message_set_aside", origin=f"nats:{subject}", error=reason[:300])
        with suppress(StorageError):
            set_aside.add(self._ctx.db, f"nats:{subject}", reason, body, self._ctx.now())
