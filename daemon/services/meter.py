"""Stores every call before it is made, holds it to the budget, and watches what comes back."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import structlog

from cruxd.daemon.runtime.jobs import Postponed
from cruxd.daemon.runtime.retries import until_stored
from cruxd.daemon.services.budget import Budget
from cruxd.state import calls, schedule
from cruxd.state.calls import Attribution
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Exchange, Template
from cruxd.state.records.errors import OutsideError, OverBudget
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import Now

log = structlog.get_logger()


@dataclass(frozen=True)
class CallMeter:
    db: Database
    budget: Budget
    now: Now
    name: str  # of the model or the search service
    attribution: Attribution
    stopping: Callable[[], bool]

    async def reserve(self, template: Template | None, dollars: float | None) -> int:
        return self.begin(template, dollars)

    def begin(self, template: Template | None, dollars: float | None) -> int:
        now = self.now()
        if (rest := schedule.get(self.db, self._health).due_at - now) > 0:
            raise Postponed(f"{self.name} has asked us to wait", retry_after=rest)
        self.budget.allow(self.attribution, dollars)
        return calls.begin(self.db, self.name, self.attribution, template, dollars, now)

    async def settle(self, call_id: int, exchange: Exchange) -> None:
        # Entrants and searches never name a model, so that query would read all of their calls.
        served_before = exchange.served_model and calls.last_served_model(self.db, self.name)

        async def store() -> None:
            with self.db.transaction():
                calls.finish(self.db, call_id, exchange, self.now())
                if exchange.error is None:
                    schedule.succeeded(self.db, self._health, self.now())

        await until_stored(store, 1, stopping=self.stopping)  # a reply cannot be asked for twice
        served = exchange.served_model
        if served and served_before and served != served_before:
            log.warning("served_model_changed", model=self.name, was=served_before, now=served)
        if exchange.searched_web:
            log.warning("web_search_seen", model=self.name, window=self.attribution.window_id)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Note a failure, and make every other call honour its Retry-After."""
        try:
            yield
        except (Postponed, OverBudget):
            raise
        except OutsideError as error:
            now = self.now()
            asked = error.retry_after or 0
            rest_until = max(now + round(asked), schedule.get(self.db, self._health).due_at)
            schedule.failed(self.db, self._health, now, rest_until, str(error))
            raise

    @property
    def _health(self) -> Job:
        return Job("model", self.name)
