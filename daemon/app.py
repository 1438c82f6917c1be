"""Puts a daemon together: its context, its loops and its inbox's handlers.

Live, demo, replay, evaluation, the commands that call a model and the tests all start here. The
network's clients are imported late, since they are slow to import and a replay needs none.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from cruxd.agents.embedding import Embedder
from cruxd.daemon.config.settings import Config
from cruxd.daemon.context import Context, MarketSource, PageSource
from cruxd.daemon.corrections.override import Override, apply_override
from cruxd.daemon.corrections.re_resolve import Reruns, StartRerun, StopRerun
from cruxd.daemon.forecasts.collection import ForecastCollection, plan_forecasts
from cruxd.daemon.inferability.queue import Assess, AssessmentQueue, StopAssessing, queue
from cruxd.daemon.lifecycle import study
from cruxd.daemon.lifecycle.closing_run import ClosingRuns
from cruxd.daemon.lifecycle.draw import Draw
from cruxd.daemon.lifecycle.generation import Generation
from cruxd.daemon.lifecycle.page_watch import PageWatch
from cruxd.daemon.lifecycle.probes import generators_refusal, probe_failing
from cruxd.daemon.lifecycle.resolution import CruxResolution
from cruxd.daemon.lifecycle.search_schedule import SearchSchedule
from cruxd.daemon.lifecycle.settlement import Settlement
from cruxd.daemon.runtime.clock_guard import ClockGuard, Stopwatch
from cruxd.daemon.runtime.inbox import Inbox
from cruxd.daemon.runtime.loops import Loop, Service
from cruxd.daemon.services.models import Models
from cruxd.daemon.services.prune import Prune, prune_batch
from cruxd.daemon.services.roster import Roster
from cruxd.state import heartbeat, outbox
from cruxd.state.database import Database
from cruxd.state.pages import note_redirect
from cruxd.state.records.benchmark import Role
from cruxd.state.records.times import HOUR, Instant, Now
from cruxd.streams.news.page_settings import PageSettings

if TYPE_CHECKING:
    from cruxd.daemon.cluster.hub import Hub
    from cruxd.streams.http import Http


@asynccontextmanager
async def open_context(
    models: Models,
    *,
    http: "Http | None" = None,
    embedder: Embedder | None = None,
    pages: PageSource | None = None,
) -> AsyncIterator[Context]:
    """Whatever is not given is made as the configuration asks, and closed afterwards."""
    config, now = models.config, models.now
    async with AsyncExitStack() as stack:
        if not pages and (config.pages or config.news.full_text or config.searches()):
            pages = await stack.enter_async_context(_page_reader(config, now, models.db))
        searches = []
        for table in config.searches().values():
            assert pages
            http = http or await stack.enter_async_context(_http(config, now))
            searches.append(
                table.connect(http, now, lambda n: models.roster.clients[n], pages.read)
            )
        embedder = embedder or Embedder(config.news.embedding_model)
        ctx = Context(models, embedder, searches, pages, at_opening=[plan_forecasts])
        stack.push_async_callback(models.aclose, ctx.jobs)
        yield ctx


def _http(config: Config, now: Now) -> "Http":
    from cruxd.streams.http import Http

    return Http(now, contact=config.news.contact)


def _page_reader(config: Config, now: Now, db: Database) -> AbstractAsyncContextManager[PageSource]:
    from cruxd.streams.news import pages

    settings = config.pages or PageSettings()
    return pages.PageReader(now, settings, config.news.contact, partial(note_redirect, db))


def inbox_loop(
    ctx: Context, reruns: Reruns | None = None, assessments: AssessmentQueue | None = None
) -> Loop:
    """Answers overrides, and the requests of the parts that are given."""
    inbox = Inbox(ctx.db, ctx.now)
    inbox.accept(Override, apply_override)
    if reruns:
        inbox.accept(StartRerun, reruns.start)
        inbox.accept(StopRerun, reruns.stop)
    if assessments:
        inbox.accept(Assess, partial(queue, ctx))
        inbox.accept(StopAssessing, assessments.stop)
    if reruns and assessments:  # a whole daemon, and not a command that stands in for one
        inbox.accept(Prune, prune_batch)
    return Loop("inbox", inbox.tick)


def request_loops(ctx: Context) -> tuple[Loop, Loop, Loop]:
    """The inbox, and the two loops that do what commands ask for through it."""
    reruns, assessments = Reruns(ctx), AssessmentQueue(ctx)
    inbox = inbox_loop(ctx, reruns, assessments)
    return inbox, Loop("rerunning", reruns.tick), Loop("inferability", assessments.tick)


def resolution_loops(ctx: Context) -> list[Loop]:
    return [
        Loop("searching", SearchSchedule(ctx).tick),
        Loop("pages", PageWatch(ctx).tick),
        Loop("routing", CruxResolution(ctx).tick, 2),
        Loop("closing", ClosingRuns(ctx).tick, 10),
    ]


class Lifecycle:
    """The loops after the opening, in the order in which one instant's work must run."""

    def __init__(self, ctx: Context, source: MarketSource, rescore_every: int = HOUR) -> None:
        """Nobody watches a replay's provisional scores hour by hour, so it may rescore less."""
        self.asking = Generation(ctx)
        self.forecasting = ForecastCollection(ctx)
        self._resolving = resolution_loops(ctx)
        self.settling = Settlement(ctx, source, rescore_every)
        self._end_study = partial(study.end_when_due, ctx)

    def loops(self) -> list[Loop]:
        return [
            Loop("asking", self.asking.tick),
            Loop("forecasting", self.forecasting.tick, 2),
            *self._resolving,
            Loop("settling", self.settling.settle, 5),
            Loop("scoring", self.settling.rescore_stale, 2),
            Loop("study", self._end_study, 10),
        ]

    def next_stop(self) -> Instant | None:
        """When a virtual clock must next stop, so that a model is asked in time."""
        times = self.asking.next_stop(), self.forecasting.next_stop()
        return min((time for time in times if time is not None), default=None)


