"""The daily draw, and the opening of a window on each market that it picks.

Markets are taken in a seeded order until enough have passed every check. That is a random draw
from the eligible, and yet only a few need the costly checks: price history and news.
"""

import asyncio
import secrets
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import TypeAlias

import msgspec
import structlog

from cruxd.daemon.context import Context, MarketSource
from cruxd.daemon.lifecycle import categorical, eligibility, quota, selection, study
from cruxd.daemon.lifecycle.eligibility import Holds
from cruxd.daemon.lifecycle.news_search import relevant_articles
from cruxd.daemon.lifecycle.probes import check_generators
from cruxd.results.window_scores import rescore
from cruxd.state import choices, cruxes, draws, markets, meta, prices, spending, windows
from cruxd.state.models import Registration
from cruxd.state.records.backoff import Backoff
from cruxd.state.records.benchmark import Alternative, Board, Window
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.jobs import Job
from cruxd.state.records.rules import ScoringSettings
from cruxd.state.records.times import (
    DAY,
    HOUR,
    MINUTE,
    Instant,
    floor_day,
    floor_hour,
    format_day,
    format_time,
)
from cruxd.state.records.world import Article, Market

log = structlog.get_logger()

Candidate: TypeAlias = Sequence[Market]  # one market, or the alternatives of one event

_RETRY = Backoff(MINUTE, HOUR)
_FAILURES_TO_PAUSE = 5  # with so many in a row it is the service, not the market
_AT_A_TIME = 200  # markets between turns of the event loop
_SPARE_CANDIDATES = 3  # for each window, since some will fail the costly checks


class _Scan(msgspec.Struct):
    """Its markets are abridged, and are read again when they are tried."""

    rejections: dict[str, str]
    passed: list[Market]  # in the draw's order
    alternatives: list[Market]
    running: int  # windows on one market, which hold their stories
    unmatched: list[str]


