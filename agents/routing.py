"""Which headlines a model should see for a crux, and how soon.

Scores mean little across cruxes: 0.5 is rare for one about a small town, and hourly for one about
a war. So each crux has two bars of its own, one for being shown and one for being shown at once.
Spending raises a bar and time lowers it, so it settles where the crux spends just its allowance.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, TypeAlias

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from cruxd.agents.terms import Frequencies, stems, without_dates
from cruxd.state.records.benchmark import Crux
from cruxd.state.records.leads import Spending
from cruxd.state.records.times import DAY, HOUR, Instant

Vectors: TypeAlias = NDArray[np.float32]
Scores: TypeAlias = NDArray[np.float32]

FLOOR = 0.25  # unrelated headlines score below this
BATCH_HEADLINES = 25
_RISE = 1.0  # how far a bar would rise if a whole allowance were spent at once
_POOL_S = DAY


class RoutingSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    embedding_model: Annotated[
        str,
        Meta(
            description="The sentence model, as a Hugging Face name or a folder; "
            "if empty, full-text search works alone."
        ),
    ] = "Xenova/all-MiniLM-L6-v2"
    headlines_per_crux: Annotated[
        int,
        Meta(
            description="About how many headlines the screener sees in the life of a crux "
            "whose subject is often in the news.",
            ge=10,
            le=10_000,
        ),
    ] = 130
    screens_per_crux: Annotated[
        int,
        Meta(
            description="About how many calls to the screener those headlines take.",
            ge=5,
            le=10_000,
        ),
    ] = 50


class Profile(Struct, frozen=True):
    """What a crux is looking for."""

    text: str  # what is embedded
    stems: dict[str, float]

    @classmethod
    def of(cls, crux: Crux) -> "Profile":
        question = without_dates(crux.question)
        return cls(question, dict.fromkeys(stems(question), 1.0))


class WordIndex:
    """Scores headlines against many cruxes at once, by the share of each one's words they hold."""

    def __init__(self, profiles: Sequence[Profile], frequencies: Frequencies) -> None:
        self._size = len(profiles)
        postings: dict[str, list[tuple[int, float]]] = defaultdict(list)
        for column, profile in enumerate(profiles):
            weights = {s: share * frequencies.rarity(s) for s, share in profile.stems.items()}
            whole = sum(weights.values())
            for stem, weight in weights.items():
                postings[stem].append((column, weight / whole))
        self._postings = {
            stem: (np.array([c for c, _ in found]), np.array([w for _, w in found], np.float32))
            for stem, found in postings.items()
        }

    def score(self, headlines: Sequence[set[str]]) -> Scores:
        scores = np.zeros((len(headlines), self._size), np.float32)
        for row, headline in zip(scores, headlines, strict=True):
            for stem in sorted(headline & self._postings.keys()):
                columns, weights = self._postings[stem]
                row[columns] += weights
        return scores


def blend(words: Scores, cosines: Scores | None) -> Scores:
    return words if cosines is None else (words + cosines) / 2


def rested(spending: Spending, crux: Crux, now: Instant) -> Spending:
    """Time pays spending off: one whole allowance over the crux's life."""
    earned = max(0, now - spending.at) / max(DAY, crux.deadline - crux.sealed_at)
    return Spending(
        max(0, spending.headlines - earned),
        max(0, spending.screens - earned),
        max(now, spending.at),
    )


def bar(spent: float) -> float:
    return FLOOR + _RISE * spent


def due_at(score: float, spending: Spending, crux: Crux, now: Instant) -> Instant:
    """A strong lead goes now. Others ride along with the next one, or go together in a while."""
    if score >= bar(spending.screens):
        return now
    return min(now + _POOL_S, max(now, crux.deadline - HOUR))
