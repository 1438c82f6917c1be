"""The daemon's models, with each judge watched: what it is shown, what it costs, how it fails."""

import math
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

import structlog
from msgspec import Struct

from cruxd.agents.llm.chat import Chat, Model, Reply, Tool
from cruxd.daemon.config.settings import Config
from cruxd.daemon.runtime.jobs import Postponed
from cruxd.daemon.runtime.retries import LONGEST_WAIT, retry, usual_wait
from cruxd.daemon.services.meter import CallMeter
from cruxd.daemon.services.models import Models
from cruxd.daemon.services.roster import Roster
from cruxd.offline.cap import Cap
from cruxd.offline.evaluation.shown_articles import count_headlines
from cruxd.state.calls import Attribution
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Template
from cruxd.state.records.errors import OutsideError, OverBudget
from cruxd.state.records.times import Now

log = structlog.get_logger()

_REFUSALS_IN_A_ROW = 10


class WatchedModels(Models):
    """`stand_in` takes the place of every model. Once `halted` is set, no call is made."""

    budget_type = Cap

    def __init__(
        self,
        db: Database,
        config: Config,
        roster: Roster,
        now: Now,
        stand_in: Callable[[CallMeter], Model] | None,
    ) -> None:
        super().__init__(db, config, roster, now)
        self.headlines: dict[int | None, Counter[str]] = defaultdict(Counter)  # by window, purpose
        self.halted: OutsideError | None = None
        self._stand_in = stand_in
        self._refusals: Counter[str] = Counter()

    @contextmanager
    def model(self, name: str, attribution: Attribution) -> Iterator[Model]:
        meter = self.meter(name, attribution)
        model = (self._stand_in or self.roster.clients[name].metered)(meter)
        yield _WatchedModel(model, partial(self._send, name, attribution))

    async def _send(
        self,
        name: str,
        attribution: Attribution,
        request: Callable[[], Awaitable[Reply]],
        headlines: int,
    ) -> Reply:
        """Make a request, retrying on real time so that an outage never shows as a delay."""

        async def attempt() -> Reply | None:
            return None if self.halted else await request()

        def announce(error: OutsideError) -> None:
            log.warning("call_retried", model=name, error=str(error))

        try:
            if reply := await retry(attempt, _capped_wait, before_wait=announce):
                self._refusals[name] = 0
                self.headlines[attribution.window_id][attribution.purpose] += headlines
                return reply
        except OverBudget as error:
            self.halted = error
        except OutsideError as error:
            if error.kind == "request":
                self._refusals[name] += 1
                if self._refusals[name] < _REFUSALS_IN_A_ROW:
                    raise
            self.halted = OutsideError(f"the model {name} failed: {error}")
        raise Postponed(str(self.halted))


def _capped_wait(error: OutsideError, failures: int) -> float:
    wait = usual_wait(error, failures)
    return min(wait, LONGEST_WAIT) if math.isfinite(wait) else wait


class _WatchedModel(Struct, frozen=True):
    model: Model
    send: Callable[[Callable[[], Awaitable[Reply]], int], Awaitable[Reply]]

    def chat(self, template: Template, instructions: str, tools: Sequence[Tool] = ()) -> Chat:
        return _WatchedChat(self.model.chat(template, instructions, tools), self)


class _WatchedChat(Struct, frozen=True):
    chat: Chat
    watch: _WatchedModel

    async def say(self, text: str) -> Reply:
        return await self.watch.send(partial(self.chat.say, text), count_headlines(text))

    async def answer(self, results: Mapping[str, str]) -> Reply:
        headlines = count_headlines(*results.values())
        return await self.watch.send(partial(self.chat.answer, results), headlines)
