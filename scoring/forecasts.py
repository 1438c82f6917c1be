"""How good probabilities were, given what happened: Brier score, AUC and calibration."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

from cruxd.scoring.voi import Floats, kl_bits

MIN_EVENTS = 10


@dataclass(frozen=True)
class CalibrationBin:
    """The forecasts in `(low, high]`. The first bin holds 0 too."""

    low: float
    high: float
    n: int
    forecast: float  # their mean
    observed: float  # the share that came true


def squared_errors(probabilities: ArrayLike, outcomes: ArrayLike) -> Floats:
    """Each forecast's own Brier score, for paired tests."""
    forecast, happened = _checked(probabilities, outcomes)
    return (forecast - happened) ** 2


def brier(probabilities: ArrayLike, outcomes: ArrayLike) -> float | None:
    """From 0 to 1, and lower is better; PROPHET prints it times 100. None with no forecasts."""
    errors = squared_errors(probabilities, outcomes)
    return float(errors.mean()) if len(errors) else None


def auc(probabilities: ArrayLike, outcomes: ArrayLike) -> float | None:
    """How often a Yes was rated above a No, a tie being half. None until there are both."""
    forecast, happened = _checked(probabilities, outcomes)
    yes, no = int(happened.sum()), int((~happened).sum())
    if not yes or not no:
        return None
    noes = np.sort(forecast[~happened])
    below, not_above = (noes.searchsorted(forecast[happened], side) for side in ("left", "right"))
    return float((below + not_above).sum()) / 2 / (yes * no)


def calibration(
    probabilities: ArrayLike, outcomes: ArrayLike, bins: int = 10
) -> list[CalibrationBin]:
    """Bins of equal width, less the empty ones."""
    forecast, happened = _checked(probabilities, outcomes)
    edges = np.arange(bins + 1) / bins
    places = np.searchsorted(edges[1:-1], forecast)
    found = []
    for place in np.unique(places):
        inside = places == place
        low, high = edges[place : place + 2].tolist()
        means = float(forecast[inside].mean()), float(happened[inside].mean())
        found.append(CalibrationBin(low, high, int(inside.sum()), *means))
    return found


def predicted_voi(p_crux: float, if_yes: float, if_no: float) -> float:
    """The KL that these beliefs expect, in bits: the mutual information of crux and market."""
    prior = p_crux * if_yes + (1 - p_crux) * if_no
    return float(kl_bits(prior, [if_yes, if_no]) @ [p_crux, 1 - p_crux])


def gain_interval(gains: ArrayLike, events: ArrayLike) -> tuple[float, float] | None:
    """The 95% interval of a mean of paired differences; None with too few events or no spread.

    It is clustered by event, since every window on one market is graded by the same outcome.
    """
    sample = np.asarray(gains, dtype=float)
    names, event = np.unique(np.asarray(events), return_inverse=True)
    if len(names) < MIN_EVENTS:
        return None
    mean = float(sample.mean())
    pulls = np.bincount(event, sample - mean) / len(sample)
    error = float(np.sqrt(pulls @ pulls * len(pulls) / (len(pulls) - 1)))
    margin = float(stdtrit(len(pulls) - 1, 0.975)) * error
    return (mean - margin, mean + margin) if error > 1e-14 else None


def _checked(probabilities: ArrayLike, outcomes: ArrayLike) -> tuple[Floats, NDArray[np.bool_]]:
    forecast, happened = np.asarray(probabilities, dtype=float), np.asarray(outcomes, dtype=float)
    if forecast.ndim != 1 or forecast.shape != happened.shape:
        raise ValueError("each probability needs one outcome")
    if not ((forecast >= 0) & (forecast <= 1)).all():
        raise ValueError("a probability is missing, or outside 0 to 1")
    if not np.isin(happened, (0, 1)).all():
        raise ValueError("an outcome is neither true nor false")
    return forecast, happened.astype(bool)
