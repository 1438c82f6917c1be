"""Which headlines a model should see for a crux, and how soon.

Scores mean little across cruxes: 0.5 is rare for one about a small town, and hourly for one about
a war. So each crux has two bars of its own, one for being shown and one for being shown at once.
Spending raises a bar and time lowers it, so it settles where the crux spends just its allowance.
"""

import math
from array import array
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Annotated, TypeAlias

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cruxd.agents import terms
from cruxd.state.records.benchmark import Crux
from cruxd.state.records.leads import Lead, Spending
from cruxd.state.records.settings import SettingsTable, about
from cruxd.state.records.times import DAY, HOUR, Instant

Vectors: TypeAlias = NDArray[np.float32]
Scores: TypeAlias = NDArray[np.float32]

FLOOR = 0.25  # unrelated headlines score below this
BATCH_HEADLINES = 25
_MOST_ALLOWANCES = 1.6  # allowances spent at once that would raise a bar to a perfect score
_CALLS_AN_OTHER = 10  # about how many each other crux of a window sets off
_SHARED_MARGIN = 0.25  # in allowances: a shared call needs a quarter more than the headline bar


class RoutingSettings(SettingsTable, frozen=True, kw_only=True):
    headlines_per_crux: Annotated[
        int,
        about(
            "The headlines screened over a crux's life. "
            "A busy subject can take more, but under three times as many.",
            10,
            10_000,
        ),
    ] = 110
    screens_per_crux: Annotated[
        int,
        about(
            "The screener's calls over the life of a crux that is screened alone. "
            "A busy subject can take more.",
            5,
            10_000,
        ),
    ] = 35


class Profile(Struct, frozen=True):
    """What a crux is looking for. Its criteria often say who is meant, in a headline's words."""

    texts: tuple[str, str]  # its vector is the mean of theirs
    asked: dict[str, float]  # the question's stems, each with its emphasis
    context: dict[str, float]  # further stems from the criteria

    @classmethod
    def of(cls, crux: Crux) -> "Profile":
        question, condition = terms.without_dates(crux.question), terms.condition(crux.criteria)
        runs = terms.names(question) + terms.names(condition)
        named = terms.stems(" ".join(word for run in runs for word in run))

        def emphasised(stems: set[str], scale: float) -> dict[str, float]:
            return {s: scale * (terms.NAME_EMPHASIS if s in named else 1) for s in sorted(stems)}

        asked = terms.stems(question)
        return cls(
            (question, f"{question} {condition}"),
            emphasised(asked, 1),
            emphasised(terms.stems(condition) - asked, 1 / 2),
        )


class WordIndex:
    """Scores headlines against many cruxes at once, by the share of each question that they hold.

    Words from the criteria add to a score without being missed when they are absent.
    """

    def __init__(self, profiles: Sequence[Profile], frequencies: terms.Frequencies) -> None:
        self._size = len(profiles)
        rarity = cache(frequencies.rarity)
        # Arrays, since a tuple for each word of each crux would take ten times the memory.
        columns: dict[str, array[int]] = defaultdict(lambda: array("q"))
        weights: dict[str, array[float]] = defaultdict(lambda: array("f"))
        for column, profile in enumerate(profiles):
            essential = profile.asked or profile.context
            whole = sum(emphasis * rarity(stem) for stem, emphasis in essential.items())
            for stem, emphasis in (profile.asked | profile.context).items():
                columns[stem].append(column)
                weights[stem].append(emphasis * rarity(stem) / whole)
        self._postings = {s: (np.array(columns[s]), np.array(weights[s])) for s in columns}

    def score(self, headlines: Sequence[set[str]]) -> Scores:
        scores = np.zeros((len(headlines), self._size), np.float32)
        for row, headline in zip(scores, headlines, strict=True):
            for stem in sorted(headline & self._postings.keys()):
                columns, weights = self._postings[stem]
                row[columns] += weights
        return np.minimum(scores, 1)


def blend(words: Scores, cosines: Scores | None) -> Scores:
    return words if cosines is None else (words + 2 * cosines) / 3


def rested(spending: Spending, crux: Crux, now: Instant) -> Spending:
    """Time pays spending off: one whole allowance over the crux's life."""
    earned = max(0, now - spending.at) / _life(crux)
    return Spending(
        max(0, spending.headlines - earned),
        max(0, spending.screens - earned),
        max(now, spending.at),
    )


def bar(spent: float, floor: float = FLOOR) -> float:
    """Rises gently at first, so that a day of heavy coverage does not shut out the next."""
    return math.pow(floor, 1 - spent / _MOST_ALLOWANCES)


def due_at(lead: Lead, spending: Spending, crux: Crux, screens: int, others: int) -> Instant:
    """A strong lead goes now. Others ride along with the next one, or go together in a day.

    Where `others` share a crux's calls, the next comes sooner, so a lead that only just clears the
    headline bar can wait for it. Only their number counts: no crux's words can raise another's bar.
    """
    now = lead.found_at
    sharing = min(1, others * _CALLS_AN_OTHER / screens)
    floor = bar(min(sharing * (spending.headlines + _SHARED_MARGIN), _MOST_ALLOWANCES))
    if lead.score >= bar(spending.screens, floor):
        return now
    wait = max(DAY, _life(crux) // screens)  # longer if the allowance is under a call a day
    return min(now + wait, max(now, crux.deadline - HOUR))


def _life(crux: Crux) -> int:
    return max(DAY, crux.deadline - crux.sealed_at)
