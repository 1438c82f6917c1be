"""Stores every call before it is made, holds it to the budget, and watches what comes back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import structlog

from cruxd.agents.llm.chat import Reply
from cruxd.agents.replies import repair_of
from cruxd.daemon.runtime.jobs import Postponed
from cruxd.daemon.runtime.retries import until_stored
from cruxd.daemon.services.budget import Budget
from cruxd.daemon.services.health import Health
from cruxd.state import calls, repairs
from cruxd.state.calls import Attribution
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Exchange, Template
from cruxd.state.records.errors import OutsideError, OverBudget
from cruxd.state.records.times import Instant, Now

log = structlog.get_logger()


@dataclass(frozen=True)
class CallMeter:
    db: Database
    budget: Budget
    now: Now
    name: str  # of the model or the search service
    attribution: Attribution
    health: Health
    may_pause: bool
    storing: set[int]
    stopping: Callable[[], bool]

    async def reserve(self, template: Template | None, dollars: float | None) -> int:
        return self.begin(template, dollars)

    def begin(self, template: Template | None, dollars: float | None) -> int:
        self.health.admit(self.name, self.attribution)
        self.budget.allow(self.attribution, dollars)
        return calls.begin(self.db, self.name, self.attribution, template, dollars, self.now())

    async def settle(self, call_id: int, exchange: Exchange, at: Instant | None = None) -> None:
        arrived_at, repair = at or self.now(), None
        if exchange.text and self.attribution.purpose != "generate":  # whose seal notes its own
            repair = repair_of(Reply(exchange.text, finish_reason=exchange.finish_reason))
        # Entrants and searches never name a model, so that query would read all of their calls.
        served_before = exchange.served_model and calls.last_served_model(self.db, self.name)

        async def store() -> None:
            with self.db.transaction():
                calls.finish(self.db, call_id, exchange, arrived_at)
                repairs.note(self.db, call_id, repair)
                if exchange.error is None:
                    self.health.answered(self.name, self.attribution)

        self.storing.add(call_id)
        try:
            await until_stored(store, 1, stopping=self.stopping)  # a reply cannot be asked twice
        finally:
            self.storing.discard(call_id)
        served = exchange.served_model
        if served and served_before and served != served_before:
            log.warning("served_model_changed", model=self.name, was=served_before, now=served)
        if exchange.searched_web:
            log.warning("web_search_seen", model=self.name, window=self.attribution.window_id)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Tells `health` of a failure, for which other calls may then have to wait."""
        try:
            yield
        except (Postponed, OverBudget):
            raise
        except OutsideError as error:
            self.health.failed(self.name, self.attribution, error, may_pause=self.may_pause)
            raise
