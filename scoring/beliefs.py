"""The market's belief before and after each hour. A pivot is an index into the series."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from cruxd.scoring.voi import CLIP, Floats, kl_bits


@dataclass(frozen=True)
class PivotScore:
    prior: float | None
    posterior: float | None
    kl: float


@dataclass(frozen=True)
class Candidates:
    """The pivots that have both means, with their beliefs and scores."""

    pivots: NDArray[np.int64]
    priors: Floats
    posteriors: Floats
    kl: Floats


@dataclass(frozen=True)
class Beliefs:
    trusted: Floats
    average_hours: int = 24
    clip: float = CLIP

    def score(self, pivot: int, quote: float | None = None) -> PivotScore:
        """Score from the hours after the pivot that exist so far, or from `quote` if none do."""
        first = pivot + 1 - self.average_hours
        if first < 0 or pivot >= len(self.trusted):
            return PivotScore(None, None, 0.0)
        prior = float(self.trusted[first : pivot + 1].mean())
        after = self.trusted[pivot + 1 : pivot + 1 + self.average_hours]
        posterior = float(after.mean()) if len(after) else quote
        if posterior is None:
            return PivotScore(prior, None, 0.0)
        return PivotScore(prior, posterior, float(kl_bits(prior, posterior, self.clip)))

    def candidates(self, first: int, last: int) -> Candidates:
        span = self.average_hours
        pivots = np.arange(max(first, span - 1), min(last, len(self.trusted) - span - 1) + 1)
        means = sliding_window_view(self.trusted, span).mean(axis=1) if len(pivots) else np.empty(0)
        priors, posteriors = means[pivots + 1 - span], means[pivots + 1]
        return Candidates(pivots, priors, posteriors, kl_bits(priors, posteriors, self.clip))
