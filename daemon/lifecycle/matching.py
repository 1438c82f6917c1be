"""Scores new articles against the open cruxes, by their words and by their vectors."""

import asyncio
import hashlib

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cruxd.agents.embedding import Embedder
from cruxd.agents.excerpts import EXCERPT_CHARACTERS, excerpts, needs_excerpts
from cruxd.agents.relevance import Profile, Scores, Vectors, WordIndex, blend
from cruxd.agents.terms import Frequencies, stems
from cruxd.state import articles, leads, search
from cruxd.state.database import Database, to_json
from cruxd.state.records.benchmark import Crux
from cruxd.state.records.world import Article

_QUESTIONS_A_TICK = 100
_TITLES_A_STEP = 250
_EMBEDDED_EXCERPTS = 3  # of an article. Its words are matched in all of them


class _Reading(Struct, frozen=True):
    """How well an article's words match each crux, and in which of its excerpts."""

    words: Scores
    excerpts: list[str] = []
    best: NDArray[np.int16] | None = None
    to_embed: list[str] = []


class Matches(Struct, frozen=True):
    scores: Scores  # a row an article, and a column a crux
    readings: list[_Reading]
    columns: list[int]  # each crux's place in a reading

    def excerpt(self, row: int, column: int) -> str:
        reading = self.readings[row]
        return "" if reading.best is None else reading.excerpts[reading.best[self.columns[column]]]


class Matcher:
    """All that it holds is rebuilt from the database at need."""

    def __init__(self, db: Database, embedder: Embedder) -> None:
        self._db = db
        self._embedder = embedder
        self._fingerprint: str | None = None
        self._frequencies = Frequencies()
        self._counted = 0  # the last article in the frequencies
        self._profiles: dict[int, Profile] = {}
        self._columns: dict[int, int] = {}
        self._words = WordIndex([], self._frequencies)
        self._matrix: Vectors | None = None
        self._stale_in = 0  # articles until the words' weights are worked out again

    async def match(self, batch: list[Article], watched: list[Crux]) -> Matches | None:
        """None if this turn went on preparing the cruxes."""
        await self._count_through(batch[-1].id)
        if self._stale_in <= 0 or any(crux.id not in self._columns for crux in watched):
            await asyncio.to_thread(self._index, watched)
        if not await self._embed_questions():
            return None
        readings = [await self._read(article) for article in batch]
        scores = np.stack([reading.words for reading in readings])
        if self._matrix is not None:
            scores = blend(scores, await self._cosines(batch, readings, self._matrix))
        columns = [self._columns[crux.id] for crux in watched]
        return Matches(scores[:, columns], readings, columns)

    async def _read(self, article: Article) -> _Reading:
        if needs_excerpts(article):
            [whole] = articles.get(self._db, [article.id]) or [article]
            earlier = articles.earlier_version(self._db, article)
            return await asyncio.to_thread(self._read_excerpts, whole, earlier)
        said = f"{article.title} {article.summary[:EXCERPT_CHARACTERS]}"
        return _Reading(self._words.score([stems(said)])[0])

    def _read_excerpts(self, article: Article, earlier: Article | None) -> _Reading:
        """One excerpt at a time, since a long text holds most questions' words somewhere."""
        passages, title = excerpts(article, earlier) or [""], stems(article.title)
        scores = self._words.score([title | stems(passage) for passage in passages])
        strongest = np.argsort(-scores.max(axis=1), kind="stable")[:_EMBEDDED_EXCERPTS]
        return _Reading(
            scores.max(axis=0),
            passages,
            scores.argmax(axis=0).astype(np.int16),
            [passages[row] for row in strongest if passages[row]],
        )

    async def _cosines(
        self, batch: list[Article], readings: list[_Reading], matrix: Vectors
    ) -> Scores | None:
        """Of each article's title, or of one of its excerpts if that is nearer."""
        titles = await self._embedder.embed([article.title for article in batch])
        if titles is None:
            return None
        cosines = titles @ matrix.T
        for row, reading in zip(cosines, readings, strict=True):
            if (vectors := await self._embedder.embed(reading.to_embed)) is not None:
                np.maximum(row, (vectors @ matrix.T).max(axis=0), out=row)
        return cosines

    async def _count_through(self, last_id: int) -> None:
        self._counted = max(self._counted, last_id - Frequencies.SPAN)
        while self._counted < last_id:
            upto = min(last_id, self._counted + _TITLES_A_STEP)
            titles = search.titles(self._db, self._counted + 1, upto)
            self._frequencies.add(map(stems, titles))
            self._stale_in -= len(titles)
            self._counted = upto
            await asyncio.sleep(0)

    def _index(self, watched: list[Crux]) -> None:
        self._profiles = {c.id: self._profiles.get(c.id) or Profile.of(c) for c in watched}
        self._words = WordIndex(list(self._profiles.values()), self._frequencies)
        self._matrix = None
        self._columns = {crux_id: column for column, crux_id in enumerate(self._profiles)}
        self._stale_in = self._frequencies.total // 4

    async def _embed_questions(self) -> bool:
        """False while there are more to embed. Without a model there is nothing to wait for."""
        if self._matrix is not None or not self._embedder.model:
            return True
        self._fingerprint = self._fingerprint or await self._embedder.fingerprint()
        if self._fingerprint is None:
            return True
        digests = {i: self._digest(profile) for i, profile in self._profiles.items()}
        stored = leads.vectors(self._db, digests)
        if missing := [i for i in digests if i not in stored][:_QUESTIONS_A_TICK]:
            texts = [text for crux_id in missing for text in self._profiles[crux_id].texts]
            vectors = await self._embedder.embed(texts)
            if vectors is None:
                return True
            means = ((vectors[::2] + vectors[1::2]) / 2).astype("<f4")
            made = {crux_id: mean.tobytes() for crux_id, mean in zip(missing, means, strict=True)}
            leads.save_vectors(self._db, digests, made)
            stored |= made
        if len(stored) < len(digests):
            return False
        self._matrix = np.stack([np.frombuffer(stored[crux_id], "<f4") for crux_id in digests])
        return True

    def _digest(self, profile: Profile) -> str:
        embedded = to_json([self._fingerprint, profile.texts]).encode()
        return hashlib.blake2b(embedded, digest_size=8).hexdigest()
