"""Correlations between model means and capability scores, or between two rankings."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc

from cruxd.scoring.voi import Floats


@dataclass(frozen=True)
class Correlation:
    r: float
    p_value: float  # two-sided, from Student's t
    n: int


def pearson(x: ArrayLike, y: ArrayLike) -> Correlation | None:
    """None under three pairs, or when either side is constant."""
    first, second = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
    if len(first) < 3 or not (np.ptp(first) > 0 and np.ptp(second) > 0):
        return None
    r = float(np.corrcoef(first, second)[0, 1])
    return Correlation(r, float(betainc(len(first) / 2 - 1, 0.5, 1 - r * r)), len(first))


def spearman(x: ArrayLike, y: ArrayLike) -> Correlation | None:
    return pearson(ranks(x), ranks(y))


def ranks(values: ArrayLike) -> Floats:
    """The highest value has rank 1, and ties share the mean of their ranks."""
    negated = -np.asarray(values, dtype=float)
    _, position, ties = np.unique(negated, return_inverse=True, return_counts=True)
    shared: Floats = np.cumsum(ties) - (ties - 1) / 2
    return shared[position]
