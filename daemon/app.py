"""Puts the daemon together on the real clients. The demo uses it too, on a virtual clock."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING

from cruxd.daemon.config.secrets import require_secret
from cruxd.daemon.config.settings import Config
from cruxd.daemon.context import Context, SearchService
from cruxd.daemon.corrections.override import Override, override
from cruxd.daemon.corrections.re_resolve import Reruns
from cruxd.daemon.inferability.queue import AssessmentQueue
from cruxd.daemon.lifecycle.draw import Draw
from cruxd.daemon.lifecycle.ledger_stamps import LedgerStamps
from cruxd.daemon.lifecycle.loops import Lifecycle
from cruxd.daemon.runtime.clock_guard import ClockGuard, Stopwatch
from cruxd.daemon.runtime.inbox import Inbox
from cruxd.daemon.runtime.loops import Loop, Service
from cruxd.daemon.services.roster import Roster
from cruxd.daemon.sources.feeds import Feeds
from cruxd.daemon.sources.polymarket import Polymarket
from cruxd.state import heartbeat, outbox
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Role
from cruxd.state.records.times import HOUR, Now
from cruxd.streams.http import Http
from cruxd.streams.news.asknews import AskNews
from cruxd.streams.news.fulltext import FullText
from cruxd.streams.news.gdelt import Gdelt

if TYPE_CHECKING:
    from cruxd.daemon.cluster.hub import Hub


class Daemon:
    def __init__(self, ctx: Context, http: Http, clock: ClockGuard, rescore_every: int) -> None:
        self.ctx = ctx
        self.clock = clock
        self.hub = hub = _hub(ctx, http, clock)
        if hub and hub.has_collectors:
            self.polymarket = Polymarket(ctx, http, hub.prices)
            self.feeds: Feeds = hub.feeds
            hub.on_hours_taken_back = self.polymarket.rewind
        else:
            self.polymarket = Polymarket(ctx, http)
            self.feeds = Feeds(ctx, http)
        self.draw = Draw(ctx, self.polymarket, self._obstacle)
        self.lifecycle = Lifecycle(ctx, self.polymarket, rescore_every)
        self.inbox = Inbox(ctx.db, ctx.now)
        self.inbox.accept(Override, override)
        loops = [
            Loop("inbox", self.inbox.tick),
            Loop("rerunning", Reruns(ctx, self.inbox).tick),
            *self.polymarket.loops(),
            Loop("feeds", self.feeds.tick),
            Loop("draw", self.draw.tick),
            *self.lifecycle.loops(),
            Loop("inferability", AssessmentQueue(ctx, self.inbox).tick),
            Loop("stamping", LedgerStamps(ctx, http).tick, 2),
        ]
        self.service = Service(
            [
                *clock.guard(loops),
                Loop("pulse", self._beat, 5),
            ],
            ctx.jobs,
        )

    def _obstacle(self) -> str | None:
        roles: tuple[Role, ...] = ("generator", "resolver")
        if lacking := [role for role in roles if not self.ctx.config.models_in(role)]:
            return (
                f"no {' and no '.join(lacking)} is registered, so prices and news are recorded "
                "but no window opens; list [[models]] in the configuration (see `cruxd init`)"
            )
        parts = (self.clock, self.hub, self.polymarket, self.feeds)
        return next(filter(None, (part.obstacle() for part in parts if part)), None)

    async def _beat(self) -> None:
        health = self.polymarket.stream.health()
        beat = heartbeat.Heartbeat(
            at=self.ctx.now(),
            waiting_for=self._obstacle(),
            jobs=self.ctx.jobs.depths(),
            markets_followed=health.markets_followed,
            markets_seen=health.markets_seen,
            stream_error=health.last_error,
            unreadable={
                "frames": health.unreadable,
                "markets": self.polymarket.gamma.unreadable,
                "feed items": self.feeds.unreadable,
            },
            budget_dollars=self.ctx.config.budget.dollars,
            budget_calls=self.ctx.config.budget.calls,
            budget_days=self.ctx.config.budget.days,
            cluster=self.hub.health() if self.hub else None,
        )
        heartbeat.save(self.ctx.db, beat)


def _hub(ctx: Context, http: Http, clock: ClockGuard) -> "Hub | None":
    if ctx.config.nats is None:
        return None
    from cruxd.daemon.cluster.hub import Hub  # slow to import, and one process has no use for it

    hub = Hub(ctx, http, clock)
    ctx.workers = hub.dispatch
    return hub


def search_services(config: Config, http: Http, now: Now) -> list[SearchService]:
    services: list[SearchService] = []
    if config.asknews:
        key = require_secret(config.asknews.api_key_env, "[asknews]")
        services.append(AskNews(http, config.asknews, key, now))
    if config.gdelt:
        services.append(Gdelt(http, config.gdelt, now))
    return services


@asynccontextmanager
async def live_context(
    db: Database, config: Config, roster: Roster, now: Now
) -> AsyncIterator[tuple[Context, Http]]:
    async with AsyncExitStack() as stack:
        http = await stack.enter_async_context(Http(now, contact=config.news.contact))
        services = search_services(config, http, now)
        pages = None
        if config.news.full_text:
            pages = await stack.enter_async_context(FullText(now, config.news.contact))
        ctx = Context(db, config, roster, now)
        ctx.search_services, ctx.pages = services, pages
        stack.push_async_callback(ctx.aclose)
        yield ctx, http


def _mqtt_link(ctx: Context) -> Callable[[], Coroutine[None, None, None]] | None:
    outbox.switch(ctx.db, on=bool(ctx.config.mqtt.url))
    if not ctx.config.mqtt.url:
        return None
    from cruxd.daemon.sources.mqtt import MqttLink  # most daemons need no broker

    return MqttLink(ctx).run


@asynccontextmanager
async def live_daemon(
    db: Database,
    config: Config,
    roster: Roster,
    now: Now,
    rescore_every: int = HOUR,
    stopwatch: Stopwatch | None = None,
) -> AsyncIterator[Daemon]:
    """The price stream and brokers run at once; the loops await `service.run` or `service.step`.

    `stopwatch` is what shows up a jump of `now`. A virtual clock is its own.
    """
    clock = ClockGuard(db, config.polymarket, now, stopwatch or now)
    await clock.check()
    async with live_context(db, config, roster, clock.now) as (ctx, http):
        daemon = Daemon(ctx, http, clock, rescore_every)
        mqtt = _mqtt_link(ctx)
        async with asyncio.TaskGroup() as tasks:
            running = [tasks.create_task(daemon.polymarket.stream.run(), name="stream")]
            if daemon.hub:
                running.append(tasks.create_task(daemon.hub.run(), name="nats"))
            if mqtt:
                running.append(tasks.create_task(mqtt(), name="mqtt"))
            try:
                yield daemon
            finally:
                for task in running:
                    task.cancel()
