"""Asks each generator for its crux, and seals what it says."""

from collections.abc import Sequence
from functools import partial

import structlog

from cruxd.agents.audit import audit
from cruxd.agents.generator import generate, read_answer
from cruxd.daemon.context import Context
from cruxd.daemon.lifecycle.entrants import Entrants
from cruxd.results.window_scores import rescore
from cruxd.state import calls, cruxes, forecasts, schedule, windows
from cruxd.state.calls import Attribution
from cruxd.state.cruxes import StoredCrux
from cruxd.state.database import Database
from cruxd.state.records.backoff import Backoff
from cruxd.state.records.benchmark import Answer
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import MINUTE, Instant, format_time

log = structlog.get_logger()

_RETRY = Backoff(5, 5 * MINUTE)
_SILENCE = Answer(invalid="the entrant was sent the window, and gave no crux in time")


class Generation:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._entrants = Entrants(ctx)

    async def tick(self) -> None:
        ctx = self._ctx
        for crux in cruxes.asking(ctx.db):
            if self._seal_reply(crux):
                continue
            if ctx.now() >= self._due_at(crux):
                self._miss(crux)
            elif crux.model in ctx.roster.generators:
                ctx.jobs.start(_job(crux), partial(self._ask, crux), _RETRY, crux.log_fields())

    def next_retry(self) -> Instant | None:
        """When a virtual clock must next stop for a generator that has not answered."""
        db, now = self._ctx.db, self._ctx.now()
        times = [
            time
            for crux in cruxes.asking(db)
            for time in (schedule.get(db, _job(crux)).due_at, self._due_at(crux))
        ]
        return min((time for time in times if time > now), default=None)

    async def _ask(self, crux: StoredCrux) -> None:
        if crux.board == "open":
            await self._entrants.ask(crux, self._due_at(crux))
        else:
            await self._ask_model(crux)
        self._seal_reply(cruxes.get(self._ctx.db, crux.id))

    async def _ask_model(self, crux: StoredCrux) -> None:
        ctx = self._ctx
        template = ctx.roster.generators[crux.model].template
        assert template is not None
        window, brief = windows.get(ctx.db, crux.window_id), windows.brief(ctx.db, crux.window_id)
        with ctx.model(crux.model, Attribution("generate", window.id, crux.id)) as model:
            await generate(model, template, window, brief)

    def _seal_reply(self, crux: StoredCrux) -> bool:
        """Works from the stored call, so that a crash just after a reply gives no second try."""
        db = self._ctx.db
        reply = calls.generator_reply(db, crux.id)
        if crux.status != "asking" or reply is None or reply.finished_at > self._due_at(crux):
            return False
        answer = read_answer(reply.text, reply.finish_reason, windows.get(db, crux.window_id))
        seal(db, crux, answer, reply.finished_at, call_id=reply.id)
        return True

    def _miss(self, crux: StoredCrux) -> None:
        db = self._ctx.db
        error = schedule.get(db, _job(crux)).error
        self._ctx.jobs.cancel(_job(crux))
        with db.transaction():
            schedule.forget(db, _job(crux))
            if self._entrants.kept_silent(crux):  # or it could skip the quiet markets
                seal(db, crux, _SILENCE, self._due_at(crux))
                return
            cruxes.miss(db, crux.id, self._ctx.now())
        log.warning("crux_missed", **crux.log_fields(), error=error or "no reply in time")

    def _due_at(self, crux: StoredCrux) -> Instant:
        return crux.start + self._ctx.config.windows.answer_minutes * MINUTE


def seal(
    db: Database,
    crux: StoredCrux,
    answer: Answer,
    at: Instant,
    *,
    call_id: int | None = None,
    recorded: bool = False,
    flags: Sequence[str] | None = None,
) -> None:
    window = windows.get(db, crux.window_id)
    if flags is None:  # a tape may have recorded them
        flags = audit(answer.question, answer.criteria, window.question)
    with db.transaction():
        cruxes.seal(db, crux.id, answer, at, flags=flags, call_id=call_id, recorded=recorded)
        forecasts.plan_for_crux(db, crux.id)
        if answer.invalid:
            rescore(db, window, at)
    if answer.invalid:
        log.info("crux_invalid", **crux.log_fields(), reason=answer.invalid)
    else:
        deadline = format_time(answer.deadline or 0)
        about = {"question": answer.question, "deadline": deadline, "flags": list(flags)}
        log.info("crux_sealed", **crux.log_fields(), **about)


def _job(crux: StoredCrux) -> Job:
    return Job("generate", crux.id)