class Draw:
    def __init__(
        self, ctx: Context, source: MarketSource, obstacle: Callable[[], str | None] = lambda: None
    ) -> None:
        """`obstacle` says why no window may open just now."""
        self._ctx = ctx
        self._source = source
        self._obstacle: Callable[[], str | None] = lambda: study.obstacle(ctx) or obstacle()
        self._waiting_for: str | None = None
        self._interrupted = False  # by an obstacle, so that this draw must be taken up again
        self._lowered: int | None = None  # this draw's quota, if markets are scarce

    async def tick(self) -> None:
        day = floor_day(self._ctx.now())
        if draws.is_finished(self._ctx.db, day):
            return
        obstacle = self._obstacle()
        if obstacle and obstacle != self._waiting_for:
            log.info("draw_waiting", reason=obstacle)
        self._waiting_for = obstacle
        if not obstacle:
            self._ctx.jobs.start(Job("draw"), lambda: self._draw(day), _RETRY)

    async def _draw(self, day: Instant) -> None:
        """Open the day's windows. A draw cut short goes on where it was, on the same day only."""
        ctx = self._ctx
        self._interrupted = False
        await check_generators(ctx)
        if self._obstacle():
            return
        seed = draws.begin(ctx.db, day, _seed_for(ctx, day), ctx.now())
        scan = await _scan(ctx, self._source.catalogue(), ctx.now(), seed)
        if scan.unmatched:
            log.warning("choice_unmatched", entries=scan.unmatched)
        self._lowered = quota.lowered(
            ctx.config.windows, day, scan.running, scan.passed, meta.mode(ctx.db)
        )
        # Events go first, or their own markets' windows would nearly always hold them.
        event_results, event_failure = await self._fill(_events(ctx, scan.alternatives, seed), day)
        market_results, failure = await self._fill(([market] for market in scan.passed), day)
        results = scan.rejections | event_results | market_results
        opened = windows.started_since(ctx.db, day)
        results |= {window.market_id: "opened" for window in opened}
        unsaved = iter(results.items())
        while batch := list(islice(unsaved, 10 * _AT_A_TIME)):
            draws.save_results(ctx.db, day, batch)
            await asyncio.sleep(0)
        if (failure := failure or event_failure) or self._interrupted:
            draws.record(ctx.db, day, results, finished=None)
            if failure:
                raise failure
            return
        draws.record(ctx.db, day, results, finished=ctx.now())
        if "budget" in results.values():
            log.warning("budget_spent", day=format_day(day))
        log.info("draw_finished", day=format_day(day), markets=len(results), opened=len(opened))

    async def _fill(
        self, candidates: Iterable[Candidate], day: Instant
    ) -> tuple[dict[str, str], OutsideError | None]:
        """Each candidate's result, and any failure that left the day's quota unfilled."""
        holds = Holds(windows.unfinished(self._ctx.db), self._ctx.now())
        results: dict[str, str] = {}
        failure, failures_in_a_row = None, 0
        full = False
        for count, candidate in enumerate(candidates):
            if count % _AT_A_TIME == 0:
                await asyncio.sleep(0)
                full = full or self._is_full(candidate, day)
            if full or failures_in_a_row >= _FAILURES_TO_PAUSE:
                result = "not_drawn"
            elif not (result := holds.rejection(candidate[0]) or ""):
                try:
                    result, failures_in_a_row = await self._try(candidate, day), 0
                except OutsideError as error:
                    result, failure = "unreachable", error
                    failures_in_a_row += 1
                if result == "opened":
                    holds.add(candidate[0])
                full = self._is_full(candidate, day)
            results[candidate[0].id] = result
        return results, None if full else failure

    def _is_full(self, candidate: Candidate, day: Instant) -> bool:
        """Whether the day has room for no more candidates of this kind."""
        ctx, is_event = self._ctx, len(candidate) > 1
        if floor_day(ctx.now()) != day or self._interrupted:
            return True
        settings = ctx.config.windows
        limit = settings.categorical_per_day if is_event else self._lowered or settings.per_day
        alike = [w for w in windows.started_since(ctx.db, day) if bool(w.alternatives) == is_event]
        return limit != "all" and len(alike) >= limit

    async def _try(self, candidate: Candidate, day: Instant) -> str:
        ctx, settings = self._ctx, self._ctx.config.windows
        if not ctx.budget.can_open():
            return "budget"
        stored = markets.get(ctx.db, (market.id for market in candidate))
        # Our own archive costs no request, so it is asked before Polymarket. A search costs more.
        relevant = None if ctx.search_services else await self._brief(stored)
        if relevant is not None and self._are_too_few(relevant):
            return "few_articles"
        candidate = [await self._source.prepare(market) for market in stored]
        if rejection := self._fresh_rejection(candidate):
            return rejection
        if relevant is None or _subject(candidate) != _subject(stored):
            relevant = await self._brief(candidate)
            if self._are_too_few(relevant):
                return "few_articles"
        market, alternatives = (
            categorical.as_one(candidate) if len(candidate) > 1 else (candidate[0], ())
        )
        self._interrupted = bool(self._obstacle())
        if floor_day(start := ctx.now()) != day or self._interrupted:
            return "not_drawn"
        assert market.end is not None
        end = eligibility.window_end(start, market.end, settings)
        choice = selection.choice_of(settings, spread=bool(self._lowered and not alternatives))
        with ctx.db.transaction():
            window = open_window(
                ctx, market, start, end, relevant, ctx.config.scoring, alternatives
            )
            choices.record(ctx.db, window.id, choice, ctx.now())
        return "opened"

    async def _brief(self, candidate: Candidate) -> list[Article]:
        ctx = self._ctx
        if not (ctx.roster.has_generator or ctx.config.forecasters()):
            return []
        return await relevant_articles(ctx, *_subject(candidate))

    def _are_too_few(self, relevant: Sequence[Article]) -> bool:
        ctx = self._ctx
        return ctx.roster.has_generator and len(relevant) < ctx.config.windows.min_articles

    def _fresh_rejection(self, candidate: Candidate) -> str | None:
        """The rules again, on markets and prices that have just been fetched."""
        ctx, now = self._ctx, self._ctx.now()
        settings = ctx.config.windows
        rules = categorical.alternative_rules(settings) if len(candidate) > 1 else settings
        hours = ctx.config.scoring.first_hour(now), floor_hour(now)
        latest = []
        for market in candidate:
            recent = prices.series(ctx.db, market.id, *hours)
            rejection = eligibility.market_rejection(market, now, rules)
            if rejection := rejection or eligibility.history_rejection(recent, rules):
                return rejection
            latest += recent.prices[-1:]
        return categorical.prices_rejection(latest, settings) if len(candidate) > 1 else None


