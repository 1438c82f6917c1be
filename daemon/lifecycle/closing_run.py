"""Gives each crux its closing verdict after its deadline, then has a window's times verified."""

from collections.abc import Mapping
from functools import partial

import structlog
from msgspec.structs import replace

from cruxd.agents import silence, standing
from cruxd.agents.replies import UnusableReply
from cruxd.agents.resolver import resolve
from cruxd.agents.verifier import VerifierCase, needs_verifying, verify
from cruxd.daemon.context import Context
from cruxd.daemon.lifecycle import outages, page_watch, result_pages
from cruxd.daemon.lifecycle.gap_watch import GapWatch
from cruxd.daemon.lifecycle.news_search import Searches, with_text
from cruxd.daemon.lifecycle.page_readings import CruxPages
from cruxd.daemon.lifecycle.resolution import agree, is_last_try, rule
from cruxd.daemon.runtime.jobs import Postponed
from cruxd.state import articles, cruxes, gaps, schedule, verdicts, windows
from cruxd.state.calls import Attribution
from cruxd.state.cruxes import StoredCrux
from cruxd.state.records.backoff import Backoff
from cruxd.state.records.benchmark import Crux, Verdict, Window
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import HOUR, MINUTE

log = structlog.get_logger()

_RETRY = Backoff(10 * MINUTE, 12 * HOUR)
_LEADS_FROM_GAPS = 6
_NOT_VERIFIED = ("override", "recorded")


class ClosingRuns:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._gap_watch = GapWatch(ctx)

    async def tick(self) -> None:
        ctx, now = self._ctx, self._ctx.now()
        await self._gap_watch.tick()
        if ctx.roster.judge("resolver") and (past_deadline := cruxes.unclosed(ctx.db, now)):
            waits = {w.id: w.rules.closing_hours * HOUR for w in windows.unfinished(ctx.db)}
            for crux in (each for each in past_deadline if each.window_id in waits):
                if now >= crux.anonymous().deadline + waits[crux.window_id]:
                    work = partial(self._close, crux)
                    ctx.jobs.start(Job("close", crux.id), work, _RETRY, crux.log_fields())
        for window in windows.awaiting_verifier(ctx.db):
            fields = {"market": window.market_id, "window": window.id}
            work = partial(self._verify, window)
            ctx.jobs.start(Job("verify", window.id), work, _RETRY, fields)

    async def _close(self, crux: StoredCrux) -> None:
        ctx, db = self._ctx, self._ctx.db
        outages.await_the_news(ctx, crux)
        gap_job = Job("gap", crux.id)
        attribution = Attribution("close", crux.window_id, crux.id)
        wait = gaps.wait(db, crux.id)
        if wait and await outages.still_waits(ctx, crux.anonymous(), attribution, wait):
            # Another run would be paid for, and end the same way.
            raise Postponed(schedule.get(db, gap_job).error or outages.cure(ctx))
        await page_watch.await_pages(ctx, crux.anonymous())
        resolver = ctx.roster.judge("resolver") or ""
        try:
            verdict = await closing_verdict(ctx, resolver, crux.anonymous(), attribution)
        except outages.Unsearched as error:
            with db.transaction():
                schedule.failed(db, gap_job, ctx.now(), 0, str(error))
                gaps.save_wait(db, crux.id, gaps.Wait(error.cause, error.event_at, ctx.now()))
            raise
        with db.transaction():
            schedule.forget(db, gap_job)
            gaps.save_wait(db, crux.id, None)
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
            aligned = await verified(ctx, verifier, window, timed, Attribution("verify", window.id))
        except UnusableReply as error:
            if not is_last_try(db, refusals):
                schedule.failed(db, refusals, ctx.now(), 0, str(error))
                raise
            aligned = unverified(window, error)
        with db.transaction():
            schedule.forget(db, refusals)
            for crux_id, verdict in aligned.items():
                crux, stored = judged[crux_id]
                if cruxes.get(db, crux_id).verdict_id == stored.id:
                    rule(db, crux, verdict, "verifier", verifier, ctx.now())
            windows.mark_verified(db, window.id, ctx.now())


