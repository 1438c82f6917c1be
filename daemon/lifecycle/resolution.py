"""Resolves cruxes as the news arrives. Any verdict, from any stage, comes into force by `rule`."""

from functools import partial

import structlog

from cruxd.agents.replies import UnusableReply
from cruxd.agents.resolver import resolve
from cruxd.agents.screener import screen
from cruxd.daemon.context import Context
from cruxd.daemon.lifecycle.news_search import Searches, with_text
from cruxd.daemon.lifecycle.page_readings import CruxPages
from cruxd.daemon.lifecycle.routing import Batch, Routing
from cruxd.results.window_scores import rescore
from cruxd.state import cruxes, schedule, verdicts, windows
from cruxd.state.calls import Attribution
from cruxd.state.cruxes import StoredCrux
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Verdict
from cruxd.state.records.errors import OutsideError, OverBudget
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
        for batch in self._routing.due():
            fields = cruxes.get(ctx.db, batch.due[0].id).log_fields()
            ctx.jobs.start(_screening(batch), partial(self._screen, batch), fields=fields)
        for anonymous, leads in self._routing.promising():
            crux = cruxes.get(ctx.db, anonymous.id)
            work = partial(self._resolve, crux, leads)
            ctx.jobs.start(Job("resolve", crux.id), work, fields=crux.log_fields())
        return more

    async def _screen(self, batch: Batch) -> None:
        """If a shared call is refused, each crux is tried alone: one's words may be the cause."""
        parts = [batch]
        refused = await self._refusals(parts)
        if refused and len(batch.cruxes) > 1 and not isinstance(refused[0][1], OverBudget):
            parts = batch.apart()
            refused = await self._refusals(parts)
        if len(refused) == len(parts):
            error = refused[0][1]
            if not (isinstance(error, OverBudget) or is_last_try(self._ctx.db, _screening(batch))):
                raise error
        for part, error in refused:
            for own in part.apart():
                _log_dropped(cruxes.get(self._ctx.db, own.cruxes[0].id), error)
            self._routing.screened(part, {})
        for crux_id in batch.group[1:]:  # an older release kept a job for each crux
            schedule.forget(self._ctx.db, Job("screen", crux_id))

    async def _refusals(self, batches: list[Batch]) -> list[tuple[Batch, OutsideError]]:
        """Screen each batch, and return those that asking again is unlikely to help."""
        ctx, refused = self._ctx, []
        for batch in batches:
            first = cruxes.get(ctx.db, batch.cruxes[0].id)
            alone = first.id if len(batch.cruxes) == 1 else None
            attribution = Attribution("screen", first.window_id, alone)
            try:
                with ctx.model(ctx.roster.judge("screener") or "", attribution) as model:
                    picks = await screen(model, batch.cruxes, batch.headlines)
            except OutsideError as error:
                if not (isinstance(error, UnusableReply | OverBudget) or error.kind == "request"):
                    raise
                refused.append((batch, error))
            else:
                self._routing.screened(batch, picks)
        return refused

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
                    pages=CruxPages(ctx, crux.anonymous()),
                )
        except (UnusableReply, OverBudget) as error:
            if isinstance(error, UnusableReply) and not is_last_try(
                ctx.db, Job("resolve", crux.id)
            ):
                raise
            _log_dropped(crux, error)
            verdict = None
        with ctx.db.transaction():
            self._routing.examined(crux.anonymous(), leads)
            if verdict and cruxes.get(ctx.db, crux.id).status == "open":
                rule(ctx.db, crux, verdict, "interim", resolver, ctx.now())


def _screening(batch: Batch) -> Job:
    """A group's job goes by its first crux, even once that is settled."""
    return Job("screen", batch.group[0])


def _log_dropped(crux: StoredCrux, error: OutsideError) -> None:
    """Dropping leads only delays a verdict, since the closing run searches everything."""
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
