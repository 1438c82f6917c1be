"""The tables that turn on outside search services.

To add a service, subclass SearchTable and give Config a field of that type. Everything else finds
it through `Config.searches`. Clients are imported late, since most commands only read settings.
"""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, ClassVar, Protocol

from cruxd.daemon.config.secrets import require_secret
from cruxd.state.records.pages import Page
from cruxd.state.records.times import Instant, Now
from cruxd.state.records.world import Article
from cruxd.streams.news.settings import (
    ARCHIVE_CREDITS,
    AskNewsSettings,
    ExaSettings,
    GdeltSettings,
    WebSearchSettings,
)

if TYPE_CHECKING:
    from cruxd.agents.llm.client import Client
    from cruxd.streams.http import Http
    from cruxd.streams.news.search import Receipt

ClientOf = Callable[[str], "Client"]  # by a model's name, for a service that searches through one
Read = Callable[[str], Awaitable[Page]]  # for a service that gives only addresses


class SearchService(Protocol):
    name: str
    searches_per_crux: int
    matches_every_word: bool  # so a long query finds nothing

    def dollars(self, since: Instant) -> float: ...

    async def search(
        self,
        query: str,
        since: Instant,
        until: Instant,
        limit: int,
        receipt: "Receipt | None" = None,
    ) -> list[Article]: ...


class SearchTable:
    __slots__ = ()
    title: ClassVar[str]
    searches_per_crux: int

    def most_dollars(self) -> float:
        """What the dearest search costs."""
        return 0.0

    def key(self) -> str:
        """Its secret, if it needs one. Raises UserError if that is not set."""
        return ""

    def connect(self, http: "Http", now: Now, client_of: ClientOf, read: Read) -> SearchService:
        raise NotImplementedError


class AskNewsTable(AskNewsSettings, SearchTable, frozen=True):
    title = "AskNews"

    def most_dollars(self) -> float:
        return ARCHIVE_CREDITS * self.dollars_per_credit

    def key(self) -> str:
        return require_secret(self.api_key_env, "[asknews]")

    def connect(self, http: "Http", now: Now, client_of: ClientOf, read: Read) -> SearchService:
        from cruxd.streams.news.asknews import AskNews

        return AskNews(http, self, self.key(), now)


class ExaTable(ExaSettings, SearchTable, frozen=True):
    title = "Exa"

    def most_dollars(self) -> float:
        return self.dollars_per_search

    def key(self) -> str:
        return require_secret(self.api_key_env, "[exa]")

    def connect(self, http: "Http", now: Now, client_of: ClientOf, read: Read) -> SearchService:
        from cruxd.streams.news.exa import Exa

        return Exa(http, self, self.key(), now)


class WebSearchTable(WebSearchSettings, SearchTable, frozen=True):
    title = "web search"

    def most_dollars(self) -> float:
        return self.dollars_per_search

    def connect(self, http: "Http", now: Now, client_of: ClientOf, read: Read) -> SearchService:
        from cruxd.daemon.config.web_search import ProviderSearch

        return ProviderSearch(self, lambda: client_of(self.model), read, now)


class GdeltTable(GdeltSettings, SearchTable, frozen=True):
    title = "GDELT"

    def connect(self, http: "Http", now: Now, client_of: ClientOf, read: Read) -> SearchService:
        from cruxd.streams.news.gdelt import Gdelt

        return Gdelt(http, self, now)
