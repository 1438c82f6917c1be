"""Takes each new article to the cruxes that it might settle.

A lead is `waiting` until the screener has seen it, then `dismissed` or `promising`, and a
promising one is `examined` once a full run has finished. One that comes too late is `dropped`.
"""

import asyncio
import hashlib
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from msgspec.structs import replace

from cruxd.agents import relevance as rules
from cruxd.agents.embedding import Embedder
from cruxd.agents.relevance import Profile, RoutingSettings, Scores, Vectors, WordIndex
from cruxd.agents.terms import Frequencies, stems, wording
from cruxd.state import cruxes, leads, ledger, search
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Crux
from cruxd.state.records.leads import Lead, Spending
from cruxd.state.records.times import DAY, Now
from cruxd.state.records.world import Article

Batch: TypeAlias = tuple[Crux, list[Article]]

_ARTICLES_A_TICK = 200
_QUESTIONS_A_TICK = 100
_BATCHES_A_CALL = 200
_REPEAT_S = DAY  # after this, the same headline may be a second missile or a second vote


class Routing:
    def __init__(
        self, db: Database, embedder: Embedder, settings: RoutingSettings, now: Now
    ) -> None:
        self._db = db
        self._settings = settings
        self._now = now
        self._matcher = _Matcher(db, embedder)
        self._due, self._promising = _Turns(), _Turns()
        self._open: dict[int, Crux] = {}
        self._open_as_of: ledger.Entry | None = None

    async def tick(self) -> bool:
        """Route a bounded batch of new articles. True if more is waiting."""
        cursor = leads.cursor(self._db)
        newest = search.newest_id(self._db)
        if cursor >= newest:
            return False
        watched = list(self._watched().values())
        if not watched:
            leads.advance(self._db, newest)
            return False
        # News from before a seal cannot settle the crux, so an archive is skipped unread.
        first = search.first_id_since(self._db, min(crux.sealed_at for crux in watched))
        batch = search.after(self._db, max(cursor, first - 1), _ARTICLES_A_TICK)
        if not batch:
            leads.advance(self._db, newest)
            return False
        scores = await self._matcher.score(batch, watched)
        if scores is None:
            return True
        with self._db.transaction():
            self._admit(batch, watched, scores)
            leads.advance(self._db, batch[-1].id)
        return batch[-1].id < newest

    def due(self) -> list[Batch]:
        """The batches for the screener, one call each. Each comes again until it is `screened`."""
        now = self._now()
        batches = []
        for crux in self._still_watched(self._due.take(leads.cruxes_due(self._db, now))):
            if now > crux.deadline:  # the closing run searches the whole archive
                leads.drop(self._db, crux.id, "waiting")
            else:
                batches.append(
                    (crux, leads.best(self._db, crux.id, "waiting", rules.BATCH_HEADLINES))
                )
        return batches

    def screened(self, crux: Crux, shown: Sequence[Article], promising: Sequence[Article]) -> None:
        now = self._now()
        chosen = {article.id for article in promising}
        before = leads.spending(self._db, [crux.id]).get(crux.id, Spending())
        spent = rules.rested(before, crux, now)
        spent = replace(spent, screens=spent.screens + 1 / self._settings.screens_per_crux)
        with self._db.transaction():
            leads.screen(self._db, crux.id, {a.id: a.id in chosen for a in shown}, now)
            leads.save_spending(self._db, crux.id, spent)

    def promising(self) -> list[Batch]:
        """The cruxes that await a full run, with the articles that may settle them."""
        awaiting = self._still_watched(self._promising.take(leads.cruxes_promising(self._db)))
        return [
            (crux, leads.best(self._db, crux.id, "promising", rules.BATCH_HEADLINES))
            for crux in awaiting
        ]

    def examined(self, crux: Crux, articles: Sequence[Article]) -> None:
        leads.examine(self._db, crux.id, [article.id for article in articles])

    def _watched(self) -> dict[int, Crux]:
        """Read again only when the ledger has grown, as it does at each seal, verdict and void."""
        if (head := ledger.head(self._db)) != self._open_as_of:
            self._open = {crux.id: crux for crux in cruxes.watched(self._db)}
            self._open_as_of = head
        return self._open

    def _still_watched(self, crux_ids: list[int]) -> list[Crux]:
        """Drops the leads of the others, so that they are not found at every call."""
        if not crux_ids:
            return []
        watched = self._watched()
        for crux_id in crux_ids:
            if crux_id not in watched:
                leads.drop(self._db, crux_id, "waiting")
                leads.drop(self._db, crux_id, "promising")
        return [watched[crux_id] for crux_id in crux_ids if crux_id in watched]

    def _admit(self, batch: list[Article], watched: list[Crux], scores: Scores) -> None:
        """Store a lead wherever an article clears a crux's bar."""
        columns = np.flatnonzero(scores.max(axis=0) >= rules.FLOOR).tolist()
        spending = leads.spending(self._db, [watched[column].id for column in columns])
        for column in columns:
            crux = watched[column]
            spent = spending.get(crux.id, Spending())
            lowest = rules.bar(rules.rested(spent, crux, batch[-1].seen_at).headlines)
            rows = np.flatnonzero(scores[:, column] >= lowest).tolist()
            if rows:
                self._spend(crux, spent, [(batch[r], float(scores[r, column])) for r in rows])

    def _spend(self, crux: Crux, spent: Spending, matches: list[tuple[Article, float]]) -> None:
        settings = self._settings
        # Time runs by the articles, so a backlog is allowed what it would have been allowed live.
        for article, score in sorted(matches, key=lambda match: (match[0].seen_at, -match[1])):
            if not crux.sealed_at <= article.seen_at <= crux.deadline:
                continue
            spent = rules.rested(spent, crux, article.seen_at)
            if score < rules.bar(spent.headlines):
                continue
            digest = hashlib.blake2b(wording(article.title).encode(), digest_size=8).hexdigest()
            if leads.has_wording(self._db, crux.id, digest, article.seen_at - _REPEAT_S):
                continue
            lead = Lead(
                crux_id=crux.id,
                article_id=article.id,
                wording=digest,
                score=score,
                found_at=article.seen_at,
                due_at=rules.due_at(score, spent, crux, settings.screens_per_crux, article.seen_at),
            )
            leads.add(self._db, lead)
            spent = replace(spent, headlines=spent.headlines + 1 / settings.headlines_per_crux)
            leads.save_spending(self._db, crux.id, spent)


