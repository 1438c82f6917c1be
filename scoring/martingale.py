"""Whether posteriors equal their priors on average, as the estimators assume (Figure 5)."""

from dataclasses import dataclass

import numpy as np
import scipy  # loads `scipy.stats`, which is slow to import, on its first use
from numpy.typing import ArrayLike

from cruxd.scoring.t_test import paired_p_value
from cruxd.scoring.voi import Floats

# Means of a flat price differ by rounding alone, and a line through them would be noise.
_NO_SPREAD = 1e-12


@dataclass(frozen=True)
class Decile:
    n: int
    prior: float
    posterior: float
    standard_error: float | None  # of the mean posterior; None for a single pair


@dataclass(frozen=True)
class MartingaleCheck:
    """A martingale has slope 1, intercept 0 and no drift."""

    n: int
    slope: float
    slope_p_value: float | None  # two-sided, against a slope of 1
    intercept: float
    r_squared: float | None  # None when the posteriors are all equal
    drift: float  # the mean of posterior less prior
    drift_p_value: float | None  # two-sided, treating the pairs as independent
    deciles: tuple[Decile, ...]  # by prior; fewer than ten where priors tie
    largest_decile_gap: float


def martingale_check(priors: ArrayLike, posteriors: ArrayLike) -> MartingaleCheck | None:
    """None under three pairs, or when the priors are all equal."""
    before, after = np.asarray(priors, dtype=float), np.asarray(posteriors, dtype=float)
    if len(before) < 3 or np.ptp(before) < _NO_SPREAD:
        return None
    line = scipy.stats.linregress(before, after)
    lean = scipy.stats.linregress(before, after - before)  # its slope is 0 if the other's is 1
    varies = np.ptp(after) >= _NO_SPREAD
    upward = paired_p_value(after, before)
    bins = np.searchsorted(np.quantile(before, np.arange(1, 10) / 10), before)
    deciles = tuple(_decile(before[bins == b], after[bins == b]) for b in np.unique(bins))
    return MartingaleCheck(
        n=len(before),
        slope=float(line.slope),
        slope_p_value=float(lean.pvalue) if np.ptp(after - before) >= _NO_SPREAD else None,
        intercept=float(line.intercept),
        r_squared=float(line.rvalue**2) if varies else None,
        drift=float((after - before).mean()),
        drift_p_value=None if upward is None else 2 * min(upward, 1 - upward),
        deciles=deciles,
        largest_decile_gap=max(abs(decile.posterior - decile.prior) for decile in deciles),
    )


def _decile(before: Floats, after: Floats) -> Decile:
    error = float(scipy.stats.sem(after)) if len(after) > 1 else None
    return Decile(len(after), float(before.mean()), float(after.mean()), error)
