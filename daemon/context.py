"""What every loop works with. Live, demo and replay differ only in what they put here."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from cruxd.agents.embedding import Embedder
from cruxd.daemon.config.search import SearchService
from cruxd.daemon.config.settings import Config
from cruxd.daemon.runtime.jobs import Jobs
from cruxd.daemon.services.archive import Archive
from cruxd.daemon.services.budget import Budget
from cruxd.daemon.services.models import Models
from cruxd.daemon.services.roster import Roster
from cruxd.state.records.benchmark import Window
from cruxd.state.records.pages import Page
from cruxd.state.records.world import Market


class MarketSource(Protocol):
    def catalogue(self) -> Iterable[Market]:
        """The markets to draw from, all of them stored."""

    async def prepare(self, market: Market) -> Market:
        """Store its recent prices, and return it as it is now. May raise OutsideError."""

    def flush(self) -> None:
        """Store whatever prices are waiting."""

    def has_told_all(self, window: Window) -> bool:
        """Whether a closure, or a price still missing, could no longer come to light."""


class PageSource(Protocol):
    async def fetch(self, url: str) -> str | None: ...

    async def read(self, url: str) -> Page: ...

    async def read_if_changed(self, url: str, conditions: Mapping[str, str]) -> Page | None: ...


@dataclass(eq=False)
class Context:
    """Read `config`, `roster` and `budget` afresh at each use: a reload replaces them.

    Each of `at_opening` runs in the transaction that opens a window, to add rows of its own.
    """

    models: Models
    embedder: Embedder
    search_services: Sequence[SearchService]
    pages: PageSource | None
    at_opening: Sequence[Callable[["Context", Window], None]]

    def __post_init__(self) -> None:
        self.db, self.now = self.models.db, self.models.now
        self.model, self.meter = self.models.model, self.models.meter
        self.jobs = Jobs(self.db, self.now)
        self.archive = Archive(self.db, self.embedder)

    @property
    def config(self) -> Config:
        return self.models.config

    @property
    def roster(self) -> Roster:
        return self.models.roster

    @property
    def budget(self) -> Budget:
        return self.models.budget
