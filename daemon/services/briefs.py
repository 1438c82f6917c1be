"""Picks the articles of a brief: distinct reports on a market's subject.

A market counts as covered by how many there are, so a near miss is worse than none.
"""

import asyncio
import re
from collections import Counter
from functools import reduce

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cruxd.agents import terms
from cruxd.agents.embedding import Embedder
from cruxd.agents.relevance import Vectors, blend
from cruxd.daemon.services import matches
from cruxd.state import articles, search
from cruxd.state.database import Database
from cruxd.state.records.times import Instant, floor_day
from cruxd.state.records.world import Article
from cruxd.state.search import Ids, Span, Uses

_CANDIDATES = 200
_A_TURN = 1_000  # titles between turns of the event loop
_LOWER_CASE_SHARE = 0.1  # of a word's capitalised uses, which makes it a common noun
_ON_SUBJECT_SHARE = 0.5  # of a question's words, by weight
_ON_SUBJECT_COSINE = 0.35
_REWORDED_COSINE = 0.45  # so near in meaning that it needs few of the question's words
_SAME_STORY_COSINE = 0.85
_SAME_STORY_STEMS = 0.7
_LEADING = 3  # stories, the last of which sets the standard for the rest
_NEAR_LEADING = 0.9


class _Subject(Struct, frozen=True):
    """The articles that hold each part of a question."""

    names: list[Uses]
    words: list[Uses]  # the rest, which tell of its event
    bare: str  # the question less those words


async def brief(
    db: Database,
    embedder: Embedder,
    question: str,
    description: str,
    since: Instant,
    until: Instant,
    limit: int,
    needed: int,
) -> list[Article]:
    """The best stories first seen in `[since, until]`, each as it last stood, oldest first."""
    question = terms.without_dates(question)
    span = search.seen_between(db, since, until)
    subject = await _subject(db, question, span)
    shares = _candidates(db, subject, span)
    # A search can bring an old page, which is first seen now but is no news.
    news = (a for a in shares if a.origin != "search" or a.public_at >= floor_day(since))
    newest_first = sorted((a for a in news if _may_show(a, until)), key=lambda a: -a.id)
    found = list({terms.wording(a.title): a for a in newest_first}.values())  # the earliest copies
    if not found:
        return []
    scores = np.array([shares[article] for article in found], np.float32)
    keep = scores >= _ON_SUBJECT_SHARE
    asked = [question, f"{question} {terms.condition(description)}", subject.bare]
    vectors = await embedder.embed([*asked, *(article.title for article in found)])
    if vectors is not None:
        near, vectors = vectors[3:] @ vectors[:3].T, vectors[3:]
        cosines = near[:, :2].mean(axis=1)
        keep = cosines >= np.where(keep, _ON_SUBJECT_COSINE, _REWORDED_COSINE)
        # A name that fills the news brings any headline near, so what the event adds counts again.
        scores = blend(scores, 2 * cosines - near[:, 2])
    ranked = [int(i) for i in np.argsort(-scores, kind="stable") if keep[i]]
    best = _stories(found, vectors, ranked, limit)
    # A short brief is better than one filled up with weaker matches, but must not cost a window.
    sure = max(_LEADING, needed)
    best[sure:] = [i for i in best[sure:] if scores[i] >= _NEAR_LEADING * scores[best[sure - 1]]]
    latest = ((found[i], search.latest_version(db, found[i], span)) for i in best)
    shown = (last if _may_show(last, until) else first for first, last in latest)
    return sorted(shown, key=lambda article: article.id)


def _may_show(article: Article, until: Instant) -> bool:
    """A clock set back can put a later article in the span. A page may be a crux's author's own."""
    return article.seen_at <= until and article.origin != "page"


