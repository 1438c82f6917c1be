"""Value of information from a prior and a posterior belief (the paper's section 2.3)."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]

CLIP = 1e-9


def kl_bits(prior: ArrayLike, posterior: ArrayLike, clip: float = CLIP) -> Floats:
    """KL(posterior || prior) between two Yes probabilities, equation 4."""
    p = np.clip(np.asarray(prior, dtype=float), clip, 1 - clip)
    q = np.clip(np.asarray(posterior, dtype=float), clip, 1 - clip)
    kl: Floats = q * np.log2(q / p) + (1 - q) * np.log2((1 - q) / (1 - p))
    return np.maximum(kl, 0.0)  # rounding can leave nearly equal beliefs a hair below zero