async def closing_verdict(
    ctx: Context, resolver: str, crux: Crux, attribution: Attribution
) -> Verdict:
    """Search the crux's whole life and return a verdict, which the caller stores."""
    await result_pages.try_again(ctx, crux)
    earlier = verdicts.in_force(ctx.db, crux.id)
    missing = outages.MissingNews(ctx, crux)
    failing = await missing.search(attribution)
    cited = [citation.article_id for citation in earlier.verdict.citations] if earlier else []
    found = gaps.best_found(ctx.db, crux.id, _LEADS_FROM_GAPS)
    leads = articles.get(ctx.db, dict.fromkeys([*cited, *found]))
    searches = Searches(ctx, attribution, missing.span())
    with ctx.model(resolver, attribution) as model:
        verdict = await resolve(
            model,
            crux,
            searches,
            now=ctx.now(),
            closing=True,
            leads=await with_text(ctx, leads),
            max_searches=ctx.config.resolver.max_searches,
            pages=CruxPages(ctx, crux),
        )
    assert verdict is not None
    event_at = outages.event_time(verdict)
    failing += searches.failing
    if failing and result_pages.are_awaited(ctx, crux):
        if event_at is None or missing.holding(event_at):
            raise result_pages.wait_for(ctx, crux, failing)
    elif searches.gap_filled:
        missing.note_searched()
    if gap := missing.holding(event_at):
        raise outages.NewsGap(ctx, gap, event_at)
    if verdict.resolution is None and not searches.complete:
        raise outages.SearchesFailed
    if verdict.resolution is None or verdict.at_deadline:
        page_watch.refuse_silence(ctx, crux)
    return verdict


async def verified(
    ctx: Context,
    verifier: str,
    window: Window,
    timed: Mapping[int, Verdict],
    attribution: Attribution,
) -> dict[int, Verdict]:
    """The verdicts, by crux, with their times aligned. Empty if there was nothing to align."""
    cases = [
        VerifierCase(
            cruxes.get(ctx.db, crux_id).anonymous(),
            verdict,
            articles.get(ctx.db, (citation.article_id for citation in verdict.citations)),
        )
        for crux_id, verdict in timed.items()
        if verdict.resolution
    ]
    if not needs_verifying(cases):
        return {}
    with ctx.model(verifier, attribution) as model:
        aligned = await verify(model, window.question, cases)
    for case in cases:
        if aligned[case.crux.id].at_deadline and not case.verdict.at_deadline:
            aligned[case.crux.id] = await _with_basis(ctx, case, aligned[case.crux.id], attribution)
    return aligned


async def _with_basis(
    ctx: Context, case: VerifierCase, moved: Verdict, attribution: Attribution
) -> Verdict:
    """An early No that is moved to the deadline now rests on silence, and is checked as such."""
    crux, pages = case.crux, CruxPages(ctx, case.crux)
    if gap := outages.MissingNews(ctx, crux).holding(None):
        raise outages.NewsGap(ctx, gap, None)
    reports = [
        r for r in await Searches(ctx, attribution).coverage(crux) if not pages.is_doubtful(r)
    ]
    quotes = {citation.article_id: citation.quote for citation in moved.citations}
    shown = any(standing.can_show("no_deadline", crux, a, quotes[a.id]) for a in case.articles)
    if shown and silence.follow_the_subject(reports, crux):
        return replace(moved, basis="report")
    return silence.no_coverage("Its setback left Yes possible, and too few reports followed")


def unverified(window: Window, error: UnusableReply) -> dict[int, Verdict]:
    """Give up verifying. As in the paper, the resolver's times stand, having passed its checks."""
    log.warning("verifier_gave_up", market=window.market_id, window=window.id, error=str(error))
    return {}