def open_window(
    ctx: Context,
    market: Market,
    start: Instant,
    end: Instant,
    relevant: Sequence[Article],
    scoring: ScoringSettings,
    alternatives: tuple[Alternative, ...] = (),
    *,
    whole_brief: bool = False,
) -> Window:
    """Store a window with its frozen text and brief, each generator's cruxes, and its budget."""
    db, now = ctx.db, ctx.now()
    brief = relevant if whole_brief else relevant[: ctx.config.windows.brief_articles]
    window = Window(
        market_id=market.id,
        start=start,
        end=end,
        question=market.question,
        description=market.description,
        planned_end=market.end,
        event_id=market.event_id,
        settings=msgspec.structs.asdict(scoring.in_mode(meta.mode(db))),
        alternatives=alternatives,
    )
    with db.transaction():
        window = windows.add(db, window, brief, now)
        for generator in ctx.roster.generators.values():
            if board := _board(window, generator):
                cruxes.add_samples(db, window.id, generator, board)
        spending.reserve(db, window.id, ctx.budget.estimate().for_cruxes)
        for add_rows in ctx.at_opening:
            add_rows(ctx, window)
        rescore(db, window, now)
    log.info(
        "window_opened",
        market=market.id,
        window=window.id,
        question=market.question,
        end=format_time(end),
        brief=len(brief),
    )
    return window


def _board(window: Window, generator: Registration) -> Board | None:
    """The board for a generator's crux. Entrants may use tools, so they have their own."""
    if generator.identity.provider == "http":
        return None if window.alternatives else "open"
    return "categorical" if window.alternatives else "closed"


def _subject(candidate: Candidate) -> tuple[str, str]:
    """The question and the description by which its news is found."""
    first = min(candidate, key=lambda market: market.question)
    return " ".join(market.question for market in candidate), first.description


def _events(ctx: Context, alternatives: list[Market], seed: str) -> list[Candidate]:
    found = {event[0]: event for event in categorical.events(alternatives, ctx.config.windows)}
    return [found[first] for first in eligibility.in_draw_order(found, seed)]


async def next_candidates(ctx: Context, catalogue: Iterable[Market]) -> list[Market]:
    """The markets at the head of the coming draw, which are worth following beforehand."""
    day = floor_day(ctx.now())
    if draws.is_finished(ctx.db, day):
        day += DAY
    ordered = (await _scan(ctx, catalogue, max(day, ctx.now()), _seed_for(ctx, day))).passed
    limit = ctx.config.windows.per_day
    return ordered if limit == "all" else ordered[: limit * _SPARE_CANDIDATES]


async def _scan(ctx: Context, catalogue: Iterable[Market], at: Instant, seed: str) -> _Scan:
    """Apply the rules that need nothing but the catalogue, which is too large to keep whole."""
    settings, holds = ctx.config.windows, Holds(windows.unfinished(ctx.db), at)
    rejections, passed, alternatives = {}, [], []
    unmatched = selection.Unmatched(settings)
    for count, market in enumerate(catalogue, start=1):
        unmatched.see(market)
        rejection = eligibility.market_rejection(market, at, settings)
        if rejection := rejection or holds.rejection(market):
            rejections[market.id] = rejection
        else:
            passed.append(Market(id=market.id, question=market.question, event_id=market.event_id))
        if settings.categorical_per_day and categorical.is_alternative(market, at, settings):
            alternatives.append(msgspec.structs.replace(market, description=""))
        if count % _AT_A_TIME == 0:
            await asyncio.sleep(0)
    ordered = await asyncio.to_thread(eligibility.in_draw_order, passed, seed)
    running = sum(not window.alternatives for window in holds.running)
    return _Scan(rejections, ordered, alternatives, running, unmatched.left())


def _seed_for(ctx: Context, day: Instant) -> str:
    origin: object = ctx.config.windows.seed
    if origin is None and meta.mode(ctx.db) == "live":
        if meta.get(ctx.db, "seed") is None:
            meta.put(ctx.db, "seed", secrets.token_hex(16))
        origin = meta.get(ctx.db, "seed")
    return eligibility.day_seed(origin, day)
