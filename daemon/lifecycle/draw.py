"""The daily draw.

Markets are taken in a seeded order until enough have passed every check. That is a random draw
from the eligible, and yet only a few need the costly checks: price history and news.
"""

import asyncio
import hashlib
import secrets
from collections.abc import Callable, Iterable

import structlog

from cruxd.daemon.context import Context, MarketSource
from cruxd.daemon.jobs import Backoff
from cruxd.daemon.lifecycle import eligibility
from cruxd.daemon.lifecycle.eligibility import Holds
from cruxd.daemon.lifecycle.opening import open_window
from cruxd.daemon.research import relevant_articles
from cruxd.state import draws, meta, prices, windows
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import DAY, HOUR, MINUTE, Instant, floor_day, floor_hour, format_day
from cruxd.state.records.world import Market

log = structlog.get_logger()

_RETRY = Backoff(MINUTE, HOUR)
_FAILURES_TO_PAUSE = 5  # with so many in a row it is the service, not the market
_SPARE_CANDIDATES = 3  # for each window, since some will fail the costly checks


class Draw:
    def __init__(
        self, ctx: Context, source: MarketSource, obstacle: Callable[[], str | None] = lambda: None
    ) -> None:
        """`obstacle` says why no window may open just now."""
        self._ctx = ctx
        self._source = source
        self._obstacle = obstacle
        self.waiting_for: str | None = None

    async def tick(self) -> None:
        day = floor_day(self._ctx.now())
        if draws.is_finished(self._ctx.db, day):
            return
        obstacle = self._obstacle()
        if obstacle and obstacle != self.waiting_for:
            log.warning("draw_waiting", reason=obstacle)
        self.waiting_for = obstacle
        if not obstacle:
            self._ctx.jobs.start("draw", lambda: self._draw(day), _RETRY)

    async def _draw(self, day: Instant) -> None:
        """A draw cut short by a stop or an outage goes on where it was, on the same day only."""
        ctx = self._ctx
        seed = draws.begin(ctx.db, day, _seed_for(ctx, day), ctx.now())
        results = await _cheap_results(ctx, catalogue := self._source.catalogue(), ctx.now())
        passed = [market for market in catalogue if market.id not in results]
        results |= {window.market_id: "opened" for window in windows.started_since(ctx.db, day)}
        holds = Holds(windows.unfinished(ctx.db), ctx.now())
        failure, failures_in_a_row = None, 0
        for market in eligibility.in_draw_order(passed, seed):
            if market.id in results:
                continue
            if self._is_full(day) or failures_in_a_row >= _FAILURES_TO_PAUSE:
                results[market.id] = "not_drawn"
                continue
            try:
                results[market.id] = holds.rejection(market) or await self._try(market, day)
                failures_in_a_row = 0
            except OutsideError as error:
                results[market.id] = "unreachable"
                failure, failures_in_a_row = error, failures_in_a_row + 1
            if results[market.id] == "opened":
                holds.add(market)
        if failure and not self._is_full(day):
            draws.record(ctx.db, day, results, finished=None)
            raise failure
        draws.record(ctx.db, day, results, finished=ctx.now())
        if "budget" in results.values():
            log.warning("budget_spent", day=format_day(day))
        opened = list(results.values()).count("opened")
        log.info("draw_finished", day=format_day(day), markets=len(results), opened=opened)

    def _is_full(self, day: Instant) -> bool:
        ctx = self._ctx
        limit = ctx.config.windows.per_day
        if floor_day(ctx.now()) != day:
            return True
        return limit != "all" and len(windows.started_since(ctx.db, day)) >= limit

    async def _try(self, market: Market, day: Instant) -> str:
        ctx = self._ctx
        settings, scoring = ctx.config.windows, ctx.config.scoring
        if not ctx.budget.can_open():
            return "budget"
        market = await self._source.prepare(market)
        now = ctx.now()
        recent = prices.series(ctx.db, market.id, scoring.first_hour(now), floor_hour(now))
        rejection = eligibility.market_rejection(market, now, settings)
        if rejection := rejection or eligibility.history_rejection(recent, settings):
            return rejection
        relevant = []
        if ctx.roster.generators:
            relevant = await relevant_articles(ctx, market.question, market.description)
            if len(relevant) < settings.min_articles:
                return "few_articles"
        if floor_day(start := ctx.now()) != day or self._obstacle():
            return "not_drawn"
        assert market.end is not None
        end = eligibility.window_end(start, market.end, settings)
        open_window(ctx, market, start, end, relevant, scoring)
        return "opened"


async def next_candidates(ctx: Context, catalogue: list[Market]) -> list[Market]:
    """The markets at the head of the coming draw, which are worth following beforehand."""
    day = floor_day(ctx.now())
    if draws.is_finished(ctx.db, day):
        day += DAY
    rejected = await _cheap_results(ctx, catalogue, max(day, ctx.now()))
    passed = (market for market in catalogue if market.id not in rejected)
    ordered = eligibility.in_draw_order(passed, _seed_for(ctx, day))
    limit = ctx.config.windows.per_day
    return ordered if limit == "all" else ordered[: limit * _SPARE_CANDIDATES]


async def _cheap_results(ctx: Context, catalogue: Iterable[Market], at: Instant) -> dict[str, str]:
    """The rejections that need nothing but the catalogue."""
    holds = Holds(windows.unfinished(ctx.db), at)
    rejections = {}
    for count, market in enumerate(catalogue, start=1):
        rejection = eligibility.market_rejection(market, at, ctx.config.windows)
        if rejection := rejection or holds.rejection(market):
            rejections[market.id] = rejection
        if count % 500 == 0:
            await asyncio.sleep(0)
    return rejections


def _seed_for(ctx: Context, day: Instant) -> str:
    origin: object = ctx.config.windows.seed
    if origin is None and meta.mode(ctx.db) == "live":
        if meta.get(ctx.db, "seed") is None:
            meta.put(ctx.db, "seed", secrets.token_hex(16))
        origin = meta.get(ctx.db, "seed")
    return hashlib.sha256(f"{origin or 0}/{format_day(day)}".encode()).hexdigest()[:16]
