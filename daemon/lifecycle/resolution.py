"""Resolves cruxes as the news arrives. Any verdict, from any stage, comes into force by `rule`."""

from collections.abc import Awaitable, Callable
from functools import partial

import structlog

from cruxd.agents.replies import UnusableReply
from cruxd.agents.resolver import resolve
from cruxd.agents.screener import screen
from cruxd.daemon.context import Context
from cruxd.daemon.lifecycle.news_search import Searches, with_text
from cruxd.daemon.lifecycle.routing import Routing
from cruxd.results.window_scores import rescore
from cruxd.state import cruxes, schedule, verdicts, windows
from cruxd.state.calls import Attribution
from cruxd.state.cruxes import StoredCrux
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Verdict
from cruxd.state.records.errors import OverBudget
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import Instant, format_time
from cruxd.state.records.world import Article
from cruxd.state.verdicts import Stage

log = structlog.get_logger()

# A judge that keeps giving useless answers is paid for each, so optional work is given up.
UNUSABLE_TRIES = 3


class CruxResolution:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._routing = Routing(ctx.db, ctx.embedder, ctx.config.routing, ctx.now)

    async def tick(self) -> bool:
        ctx = self._ctx
        if not ctx.roster.judge("resolver"):
            return False
        more = await self._routing.tick()
        for anonymous, shown in self._routing.due():
            self._start(Job("screen", anonymous.id), self._screen, shown)
        for anonymous, leads in self._routing.promising():
            self._start(Job("resolve", anonymous.id), self._resolve, leads)
        return more

    def _start(self, job: Job, work: Callable[..., Awaitable[None]], news: list[Article]) -> None:
        crux = cruxes.get(self._ctx.db, int(job.subject))
        self._ctx.jobs.start(job, partial(work, crux, news), fields=crux.log_fields())

    async def _screen(self, crux: StoredCrux, shown: list[Article]) -> None:
        ctx = self._ctx
        attribution = Attribution("screen", crux.window_id, crux.id)
        try:
            with ctx.model(ctx.roster.judge("screener") or "", attribution) as model:
                promising = await screen(model, crux.anonymous(), shown)
        except (UnusableReply, OverBudget) as error:
            self._give_up_or_raise(Job("screen", crux.id), error, crux)
            promising = []
        self._routing.screened(crux.anonymous(), shown, promising)

    async def _resolve(self, crux: StoredCrux, leads: list[Article]) -> None:
        ctx = self._ctx
        resolver = ctx.roster.judge("resolver") or ""
        attribution = Attribution("resolve", crux.window_id, crux.id)
        try:
            with ctx.model(resolver, attribution) as model:
                verdict = await resolve(
                    model,
                    crux.anonymous(),
                    Searches(ctx, attribution),
                    now=ctx.now(),
                    closing=False,
                    leads=await with_text(ctx, leads),
                    max_searches=ctx.config.resolver.max_searches,
                )
        except (UnusableReply, OverBudget) as error:
            self._give_up_or_raise(Job("resolve", crux.id), error, crux)
            verdict = None
        with ctx.db.transaction():
            self._routing.examined(crux.anonymous(), leads)
            if verdict and cruxes.get(ctx.db, crux.id).status == "open":
                rule(ctx.db, crux, verdict, "interim", resolver, ctx.now())

    def _give_up_or_raise(self, job: Job, error: Exception, crux: StoredCrux) -> None:
        """Raise, or drop the leads, which only delays a verdict: the closing run searches all."""
        if isinstance(error, UnusableReply) and not is_last_try(self._ctx.db, job):
            raise error
        log.warning("leads_dropped", **crux.log_fields(), error=str(error))


def is_last_try(db: Database, job: Job) -> bool:
    return schedule.get(db, job).failures + 1 >= UNUSABLE_TRIES


def rule(
    db: Database, crux: StoredCrux, verdict: Verdict, stage: Stage, author: str, now: Instant
) -> None:
    """Put a verdict in force, and score it. For a final window, the caller then ranks again."""
    before = verdicts.in_force(db, crux.id)
    with db.transaction():
        status = verdicts.add(db, crux.id, verdict, stage, author, now)
        if stage != "interim":
            cruxes.close(db, crux.id, now)
            for job in Job("close", crux.id), Job("gap", crux.id):  # a correction ends the retries
                schedule.forget(db, job)
        score = rescore(db, windows.get(db, crux.window_id), now)[crux.id]
    if before and agree(before.verdict, verdict):
        return
    about = {
        **crux.log_fields(),
        "status": status,
        "resolution": verdict.resolution,
        "resolved_at": verdict.resolved_at and format_time(verdict.resolved_at),
        "failure": verdict.failure,
        "kl": round(score.kl, 6),
        "stage": stage,
        "author": author,
    }
    if before:
        log.info("verdict_superseded", **about)
    else:
        log.info("crux_resolved", **about)


def agree(one: Verdict, other: Verdict) -> bool:
    return (one.resolution, one.resolved_at) == (other.resolution, other.resolved_at)
