"""Resolves cruxes: as the news arrives, again in the closing run, and then their times."""

from collections.abc import Awaitable, Callable
from functools import partial

import structlog

from cruxd.agents.replies import UnusableReply
from cruxd.agents.resolver import resolve
from cruxd.agents.screener import screen
from cruxd.daemon.context import Context
from cruxd.daemon.lifecycle import closing_run, outages
from cruxd.daemon.lifecycle.news_search import Searches, with_text
from cruxd.daemon.lifecycle.routing import Routing
from cruxd.daemon.lifecycle.ruling import agree, rule
from cruxd.daemon.runtime.jobs import Postponed
from cruxd.state import cruxes, schedule, verdicts, windows
from cruxd.state.calls import Attribution
from cruxd.state.cruxes import StoredCrux
from cruxd.state.records.backoff import Backoff
from cruxd.state.records.benchmark import Window
from cruxd.state.records.errors import OverBudget
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import HOUR, MINUTE
from cruxd.state.records.world import Article

log = structlog.get_logger()

_CLOSING_RETRY = Backoff(10 * MINUTE, 12 * HOUR)
_NOT_VERIFIED = ("override", "recorded")


class CruxResolution:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._routing = Routing(ctx.db, ctx.embedder, ctx.config.routing, ctx.now)

    async def follow_news(self) -> bool:
        ctx = self._ctx
        if not ctx.roster.judge("resolver"):
            return False
        more = await self._routing.tick()
        for anonymous, shown in self._routing.due():
            self._start(Job("screen", anonymous.id), self._screen, shown)
        for anonymous, leads in self._routing.promising():
            self._start(Job("resolve", anonymous.id), self._look, leads)
        return more

    def _start(self, job: Job, work: Callable[..., Awaitable[None]], news: list[Article]) -> None:
        crux = cruxes.get(self._ctx.db, int(job.subject))
        self._ctx.jobs.start(job, partial(work, crux, news), fields=crux.log_fields())

    async def close_and_verify(self) -> None:
        ctx, now = self._ctx, self._ctx.now()
        if ctx.roster.judge("resolver"):
            for crux in cruxes.unclosed(ctx.db, now):
                rules = windows.get(ctx.db, crux.window_id).rules
                if now >= crux.anonymous().deadline + rules.closing_hours * HOUR:
                    work = partial(self._close, crux)
                    ctx.jobs.start(Job("close", crux.id), work, _CLOSING_RETRY, crux.log_fields())
        for window in windows.awaiting_verifier(ctx.db):
            fields = {"market": window.market_id, "window": window.id}
            work = partial(self._verify, window)
            ctx.jobs.start(Job("verify", window.id), work, _CLOSING_RETRY, fields)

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

    async def _look(self, crux: StoredCrux, leads: list[Article]) -> None:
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
        """Dropping a lead delays a verdict but cannot change it: the closing run searches all."""
        if isinstance(error, UnusableReply) and not self._is_last_try(job):
            raise error
        log.warning("leads_dropped", **crux.log_fields(), error=str(error))

    def _is_last_try(self, job: Job) -> bool:
        return schedule.get(self._ctx.db, job).failures + 1 >= closing_run.UNUSABLE_TRIES

    async def _close(self, crux: StoredCrux) -> None:
        ctx, db = self._ctx, self._ctx.db
        outages.await_the_news(ctx, crux)
        gap_job = Job("gap", crux.id)
        unsearched = schedule.get(db, gap_job).error
        attribution = Attribution("close", crux.window_id, crux.id)
        if unsearched and await closing_run.lacks_a_search(
            ctx, crux.anonymous(), attribution, unsearched
        ):
            raise Postponed(unsearched)  # another run would be paid for, and end the same way
        resolver = ctx.roster.judge("resolver") or ""
        try:
            verdict = await closing_run.closing_verdict(
                ctx, resolver, crux.anonymous(), attribution
            )
        except closing_run.Unsearched as error:
            schedule.failed(db, gap_job, ctx.now(), 0, str(error))
            raise
        with db.transaction():
            schedule.forget(db, gap_job)
            if cruxes.get(db, crux.id).closed_at is not None:
                return  # an operator has ruled meanwhile
            earlier = verdicts.in_force(db, crux.id)
            if earlier and agree(earlier.verdict, verdict):
                cruxes.close(db, crux.id, ctx.now())
            else:
                rule(db, crux, verdict, "closing", resolver, ctx.now())

    async def _verify(self, window: Window) -> None:
        ctx, db = self._ctx, self._ctx.db
        judged = {
            crux.id: (crux, stored)
            for crux in cruxes.of_window(db, window.id)
            if (stored := verdicts.in_force(db, crux.id)) and stored.stage not in _NOT_VERIFIED
        }
        verifier = ctx.roster.judge("verifier") or ""
        if judged and not verifier:
            raise Postponed("no resolver or verifier is configured")
        timed = {crux_id: stored.verdict for crux_id, (_, stored) in judged.items()}
        # Counted apart from the job's failures, so that an outage uses up none of the tries.
        refusals = Job("unusable", window.id)
        try:
            aligned = await closing_run.verified(
                ctx, verifier, window, timed, Attribution("verify", window.id)
            )
        except UnusableReply as error:
            if not self._is_last_try(refusals):
                schedule.failed(db, refusals, ctx.now(), 0, str(error))
                raise
            aligned = closing_run.unverified(window, error)
        with db.transaction():
            schedule.forget(db, refusals)
            for crux_id, verdict in aligned.items():
                crux, stored = judged[crux_id]
                if cruxes.get(db, crux_id).verdict_id == stored.id:
                    rule(db, crux, verdict, "verifier", verifier, ctx.now())
            windows.mark_verified(db, window.id, ctx.now())
