"""What every loop works with. Live, demo and replay differ only in what they put here."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Protocol

from cruxd.agents.embedding import Embedder
from cruxd.agents.llm.chat import Model, Turn, TurnTaken
from cruxd.agents.llm.providers import ModelSettings
from cruxd.daemon.config.settings import Config
from cruxd.daemon.runtime.jobs import Jobs
from cruxd.daemon.services.archive import Archive
from cruxd.daemon.services.budget import Budget
from cruxd.daemon.services.meter import CallMeter
from cruxd.daemon.services.roster import Roster
from cruxd.state.calls import Attribution
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Template, Window
from cruxd.state.records.times import Instant, Now
from cruxd.state.records.world import Article, Market


class MarketSource(Protocol):
    def catalogue(self) -> list[Market]:
        """The markets to draw from, all of them stored."""

    async def prepare(self, market: Market) -> Market:
        """Store its recent prices, and return it as it is now. May raise OutsideError."""

    def flush(self) -> None:
        """Store whatever prices are waiting."""

    def has_told_all(self, window: Window) -> bool:
        """Whether a closure, or a price still missing, could no longer come to light."""


class SearchService(Protocol):
    name: str

    def dollars(self, since: Instant) -> float: ...

    async def search(
        self, query: str, since: Instant, until: Instant, limit: int
    ) -> list[Article]: ...


class PageReader(Protocol):
    async def fetch(self, url: str) -> str | None: ...


class Workers(Protocol):
    async def carry(
        self,
        settings: ModelSettings,
        meter: CallMeter,
        turn: Turn,
        template: Template,
        dollars: float | None,
    ) -> TurnTaken: ...


class Context:
    """Read `config` and `roster` afresh at each use: a reload replaces them."""

    def __init__(self, db: Database, config: Config, roster: Roster, now: Now) -> None:
        self.db = db
        self.now = now
        self.jobs = Jobs(db, now)
        self.embedder = Embedder(config.news.embedding_model)
        self.archive = Archive(db, self.embedder)
        self.search_services: Sequence[SearchService] = ()
        self.pages: PageReader | None = None
        self.workers: Workers | None = None  # without them, remote models are called from here
        self._users: dict[Roster, int] = {}  # an old roster may still have calls in flight
        self._stopping = False
        self.adopt(config, roster)

    def adopt(self, config: Config, roster: Roster) -> None:
        """Raises UserError, with nothing changed, if a name would change its meaning."""
        roster.register(self.db, self.now())
        self.config = config
        self.roster = roster
        self.budget = Budget(self.db, config, roster, self.now)
        self._users.setdefault(roster, 0)

    def meter(self, name: str, attribution: Attribution) -> CallMeter:
        return CallMeter(self.db, self.budget, self.now, name, attribution, lambda: self._stopping)

    @contextmanager
    def model(self, name: str, attribution: Attribution) -> Iterator[Model]:
        meter, roster = self.meter(name, attribution), self.roster
        client = roster.clients[name]
        self._users[roster] += 1
        try:
            with meter.watching():
                if self.workers and client.settings.remote:
                    yield client.relayed(partial(self.workers.carry, client.settings, meter))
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

    async def aclose(self) -> None:
        self._stopping = True
        await self.jobs.aclose()
        for roster in list(self._users):
            await roster.aclose()