async def _subject(db: Database, question: str, span: Span) -> _Subject:
    written: Counter[str] = Counter()
    for first in range(max(span.first, span.last - terms.Frequencies.SPAN), span.last + 1, _A_TURN):
        titles = search.titles(db, first, min(first + _A_TURN - 1, span.last))
        written.update(re.findall(r"\w+", " ".join(titles)))
        await asyncio.sleep(0)
    runs = terms.names(question)
    capitals = {token.lower() for token in terms.tokens(question) if token.isupper()}
    proper = {
        word
        for run in runs
        for word in run
        if word in capitals or written[word] <= _LOWER_CASE_SHARE * written[word.title()]
    }
    uses = {}
    for word in terms.keywords(question)[: matches.MAX_WORDS]:
        other = _transliterations(word, written) if word in proper else []
        uses[word] = search.uses(db, [*terms.spellings(word), *other], span)
        await asyncio.sleep(0)
    runs = [run for run in runs if uses.keys() >= set(run) and (run[1:] or run[0] in proper)]
    names = []
    for run in dict.fromkeys(map(tuple, runs)):
        # Headlines shorten a name to a surname or a telling word, but not to "sea" or "bank".
        used = [uses[word] for word in run if word in proper and len(uses[word].anywhere)]
        forms = [reduce(_both, (uses[word] for word in run)), *used[-1:]]
        forms += sorted(used, key=lambda each: len(each.anywhere))[:1]
        if short := matches.short_forms(run):
            forms.append(search.uses(db, short, span))
        names.append(reduce(matches.either, forms))
    words = {word: each for word, each in uses.items() if not any(word in run for run in runs)}
    bare = " ".join(token for token in terms.tokens(question) if token.lower() not in words)
    return _Subject(names, list(words.values()), f"{bare}?" if names else question)


def _both(one: Uses, other: Uses) -> Uses:
    return Uses(
        np.intersect1d(one.anywhere, other.anywhere), np.intersect1d(one.in_title, other.in_title)
    )


def _transliterations(name: str, written: Counter[str]) -> list[str]:
    """The press's other spellings of a long name, which differ in their vowels and doublings."""

    def consonants(word: str) -> str:
        return re.sub(r"(.)\1+", r"\1", re.sub(r"[aeiouyjh]", "", word.lower()))

    wanted, start = consonants(name), name[:2].title()
    if len(wanted) < 4:
        return []
    return [word for word in written if word.startswith(start) and consonants(word) == wanted]


def _candidates(db: Database, subject: _Subject, span: Span) -> dict[Article, float]:
    """Those that hold most of the question, each with its share. The newest win a tie.

    Names weigh more in the share, but not in the choice, or common ones would crowd out the event.
    """
    parts, total = [*subject.names, *subject.words], max(span.size, matches.FEWEST_TO_WEIGH)
    ids = reduce(np.union1d, (part.anywhere for part in parts), np.empty(0, np.int64))
    weights = [terms.rarity(len(part.anywhere), total) for part in parts]
    order = np.argsort(matches.word_share(ids, parts, weights), kind="stable")[::-1]
    order = order[_names_subject(ids, subject)[order]][:_CANDIDATES]
    for place in range(len(subject.names)):
        weights[place] *= terms.NAME_EMPHASIS
    shares = matches.word_share(ids, parts, weights)
    share_of = {int(ids[i]): float(shares[i]) for i in order}
    return {article: share_of[article.id] for article in articles.get(db, share_of)}


def _names_subject(ids: Ids, subject: _Subject) -> NDArray[np.bool_]:
    """Whether each holds the rarest name: "Russia captures Lyman" is not about Bilytske.

    Of three names or more, the rarest is often a venue or one of several parties. Then two other
    names will do, or one with a word that is rarer still.
    """
    rarest, *others = sorted((name.anywhere for name in subject.names), key=len) or [ids]
    named = np.isin(ids, rarest)
    if len(others) > 1:
        held = np.sum([np.isin(ids, name) for name in others], axis=0)
        named |= held > 1
        for word in subject.words:
            if len(word.anywhere) < len(rarest):
                named |= (held > 0) & np.isin(ids, word.anywhere)
    return named


def _stories(
    found: list[Article], vectors: Vectors | None, ranked: list[int], limit: int
) -> list[int]:
    """The best report of each story. Less their numbers, a running series' headlines are one."""
    stems = [{s for s in terms.stems(terms.wording(a.title)) if not s.isdigit()} for a in found]

    def same(i: int, j: int) -> bool:
        return (
            (found[i].revises or found[i].id) == (found[j].revises or found[j].id)
            or len(stems[i] & stems[j]) > _SAME_STORY_STEMS * len(stems[i] | stems[j])
            or (vectors is not None and vectors[i] @ vectors[j] >= _SAME_STORY_COSINE)
        )

    chosen: list[int] = []
    for place in ranked:
        if len(chosen) < limit and not any(same(place, other) for other in chosen):
            chosen.append(place)
    return chosen
