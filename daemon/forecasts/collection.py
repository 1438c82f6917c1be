"""Asks each forecaster for each of its forecasts, and seals what it says."""

import asyncio
from collections.abc import Sequence
from functools import lru_cache, partial
from statistics import fmean

import msgspec
import structlog
from msgspec.structs import replace

from cruxd.agents import forecaster
from cruxd.agents.embedding import Embedder
from cruxd.agents.forecaster import GIVEN_CRUX, PROBABILITY, SPARE_REQUESTS, Question
from cruxd.agents.llm.chat import Model, Reply
from cruxd.daemon.config.forecasts import ForecastSettings
from cruxd.daemon.context import Context
from cruxd.daemon.runtime.jobs import Postponed
from cruxd.daemon.runtime.replies import ReplyCollection
from cruxd.daemon.services.archive import Archive
from cruxd.scoring.forecasts import predicted_voi
from cruxd.state import cruxes, forecasts, leases, models, schedule, windows
from cruxd.state.calls import Attribution
from cruxd.state.forecasts import ForecastTask, Sealed, StoredReply
from cruxd.state.records.backoff import Backoff
from cruxd.state.records.benchmark import Window
from cruxd.state.records.times import DAY, MINUTE, Instant
from cruxd.state.records.world import Article

log = structlog.get_logger()

_RETRY = Backoff(5, 10 * MINUTE)


def plan_forecasts(ctx: Context, window: Window) -> None:
    """Plan a window's forecasts as it opens. Its cruxes add their own as they are sealed."""
    names = ctx.config.forecasters()
    settings = ctx.config.forecasts
    if settings is None or not names or window.alternatives:
        return
    if settings.embedding_model is None:
        settings = replace(settings, embedding_model=ctx.embedder.model)
    register = models.registered(ctx.db)
    forecasts.plan(
        ctx.db,
        window.id,
        [register[name].model_id for name in names],
        settings,
        settings.rounds(window.start, window.end),
        ctx.budget.estimate().for_forecasts,
        ctx.now(),
    )


