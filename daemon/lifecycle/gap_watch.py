"""Finds the gaps of unclosed cruxes as they arise, and has them searched while the news is fresh.

A gap that cannot be searched is stored as a failure of the crux's `gap` job, which is what
`status`, the metrics and the alerts tell the operator of.
"""

import asyncio

from cruxd.daemon.context import Context
from cruxd.daemon.lifecycle import outages
from cruxd.daemon.lifecycle.news_search import outside_answers
from cruxd.state import coverage, cruxes, gaps, schedule, verdicts, windows
from cruxd.state.calls import Attribution
from cruxd.state.cruxes import StoredCrux
from cruxd.state.records.errors import OutsideError, OverBudget
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import DAY, HOUR, Instant, floor_day

_OPEN_FOR = 3 * HOUR  # most failures end sooner, and leave no hole
_SEARCH_EVERY = 3 * DAY  # for each crux, or a flaky feed would spend its window's budget


class GapWatch:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._due_at: Instant = 0
        self._reviewed: dict[int, object] = {}  # by crux, what its gaps were last found from

    async def tick(self) -> None:
        if self._ctx.now() >= self._due_at:
            self._ctx.jobs.start(Job("search", "gaps"), self._watch)

    async def _watch(self) -> None:
        ctx, db, now = self._ctx, self._ctx.db, self._ctx.now()
        self._due_at = now + HOUR
        unfinished = windows.unfinished(db)
        since = min((window.start for window in unfinished), default=now)
        holes = [h for h in coverage.holes(db, since, now) if h.until or now - h.since >= _OPEN_FOR]
        reviewed, self._reviewed, exposed = self._reviewed, {}, []
        for window in unfinished if holes or reviewed or schedule.of_kinds(db, "gap") else ():
            # What the sources carry changes too, so a judgement holds for a day at most.
            ids = tuple(h.id for h in holes if (h.until or now) > window.start)
            facts = (ids, floor_day(now)) if ids else None
            for crux_id in [crux.id for crux in cruxes.of_window(db, window.id)]:
                await asyncio.sleep(0)
                if not self._is_watched(crux := cruxes.get(db, crux_id)):
                    continue
                if facts != reviewed.get(crux_id) or (not facts and gaps.of_crux(db, crux_id)):
                    outages.review(db, window, crux.anonymous(), ctx.now(), _OPEN_FOR)
                if facts:
                    self._reviewed[crux_id] = facts
                if self._report(crux, answering=bool(ctx.search_services), searched=False):
                    exposed.append(crux)
        await self._search(exposed)

    def _is_watched(self, crux: StoredCrux) -> bool:
        """From its closing run on, that run looks after its gaps."""
        if not crux.usable or crux.recorded or crux.closed_at is not None:
            return False
        rules = windows.get(self._ctx.db, crux.window_id).rules
        return self._ctx.now() < crux.anonymous().deadline + rules.closing_hours * HOUR

    async def _search(self, exposed: list[StoredCrux]) -> None:
        ctx, answering = self._ctx, True
        for crux in exposed if ctx.search_services else ():
            if ctx.now() < gaps.last_search(ctx.db, crux.id) + _SEARCH_EVERY:
                continue
            attribution = Attribution("resolve", crux.window_id, crux.id)
            periods = [(gap.since, gap.until) for gap in gaps.of_crux(ctx.db, crux.id)]
            answered = answering
            try:
                if answering:
                    await outages.search_gaps(ctx, crux.anonymous(), periods, attribution)
            except OutsideError as error:
                answered = False
                answering = isinstance(error, OverBudget) or await outside_answers(
                    ctx, attribution, periods[0][0], ctx.now()
                )
            if self._is_watched(crux := cruxes.get(ctx.db, crux.id)):
                self._report(crux, answering=answered, searched=True)

    def _report(self, crux: StoredCrux, *, answering: bool, searched: bool) -> bool:
        """Store whether the crux is at risk, and return whether it has a gap left to search."""
        ctx, db, job = self._ctx, self._ctx.db, Job("gap", crux.id)
        standing = verdicts.in_force(db, crux.id)
        until = outages.event_time(standing.verdict if standing else None) or ctx.now()
        left = [
            gap
            for gap in gaps.of_crux(db, crux.id)
            if gap.since < until and gaps.unsearched(db, crux.id, [(gap.since, gap.until)])
        ]
        if left and not answering:
            names = ", ".join(sorted({name for gap in left for name in gap.sources}))
            error = f"news is missing from {names}, so windows will be void; {outages.cure(ctx)}"
            schedule.failed(db, job, ctx.now(), 0, error)
        elif searched or not left:
            schedule.forget(db, job)
        return bool(left)
