"""Every metric under other lengths of the averaging window (the paper's Appendix H)."""

from collections.abc import Sequence

import numpy as np

from cruxd.scoring.metrics import measure
from cruxd.scoring.voi import CLIP, Floats

SPANS = np.arange(1, 49)  # hours


def sweep(trusted: Floats, pivots: Sequence[int] | range, clip: float = CLIP) -> Floats:
    """Metrics by spans by pivots; NaN where the series lacks the prior or the posterior."""
    ends = np.asarray(pivots, dtype=np.int64) + 1
    spans = SPANS[:, None]
    whole = (ends >= spans) & (ends + spans <= len(trusted))
    # Sums of distances from the first price, so that a flat market scores exactly nothing.
    origin = trusted[0] if len(trusted) else 0.5
    sums = np.concatenate([[0.0], np.cumsum(trusted - origin)])
    start, middle, end = (sums.take(ends + step * spans, mode="clip") for step in (-1, 0, 1))
    priors = np.clip(origin + (middle - start) / spans, 0, 1)
    posteriors = np.clip(origin + (end - middle) / spans, 0, 1)
    return np.where(whole, measure(priors, posteriors, clip), np.nan)
