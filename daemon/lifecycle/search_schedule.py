"""Searches outside for each open crux, at even steps through its life.

What is found is stored like any other news, so routing takes it to the screener. The stored calls
are the schedule's only memory: a step is taken once a call has begun in it, however that ended.
"""

from collections import deque
from functools import partial

from cruxd.agents import terms
from cruxd.daemon.config.search import SearchService
from cruxd.daemon.context import Context
from cruxd.daemon.lifecycle.news_search import search_service
from cruxd.state import articles, calls, cruxes
from cruxd.state.calls import Attribution
from cruxd.state.records.benchmark import Crux
from cruxd.state.records.errors import OutsideError, OverBudget
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import DAY, HOUR, MINUTE, Instant, floor_day

_SHORTEST_STEP = 12 * HOUR
_PLAN_HOLDS = 10 * MINUTE
_INDEXING_DELAY = DAY  # a service may learn of a page this long after its date


class SearchSchedule:
    """Each service makes one search at a time, so that a closing run never queues behind many."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._due: dict[str, deque[Crux]] = {}  # by service
        self._planned_until: Instant = 0

    async def tick(self) -> None:
        ctx, now = self._ctx, self._ctx.now()
        services = [each for each in ctx.search_services if each.searches_per_crux]
        if not services or not ctx.roster.judge("resolver"):
            return
        if now >= self._planned_until:
            watched = cruxes.watched(ctx.db)
            self._due = {each.name: self._plan(each, watched) for each in services}
            self._planned_until = now + _PLAN_HOLDS
        for service in services:
            if self._due.get(service.name):
                ctx.jobs.start(Job("search", service.name), partial(self._search_next, service))

    def _plan(self, service: SearchService, watched: list[Crux]) -> deque[Crux]:
        """The cruxes that are due, the longest unsearched first. Missed steps are not made up."""
        now = self._ctx.now()
        tried = calls.last_searches(self._ctx.db, service.name, [crux.id for crux in watched])
        due = (
            crux
            for crux in watched
            if tried.get(crux.id, 0) < _latest_step(crux, service.searches_per_crux, now)
        )
        return deque(sorted(due, key=lambda crux: tried.get(crux.id, crux.sealed_at)))

    async def _search_next(self, service: SearchService) -> None:
        ctx, due = self._ctx, self._due.get(service.name)
        if not due:
            return
        crux = due.popleft()
        stored = cruxes.get(ctx.db, crux.id)
        if stored.status != "open":
            return
        answered = calls.last_searches(ctx.db, service.name, [crux.id], answered=True)
        since = max(floor_day(crux.start), answered.get(crux.id, 0) - _INDEXING_DELAY)
        query = query_for(crux, every_word=service.matches_every_word)
        attribution = Attribution("search", stored.window_id, crux.id)
        try:
            found = await search_service(ctx, service, attribution, query, since, ctx.now())
            articles.keep_found(ctx.db, found)
        except OverBudget:
            pass  # another window may still have the money
        except OutsideError:
            self._due.pop(service.name, None)  # or one outage would use up every crux's step


def _latest_step(crux: Crux, searches: int, now: Instant) -> Instant:
    """Zero before the first step, and after the deadline, when the closing run searches."""
    step = max((crux.deadline - crux.sealed_at) // (searches + 1), _SHORTEST_STEP)
    taken = min((now - crux.sealed_at) // step, searches)
    return crux.sealed_at + taken * step if taken > 0 and now <= crux.deadline else 0


def query_for(crux: Crux, *, every_word: bool = False) -> str:
    """The question without its dates, and any name that only the criteria give."""
    if every_word:
        return terms.short_query(crux.question)
    question = terms.without_dates(crux.question)
    asked = terms.keywords(question)
    runs = terms.names(terms.condition(crux.criteria))
    more = dict.fromkeys(" ".join(run) for run in runs if not set(run) & set(asked))
    return " ".join([question.removeprefix("Will ").rstrip("?"), *more])
