"""Who has beaten whom, on a board that is watched daily: see docs/method/statistics.md."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from cruxd.scoring.evidence import ALPHA, LeadEvidence, pair_threshold
from cruxd.scoring.fixed_effects import connected_groups
from cruxd.scoring.shares import oracle_share
from cruxd.scoring.voi import Floats

Ints: TypeAlias = NDArray[np.int64]

# Markets move more on some weekdays, at some hours and soon after a window opens. Picking such
# times takes no skill and beats a random hour, so a model must beat it by more than they do.
TIMING_MARGIN = 1.25
SHARE_TIMING_MARGIN = 1.5  # such times gain more in quiet windows, which a share weighs more

_FLAT = 1e-12  # an oracle score below this is rounding error, and its window favours nobody


@dataclass(frozen=True)
class Windows:
    """Final windows, in any order."""

    random_kl: Floats
    deadline_kl: Floats
    oracle_kl: Floats
    events: Ints  # equal for the windows of one event
    last_days: Ints  # days since the epoch

    def in_shares(self) -> "Windows":
        """The same windows for entrants whose scores are shares, so that the best is always 1."""
        random, deadline = oracle_share([self.random_kl, self.deadline_kl], self.oracle_kl)
        return Windows(random, deadline, np.ones_like(random), self.events, self.last_days)


@dataclass(frozen=True)
class Entrant:
    """One model's results, in the order of the windows."""

    scores: Floats  # audited; NaN where it was not asked, or missed the window
    days: Ints  # of each crux's pivot, or the window's last day for a crux that has none
    # With several samples, their scores and `days` are windows by samples, NaN where one lacks.
    samples: Floats | None = None

    def on_its_days(self, scores: Floats) -> "Entrant":
        """A rival with no time of its own, which is charged to the days of the cruxes it meets."""
        samples = None if self.samples is None else scores[:, None] + 0 * self.samples
        return Entrant(scores, self.days, samples)


@dataclass(frozen=True)
class Contest:
    """A claim that one side is ahead. One that is not `won` is undecided, never lost."""

    n: int
    gap: float  # in mean score, over the `n` windows
    e_value: float
    won: bool
    more_windows: int | None  # to win if results go on alike; None if 1,000 times `n` would not


@dataclass(frozen=True)
class Pair:
    leader: int  # the entrant with the higher mean on the windows that both have
    trailer: int
    contest: Contest


@dataclass(frozen=True)
class RankRange:
    """The ranks that the verdicts leave open, among the models linked by shared windows."""

    group: int
    best: int
    worst: int
    tied_with: tuple[int, ...]


@dataclass(frozen=True)
class Board:
    against_timing: list[Contest | None]  # None for an entrant with no window
    pairs: list[Pair]  # only those that share a window
    ranks: list[RankRange]


def judge_board(
    windows: Windows, entrants: Sequence[Entrant], margin: float = TIMING_MARGIN
) -> Board:
    """The chance of any false win is `ALPHA` over all pairs, and `ALPHA` against timing."""
    models = len(entrants)
    pairs = [
        pair
        for first, second in combinations(range(models), 2)
        if (pair := _pair(windows, entrants, first, second))
    ]
    present = np.array([~np.isnan(entrant.scores) for entrant in entrants], dtype=bool)
    groups = connected_groups(present.reshape(models, len(windows.events)))
    return Board(
        against_timing=[against_timing(windows, each, models / ALPHA, margin) for each in entrants],
        pairs=pairs,
        ranks=[_rank_range(model, groups, pairs) for model in range(models)],
    )


def against_timing(
    windows: Windows, entrant: Entrant, threshold: float, margin: float = TIMING_MARGIN
) -> Contest | None:
    """The entrant must beat both random timing, by the margin, and the deadline.

    The result's gap and e-value are those of the harder of the two.
    """
    bar = np.minimum(margin * windows.random_kl, windows.oracle_kl)
    random = contest(windows, entrant, entrant.on_its_days(bar), threshold)
    deadline = contest(windows, entrant, Entrant(windows.deadline_kl, windows.last_days), threshold)
    if random is None or deadline is None:
        return None
    waits = [side.more_windows for side in (random, deadline) if side.more_windows is not None]
    return Contest(
        n=random.n,
        gap=min(random.gap, deadline.gap),
        e_value=min(random.e_value, deadline.e_value),
        won=random.won and deadline.won,
        more_windows=max(waits) if len(waits) == 2 else None,
    )


def contest(windows: Windows, entrant: Entrant, rival: Entrant, threshold: float) -> Contest | None:
    """Whether `entrant` is ahead on the windows that both have; None if there are none."""
    shared = ~np.isnan(entrant.scores - rival.scores)
    if not (n := int(shared.sum())):
        return None
    ours, theirs = (
        _over_oracle(side.scores[shared], windows.oracle_kl[shared]) for side in (entrant, rival)
    )
    (our_luck, our_days), (their_luck, their_days) = (
        _luck(windows, side, shared) for side in (entrant, rival)
    )
    by_day = _sums(np.concatenate([our_luck, -their_luck]), np.concatenate([our_days, their_days]))
    gaps, events = (entrant.scores - rival.scores)[shared], windows.events[shared]
    # One divisor for all windows puts the gaps on the scale of leads, and keeps their weights.
    scale = max(float(windows.oracle_kl[shared].mean()), _FLAT)
    leads, gap = ours - theirs, float(gaps.mean())
    evidence = LeadEvidence.of(leads, by_day, _sums(leads, events), _sums(gaps / scale, events))
    growth = evidence.growth_to(threshold)
    more_windows = None if growth is None else math.ceil(n * (growth - 1))
    return Contest(n, gap, evidence.e_value, won=more_windows == 0, more_windows=more_windows)


def _luck(windows: Windows, side: Entrant, shared: NDArray[np.bool_]) -> tuple[Floats, Ints]:
    """Each crux's distance from a random hour's score, by its part in the mean, and its day."""
    scores = (side.scores[:, None] if side.samples is None else side.samples)[shared]
    oracle, known = windows.oracle_kl[shared, None], ~np.isnan(scores)
    luck = _over_oracle(scores, oracle) - _over_oracle(windows.random_kl[shared, None], oracle)
    luck /= known.sum(axis=1, keepdims=True)
    return luck[known], side.days[shared].reshape(scores.shape)[known]


def _pair(windows: Windows, entrants: Sequence[Entrant], first: int, second: int) -> Pair | None:
    behind = np.nansum(entrants[first].scores - entrants[second].scores) < 0
    leader, trailer = (second, first) if behind else (first, second)
    result = contest(windows, entrants[leader], entrants[trailer], pair_threshold(len(entrants)))
    return Pair(leader, trailer, result) if result else None


def _rank_range(model: int, groups: Sequence[int], pairs: Sequence[Pair]) -> RankRange:
    peers = {other for other, group in enumerate(groups) if group == groups[model]}
    above = {pair.leader for pair in pairs if pair.contest.won and pair.trailer == model}
    below = {pair.trailer for pair in pairs if pair.contest.won and pair.leader == model}
    tied = tuple(sorted(peers - above - below - {model}))
    return RankRange(groups[model], 1 + len(above), len(peers) - len(below), tied)


def _over_oracle(scores: Floats, oracle: Floats) -> Floats:
    return np.clip(scores / np.where(oracle > _FLAT, oracle, np.inf), 0, 1)


def _sums(values: Floats, labels: Ints) -> Floats:
    return np.asarray(np.bincount(np.unique(labels, return_inverse=True)[1], values), dtype=float)
