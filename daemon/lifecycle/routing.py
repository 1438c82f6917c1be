"""Takes each new article to the cruxes that it might settle.

A lead is `waiting` until the screener has seen it, then `dismissed` or `promising`, and a
promising one is `examined` once a full run has finished. One that comes too late is `dropped`.
"""

import asyncio
import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, zip_longest

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from cruxd.agents import relevance as rules
from cruxd.agents.embedding import Embedder
from cruxd.agents.relevance import RoutingSettings
from cruxd.agents.screener import Headline, Picks
from cruxd.agents.terms import wording
from cruxd.daemon.lifecycle.matching import Matcher, Matches
from cruxd.state import articles, cruxes, leads, ledger, search
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Crux
from cruxd.state.records.leads import Lead, Spending
from cruxd.state.records.times import DAY, Now
from cruxd.state.records.world import Article

# These three keep each step short, since the event loop waits for it.
_ARTICLES_A_TICK = 200
_MATCHES_A_STEP = 200
_BATCHES_A_CALL = 40
_REPEAT_S = DAY  # after this, the same headline may be a second missile or a second vote


class Batch(Struct, frozen=True):
    """One call of the screener."""

    group: list[int]  # the ids of the cruxes that are screened together, settled ones too
    cruxes: list[Crux]  # those of them that are still open
    due: list[Crux]  # those whose leads cannot wait, which pay for the call
    headlines: list[Headline]

    def apart(self) -> list["Batch"]:
        """A batch for each crux that has leads here, with nothing that another crux brought."""
        own: dict[int, list[Headline]] = defaultdict(list)
        for headline in self.headlines:
            for crux_id, excerpt in headline.excerpts.items():
                own[crux_id].append(Headline(headline.article, {crux_id: excerpt}))
        return [
            Batch(self.group, [crux], [crux] if crux in self.due else [], own[crux.id])
            for crux in self.cruxes
            if crux.id in own
        ]


