"""Value of information over mutually exclusive outcomes (the paper's Appendix B).

Outcomes lie along the last axis. Padding with outcomes of probability zero changes nothing.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr

from cruxd.scoring.beliefs import Beliefs, Candidates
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


@dataclass(frozen=True)
class JointBeliefs:
    """The beliefs in each of an event's outcomes, over the same hours."""

    outcomes: list[Beliefs]
    floor: float  # a price that rounds to 0 must not make the next tick look like a revelation

    def distributions(self, pivot: int, quotes: list[float | None]) -> tuple[Floats, Floats] | None:
        """The prior and the posterior, if there are both."""
        scores = [each.score(pivot, q) for each, q in zip(self.outcomes, quotes, strict=True)]
        priors, posteriors = [s.prior for s in scores], [s.posterior for s in scores]
        if None in priors or None in posteriors:
            return None
        return self._scaled(np.array(priors)), self._scaled(np.array(posteriors))

    def kl(self, pivot: int, quotes: list[float | None]) -> float:
        pair = self.distributions(pivot, quotes)
        return float(kl_bits(*pair, self.outcomes[0].clip)) if pair else 0.0

    def candidates(self, first: int, last: int) -> Candidates:
        each = [beliefs.candidates(first, last) for beliefs in self.outcomes]
        priors = self._scaled(np.stack([one.priors for one in each], axis=-1))
        posteriors = self._scaled(np.stack([one.posteriors for one in each], axis=-1))
        kl = kl_bits(priors, posteriors, self.outcomes[0].clip)
        return Candidates(each[0].pivots, priors, posteriors, kl)

    def _scaled(self, prices: Floats) -> Floats:
        return distribution(np.maximum(prices, self.floor))
