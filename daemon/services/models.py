"""Lends out the roster's models, each metered and held to the budget."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Protocol

from cruxd.agents.llm.chat import Model, Turn, TurnTaken
from cruxd.agents.llm.providers import ModelSettings
from cruxd.daemon.config.settings import Config
from cruxd.daemon.runtime.jobs import Jobs
from cruxd.daemon.services.budget import Budget
from cruxd.daemon.services.health import Health
from cruxd.daemon.services.meter import CallMeter
from cruxd.daemon.services.roster import Roster
from cruxd.state.calls import Attribution
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Template
from cruxd.state.records.times import Now


class Workers(Protocol):
    async def carry(
        self,
        settings: ModelSettings,
        meter: CallMeter,
        turn: Turn,
        template: Template,
        dollars: float | None,
    ) -> TurnTaken: ...


class Models:
    """Without `workers`, remote models are called from this process.

    Only a daemon is `pausing`: a command's clock may stand still, and it retries in its own way.
    """

    budget_type = Budget

    def __init__(
        self,
        db: Database,
        config: Config,
        roster: Roster,
        now: Now,
        workers: Workers | None = None,
        *,
        pausing: bool = False,
    ) -> None:
        self.db = db
        self.now = now
        self.pausing = pausing
        self.health = Health(db, now)
        self.storing: set[int] = set()  # calls whose replies wait for room on the disk
        self._workers = workers
        self._users: dict[Roster, int] = {}  # an old roster may still have calls in flight
        self._stopping = False
        self.adopt(config, roster)

    def adopt(self, config: Config, roster: Roster) -> None:
        """Raises UserError, with nothing changed, if a name would change its meaning."""
        roster.register(self.db, self.now())
        self.config = config
        self.roster = roster
        self.budget = self.budget_type(self.db, config, roster, self.now)
        self._users.setdefault(roster, 0)
        self.health.end_waits()  # a key may be new

    def meter(self, name: str, attribution: Attribution) -> CallMeter:
        client = self.roster.clients.get(name)
        # An entrant must be sent every window, or it could skip some by failing.
        may_pause = self.pausing and not (client and client.settings.is_entrant)
        return CallMeter(
            self.db,
            self.budget,
            self.now,
            name,
            attribution,
            self.health,
            may_pause,
            self.storing,
            lambda: self._stopping,
        )

    @contextmanager
    def model(self, name: str, attribution: Attribution) -> Iterator[Model]:
        meter, roster = self.meter(name, attribution), self.roster
        client = roster.clients[name]
        self._users[roster] += 1
        try:
            with meter.watching():
                if self._workers and client.settings.remote:
                    yield client.relayed(partial(self._workers.carry, client.settings, meter))
                else:
                    yield client.metered(meter)
        finally:
            self._users[roster] -= 1

    async def close_old_rosters(self) -> None:
        """Those that a reload replaced, once their last calls have ended."""
        for roster, users in list(self._users.items()):
            if roster is not self.roster and not users:
                del self._users[roster]
                await roster.aclose()

    async def aclose(self, jobs: Jobs) -> None:
        """End the jobs first, since they may still be calling models."""
        self._stopping = True
        await jobs.aclose()
        for roster in list(self._users):
            await roster.aclose()
