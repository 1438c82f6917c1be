"""The interval and the test of the paper's Table 1."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from cruxd.scoring.voi import Floats

# Scores of a flat market differ by rounding alone, which is no variance to test against.
_NO_SPREAD = 1e-14


def t_interval(values: ArrayLike) -> tuple[float, float] | None:
    """The 95% interval of the mean; None under two values, or with no variance."""
    sample = np.asarray(values, dtype=float)
    if (error := _standard_error(sample)) is None:
        return None
    margin = float(stdtrit(len(sample) - 1, 0.975)) * error
    return float(sample.mean()) - margin, float(sample.mean()) + margin


def paired_p_value(values: ArrayLike, baselines: ArrayLike) -> float | None:
    """One-sided: small when the values lie above their baselines."""
    excess = np.asarray(values, dtype=float) - np.asarray(baselines, dtype=float)
    if (error := _standard_error(excess)) is None:
        return None
    return float(stdtr(len(excess) - 1, -excess.mean() / error))


def _standard_error(sample: Floats) -> float | None:
    if len(sample) < 2 or np.ptp(sample) < _NO_SPREAD:
        return None
    return float(sample.std(ddof=1) / np.sqrt(len(sample)))
