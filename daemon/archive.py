"""Searches the stored news: for a window's brief, and as the resolver's tool.

Full-text search picks the candidates and the embedding model, if there is one, orders them. No
vectors are stored, so the model can be changed or lost at any time.
"""

import asyncio
from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from cruxd.agents import terms
from cruxd.agents.routing import Scores, blend
from cruxd.daemon.embedding import Embedder
from cruxd.state import articles as stored
from cruxd.state import search
from cruxd.state.database import Database
from cruxd.state.records.times import Instant
from cruxd.state.records.world import Article
from cruxd.state.search import Ids, Span

_MAX_WORDS = 24
_CANDIDATES = 100
_ON_SUBJECT = 0.5  # the share of a question's words, by weight, that an article must hold
_OFF_SUBJECT_COSINE = 0.3


class Archive:
    def __init__(self, db: Database, embedder: Embedder) -> None:
        self._db = db
        self._embedder = embedder

    async def relevant(
        self, question: str, description: str, since: Instant, until: Instant, limit: int
    ) -> list[Article]:
        """The best articles about a market's subject, first seen in `[since, until]`, in order.

        A market counts as covered by how many there are, so a near miss is worse than none: each
        article must hold the question's rarest name. "Russia captures Lyman" is not about Bilytske.
        """
        subject = terms.without_dates(question)
        found = await self._find(
            terms.keywords(subject), search.seen_between(self._db, since, until)
        )
        shares = found.shares()
        keep = (shares >= _ON_SUBJECT) & found.naming(terms.names(subject))
        ids, shares = found.ids[keep], shares[keep]
        best = np.lexsort((-ids, -shares))[:_CANDIDATES]
        articles = stored.get(self._db, ids[best].tolist())
        cosines = await self._cosines(subject, articles)
        scores = blend(shares[best], cosines)
        ranked = [
            articles[i]
            for i in np.argsort(-scores, kind="stable")
            if cosines is None or cosines[i] >= _OFF_SUBJECT_COSINE
        ]
        return sorted(_folded(ranked)[:limit], key=lambda article: article.id)

    async def search(
        self, query: str, since: Instant, until: Instant, limit: int = 10
    ) -> list[Article]:
        """The best matches for any text, seen or published in `[since, until]`, earliest first."""
        subject = terms.without_dates(query)
        span = search.public_between(self._db, since, until)
        found = await self._find(terms.keywords(subject), span)
        shares = found.shares()
        best = np.lexsort((found.ids, -shares))[: max(_CANDIDATES, limit)]
        articles = stored.get(self._db, found.ids[best].tolist())
        scores = blend(shares[best], await self._cosines(subject, articles))
        ranked = _folded([articles[i] for i in np.argsort(-scores, kind="stable")])
        return sorted(ranked[:limit], key=_earliest)

    async def _find(self, words: Sequence[str], span: Span) -> "_Found":
        holders = {}
        for word in words[:_MAX_WORDS]:
            holders[word] = search.holding(self._db, terms.spellings(word), span)
            await asyncio.sleep(0)
        return _Found(holders, span.size)

    async def _cosines(self, subject: str, articles: list[Article]) -> Scores | None:
        if not articles:
            return None
        vectors = await self._embedder.embed([subject, *(article.title for article in articles)])
        return None if vectors is None else vectors[1:] @ vectors[0]


class _Found:
    """The articles that hold any of some words, and which of the words each one holds."""

    def __init__(self, holders: dict[str, Ids], total: int) -> None:
        self._holders = holders
        self._total = total
        self.ids: Ids = np.unique(np.concatenate([np.empty(0, np.int64), *holders.values()]))

    def shares(self) -> Scores:
        """The share of the words that each article holds, with rare words counting for more."""
        weights = {word: terms.rarity(len(ids), self._total) for word, ids in self._holders.items()}
        whole = sum(weights.values())
        shares = np.zeros(len(self.ids), np.float32)
        for word, weight in weights.items():
            shares[np.searchsorted(self.ids, self._holders[word])] += weight / whole
        return shares

    def naming(self, names: list[list[str]]) -> NDArray[np.bool_]:
        """Which articles hold the rarest of the names."""
        mentions = [self._mentions(name) for name in names if name[-1] in self._holders]
        return np.isin(self.ids, min(mentions, key=len, default=self.ids))

    def _mentions(self, name: list[str]) -> Ids:
        """Headlines shorten a name to its last word, or to its most telling one."""
        used = [ids for word in name if len(ids := self._holders.get(word, ()))]
        return reduce(np.union1d, sorted(used, key=len)[:1], self._holders[name[-1]])


def _folded(ranked: Iterable[Article]) -> list[Article]:
    """The earliest copy of each headline, in the place of the best."""
    copies: dict[str, list[Article]] = {}
    for article in ranked:
        copies.setdefault(terms.wording(article.title), []).append(article)
    return [min(group, key=_earliest) for group in copies.values()]


def _earliest(article: Article) -> tuple[Instant, int]:
    return article.public_at, article.id
