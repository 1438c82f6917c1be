"""The interval and the test of the paper's Table 1."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from cruxd.scoring.voi import Floats

# Scores of a flat market differ by rounding alone, which is no variance to test against.
_NO_SPREAD = 1e-14


@dataclass(frozen=True)
class Mean:
    n: int
    value: float
    standard_error: float

    @classmethod
    def of(cls, n: int, value: float, deviation: float) -> Self | None:
        """None with no variance."""
        return None if deviation < _NO_SPREAD else cls(n, value, deviation / math.sqrt(n))

    def interval(self) -> tuple[float, float]:
        margin = float(stdtrit(self.n - 1, 0.975)) * self.standard_error
        return self.value - margin, self.value + margin

    def p_above_zero(self) -> float:
        return float(stdtr(self.n - 1, -self.value / self.standard_error))


def t_interval(values: ArrayLike) -> tuple[float, float] | None:
    """The 95% interval of the mean; None under two values, or with no variance."""
    mean = _mean(np.asarray(values, dtype=float))
    return mean.interval() if mean else None


def paired_p_value(values: ArrayLike, baselines: ArrayLike) -> float | None:
    """One-sided: small when the values lie above their baselines."""
    excess = _mean(np.asarray(values, dtype=float) - np.asarray(baselines, dtype=float))
    return excess.p_above_zero() if excess else None


def _mean(sample: Floats) -> Mean | None:
    if len(sample) < 2:
        return None
    return Mean.of(len(sample), float(sample.mean()), float(sample.std(ddof=1)))
