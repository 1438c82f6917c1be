"""Value of information over mutually exclusive outcomes (the paper's Appendix B).

Outcomes lie along the last axis. Padding with outcomes of probability zero changes nothing.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr

from cruxd.scoring.voi import CLIP, Floats


def distribution(prices: ArrayLike) -> Floats:
    """Scale an event's Yes prices, which seldom sum to exactly 1, into probabilities."""
    weights = np.asarray(prices, dtype=float)
    total = weights.sum(axis=-1, keepdims=True)
    if not (np.all(weights >= 0) and np.all(total > 0)):
        raise ValueError("prices must be zero or more, and at least one must be above zero")
    scaled: Floats = weights / total
    return scaled


def entropy_bits(belief: ArrayLike) -> Floats:
    entropy: Floats = entr(np.asarray(belief, dtype=float)).sum(axis=-1) / np.log(2)
    return entropy


def entropy_drop(prior: ArrayLike, posterior: ArrayLike) -> Floats:
    return entropy_bits(prior) - entropy_bits(posterior)


def kl_bits(prior: ArrayLike, posterior: ArrayLike, clip: float = CLIP) -> Floats:
    """KL(posterior || prior). Clipping keeps it finite when a market revives a dead outcome."""
    p = np.clip(np.asarray(prior, dtype=float), clip, 1 - clip)
    q = np.clip(np.asarray(posterior, dtype=float), clip, 1 - clip)
    kl: Floats = (q * np.log2(q / p)).sum(axis=-1)
    return np.maximum(kl, 0.0)