class _Turns:
    """While a model is down, every crux comes to be waiting. Each call then takes the next few."""

    def __init__(self) -> None:
        self._next = 0

    def take(self, waiting: list[int]) -> list[int]:
        first = self._next if self._next < len(waiting) else 0
        self._next = first + _BATCHES_A_CALL
        return (waiting[first:] + waiting[:first])[:_BATCHES_A_CALL]


class _Matcher:
    """Scores articles against cruxes. All that it holds is rebuilt from the database at need."""

    def __init__(self, db: Database, embedder: Embedder) -> None:
        self._db = db
        self._embedder = embedder
        self._frequencies = Frequencies()
        self._counted = 0  # the last article in the frequencies
        self._profiles: dict[int, Profile] = {}
        self._vectors: dict[int, Vectors] = {}
        self._columns: dict[int, int] = {}
        self._words = WordIndex([], self._frequencies)
        self._matrix: Vectors | None = None
        self._stale_in = 0  # articles until the words' weights are worked out again

    async def score(self, batch: list[Article], watched: list[Crux]) -> Scores | None:
        """A row an article and a column a crux; None if this turn went on preparing the cruxes."""
        await self._count_through(batch[-1].id)
        if self._stale_in <= 0 or any(crux.id not in self._columns for crux in watched):
            await asyncio.to_thread(self._index, watched)
        if not await self._embed_questions():
            return None
        scores = self._words.score([stems(f"{a.title} {a.summary[:300]}") for a in batch])
        if self._matrix is not None:
            titles = await self._embedder.embed([article.title for article in batch])
            scores = rules.blend(scores, None if titles is None else titles @ self._matrix.T)
        return scores[:, [self._columns[crux.id] for crux in watched]]

    async def _count_through(self, last_id: int) -> None:
        self._counted = max(self._counted, last_id - Frequencies.SPAN)
        while self._counted < last_id:
            upto = min(last_id, self._counted + 1_000)
            titles = search.titles(self._db, self._counted + 1, upto)
            self._frequencies.add(map(stems, titles))
            self._stale_in -= len(titles)
            self._counted = upto
            await asyncio.sleep(0)

    def _index(self, watched: list[Crux]) -> None:
        self._profiles = {c.id: self._profiles.get(c.id) or Profile.of(c) for c in watched}
        self._words = WordIndex(list(self._profiles.values()), self._frequencies)
        self._vectors = {i: v for i, v in self._vectors.items() if i in self._profiles}
        self._matrix = None
        self._columns = {crux_id: column for column, crux_id in enumerate(self._profiles)}
        self._stale_in = self._frequencies.total // 4

    async def _embed_questions(self) -> bool:
        """False while there are more to embed. Without a model there is nothing to wait for."""
        if self._matrix is not None or not self._embedder.model:
            return True
        missing = [i for i in self._profiles if i not in self._vectors][:_QUESTIONS_A_TICK]
        if missing:
            texts = [text for crux_id in missing for text in self._profiles[crux_id].texts]
            vectors = await self._embedder.embed(texts)
            if vectors is None:
                return True
            self._vectors.update(zip(missing, (vectors[::2] + vectors[1::2]) / 2, strict=True))
        if len(self._vectors) < len(self._profiles):
            return False
        self._matrix = np.stack([self._vectors[crux_id] for crux_id in self._profiles])
        return True
