"""Which questions are assessed, asked for or not, and the job that works through them in turn."""

import hashlib
from collections.abc import Iterable
from functools import cache, partial

import msgspec
import structlog
from msgspec import Struct
from msgspec.structs import replace

from cruxd.daemon.config.inferability import InferabilitySettings, Method
from cruxd.daemon.config.settings import Config
from cruxd.daemon.context import Context
from cruxd.daemon.inferability.assessor import Assessor, has_news
from cruxd.daemon.inferability.cached_calls import ModelGone
from cruxd.daemon.inferability.cost import CostEstimate, quote
from cruxd.daemon.runtime.inbox import Request
from cruxd.daemon.services import budget
from cruxd.state import inferability, schedule
from cruxd.state.database import Database, StorageError, to_json
from cruxd.state.inferability import Assessment, Kind, ResolvedQuestion
from cruxd.state.records.errors import OutsideError, UserError
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import Instant, floor_day, floor_hour

log = structlog.get_logger()

JOB = Job("inferability", "queue")


class Assess(Request, frozen=True, kw_only=True):
    markets: tuple[str, ...] = ()
    cruxes: tuple[int, ...] = ()
    listed: tuple[ResolvedQuestion, ...] = ()  # from a file
    every: bool = False


class StopAssessing(Request, frozen=True, kw_only=True):
    ids: tuple[int, ...]


class Queued(Struct, frozen=True):
    ids: list[int]  # of every question asked for, finished or not
    waiting: list[int]
    quote: CostEstimate


class AssessmentQueue:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._working_on: int | None = None
        self._chose_at = 0

    async def tick(self) -> None:
        ctx = self._ctx
        if (settings := ctx.config.inferability) is None:
            return
        if waiting := inferability.next_waiting(ctx.db):
            self._chose_at = 0
            ctx.jobs.start(JOB, partial(self._work, waiting))
        elif settings.per_day and self._chose_at != (hour := floor_hour(ctx.now())):
            self._chose_at = hour
            if self._choose(settings):
                await self.tick()

    def stop(self, db: Database, request: StopAssessing, now: Instant) -> bool:
        if self._working_on in request.ids:
            self._ctx.jobs.cancel(JOB)
        return mark_stopped(db, request, now)

    def _choose(self, settings: InferabilitySettings) -> bool:
        """Queue a stale question, or else a new one, in an order blind to model and answer."""
        ctx, db, now = self._ctx, self._ctx.db, self._ctx.now()
        if inferability.automatic_since(db, floor_day(now)) >= settings.per_day:
            return False
        method = settings.method(ctx.config.models)
        stale, known = inferability.stale(db), inferability.ever_queued(db)
        again = (inferability.subject(db, kind, name) for kind, name in sorted(stale))
        new = (each for each in _settled(db, settings) if (each.kind, each.id) not in known)
        covered = cache(partial(has_news, db))
        for subject in (*filter(None, again), *sorted(new, key=_shuffled)):
            # One that stands already was stopped, and only the command takes it up again.
            if covered(method.cutoff(subject.resolved_at)) and not standing(db, subject, method):
                if not self._leaves_room_for_a_draw(method):
                    return False
                _enter(db, subject, method, now, automatic=True)
                return True
        return False

    def _leaves_room_for_a_draw(self, method: Method) -> bool:
        ctx, windows = self._ctx, self._ctx.config.windows
        a_day = windows.categorical_per_day + (10 if windows.per_day == "all" else windows.per_day)
        needed = quote(ctx.db, ctx.roster, method).total + ctx.budget.estimate().reservation * a_day
        funds = budget.remaining(ctx.db, ctx.config.budget, ctx.now())
        if not (covered := budget.covers(ctx.config.budget, funds, needed)):
            dollars = round(needed.dollars, 2)
            log.info("inferability_deferred", calls=round(needed.calls), dollars=dollars)
        return covered

    async def _work(self, assessment: Assessment) -> None:
        self._working_on = assessment.id
        try:
            if inferability.get(self._ctx.db, assessment.id).state == "waiting":
                await assess(self._ctx, assessment)
        finally:
            self._working_on = None


