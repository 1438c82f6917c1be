"""The difference between two means whose windows may share events."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from cruxd.scoring.means import MIN_SCORING_EVENTS, MIN_WINDOWS


def gap_interval(
    one: ArrayLike, one_events: ArrayLike, other: ArrayLike, other_events: ArrayLike
) -> tuple[float, float] | None:
    """The 95% interval of the first mean less the second, clustered by event; None is "too few"."""
    first, second = np.asarray(one, dtype=float), np.asarray(other, dtype=float)
    events = min(len(np.unique(np.asarray(each))) for each in (one_events, other_events))
    if min(len(first), len(second)) < MIN_WINDOWS or events < MIN_SCORING_EVENTS:
        return None
    event = np.unique(np.append(one_events, other_events), return_inverse=True)[1]
    each = np.append((first - first.mean()) / len(first), (second.mean() - second) / len(second))
    pulls = np.bincount(event, each)
    margin = float(stdtrit(events - 1, 0.975) * np.sqrt(pulls @ pulls * events / (events - 1)))
    gap = float(first.mean() - second.mean())
    return gap - margin, gap + margin