class Daemon:
    """Every loop, on the real clients. The demo runs it too, on a virtual clock."""

    def __init__(
        self, ctx: Context, http: "Http", clock: ClockGuard, hub: "Hub | None", rescore_every: int
    ) -> None:
        from cruxd.daemon.lifecycle.ledger_stamps import LedgerStamps
        from cruxd.daemon.sources.feeds import Feeds
        from cruxd.daemon.sources.held_polls import HoldingFeeds
        from cruxd.daemon.sources.polymarket import Polymarket

        self.ctx = ctx
        self.clock = clock
        self.hub = hub
        unguarded = [Loop("pulse", self._beat, 5)]
        if hub and hub.has_collectors:
            self.polymarket = Polymarket(ctx, http, hub.prices)
            self.feeds: Feeds = hub.feeds
            hub.on_hours_taken_back = self.polymarket.rewind
        else:
            self.polymarket = Polymarket(ctx, http)
            self.feeds = feeds = HoldingFeeds(ctx, http, clock)
            unguarded.append(Loop("holding", feeds.hold))
        self.draw = Draw(ctx, self.polymarket, self._obstacle)
        self.lifecycle = Lifecycle(ctx, self.polymarket, rescore_every)
        inbox, rerunning, inferability = request_loops(ctx)
        loops = [
            inbox,
            rerunning,
            *self.polymarket.loops(),
            Loop("feeds", self.feeds.tick),
            Loop("probing", partial(probe_failing, ctx), 10),
            Loop("draw", self.draw.tick),
            *self.lifecycle.loops(),
            inferability,
            Loop("stamping", LedgerStamps(ctx, http).tick, 2),
        ]
        self.service = Service([*clock.guard(loops), *unguarded], ctx.jobs)

    def _obstacle(self) -> str | None:
        roles: tuple[Role, ...] = ("generator", "resolver")
        if lacking := [role for role in roles if not self.ctx.config.models_in(role)]:
            return (
                f"no {' and no '.join(lacking)} is registered, so prices and news are recorded "
                "but no window opens; list [[models]] in the configuration (see `cruxd init`)"
            )
        parts = (self.clock, self.hub, self.polymarket, self.feeds)
        obstacles = (part.obstacle() for part in parts if part)
        return next(filter(None, obstacles), None) or generators_refusal(self.ctx)

    async def _beat(self) -> None:
        health = self.polymarket.stream.health()
        beat = heartbeat.Heartbeat(
            at=self.ctx.now(),
            waiting_for=self._obstacle(),
            jobs=self.ctx.jobs.depths(),
            markets_followed=health.markets_followed,
            markets_seen=health.markets_seen,
            stream_error=self.polymarket.stream_error(),
            unreadable={
                "frames": health.unreadable,
                "markets": self.polymarket.gamma.unreadable,
                "feed items": self.feeds.unreadable,
            },
            budget_dollars=self.ctx.config.budget.dollars,
            budget_calls=self.ctx.config.budget.calls,
            budget_days=self.ctx.config.budget.days,
            paused=self.ctx.models.health.paused(),
            feed_names={feed.key: feed.name for feed in self.ctx.config.feeds if feed.name},
            cluster=self.hub.health() if self.hub else None,
        )
        heartbeat.save(self.ctx.db, beat)


def _mqtt_link(ctx: Context, clock: ClockGuard) -> Callable[[], Coroutine[None, None, None]] | None:
    outbox.switch(ctx.db, on=bool(ctx.config.mqtt.url))
    if not ctx.config.mqtt.url:
        return None
    from cruxd.daemon.sources.mqtt import MqttLink  # most daemons need no broker

    return MqttLink(ctx, clock.obstacle).run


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
    dispatch = None
    if config.nats:  # slow to import, and one process has no use for them
        from cruxd.daemon.cluster.dispatch import Dispatch
        from cruxd.daemon.cluster.hub import Hub

        dispatch = Dispatch(db, config.nats.patience_seconds)
    study.check(db, config, clock.now())
    models = Models(db, config, roster, clock.now, dispatch, pausing=True)
    study.seal(db, config, clock.now())
    async with _http(config, clock.now) as http, open_context(models, http=http) as ctx:
        hub = Hub(ctx, http, clock, dispatch) if dispatch else None
        daemon = Daemon(ctx, http, clock, hub, rescore_every)
        mqtt = _mqtt_link(ctx, clock)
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