class Routing:
    def __init__(
        self, db: Database, embedder: Embedder, settings: RoutingSettings, now: Now
    ) -> None:
        self._db = db
        self._settings = settings
        self._now = now
        self._matcher = Matcher(db, embedder)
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
        matches = await self._matcher.match(batch, watched)
        if matches is None:
            return True
        # The cursor moves last. After a crash, the leads that were stored fold their own repeats.
        for columns in _steps(matches):
            with self._db.transaction():
                self._admit(batch, watched, matches, columns)
            await asyncio.sleep(0)
        leads.advance(self._db, batch[-1].id)
        return batch[-1].id < newest

    def due(self) -> list[Batch]:
        """The batches for the screener, one call each. Each comes again until it is `screened`."""
        now = self._now()
        due = leads.cruxes_due(self._db, now)
        pressing, taken, batches = set(due), set(), []
        for crux in self._still_watched(self._due.take(due)):
            if now > crux.deadline:  # the closing run searches the whole archive
                leads.drop(self._db, crux.id, "waiting")
            elif crux.id not in taken:
                group = leads.screened_with(self._db, crux.id)
                taken.update(group)
                watched = self._watched()
                shown = [watched[i] for i in group if i in watched and now <= watched[i].deadline]
                paying = [each for each in shown if each.id in pressing]
                batches.append(Batch(group, shown, paying, self._headlines(shown)))
        return batches

    def screened(self, batch: Batch, picks: Picks) -> None:
        now = self._now()
        with self._db.transaction():
            for crux in batch.cruxes:
                chosen = {article.id for article in picks.get(crux.id, ())}
                for article in picks.get(crux.id, ()):  # perhaps another crux's lead
                    if article.seen_at >= crux.sealed_at:
                        leads.add(self._db, _lead(crux, article, 0.0, ""))
                shown = {each.article.id: each.article.id in chosen for each in batch.headlines}
                leads.screen(self._db, crux.id, shown, now)
            spending = leads.spending(self._db, [crux.id for crux in batch.due])
            for crux in batch.due:
                spent = rules.rested(spending.get(crux.id, Spending()), crux, now)
                screens = spent.screens + 1 / self._settings.screens_per_crux
                leads.save_spending(self._db, crux.id, replace(spent, screens=screens))

    def promising(self) -> list[tuple[Crux, list[Article]]]:
        """The cruxes that await a full run, with the articles that may settle them."""
        awaiting = self._still_watched(self._promising.take(leads.cruxes_promising(self._db)))
        best = (leads.best(self._db, c.id, "promising", rules.BATCH_HEADLINES) for c in awaiting)
        return [
            (crux, articles.get(self._db, sorted(found)))
            for crux, found in zip(awaiting, best, strict=True)
        ]

    def examined(self, crux: Crux, read: Sequence[Article]) -> None:
        leads.examine(self._db, crux.id, [article.id for article in read])

    def _headlines(self, shown: list[Crux]) -> list[Headline]:
        """The cruxes take turns to add their most pressing lead, so none crowds out another."""
        waiting = {
            c.id: leads.best(self._db, c.id, "waiting", rules.BATCH_HEADLINES) for c in shown
        }
        in_turn = dict.fromkeys(filter(None, chain(*zip_longest(*waiting.values()))))
        chosen = sorted(list(in_turn)[: max(rules.BATCH_HEADLINES, len(shown))])
        return [
            Headline(
                article, {i: own[article.id] for i, own in waiting.items() if article.id in own}
            )
            for article in articles.get(self._db, chosen)
        ]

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

    def _admit(
        self, batch: list[Article], watched: list[Crux], matches: Matches, columns: list[int]
    ) -> None:
        """Store a lead wherever an article clears a crux's bar."""
        spending = leads.spending(self._db, [watched[column].id for column in columns])
        for column in columns:
            crux, scores = watched[column], matches.scores[:, column]
            spent = spending.get(crux.id, Spending())
            lowest = rules.bar(rules.rested(spent, crux, batch[-1].seen_at).headlines)
            found = [
                _lead(crux, batch[row], float(scores[row]), matches.excerpt(row, column))
                for row in np.flatnonzero(scores >= lowest).tolist()
            ]
            self._spend(crux, spent, found)

    def _spend(self, crux: Crux, spent: Spending, found: list[Lead]) -> None:
        settings = self._settings
        # Time runs by the articles, so a backlog is allowed what it would have been allowed live.
        for lead in sorted(found, key=lambda lead: (lead.found_at, -lead.score)):
            if not crux.sealed_at <= lead.found_at <= crux.deadline:
                continue
            spent = rules.rested(spent, crux, lead.found_at)
            if lead.score < rules.bar(spent.headlines):
                continue
            if leads.has_wording(self._db, crux.id, lead.wording, lead.found_at - _REPEAT_S):
                continue
            others = len(self._open.keys() & leads.screened_with(self._db, crux.id)) - 1
            due_at = rules.due_at(lead, spent, crux, settings.screens_per_crux, others)
            leads.add(self._db, replace(lead, due_at=due_at))
            spent = replace(spent, headlines=spent.headlines + 1 / settings.headlines_per_crux)
            leads.save_spending(self._db, crux.id, spent)


def _steps(matches: Matches) -> Iterator[list[int]]:
    """The columns of the cruxes that anything matches, about so many matches at a time."""
    counts = (matches.scores >= rules.FLOOR).sum(axis=0)
    columns = np.flatnonzero(counts)
    steps = np.cumsum(counts[columns]) // _MATCHES_A_STEP
    for step in np.unique(steps):
        yield columns[steps == step].tolist()


def _lead(crux: Crux, article: Article, score: float, excerpt: str) -> Lead:
    said = wording(article.title) + wording(excerpt)
    return Lead(
        crux_id=crux.id,
        article_id=article.id,
        wording=hashlib.blake2b(said.encode(), digest_size=8).hexdigest(),
        score=score,
        found_at=article.seen_at,
        due_at=article.seen_at,
        excerpt=excerpt,
    )


class _Turns:
    """While a model is down, every crux comes to be waiting. Each call then takes the next few."""

    def __init__(self) -> None:
        self._next = 0

    def take(self, waiting: list[int]) -> list[int]:
        first = self._next if self._next < len(waiting) else 0
        self._next = first + _BATCHES_A_CALL
        return (waiting[first:] + waiting[:first])[:_BATCHES_A_CALL]
