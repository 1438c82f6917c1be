"""Rates of agreement: Wilson's interval (Appendix K) and Youden's J (Appendix J)."""

import math
from dataclasses import dataclass

import numpy as np
import scipy  # loads `scipy.stats`, which is slow to import, on its first use
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

_Z = float(ndtri(0.975))


@dataclass(frozen=True)
class Youden:
    """How much more often a crux resolves Yes when its market does than when it does not."""

    j: float
    true_positive_rate: float
    false_positive_rate: float
    positives: int  # cruxes whose market resolved Yes
    negatives: int
    interval: tuple[float, float] | None  # the paper's Wald interval; None with no variance
    p_value: float | None  # two-sided


def wilson_interval(successes: int, trials: int) -> tuple[float, float] | None:
    """The 95% interval of a rate; None with no trials."""
    if not trials:
        return None
    low, high = scipy.stats.binomtest(successes, trials).proportion_ci(method="wilson")
    return float(low), float(high)


def youden(crux_yes: ArrayLike, market_yes: ArrayLike) -> Youden | None:
    """None until markets have resolved both ways."""
    crux, market = np.asarray(crux_yes, dtype=bool), np.asarray(market_yes, dtype=bool)
    positives, negatives = int(market.sum()), int((~market).sum())
    if not positives or not negatives:
        return None
    hits, alarms = float(crux[market].mean()), float(crux[~market].mean())
    j = hits - alarms
    error = math.sqrt(hits * (1 - hits) / positives + alarms * (1 - alarms) / negatives)
    if not error:
        return Youden(j, hits, alarms, positives, negatives, None, None)
    interval = max(-1.0, j - _Z * error), min(1.0, j + _Z * error)
    return Youden(j, hits, alarms, positives, negatives, interval, 2 * float(ndtr(-abs(j) / error)))
