"""From hourly midpoints to the prices that scores use (the paper's Appendix D.2)."""

from collections.abc import Iterable
from itertools import groupby

import numpy as np
from numpy.typing import ArrayLike

from cruxd.scoring.voi import Floats


def trusted_prices(
    prices: ArrayLike,
    volumes: ArrayLike,
    *,
    volume_hours: int = 12,
    trusted_volume: float = 1000,
    price_steps: int = 1000,
) -> Floats:
    """Follow a price only as far as nearby trading backs it, since quotes can move for free."""
    # Scaled first, with ties to even, as the authors do: round(x, 3) gives other prices.
    rounded: Floats = np.round(np.asarray(prices, dtype=float) * price_steps) / price_steps
    if not len(rounded):
        return rounded
    padded = np.pad(np.asarray(volumes, dtype=float), volume_hours)
    nearby = np.convolve(padded, np.ones(2 * volume_hours + 1), "valid")
    weights = np.minimum(1.0, nearby / trusted_volume)

    trusted = rounded.tolist()
    for hour in np.flatnonzero(weights[1:] < 1.0) + 1:
        weight = float(weights[hour])
        trusted[hour] = weight * trusted[hour] + (1 - weight) * trusted[hour - 1]
    return np.array(trusted)


def longest_run(flags: Iterable[bool]) -> int:
    return max((len(list(run)) for flag, run in groupby(flags) if flag), default=0)
