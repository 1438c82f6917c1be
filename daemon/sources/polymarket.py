"""The live market source: discovery, the followed markets' prices, and their closures."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import partial
from typing import Protocol

import structlog
from msgspec.structs import replace

from cruxd.daemon.context import Context
from cruxd.daemon.lifecycle.draw import next_candidates
from cruxd.daemon.lifecycle.eligibility import earliest_end
from cruxd.daemon.runtime.jobs import record_failure
from cruxd.daemon.runtime.loops import Loop
from cruxd.daemon.sources.backfill import Backfill
from cruxd.daemon.sources.recount import Recount
from cruxd.state import markets, meta, prices, schedule, windows
from cruxd.state.records.backoff import Backoff
from cruxd.state.records.benchmark import Window
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import DAY, HOUR, MINUTE, format_time
from cruxd.state.records.world import Bar, Market, Quote
from cruxd.streams.http import Http
from cruxd.streams.polymarket.gamma import Gamma
from cruxd.streams.polymarket.history import History
from cruxd.streams.polymarket.stream import PriceStream, StreamHealth

log = structlog.get_logger()

DISCOVERY = Job("gamma", "discovery")
_CLOSURES = Job("gamma", "closures")
_OUTCOMES = Job("gamma", "outcomes")
_RETRY = Backoff(10, 30 * MINUTE)
_PARTLY_LISTED = "partly_listed_at"
_BATCH = 2000
_DISPUTES_LAST = 30 * DAY


class Prices(Protocol):
    """A PriceStream of our own, or what collectors tell of theirs."""

    async def run(self) -> None: ...
    def follow(self, markets: Iterable[Market]) -> None: ...
    def take_bars(self) -> list[Bar]: ...
    def take_quotes(self) -> list[Quote]: ...
    def take_resolved(self) -> list[str]: ...
    async def caught_up(self) -> None: ...
    async def check_quiet(self) -> None: ...
    def health(self) -> StreamHealth: ...


class Polymarket:
    def __init__(self, ctx: Context, http: Http, stream: Prices | None = None) -> None:
        settings = ctx.config.polymarket
        self._ctx = ctx
        self.gamma = Gamma(http, settings, ctx.now)
        self.stream: Prices = stream or PriceStream(http, settings, ctx.now)
        self.history = History(http, settings, ctx.now)
        self._backfill = Backfill(ctx, self.history)
        self._recount = Recount(ctx, self.history, self.rewind)
        self._in_windows: set[str] = set()
        self._candidates: set[str] = set()
        self._followed: set[str] | None = None
        # Taken from the stream but not yet stored, which matters when the disk is full.
        self._bars: list[Bar] = []
        self._quotes: dict[str, Quote] = {}
        # The cause of a failure may be what the operator restarted us to mend.
        schedule.hasten_kinds(ctx.db, "gamma", "history", "recount", "draw")

    def loops(self) -> list[Loop]:
        return [
            Loop("catalogue", self._keep_catalogue),
            Loop("recording", self._record),
            Loop("quiet_books", self.stream.check_quiet, 5),
            Loop("backfill", self._backfill.tick, 5),
            Loop("recount", self._recount.tick, 10),
        ]

    def obstacle(self) -> str | None:
        db = self._ctx.db
        listed_at = schedule.get(db, DISCOVERY).succeeded_at, meta.get(db, _PARTLY_LISTED)
        if any((at or 0) >= self._listings_expire() for at in listed_at):
            return None
        return "Gamma has not listed the markets yet"

    def blind_markets(self) -> list[str]:
        """The markets of unfinished windows that the stream does not see just now."""
        return sorted(self._in_windows.intersection(self.stream.health().unseen))

    def stream_error(self) -> str | None:
        """What is wrong with the stream, which markets that leaves blind, and the cure."""
        cause = self.stream.health().last_error
        if not (blind := self.blind_markets()):
            return cause
        named = "id " + ", ".join(blind[:5]) + (f" and {len(blind) - 5} more" if blind[5:] else "")
        return (
            f"{cause or 'it sends no prices'} (blind markets: {named}); backfill makes up for it, "
            "but if it lasts, run `cruxd doctor` and restart whatever holds the socket"
        )

    def catalogue(self) -> Iterator[Market]:
        return markets.listed_since(self._ctx.db, self._listings_expire())

    async def prepare(self, market: Market) -> Market:
        found = await self.gamma.lookup([market.id])
        if not found:
            return replace(market, tradable=False)
        # A look-up need not carry the tags and the event that the listing did.
        tags = tuple(dict.fromkeys((*market.tags, *found[0].tags)))
        fresh = replace(found[0], tags=tags, event_id=market.event_id, slugs=market.slugs)
        self._save([fresh])
        if fresh.tradable:
            await self._backfill.recent(fresh)
        return fresh

    def flush(self) -> None:
        self._bars += self.stream.take_bars()
        self._quotes |= {quote.market_id: quote for quote in self.stream.take_quotes()}
        if self._bars or self._quotes:
            with self._ctx.db.transaction():
                prices.save_bars(self._ctx.db, self._bars)
                prices.save_quotes(self._ctx.db, self._quotes.values())
            # A blind bar that comes late takes back an hour that the backfill may have passed.
            ended_by = self._ctx.now() - HOUR - MINUTE
            if any(bar.source == "blind" and bar.hour < ended_by for bar in self._bars):
                self._backfill.rewind()
            self._bars, self._quotes = [], {}

    def rewind(self) -> None:
        """Some hours that passed for seen have been taken back."""
        self._backfill.rewind()

    def has_told_all(self, window: Window) -> bool:
        db = self._ctx.db
        rules = window.rules
        final_at = rules.final_at(window.end)
        # Gamma may have dropped the market altogether; it is enough that Gamma answered.
        closures, now = schedule.get(db, _CLOSURES), self._ctx.now()
        given_up = now >= rules.given_up_at(window.end) and closures.has_failed_for(DAY, now)
        if (closures.succeeded_at or 0) < final_at and not given_up:
            return False
        return self._recount.has_tried_enough(window) and self._backfill.has_tried_enough(window)

    def _listings_expire(self) -> int:
        return self._ctx.now() - DAY - self._ctx.config.polymarket.discovery_minutes * MINUTE

    async def _record(self) -> None:
        db = self._ctx.db
        self.flush()
        self._in_windows = set(windows.unfinished_markets(db))
        wanted = self._candidates | self._in_windows
        if wanted != self._followed:
            self.stream.follow(markets.get(db, wanted))
            prices.keep_quotes(db, wanted)
            self._followed = wanted

    async def _keep_catalogue(self) -> None:
        ctx = self._ctx
        if self.stream.take_resolved():
            schedule.hasten(ctx.db, _CLOSURES)
        discovery = ctx.config.polymarket.discovery_minutes * MINUTE
        for job, work, every in (
            (DISCOVERY, self._discover, discovery),
            (_CLOSURES, self._check_closures, discovery // 12),
            (_OUTCOMES, self._check_outcomes, DAY),
        ):
            if schedule.is_due(ctx.db, job, ctx.now()):
                # Under a name of its own, since a job that ends loses its row in the schedule.
                ctx.jobs.start(
                    Job.parse(f"gamma_{job.subject}"), partial(self._periodic, job, work, every)
                )

    async def _periodic(self, job: Job, work: Callable[[], Awaitable[None]], every: int) -> None:
        ctx = self._ctx
        began = ctx.now()
        try:
            await work()
        except OutsideError as error:
            retry_at = record_failure(ctx.db, job, error, _RETRY, ctx.now())
            log.warning("gamma_failed", error=str(error), retry=format_time(retry_at))
        else:
            schedule.succeeded(ctx.db, job, began, began + every)

    async def _discover(self) -> None:
        ctx, settings = self._ctx, self._ctx.config.windows
        ends_after = earliest_end(ctx.now(), settings)
        before = schedule.get(ctx.db, DISCOVERY)
        listed: set[str] = set()
        try:
            async for page in self.gamma.sweep(settings.min_volume, ends_after):
                self._save(page)
                markets.mark_listed(ctx.db, ids := [market.id for market in page])
                listed.update(ids)
        except OutsideError as error:
            if not listed:
                raise
            if before.failures:  # it was no passing fault, so the draw makes do with these
                meta.put(ctx.db, _PARTLY_LISTED, ctx.now())
            cause = f"the sweep is partial, with {len(listed):,} markets to draw from: {error}"
            raise OutsideError(cause, status=error.status, retry_after=error.retry_after) from None
        else:
            gone = [each for each in markets.listed_ids(ctx.db) if each not in listed]
            for first in range(0, len(gone), _BATCH):
                markets.mark_unlisted(
                    ctx.db, gone[first : first + _BATCH], before.succeeded_at or 0
                )
                await asyncio.sleep(0)
        finally:  # a sweep that broke off still leaves markets to follow
            self._candidates = {m.id for m in await next_candidates(ctx, self.catalogue())}
        log.info("markets_discovered", listed=len(listed), candidates=len(self._candidates))

    async def _check_closures(self) -> None:
        await self._look_up(windows.unfinished_markets(self._ctx.db))

    async def _check_outcomes(self) -> None:
        await self._look_up(
            markets.awaiting_outcome(self._ctx.db, self._ctx.now() - _DISPUTES_LAST)
        )

    async def _look_up(self, ids: list[str]) -> None:
        if ids:
            self._save(await self.gamma.lookup(ids))

    def _save(self, found: list[Market]) -> None:
        db = self._ctx.db
        for market in markets.save(db, markets.changed(db, found), self._ctx.now()):
            if market.closed_at is None:
                log.warning("market_reopened", market=market.id)
            else:
                log.info("market_closed", market=market.id, outcome=market.outcome)
