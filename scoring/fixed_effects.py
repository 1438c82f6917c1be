"""Scores adjusted for the difficulty of the windows that each model happened to meet."""

from dataclasses import dataclass

import numpy as np
import scipy  # loads a sub-package on its first use
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Adjusted:
    group: int  # scores compare only within a group
    score: float | None  # None for a model with no window


def adjusted_scores(scores: ArrayLike) -> list[Adjusted]:
    """Fit `score = model + window` by least squares to models by windows, NaN where absent.

    A model's result is its fitted mean over all of its group's windows, which is its plain mean
    when nobody missed one. The fit is additive, so a weak model's result can fall below zero.
    """
    table = np.asarray(scores, dtype=float)
    present = ~np.isnan(table)
    groups = connected_groups(present)
    fitted: dict[int, float] = {}
    for group in set(groups):
        members = np.flatnonzero(np.equal(groups, group))
        windows = present[members].any(axis=0)
        if windows.any():
            fitted.update(zip(members.tolist(), _fit(table[members][:, windows]), strict=True))
    return [Adjusted(group, fitted.get(model)) for model, group in enumerate(groups)]


def connected_groups(present: NDArray[np.bool_]) -> list[int]:
    """Number, from 0, the sets of models that a chain of shared windows links."""
    counts = present.astype(float)
    shared = counts @ counts.T
    if shared.all():  # the usual case, and SciPy's graphs are slow to import
        return [0] * len(shared)
    _, groups = scipy.sparse.csgraph.connected_components(shared, directed=False)
    return [int(group) for group in groups]


def _fit(table: NDArray[np.float64]) -> list[float]:
    # Taking out each window's mean leaves one equation a model, so cost is linear in windows.
    present = (~np.isnan(table)).astype(float)
    laplacian = np.diag(present.sum(axis=1)) - (present / present.sum(axis=0)) @ present.T
    leads = np.nansum(table - np.nanmean(table, axis=0), axis=1)
    skills = np.linalg.solve(laplacian + 1, leads)  # the ones pin the skills' sum at zero
    difficulty = np.nanmean(table - skills[:, None], axis=0)
    return [float(skill) for skill in skills + difficulty.mean()]
