"""The news as it stood at a forecast's moment."""

from cruxd.agents.embedding import Embedder
from cruxd.daemon.config.forecasts import ForecastSettings
from cruxd.daemon.context import Context
from cruxd.daemon.runtime.jobs import Postponed
from cruxd.daemon.services.archive import Archive
from cruxd.state.records.times import DAY, Instant
from cruxd.state.records.world import Article


class PastNews:
    """It asks no outside service, since we would first see the results after the moment."""

    def __init__(self, ctx: Context) -> None:
        self._db = ctx.db
        self._embedders = {ctx.embedder.model: ctx.embedder}

    async def embedder(self, settings: ForecastSettings) -> Embedder:
        """Raises Postponed while it cannot be had: a result must not bear its name in vain."""
        name = settings.embedding_model or ""
        embedder = self._embedders.setdefault(name, Embedder(name))
        if name and await embedder.embed([""]) is None:
            raise Postponed(f"the embedding model {name} cannot be had")
        return embedder

    async def search(
        self, settings: ForecastSettings, moment: Instant, query: str, top_k: int
    ) -> list[Article]:
        archive = Archive(self._db, await self.embedder(settings))
        since = moment - settings.article_days * DAY
        return await archive.known_by(query, since, moment, min(top_k, settings.articles))
