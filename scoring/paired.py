"""A two-sided test of a paired gap, for one look on a date fixed beforehand."""

import math

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike
from scipy.special import stdtr, stdtrit

from cruxd.scoring.evidence import ALPHA

UNSEEN_EVENTS = 1.0  # chosen by simulation: see docs/evidence.md
_NO_SPREAD = 1e-14


class PairedGap(Struct, frozen=True):
    """The interval and the test are None with one event, or if the events all agree exactly."""

    gap: float | None = None  # None with no window
    ci_low: float | None = None
    ci_high: float | None = None
    p_value: float | None = None


def paired_gap(gaps: ArrayLike, events: ArrayLike, unseen: float = UNSEEN_EVENTS) -> PairedGap:
    """The mean of the windows' gaps, with a t-test whose variance leaves out each event in turn.

    If one side's scores are more skewed, as one crux's are than a mean of several, a sample often
    lacks that side's rare large ones. So the test allows for one more event like the weightiest.
    """
    sample = np.asarray(gaps, dtype=float)
    if not len(sample):
        return PairedGap()
    mean = float(sample.mean())
    _, event, sizes = np.unique(np.asarray(events), return_inverse=True, return_counts=True)
    if (freedom := len(sizes) - 1) < 1:
        return PairedGap(mean)
    pulls = np.bincount(event, sample - mean) / (len(sample) - sizes)
    error = math.sqrt(float(pulls @ pulls) * freedom / len(sizes))
    if error < _NO_SPREAD:
        return PairedGap(mean)
    allowance = unseen * float(np.abs(pulls).max())
    margin = float(stdtrit(freedom, 1 - ALPHA / 2)) * error + allowance
    p_value = 2 * float(stdtr(freedom, -max(abs(mean) - allowance, 0) / error))
    return PairedGap(mean, mean - margin, mean + margin, p_value)
