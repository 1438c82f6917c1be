"""How a model's scores vary within a window and between windows, which says what samples gain."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np


@dataclass(frozen=True)
class Variance:
    """Of one sample's score. The mean of K samples has `between + within / K`."""

    within: float
    between: float

    @classmethod
    def of(cls, windows: Sequence[Sequence[float]]) -> "Variance":
        """From two windows or more, each with two samples or more."""
        within = [float(np.var(scores, ddof=1)) for scores in windows]
        noise = fmean(each / len(scores) for each, scores in zip(within, windows, strict=True))
        of_means = float(np.var([fmean(scores) for scores in windows], ddof=1))
        return cls(fmean(within), max(of_means - noise, 0.0))

    @property
    def correlation(self) -> float | None:
        """Between two samples of one window; None if no score varies."""
        total = self.within + self.between
        return self.between / total if total > 1e-24 else None

    def worth(self, samples: int) -> float:
        """How many windows of one sample tell as much as one window of so many."""
        alike = 1.0 if self.correlation is None else self.correlation
        return samples / (1 + (samples - 1) * alike)
