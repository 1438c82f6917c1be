"""A model's score in a window. Every mean, interval, verdict and comparison starts from it."""

from collections import defaultdict
from collections.abc import Iterable
from math import fsum
from typing import Generic, TypeVar

from msgspec import Struct

from cruxd.scoring.shares import oracle_share
from cruxd.state.analysis import Cell
from cruxd.state.scores import Result

Row = TypeVar("Row", Cell, Result)


class ModelScore(Struct, Generic[Row], frozen=True, gc=False):
    """The mean over the model's cruxes in the window. Flagged ones count 0 when audited."""

    cruxes: list[Row]
    kl: float
    audited_kl: float
    share: float
    audited_share: float

    @property
    def first(self) -> Row:
        """For the model's name and the window's figures."""
        return self.cruxes[0]


def model_scores(cruxes: Iterable[Row]) -> list[ModelScore[Row]]:
    """One for each model and window. A missed crux is in no mean."""
    rows = [row for row in cruxes if row.status != "missed"]
    shares = oracle_share([row.kl for row in rows], [row.oracle_kl for row in rows]).tolist()
    samples, figures = defaultdict(list), defaultdict(list)
    for row, share in zip(rows, shares, strict=True):
        key, passed = (row.window_id, row.model), not row.flagged
        samples[key].append(row)
        figures[key].append((row.kl, row.kl * passed, share, share * passed))
    return [ModelScore(samples[key], *_means(each)) for key, each in figures.items()]


def _means(rows: list[tuple[float, float, float, float]]) -> Iterable[float]:
    return rows[0] if len(rows) == 1 else (fsum(c) / len(rows) for c in zip(*rows, strict=True))
