"""A score as a share of its window's oracle, which weighs quiet and lively windows alike."""

import numpy as np
from numpy.typing import ArrayLike

from cruxd.scoring.voi import Floats

# A move of 0.6 points at even odds. A midpoint flickers by less, and catching a flicker must not
# count as much as catching news. The `ranked_cruxes` view has the same figure.
LEAST_ORACLE = 1e-4


def oracle_share(kl: ArrayLike, oracle_kl: ArrayLike) -> Floats:
    """Between 0 and 1. A window in which nothing moved gives every model about 0."""
    share: Floats = np.minimum(np.divide(kl, np.maximum(oracle_kl, LEAST_ORACLE)), 1.0)
    return share
