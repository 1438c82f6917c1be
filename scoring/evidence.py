"""Evidence that one side leads another, which stays valid however often it is looked at.

A *lead* is one window's gap between two scores, as a share of its oracle score, so it lies in
[-1, 1]. The null is that, given the windows already final, the next lead's mean is 0 or less.
Evidence is the least of four measures, and so is valid wherever any one of them is:

- A gambler's wealth from staking a fixed part of it on each lead. Under the null it ever reaches
  `x` with a chance of at most `1 / x` (Ville's inequality), however skewed the scores are.
- A normal mixture over the leads summed by day, since one piece of news can settle cruxes in
  many overlapping windows, which the gambler would count as many wins.
- The same over the leads summed by event, since a model can suit one event for months.
- The same over the gaps in bits, summed by event. Leads weigh quiet windows more than the score
  does, so a model that suits those would otherwise beat one whose mean score is just as high.

None depends on the order of the windows, so a board can be recomputed from nothing.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_ndtr, ndtri

from cruxd.scoring.voi import Floats

ALPHA = 0.05
STAKES = np.array([0.1, 0.2, 0.4, 0.6, 0.8, 0.95])

# Multiples of the windows so far at which a forecast looks, each about 1% above the last.
_HORIZONS = np.geomspace(1, 1000, 700)
# The standard deviation of a lead between two unrelated models: see docs/evidence.md.
_TYPICAL_LEAD_SPREAD = 0.25
POWER = 0.8


@dataclass(frozen=True)
class LeadEvidence:
    log_wealth: Floats  # one for each stake
    clustered: tuple[tuple[float, float], ...]  # the total and the sum of squares of each split

    @classmethod
    def of(cls, leads: Floats, *splits: Floats) -> "LeadEvidence":
        """Each of `splits` holds the sums of clusters, on the scale of `leads`."""
        log_wealth = np.log1p(np.outer(STAKES, leads)).sum(axis=1)
        return cls(log_wealth, tuple((float(sums.sum()), float(sums @ sums)) for sums in splits))

    @property
    def e_value(self) -> float:
        """Capped at 1e300, which a float and JSON can hold."""
        return math.exp(min(float(self._log_at(np.ones(1))[0]), math.log(1e300)))

    def growth_to(self, threshold: float) -> float | None:
        """The multiple of these windows that would reach `threshold`, if more were like them."""
        enough = _HORIZONS[self._log_at(_HORIZONS) >= math.log(threshold)]
        return float(enough[0]) if len(enough) else None

    def _log_at(self, multiples: Floats) -> Floats:
        wealth = np.logaddexp.reduce(np.outer(multiples, self.log_wealth), axis=1)
        least: Floats = wealth - math.log(len(STAKES))
        for total, squares in self.clustered:
            least = np.minimum(least, log_mixture(multiples * total, multiples * squares))
        return least


@dataclass(frozen=True)
class DetectableGap:
    """The true gaps in mean score that are found four times in five."""

    one_look: float  # by one paired test of one pair, on a date fixed beforehand
    anytime: float  # by the board's verdicts


def pair_threshold(models: int) -> float:
    """The evidence that names a winner: `ALPHA` is split over both directions of every pair."""
    return max(2, models * (models - 1)) / ALPHA


def detectable_gap(windows: int, spread: float, models: int = 2) -> DetectableGap:
    """A normal approximation. `spread` is the standard deviation of one window's gap."""
    if windows < 1 or not spread >= 0:
        raise ValueError("a detectable gap needs one window or more, and a spread of zero or more")
    error = spread / math.sqrt(windows)
    squares = windows * _TYPICAL_LEAD_SPREAD**2
    # Where `log_mixture` meets the threshold, in standard errors; its last term is nearly 0.
    height = math.log(pair_threshold(models) * math.sqrt(1 + squares) / 2)
    boundary = math.sqrt(2 * height * (1 + squares) / squares)
    margin = float(ndtri(POWER))
    return DetectableGap(
        one_look=(float(ndtri(1 - ALPHA / 2)) + margin) * error, anytime=(boundary + margin) * error
    )


def log_mixture(total: ArrayLike, squares: ArrayLike) -> Floats:
    """The log of `exp(s * total - s**2 * squares / 2)`, averaged over a half-normal stake `s`."""
    precision = 1 + np.asarray(squares, dtype=float)
    z = np.asarray(total, dtype=float) / np.sqrt(precision)
    mixture: Floats = math.log(2) - np.log(precision) / 2 + z**2 / 2 + log_ndtr(z)
    return mixture
