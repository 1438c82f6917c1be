"""Correlations between model means and capability scores, or between two rankings."""

from dataclasses import dataclass

import numpy as np
import scipy  # loads `scipy.stats`, which is slow to import, on its first use
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Correlation:
    r: float
    p_value: float  # two-sided, from Student's t
    n: int


def pearson(x: ArrayLike, y: ArrayLike) -> Correlation | None:
    return _correlation("pearsonr", x, y)


def spearman(x: ArrayLike, y: ArrayLike) -> Correlation | None:
    return _correlation("spearmanr", x, y)


def _correlation(method: str, x: ArrayLike, y: ArrayLike) -> Correlation | None:
    """None under three pairs, or when either side is constant."""
    first, second = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    if len(first) < 3 or not (np.ptp(first) > 0 and np.ptp(second) > 0):
        return None
    fit = getattr(scipy.stats, method)(first, second)
    return Correlation(float(fit.statistic), float(fit.pvalue), len(first))
