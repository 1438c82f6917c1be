"""Asks each generator for its crux, and seals what it says."""

from collections.abc import Container, Sequence

import structlog

from cruxd.agents.audit import audit
from cruxd.agents.generator import generate, read_answer
from cruxd.daemon.context import Context
from cruxd.daemon.lifecycle.entrants import Entrants
from cruxd.daemon.runtime.replies import ReplyCollection
from cruxd.results.window_scores import rescore
from cruxd.state import calls, cruxes, forecasts, models, repairs, windows
from cruxd.state.calls import Attribution
from cruxd.state.cruxes import StoredCrux
from cruxd.state.database import Database
from cruxd.state.records.backoff import Backoff
from cruxd.state.records.benchmark import Answer
from cruxd.state.records.times import MINUTE, Instant, format_time

log = structlog.get_logger()

_RETRY = Backoff(5, 5 * MINUTE)
_SILENCE = Answer(invalid="the entrant was sent the window, and gave no crux in time")


class Generation(ReplyCollection[StoredCrux]):
    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx.db, ctx.now, ctx.jobs, ctx.models.storing, "generate", _RETRY)
        self._ctx = ctx
        self._entrants = Entrants(ctx)

    async def collect(self, crux: StoredCrux) -> None:
        """Seal one crux now, from its stored reply if it has one. Raises OutsideError."""
        if not self._seal_reply(crux):
            await self._ask(crux)

    def _waiting(self) -> list[StoredCrux]:
        return cruxes.asking(self._db)

    def _models(self) -> Container[str]:
        return self._ctx.roster.generators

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
        db = self._ctx.db
        reply = calls.generator_reply(db, crux.id)
        if crux.status != "asking" or reply is None or reply.finished_at > self._due_at(crux):
            return False
        window, template = (
            windows.get(db, crux.window_id),
            models.registered(db)[crux.model].template,
        )
        answer = read_answer(reply.text, reply.finish_reason, window, template)
        seal(db, crux, answer, reply.finished_at, call_id=reply.id)
        return True

    def _give_up(self, crux: StoredCrux) -> None:
        db = self._ctx.db
        with self._ending_job(crux) as error:
            if self._entrants.kept_silent(crux):  # or it could skip the quiet markets
                seal(db, crux, _SILENCE, self._due_at(crux))
                return
            if crux.board != "open":
                self._ctx.models.health.missed(crux.model, crux.start, error)
            cruxes.miss(db, crux.id, self._ctx.now())
        log.warning("crux_missed", **crux.log_fields(), error=error)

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
        flags = audit(answer.question, answer.criteria, window.question, window.description)
    with db.transaction():
        cruxes.seal(db, crux.id, answer, at, flags=flags, call_id=call_id, recorded=recorded)
        repairs.note(db, call_id, answer.repair)
        forecasts.plan_for_crux(db, crux.id)
        if answer.invalid:
            rescore(db, window, at)
    if answer.invalid:
        log.info("crux_invalid", **crux.log_fields(), reason=answer.invalid)
    else:
        deadline = format_time(answer.deadline or 0)
        about = {"question": answer.question, "deadline": deadline, "flags": list(flags)}
        log.info("crux_sealed", **crux.log_fields(), **about)
