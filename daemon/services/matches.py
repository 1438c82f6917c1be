"""How well the articles of a stretch of time match a query or a crux."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from functools import reduce

import numpy as np
from msgspec import Struct

from cruxd.agents import terms
from cruxd.agents.embedding import Embedder
from cruxd.state import articles, search
from cruxd.state.database import Database
from cruxd.state.records.world import Article
from cruxd.state.search import Ids, Span, Uses

MAX_WORDS = 24
_CANDIDATES = 200
FEWEST_TO_WEIGH = 1_000  # that all of a handful of articles hold a word does not make it common
_RARE_SHARE = 0.02  # of the articles; a name that more of them hold fills the news
_TEXT_CHARACTERS = 6_000  # in which the best sentence is sought
_SENTENCE_END = re.compile(r"(?<=[a-z\d)\"\u201d]{2}[.!?])\s+|\n")
# What headlines call a name, where that is neither a word of it nor its initials.
_SHORT_NAMES = {
    "federal reserve": "fed",
    "federal open market committee": "fed",
    "fomc": "fed",
    "united kingdom": "britain",
}


class Match(Struct, frozen=True):
    """Shares are by weight, and rare words weigh more."""

    article: Article
    words: float  # the share of the words that it holds; one outside its title counts for half
    held: float  # the same, with a word counting in full wherever it stands
    names: float  # the share of the names that it holds, or 1 if none was asked for
    rare_name: bool  # whether it holds a name that few articles hold
    beyond_names: bool  # whether it holds a word that is no name, or none was asked for
    cosine: float | None  # of its title or its best sentence; None without an embedding model
    event_cosine: float | None  # the same, against the words that are no names


class SubjectMatches(Struct, frozen=True):
    candidates: list[Match]
    unmentioned: list[str]  # the names that no article of the span holds


async def match(db: Database, embedder: Embedder, subject: str, span: Span) -> SubjectMatches:
    """The articles that share most with `subject`, in title, summary, address or full text."""
    words = {}
    for word in terms.keywords(subject)[:MAX_WORDS]:
        words[word] = search.uses(db, terms.spellings(word), span, texts=True)
        await asyncio.sleep(0)
    written = {token.lower(): token for token in terms.tokens(subject)}
    named: list[Ids] = []
    unmentioned = []
    others = set(words)
    runs = [run for run in dict.fromkeys(map(tuple, terms.names(subject))) if others >= set(run)]
    for run in runs:
        others -= set(run)
        if short := short_forms(run):
            uses = search.uses(db, short, span, texts=True)
            words |= {word: either(words[word], uses) for word in run}
        named.append(_holding_name([words[word].anywhere for word in run]))
        if not len(words[run[-1]].anywhere):
            missing = (written[word] for word in run if not len(words[word].anywhere))
            unmentioned.append(" ".join(missing))

    total = max(span.size, FEWEST_TO_WEIGH)
    weights = [
        terms.rarity(len(uses.anywhere), total) * (1 if word in others else terms.NAME_EMPHASIS)
        for word, uses in words.items()
    ]
    ids = reduce(np.union1d, (uses.anywhere for uses in words.values()), np.empty(0, np.int64))
    held = share(ids, [uses.anywhere for uses in words.values()], weights)
    shares = word_share(ids, list(words.values()), weights)
    names = share(ids, named, [terms.rarity(len(name), total) for name in named])
    beyond = share(ids, [words[word].anywhere for word in others], [1] * len(others))
    place = {int(ids[i]): i for i in np.argsort(-shares, kind="stable")[:_CANDIDATES]}
    found = articles.get(db, place)  # less any that were pruned meanwhile
    rare = _holding_rare_name({run[-1]: words[run[-1]].anywhere for run in runs}, found, total)
    in_names = set().union(*runs)
    event = " ".join(token for token in terms.tokens(subject) if token.lower() not in in_names)
    cosines = await _cosines(embedder, subject, event, found)
    return SubjectMatches(
        [
            Match(
                article,
                float(shares[i]),
                float(held[i]),
                float(names[i]),
                article.id in rare,
                beyond[i] > 0,
                *near,
            )
            for article, near in zip(found, cosines, strict=True)
            for i in [place[article.id]]
        ],
        unmentioned,
    )


def short_forms(run: Sequence[str]) -> list[str]:
    """Such as "US" and "ECB". Two initials mostly spell another word, so few pairs count."""
    name = " ".join(run)
    forms = [short for long, short in _SHORT_NAMES.items() if long in name]
    if len(run) == 3 or (len(run) == 2 and run[0] in ("united", "european")):
        forms += terms.spellings("".join(word[0] for word in run))
    return forms


def either(one: Uses, other: Uses) -> Uses:
    return Uses(np.union1d(one.anywhere, other.anywhere), np.union1d(one.in_title, other.in_title))


def _holding_name(words: list[Ids]) -> Ids:
    """Headlines shorten a name to its last word or to its most telling one."""
    return np.union1d(words[-1], min(words, key=len))


def _holding_rare_name(names: Mapping[str, Ids], found: list[Article], total: int) -> set[int]:
    """A word that headlines also write in lower case, such as "bank", names nothing by itself."""
    common = {token for article in found for token in terms.tokens(article.title)}
    rare = (ids for word, ids in names.items() if word not in common)
    return {each for ids in rare if len(ids) <= _RARE_SHARE * total for each in ids.tolist()}


def share(ids: Ids, groups: Sequence[Ids], weights: Sequence[float]) -> np.ndarray:
    """For each id, the weight of the groups that it is in, as a share. Of no groups it has all."""
    shares = np.full(len(ids), float(not groups))
    for group, weight in zip(groups, weights, strict=True):
        shares[np.searchsorted(ids, group)] += weight / sum(weights)
    return shares


def word_share(ids: Ids, words: Sequence[Uses], weights: Sequence[float]) -> np.ndarray:
    """The same for words, of which one outside the title counts for half."""
    groups = [group for uses in words for group in (uses.anywhere, uses.in_title)]
    return share(ids, groups, [weight for weight in weights for _ in range(2)])


async def _cosines(
    embedder: Embedder, subject: str, event: str, found: list[Article]
) -> Sequence[tuple[float | None, float | None]]:
    """How near each article is to the subject, and to its event alone."""
    if not found or not embedder.model:
        return [(None, None)] * len(found)
    wanted, pairs = terms.stems(subject), []
    for article in found:
        pairs.append((article.title, _best_sentence(article, wanted)))
        await asyncio.sleep(0)
    texts = list(dict.fromkeys(text for pair in pairs for text in pair))
    vectors = await embedder.embed([subject, event, *texts])
    if vectors is None:
        return [(None, None)] * len(found)
    near = dict(zip(texts, vectors[2:] @ vectors[:2].T, strict=True))
    return [tuple(np.maximum(near[title], near[best]).tolist()) for title, best in pairs]


def _best_sentence(article: Article, wanted: set[str]) -> str:
    """The one with most of the wanted stems, which is the title unless another has more."""
    body = _SENTENCE_END.split(f"{article.summary}\n{article.text[:_TEXT_CHARACTERS]}")
    return max([article.title, *body], key=lambda sentence: len(wanted & terms.stems(sentence)))