def queue(ctx: Context, db: Database, request: Assess, now: Instant) -> Queued:
    """Asking again joins an assessment that is under way, and takes up a stopped one."""
    settings = settings_of(ctx.config)
    method = settings.method(ctx.config.models)
    ids = [_enter(db, subject, method, now) for subject in subjects(db, request, settings)]
    schedule.forget(db, JOB)  # its cause may have been mended
    return Queued(ids, inferability.waiting_among(db, ids), quote(db, ctx.roster, method))


async def assess(ctx: Context, assessment: Assessment) -> None:
    """Raises OutsideError if it should be tried again later."""
    subject = assessment.subject
    about = {"assessment": assessment.id, "kind": subject.kind, "subject": subject.id}
    try:
        result = await Assessor(ctx, assessment).run()
    except (OutsideError, StorageError):
        raise
    except Exception as error:  # it must not hold up the queue for ever
        inferability.set_state(ctx.db, [assessment.id], "stopped")
        log.warning("inferability_stopped", **about, error=str(error))
        if not isinstance(error, ModelGone):
            raise
    else:
        inferability.finish(ctx.db, assessment.id, result, ctx.now())
        log.info(
            "inferability_assessed",
            **about,
            status=result.status,
            articles=len(result.evidence),
            failures=len(result.failures),
        )


def mark_stopped(db: Database, request: StopAssessing, now: Instant) -> bool:
    """Take the assessments off the queue, so that the next start does not pay for them."""
    inferability.set_state(db, request.ids, "stopped")
    if inferability.next_waiting(db) is None:
        schedule.forget(db, JOB)
    return True


def settings_of(config: Config) -> InferabilitySettings:
    if config.inferability is None:
        raise UserError(
            "inferability is off; add an [inferability] table to the configuration, even an "
            "empty one, and reload any running daemon"
        )
    return config.inferability


def subjects(
    db: Database, request: Assess, settings: InferabilitySettings
) -> list[ResolvedQuestion]:
    named: list[tuple[Kind, str]] = [("market", name) for name in request.markets]
    named += [("crux", str(number)) for number in request.cruxes]
    found = [_resolved(db, kind, name) for kind, name in named]
    every = _settled(db, settings) if request.every else ()
    return list(dict.fromkeys((*found, *request.listed, *every)))


def standing(db: Database, subject: ResolvedQuestion, method: Method) -> Assessment | None:
    """The assessment that asking again would lead to: one with a level, or an unfinished one."""
    for position, each in enumerate(inferability.history(db, subject)):
        in_force = position == 0 and each.status in ("L1", "L2")
        if (in_force or each.state != "done") and _is_for(each, subject, method):
            return each
    return None


def _is_for(assessment: Assessment, subject: ResolvedQuestion, method: Method) -> bool:
    was = assessment.subject
    return (
        floor_day(was.resolved_at) == floor_day(subject.resolved_at)
        and replace(was, resolved_at=subject.resolved_at) == subject
        and msgspec.json.decode(assessment.method, type=Method) == method
    )


def _enter(
    db: Database,
    subject: ResolvedQuestion,
    method: Method,
    now: Instant,
    *,
    automatic: bool = False,
) -> int:
    if found := standing(db, subject, method):
        inferability.set_state(db, [found.id], "waiting")
        return found.id
    cutoff = method.cutoff(subject.resolved_at)
    return inferability.add(db, subject, cutoff, to_json(method), now, automatic=automatic)


def _resolved(db: Database, kind: Kind, name: str) -> ResolvedQuestion:
    if subject := inferability.subject(db, kind, name):
        return subject
    view = "window_scores" if kind == "market" else "crux_scores"
    raise UserError(
        f"{db.path} has no {kind} {name[:80]} that has resolved Yes or No; "
        f"the {view} view shows which have"
    )


def _settled(db: Database, settings: InferabilitySettings) -> Iterable[ResolvedQuestion]:
    markets = inferability.settled(db, "market") if "markets" in settings.of else []
    return markets + (inferability.settled(db, "crux") if "cruxes" in settings.of else [])


def _shuffled(subject: ResolvedQuestion) -> bytes:
    return hashlib.sha256(f"{subject.kind} {subject.id}".encode()).digest()
