"""Correlations between model means and capability scores, or between two rankings."""

from dataclasses import dataclass

import numpy as np
import scipy  # loads `scipy.stats`, which is slow to import, on its first use
from numpy.typing import ArrayLike

_MOST_ORDERS = 40_320  # all those of eight models; for more, so many are drawn


@dataclass(frozen=True)
class Correlation:
    r: float
    p_value: float  # two-sided
    n: int


def pearson(x: ArrayLike, y: ArrayLike, test: object = None) -> Correlation | None:
    """None under three pairs, or when either side is constant. The usual test is Student's t."""
    first, second = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    if len(first) < 3 or not (np.ptp(first) > 0 and np.ptp(second) > 0):
        return None
    fit = scipy.stats.pearsonr(first, second, method=test)
    return Correlation(float(fit.statistic), float(fit.pvalue), len(first))


def spearman(x: ArrayLike, y: ArrayLike) -> Correlation | None:
    """With a permutation test, since Student's t takes any three models in order for a proof."""
    test = scipy.stats.PermutationMethod(n_resamples=_MOST_ORDERS, rng=0)
    return pearson(scipy.stats.rankdata(x), scipy.stats.rankdata(y), test)


def rank_correlation(x: ArrayLike, y: ArrayLike) -> float | None:
    """Spearman's correlation, without the cost of its test."""
    fit = pearson(scipy.stats.rankdata(x), scipy.stats.rankdata(y))
    return fit.r if fit else None
