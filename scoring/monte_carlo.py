"""Which estimator varies less, KL or the drop in entropy (the paper's Appendix I)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cruxd.scoring.metrics import entropy_drop
from cruxd.scoring.voi import Floats, kl_bits

_SHAPES = {
    "uniform": (1, 1),
    "jeffreys": (0.5, 0.5),
    "beta(2,2)": (2, 2),
    "beta(5,5)": (5, 5),
    "beta(2,5)": (2, 5),
    "beta(5,2)": (5, 2),
}
# The rows of Table 7: the distributions of the prior and of the noise.
_ROWS = (
    ("beta(2,2)", "beta(2,2)"),
    ("beta(2,5)", "beta(5,2)"),
    ("beta(5,2)", "beta(2,5)"),
    ("beta(5,5)", "beta(5,5)"),
    ("jeffreys", "uniform"),
    ("beta(2,5)", "uniform"),
    ("uniform", "uniform"),
    ("beta(5,2)", "beta(5,2)"),
    ("uniform", "jeffreys"),
    ("jeffreys", "jeffreys"),
    ("beta(2,5)", "beta(2,5)"),
)
_SAMPLE_SIZE = 200
_EDGE = 1e-12  # a Jeffreys draw can round to 0 or 1, which leaves Bayes' rule with 0 / 0


@dataclass(frozen=True)
class GridCell:
    prior: str
    noise: str
    alpha: float  # the chance that the crux reveals the outcome
    mean_kl: float
    mean_entropy_drop: float
    variance_ratio: float | None  # entropy's over KL's; None at alpha 0, where both are 0


@dataclass(frozen=True)
class RatioSummary:
    cells: int
    kl_wins: int
    median_ratio: float
    geometric_mean_ratio: float


@dataclass(frozen=True)
class GridResult:
    cells: tuple[GridCell, ...]
    defined: RatioSummary  # the cells that have a ratio: alpha above 0
    interior: RatioSummary  # without alpha 1 too, where the drop in entropy ignores the sample


def estimator_study(seed: int = 0, replications: int = 1000) -> GridResult:
    rng = np.random.default_rng(seed)
    cells = tuple(
        _cell(rng, prior, noise, tenths / 10, replications)
        for prior, noise in _ROWS
        for tenths in range(11)
    )
    return GridResult(cells, tally(cells), tally([cell for cell in cells if cell.alpha < 1]))


def tally(cells: Sequence[GridCell]) -> RatioSummary:
    """Leaves out cells with no ratio, whose winner only rounding error could pick."""
    ratios = np.array([cell.variance_ratio for cell in cells if cell.variance_ratio is not None])
    geometric_mean = float(np.exp(np.log(ratios).mean()))
    return RatioSummary(
        len(ratios), int((ratios > 1).sum()), float(np.median(ratios)), geometric_mean
    )


def _cell(
    rng: np.random.Generator, prior: str, noise: str, alpha: float, replications: int
) -> GridCell:
    p, q = (
        rng.beta(*_SHAPES[name], replications).clip(_EDGE, 1 - _EDGE) for name in (prior, noise)
    )
    yes = alpha * p + (1 - alpha) * q
    after_yes = p * (alpha + (1 - alpha) * q) / yes
    after_no = p * (1 - alpha) * (1 - q) / (1 - yes)
    posteriors: Floats = np.clip([after_yes, after_no], 0, 1)

    # A sample has only two posteriors, so its count of Yes cruxes is all that needs drawing.
    share = rng.binomial(_SAMPLE_SIZE, yes) / _SAMPLE_SIZE
    weights = np.array([share, 1 - share])
    kl = (weights * kl_bits(p, posteriors)).sum(axis=0)
    drop = (weights * entropy_drop(p, posteriors)).sum(axis=0)
    ratio = float(drop.var() / kl.var()) if alpha else None
    return GridCell(prior, noise, alpha, float(kl.mean()), float(drop.mean()), ratio)
