"""Searches the stored news: for a window's brief, and as the resolver's tool.

Full-text search picks the candidates and the embedding model, if there is one, orders them. No
vectors are stored, so the model can be changed or lost at any time.
"""

import asyncio
from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from cruxd.agents import terms
from cruxd.agents.embedding import Embedder
from cruxd.agents.relevance import Scores
from cruxd.agents.resolver import Found
from cruxd.agents.silence import descriptions
from cruxd.daemon.services.briefs import brief
from cruxd.daemon.services.matches import FEWEST_TO_WEIGH, MAX_WORDS, Match, match, word_share
from cruxd.state import articles as stored
from cruxd.state import search
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Crux
from cruxd.state.records.times import DAY, Instant, floor_day
from cruxd.state.records.world import Article
from cruxd.state.search import Ids, Span, Uses

_CANDIDATES = 100
_RELATED_SHARE = 0.3
_MOST_WORDS = 0.6
_RELATED_COSINE = 0.45
_SUBJECT_SHARE = 0.5
_SUBJECT_NEARNESS = 0.5
_SAME_EVENT_COSINE = 0.15  # texts on unrelated topics mostly fall below this
_MISSING_NAMES = 0.3  # what lacking them all takes off a cosine


class Archive:
    def __init__(self, db: Database, embedder: Embedder) -> None:
        self._db = db
        self._embedder = embedder
        # A day's closing runs search together, and each search holds hundreds of articles.
        self._searching = asyncio.Semaphore(2)

    async def relevant(
        self,
        question: str,
        description: str,
        since: Instant,
        until: Instant,
        limit: int,
        needed: int = 0,
    ) -> list[Article]:
        """A market's brief. `needed` is how many articles it must have for a window to open."""
        subject = question, description
        return await brief(self._db, self._embedder, *subject, since, until, limit, needed)

    async def search(self, query: str, since: Instant, until: Instant, limit: int = 10) -> Found:
        """The best matches for any text, seen or published in `[since, until]`, earliest first.

        A story comes as the first version that matches best, and also as its last if that has
        another headline, since it may correct the first.
        """
        span = search.public_between(self._db, since, until)
        async with self._searching:
            matches = await match(self._db, self._embedder, terms.without_dates(query), span)
        stories: dict[int, Article] = {}
        for each in sorted(filter(_is_related, matches.candidates), key=_rank):
            stories.setdefault(each.article.revises or each.article.id, each.article)
        best = _folded(stories.values())[:limit]
        last = [search.latest_version(self._db, article, span) for article in best]
        found = _folded([*best, *last])
        return Found(sorted(found, key=_earliest), matches.unmentioned)

    async def coverage(self, crux: Crux) -> list[Article]:
        """The reports of a crux's period on its own subject, best first."""
        span = search.public_between(self._db, floor_day(crux.start), crux.deadline + DAY)
        reports: list[Match] = []
        for description in descriptions(crux):
            async with self._searching:
                matches = await match(self._db, self._embedder, description, span)
            # The press may spell an acronym out, but it has no other word for a town or a person.
            if all(name.isupper() for name in matches.unmentioned):
                reports += filter(_is_on_subject, matches.candidates)
        return list({m.article.id: m.article for m in sorted(reports, key=_rank)}.values())

    async def known_by(
        self, query: str, since: Instant, moment: Instant, limit: int
    ) -> list[Article]:
        """The nearest matches first seen in `[since, moment]`, best first, for a forecast.

        A publisher's date counts for nothing, and full texts, which come later, are left out.
        """
        subject = terms.without_dates(query)
        span = search.seen_between(self._db, since, moment)
        words = await self._uses(subject, span)
        ids, shares = _shares(list(words.values()), span)
        articles, shares = self._best(ids[::-1], shares[::-1], limit)  # the newest win a tie
        cosines = await self._cosines(articles, subject)
        order = np.argsort(-(shares if cosines is None else cosines), kind="stable")
        # The span is one of ids, which a slow feed or a clock set back can put out of order.
        ranked = _folded(articles[i] for i in order if articles[i].seen_at <= moment)
        return [replace(article, text="") for article in ranked[:limit]]

    async def _uses(self, text: str, span: Span) -> dict[str, Uses]:
        found = {}
        for word in terms.keywords(text)[:MAX_WORDS]:
            found[word] = search.uses(self._db, terms.spellings(word), span)
            await asyncio.sleep(0)
        return found

    def _best(self, ids: Ids, shares: Scores, limit: int) -> tuple[list[Article], Scores]:
        best = np.argsort(-shares, kind="stable")[: max(_CANDIDATES, limit)]
        share_of = dict(zip(ids[best].tolist(), shares[best].tolist(), strict=True))
        # A crux's author may have written a page, so none reaches a generator or a forecaster.
        articles = [each for each in stored.get(self._db, share_of) if each.origin != "page"]
        return articles, np.array([share_of[article.id] for article in articles], np.float32)

    async def _cosines(self, articles: list[Article], text: str) -> Scores | None:
        if not articles:
            return None
        vectors = await self._embedder.embed([text, *(article.title for article in articles)])
        if vectors is None:
            return None
        nearest: Scores = vectors[1:] @ vectors[0]
        return nearest


def _is_related(found: Match) -> bool:
    """The floor of a search: an article holds most of the words, or is near in meaning."""
    if found.cosine is None:
        return found.held >= _RELATED_SHARE
    return found.held >= _MOST_WORDS or found.cosine >= _RELATED_COSINE


def _is_on_subject(found: Match) -> bool:
    """It tells of the same kind of event, and of the same people or places.

    A vector hardly tells one town from another. So an article needs a rare name of the crux's, or
    else most of its names and a nearer meaning, since a name that fills the news says little.
    """
    most_names = found.names > 1 / 2
    if found.cosine is None:
        return most_names and found.beyond_names and found.held >= _SUBJECT_SHARE
    if not found.beyond_names and (found.event_cosine or 0) < _SAME_EVENT_COSINE:
        return False  # it shares only names
    if found.rare_name:
        return found.cosine >= _RELATED_COSINE
    return most_names and found.cosine - _MISSING_NAMES * (1 - found.names) >= _SUBJECT_NEARNESS


def _rank(found: Match) -> tuple[float, int]:
    score = found.words if found.cosine is None else (found.words + 2 * found.cosine) / 3
    return -score, found.article.id


def _shares(words: list[Uses], span: Span) -> tuple[Ids, Scores]:
    """The articles that hold any word, and the share of them all that each one holds."""
    total = max(span.size, FEWEST_TO_WEIGH)
    ids = np.unique(np.concatenate([np.empty(0, np.int64), *(uses.anywhere for uses in words)]))
    return ids, word_share(ids, words, [terms.rarity(len(u.anywhere), total) for u in words])


def _folded(ranked: Iterable[Article]) -> list[Article]:
    """The earliest copy of each headline, in the place of the best."""
    copies: dict[str, list[Article]] = {}
    for article in ranked:
        copies.setdefault(terms.wording(article.title), []).append(article)
    return [min(group, key=_earliest) for group in copies.values()]


def _earliest(article: Article) -> tuple[Instant, int]:
    return article.public_at, article.id
