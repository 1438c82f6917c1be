"""Resolves cruxes again with another resolver.

A run gathers an opinion on each window, and then puts the whole ones in force. A window changes
for all of its models or for none. Each answer is stored as it comes, so nothing is paid for twice:
not after an interruption, and not when a real run follows a dry one.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

import structlog
from msgspec import Struct

from cruxd.agents.replies import UnusableReply
from cruxd.daemon.config.load import base_model
from cruxd.daemon.config.settings import Config
from cruxd.daemon.context import Context
from cruxd.daemon.lifecycle import closing_run, outages
from cruxd.daemon.lifecycle.news_search import outside_answers
from cruxd.daemon.lifecycle.resolution import UNUSABLE_TRIES, rule
from cruxd.daemon.lifecycle.settlement import finalise, has_closed_market
from cruxd.daemon.runtime.inbox import Request
from cruxd.daemon.runtime.retries import retry
from cruxd.results.standings import rank
from cruxd.results.window_scores import has_price_gap
from cruxd.state import articles, cruxes, models, reruns, schedule, verdicts, windows
from cruxd.state.calls import Attribution
from cruxd.state.database import Database, StorageError
from cruxd.state.records.benchmark import Verdict, Window
from cruxd.state.records.errors import OutsideError, OverBudget, UserError
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import MINUTE, Instant
from cruxd.state.reruns import Opinion, Rerun, RerunWindow
from cruxd.state.spending import Cost

log = structlog.get_logger()

T = TypeVar("T")

_FAILURES_TO_STOP = 3  # with so many windows in a row it is the resolver, not the window
_LONGEST_REST = 2 * MINUTE
_WINDOWS_A_COMMIT = 10


class StartRerun(Request, frozen=True, kw_only=True):
    resolver: str
    since: Instant = 0
    dry_run: bool = False


class StopRerun(Request, frozen=True, kw_only=True):
    rerun_id: int


class Started(Struct, frozen=True):
    rerun_id: int
    windows: int
    to_ask: int  # cruxes that have no stored answer
    cost: Cost
    priced: bool


class Reruns:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    async def tick(self) -> None:
        if rerun := reruns.unfinished(self._ctx.db):
            self._ctx.jobs.start(Job("rerun", rerun.id), partial(self._run, rerun))

    def start(self, db: Database, request: StartRerun, now: Instant) -> Started:
        """Asking again for the run that is under way joins it."""
        name = request.resolver
        check_resolver(self._ctx.config, name)
        pending = _pending(db, name, request.since)
        self._check_impartial(name, pending)
        rerun = reruns.unfinished(db)
        if rerun is None:
            rerun = reruns.add(db, name, request.since, request.dry_run, len(pending))
        elif (rerun.resolver, rerun.since, rerun.dry_run) != (name, request.since, request.dry_run):
            raise UserError(
                f"another re-resolve, by {rerun.resolver}, is under way; wait for it, "
                "or repeat its command and stop it with Ctrl-C"
            )
        to_ask = sum(
            len(subject.crux_ids) - len(draft(db, window_id, name, subject).verdicts)
            for window_id, subject in pending.items()
        )
        expected = self._ctx.budget.to_resolve_again(name, self._verifier(name), to_ask)
        return Started(rerun.id, len(pending), to_ask, expected.total, not expected.unpriced)

    def stop(self, db: Database, request: StopRerun, now: Instant) -> bool:
        self._ctx.jobs.cancel(Job("rerun", request.rerun_id))
        return mark_stopped(db, request, now)

    async def _run(self, rerun: Rerun) -> None:
        ctx = self._ctx
        try:
            pending = _pending(ctx.db, rerun.resolver, rerun.since)
            stopped_by = await self._gather(rerun, pending)
            if not rerun.dry_run:
                await self._put_in_force(rerun.resolver, list(pending))
        except UserError as error:
            stopped_by = str(error)
        except StorageError:
            raise  # the job is tried again
        except Exception as error:
            reruns.finish(ctx.db, rerun.id, ctx.now(), f"it crashed: {error!r}")
            raise
        reruns.finish(ctx.db, rerun.id, ctx.now(), stopped_by)
        log.info("rerun_finished", model=rerun.resolver, stopped_by=stopped_by)

    def _check_impartial(self, name: str, pending: dict[int, RerunWindow]) -> None:
        """Refuse a resolver that wrote any of the cruxes, even as a generator since retired."""
        db, config = self._ctx.db, self._ctx.config
        if config.resolver.allow_generator:
            return
        known = models.registered(db)
        authors = {crux.model for window_id in pending for crux in cruxes.of_window(db, window_id)}
        for author in sorted(authors):
            if base_model(known[author].identity.model) == base_model(known[name].identity.model):
                raise UserError(
                    f"{name} is the same model as {author}, whose cruxes it would judge; "
                    "choose another, or set allow_generator = true under [resolver]"
                )

    def _verifier(self, resolver: str) -> str:
        return self._ctx.roster.judge("verifier", resolver) or resolver

    async def _gather(self, rerun: Rerun, pending: dict[int, RerunWindow]) -> str | None:
        """Complete the opinion on each window. Return why it stopped early, if it did."""
        db = self._ctx.db
        failures_in_a_row = 0
        for done, (window_id, subject) in enumerate(pending.items(), start=1):
            opinion = draft(db, window_id, rerun.resolver, subject)
            if opinion.aligned is None:
                try:
                    await self._complete(opinion, subject)
                    failures_in_a_row = 0
                except OutsideError as error:
                    opinion.error = str(error)
                    reruns.save_opinion(db, opinion)
                    about = {"window": window_id, "model": rerun.resolver, "error": str(error)}
                    log.warning("rerun_window_failed", **about)
                    failures_in_a_row += not isinstance(error, outages.NewsGap | UnusableReply)
                    if isinstance(error, OverBudget) or failures_in_a_row >= _FAILURES_TO_STOP:
                        return str(error)
                reruns.note_progress(db, rerun.id, len(pending) - done)
            await asyncio.sleep(0)
        return None

    async def _complete(self, opinion: Opinion, subject: RerunWindow) -> None:
        ctx = self._ctx
        check_resolver(ctx.config, opinion.resolver)  # a reload may have changed the models
        opinion.error = None
        missing = [crux_id for crux_id in subject.crux_ids if crux_id not in opinion.verdicts]
        await self._check_news(missing)
        asked = (self._ask(opinion, crux_id) for crux_id in missing)
        # One crux's failure must not cut short the others, which are being paid for.
        for outcome in await asyncio.gather(*asked, return_exceptions=True):
            if outcome is not None:
                raise outcome
        window, verifier = windows.get(ctx.db, opinion.window_id), self._verifier(opinion.resolver)
        work = partial(
            closing_run.verified, ctx, verifier, window, opinion.verdicts, _attribution()
        )
        try:
            opinion.aligned = await self._retry(verifier, work)
        except UnusableReply as error:
            opinion.aligned = closing_run.unverified(window, error)
        reruns.save_opinion(ctx.db, opinion)

    async def _check_news(self, crux_ids: list[int]) -> None:
        """Raise NewsGap, before paying, if a gap would all but surely leave a window unchanged."""
        ctx = self._ctx
        for crux_id, verdict in standing_verdicts(ctx.db, crux_ids).items():
            event_at = outages.event_time(verdict)
            missing = outages.MissingNews(ctx, cruxes.get(ctx.db, crux_id).anonymous())
            if gap := missing.holding(event_at):
                if await outside_answers(ctx, _attribution(crux_id), *gap):
                    return
                raise outages.NewsGap(ctx, gap, event_at)

    async def _ask(self, opinion: Opinion, crux_id: int) -> None:
        ctx, name = self._ctx, opinion.resolver
        crux = cruxes.get(ctx.db, crux_id).anonymous()
        work = partial(closing_run.closing_verdict, ctx, name, crux, _attribution(crux_id))
        opinion.verdicts[crux_id] = await self._retry(name, work)
        reruns.save_opinion(ctx.db, opinion)

    async def _retry(self, name: str, work: Callable[[], Awaitable[T]]) -> T:
        """Try again after an unusable reply, or after a short rest that the provider asks for."""

        def end_rest(error: OutsideError) -> None:
            if error.retry_after:  # a replay's clock has not moved
                schedule.hasten(self._ctx.db, Job("model", name))

        return await retry(work, _wait_after, after_wait=end_rest)

    async def _put_in_force(self, resolver: str, window_ids: list[int]) -> None:
        db = self._ctx.db
        for first in range(0, len(window_ids), _WINDOWS_A_COMMIT):
            with db.transaction():
                batch = window_ids[first : first + _WINDOWS_A_COMMIT]
                if sum(self._apply(window_id, resolver) for window_id in batch):
                    rank(db)
            await asyncio.sleep(0)

    def _apply(self, window_id: int, resolver: str) -> bool:
        db, now = self._ctx.db, self._ctx.now()
        subject = reruns.subject(db, resolver, window_id)  # an override may have come meanwhile
        opinion = draft(db, window_id, resolver, subject)
        if subject.done or opinion.aligned is None:
            return False
        opinion.replaced = standing_verdicts(db, subject.crux_ids)
        for crux_id in subject.crux_ids:
            crux = cruxes.get(db, crux_id)
            rule(db, crux, opinion.verdicts[crux_id], "re-resolve", resolver, now)
            if aligned := opinion.aligned.get(crux_id):
                rule(db, crux, aligned, "verifier", self._verifier(resolver), now)
        if (window := windows.get(db, window_id)).status == "void":
            windows.mark_verified(db, window_id, now)
            finalise(db, window, now)
            opinion.lifted_void = True
        reruns.save_opinion(db, opinion)
        return True


def mark_stopped(db: Database, request: StopRerun, now: Instant) -> bool:
    """Record the run as interrupted, so that the next start does not go on paying for it."""
    reruns.finish(db, request.rerun_id, now, "interrupted")
    return True


def check_resolver(config: Config, name: str) -> None:
    listed = [model.name for model in config.models_in("resolver")]
    if name not in listed:
        raise UserError(
            f"{name} is not among the configured resolvers ({', '.join(listed) or 'none'}); "
            'list it under [[models]] with roles = ["resolver"], and reload any running daemon'
        )


def subjects(db: Database, resolver: str, since: Instant) -> dict[int, RerunWindow]:
    """The windows to resolve again, less void ones that more than an outage has spoilt."""
    return {
        window_id: subject
        for window_id, subject in reruns.subjects(db, resolver, since).items()
        if subject.done or not _is_spoilt(db, windows.get(db, window_id))
    }


def draft(db: Database, window_id: int, resolver: str, subject: RerunWindow) -> Opinion:
    """The stored opinion on a window that is not done, less whatever is no longer of use."""
    opinion = reruns.opinion(db, window_id, resolver)
    if opinion.replaced is not None:  # it was in force once, and other verdicts have come since
        return Opinion(window_id, resolver)
    kept = {
        crux_id: verdict
        for crux_id, verdict in opinion.verdicts.items()
        if crux_id in subject.crux_ids and _evidence_is_kept(db, verdict)
    }
    if len(kept) < len(subject.crux_ids):
        opinion.aligned = None
    opinion.verdicts = kept
    return opinion


def standing_verdicts(db: Database, crux_ids: list[int]) -> dict[int, Verdict | None]:
    stored = {crux_id: verdicts.in_force(db, crux_id) for crux_id in crux_ids}
    return {crux_id: each.verdict if each else None for crux_id, each in stored.items()}


def _pending(db: Database, resolver: str, since: Instant) -> dict[int, RerunWindow]:
    return {key: each for key, each in subjects(db, resolver, since).items() if not each.done}


def _is_spoilt(db: Database, window: Window) -> bool:
    return window.status == "void" and (has_closed_market(db, window) or has_price_gap(db, window))


def _wait_after(error: OutsideError, failures: int) -> float:
    rest = error.retry_after or 0
    worth_a_try = isinstance(error, UnusableReply) or 0 < rest <= _LONGEST_REST
    return rest if worth_a_try and failures + 1 < UNUSABLE_TRIES else math.inf


def _evidence_is_kept(db: Database, verdict: Verdict) -> bool:
    cited = [citation.article_id for citation in verdict.citations]
    return len(articles.get(db, cited)) == len(cited)


def _attribution(crux_id: int | None = None) -> Attribution:
    """Charge a call to no window, so that today's budget pays and not an old reservation."""
    return Attribution("re-resolve", None, crux_id)
