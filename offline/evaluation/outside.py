"""A file of articles that stands in for an outside search service, on the virtual clock."""

from msgspec.structs import replace

from cruxd.agents import terms
from cruxd.state.records.times import Instant, Now
from cruxd.state.records.world import Article
from cruxd.state.text_index import TextIndex
from cruxd.streams.news.search import Receipt
from cruxd.streams.news.settings import ExaSettings


class FileSearch:
    """It is free, and is searched as often as Exa is by default."""

    name = "outside"
    matches_every_word = False
    searches_per_crux = ExaSettings().searches_per_crux

    def __init__(self, index: TextIndex, now: Now) -> None:
        self._index = index
        self._now = now

    def dollars(self, since: Instant) -> float:
        return 0.0

    async def search(
        self, query: str, since: Instant, until: Instant, limit: int, receipt: Receipt | None = None
    ) -> list[Article]:
        """The best matches that the file had seen by now. We see each only when we find it."""
        now = self._now()
        words = terms.keywords(terms.without_dates(query))
        found = self._index.best(words, since, until, now, limit)
        return [replace(each, seen_at=now, published_at=each.public_at) for each in found]
