"""How far to trust a mean of scores that are never negative and very skewed."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaincinv, ndtr, stdtrit

# Below these, simulated coverage falls short or is unmeasured: see docs/evidence.md.
MIN_WINDOWS = 60
MIN_SCORING_EVENTS = 20

# Chosen by simulation, between too little coverage and too much width. Shares are less skewed.
UNSEEN_EVENT = 3.0
_UNSEEN_SHARE = 1.5
_NOTHING = 1e-14  # a flat market scores about this much by rounding alone


def clustered_interval(
    scores: ArrayLike, events: ArrayLike, unseen_event: float = UNSEEN_EVENT
) -> tuple[float, float] | None:
    """The 95% interval of the mean, given each score's event; None means "too few".

    A skewed sample usually lacks its rare large scores, so its mean and its variance are too low
    together. As in Fay and Feuer's interval for rates, both limits are gamma quantiles, and the
    upper one allows for one more event, further above the mean than any seen.
    """
    sample = np.asarray(scores, dtype=float)
    if not np.all(sample >= 0):
        raise ValueError("the clustered interval needs scores of zero or more")
    _, event = np.unique(np.asarray(events), return_inverse=True)
    if len(sample) < MIN_WINDOWS or len(np.unique(event[sample > _NOTHING])) < MIN_SCORING_EVENTS:
        return None
    if np.ptp(sample) < _NOTHING:
        return None

    mean = float(sample.mean())
    pulls = np.bincount(event, sample - mean) / len(sample)
    variance = float(pulls @ pulls) * len(pulls) / (len(pulls) - 1)
    if variance < _NOTHING**2:
        return None
    tail = float(ndtr(stdtrit(len(pulls) - 1, 0.025)))  # Student's allowance for few events
    # A sample with many zeros has had fewer chances to meet a large score.
    unseen = unseen_event * float(pulls.max() / np.sqrt(scoring_part(sample)))
    return (
        _gamma_quantile(tail, mean, variance),
        _gamma_quantile(1 - tail, mean + unseen, variance + unseen**2),
    )


def scoring_part(scores: ArrayLike) -> float:
    return float(np.mean(np.asarray(scores, dtype=float) > _NOTHING))


def share_interval(shares: ArrayLike, events: ArrayLike) -> tuple[float, float] | None:
    """The same for shares of the oracle, whose mean cannot pass 1."""
    interval = clustered_interval(shares, events, _UNSEEN_SHARE)
    return interval and (interval[0], min(interval[1], 1.0))


def best_five_share(scores: ArrayLike) -> float | None:
    """The part of the total that the five highest scores supply; None if the total is nothing."""
    ordered = np.sort(np.asarray(scores, dtype=float))
    total = float(ordered.sum())
    return float(ordered[-5:].sum()) / total if total > _NOTHING else None


def _gamma_quantile(level: float, mean: float, variance: float) -> float:
    return float(gammaincinv(mean**2 / variance, level)) * variance / mean
