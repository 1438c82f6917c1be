"""The four measures of a belief update in the paper's Table 6."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr

from cruxd.scoring.voi import CLIP, Floats, kl_bits

Metric: TypeAlias = Callable[[ArrayLike, ArrayLike], Floats]


def entropy_bits(belief: ArrayLike) -> Floats:
    yes = np.asarray(belief, dtype=float)
    entropy: Floats = (entr(yes) + entr(1 - yes)) / np.log(2)
    return entropy


def entropy_drop(prior: ArrayLike, posterior: ArrayLike) -> Floats:
    """Estimates the same value as KL, but is negative when a belief moves towards one half."""
    return entropy_bits(prior) - entropy_bits(posterior)


def absolute_change(prior: ArrayLike, posterior: ArrayLike) -> Floats:
    change: Floats = np.asarray(posterior, dtype=float) - np.asarray(prior, dtype=float)
    return np.abs(change)


def squared_change(prior: ArrayLike, posterior: ArrayLike) -> Floats:
    return absolute_change(prior, posterior) ** 2


METRICS: Mapping[str, Metric] = {
    "kl": kl_bits,
    "entropy_drop": entropy_drop,
    "absolute_change": absolute_change,
    "squared_change": squared_change,
}


def measure(prior: ArrayLike, posterior: ArrayLike, clip: float = CLIP) -> Floats:
    """All of `METRICS`, in their order, along a new first axis."""
    return np.array(
        [
            kl_bits(prior, posterior, clip) if name == "kl" else metric(prior, posterior)
            for name, metric in METRICS.items()
        ]
    )