class ForecastCollection(ReplyCollection[ForecastTask]):
    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx.db, ctx.now, ctx.jobs, ctx.models.storing, "forecast", _RETRY)
        self._ctx = ctx
        self._embedders = {ctx.embedder.model: ctx.embedder}
        self._slots: dict[tuple[str, int], asyncio.Semaphore] = {}

    def next_stop(self) -> Instant | None:
        """When a virtual clock must next stop: for a retry, a time limit or a repeat."""
        times = super().next_stop(), forecasts.next_after(self._db, self._now())
        return min(filter(None, times), default=None)

    def _waiting(self) -> list[ForecastTask]:
        return forecasts.due(self._db, self._now())

    def _models(self) -> list[str]:
        return self._ctx.config.forecasters()

    def _due_at(self, task: ForecastTask) -> Instant:
        return 0 if task.moot else task.ask_until

    async def _ask(self, task: ForecastTask) -> None:
        ctx = self._ctx
        # The waiting is done here, so that a crux never queues behind a whole day's forecasts.
        at_once = ctx.roster.clients[task.model].settings.concurrency
        async with self._slots.setdefault((task.model, at_once), asyncio.Semaphore(at_once)):
            retired = task.model not in ctx.config.forecasters()
            if retired or _read(task, forecasts.turns(ctx.db, task)):  # either, while it waited
                return
            if any(lease.attribution.forecast_id == task.id for lease in leases.held(ctx.db)):
                raise Postponed("a worker is still making the call that began before a restart")
            forecasts.start_afresh(ctx.db, task)
            attribution = Attribution("forecast", task.window_id, task.crux_id, task.id)
            with ctx.model(task.model, attribution) as model:
                await self._converse(model, task)

    async def _converse(self, model: Model, task: ForecastTask) -> None:
        db, settings = self._ctx.db, _settings(task.settings)
        window = windows.get(db, task.window_id)
        question = Question(
            text=window.question,
            description=window.description,
            planned_end=window.planned_end,
            today=task.moment,
        )
        search = partial(self._search, settings, task.moment)
        if task.crux_id is not None:
            crux, brief = cruxes.get(db, task.crux_id), windows.brief(db, window.id)
            background = crux.background or ""
            await forecaster.forecast_given_crux(
                model, question, brief, crux.anonymous(), background
            )
        elif task.mode == "agentic_rag":
            await self._embedder(settings)  # before any request is paid for
            await forecaster.forecast_with_search(model, question, search, settings.max_searches)
        elif task.mode == "naive_rag":
            found = await search(window.question, settings.articles)
            await forecaster.forecast(model, question, found)
        else:
            brief = windows.brief(db, window.id) if task.mode == "brief" else []
            await forecaster.forecast(model, question, brief)

    async def _embedder(self, settings: ForecastSettings) -> Embedder:
        """Raises Postponed while it cannot be had: a result must not bear its name in vain."""
        name = settings.embedding_model or ""
        embedder = self._embedders.setdefault(name, Embedder(name))
        if name and await embedder.embed([""]) is None:
            raise Postponed(f"the embedding model {name} cannot be had")
        return embedder

    async def _search(
        self, settings: ForecastSettings, moment: Instant, query: str, top_k: int
    ) -> list[Article]:
        """Ask no outside service, since we would first see its results after the moment."""
        archive = Archive(self._db, await self._embedder(settings))
        since = moment - settings.article_days * DAY
        return await archive.known_by(query, since, moment, min(top_k, settings.articles))

    def _seal_reply(self, task: ForecastTask) -> bool:
        db = self._ctx.db
        sealed = _read(task, forecasts.turns(db, task))
        if sealed is None:
            return False
        with db.transaction():
            forecasts.seal(db, task, sealed, sealed.sealed_at or 0)
            schedule.forget(db, self._job(task.id))
        if sealed.reason:
            log.info("forecast_failed", **task.log_fields(), kind=task.mode, reason=sealed.reason)
        else:
            log.info("forecast_sealed", **task.log_fields(), kind=task.mode)
        return True

    def _give_up(self, task: ForecastTask) -> None:
        db = self._ctx.db
        with self._ending_job(task) as error:
            if task.moot:
                forecasts.drop(db, task)
                return
            forecasts.seal(db, task, Sealed(reason=error), self._ctx.now())
        log.warning("forecast_missed", **task.log_fields(), kind=task.mode, error=error)


def _read(task: ForecastTask, turns: Sequence[StoredReply]) -> Sealed | None:
    """Read the forecast from the stored replies, or return None until the last has come."""
    agentic = task.mode == "agentic_rag"
    most = _settings(task.settings).max_searches + SPARE_REQUESTS if agentic else 1
    steps = [turn for turn in turns if turn.finish_reason == "tool_call"]
    if len(steps) == len(turns) < most:
        return None
    last = turns[-1]
    reading = forecaster.read_probabilities(
        Reply(last.text, finish_reason=last.finish_reason),
        PROBABILITY if task.crux_id is None else GIVEN_CRUX,
    )
    sealed = Sealed(
        sealed_at=last.finished_at,
        call_id=last.call_id,
        probability=reading.probability,
        reason=reading.failure,
    )
    if agentic:
        thought = fmean(len(step.text) for step in steps) if steps else None
        return replace(sealed, steps=len(steps), thought_characters=thought)
    if task.crux_id is not None and reading.values:
        _, if_yes, if_no = reading.values
        voi = predicted_voi(*reading.values)
        return replace(sealed, if_yes=if_yes, if_no=if_no, predicted_voi=voi)
    return sealed


@lru_cache(maxsize=8)
def _settings(stored: str) -> ForecastSettings:
    return msgspec.json.decode(stored, type=ForecastSettings)
