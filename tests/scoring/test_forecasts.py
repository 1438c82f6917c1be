import numpy as np
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss, mutual_info_score, roc_auc_score

from cruxd.scoring.forecasts import auc, brier, calibration, gain_interval, predicted_voi
from cruxd.scoring.t_test import t_interval


def forecasts(seed, decimals):
    random = np.random.default_rng(seed)
    probabilities = random.beta(0.7, 0.7, random.integers(20, 300)).round(decimals)
    return probabilities, random.random(len(probabilities)) < 0.1 + 0.8 * probabilities


@pytest.mark.parametrize("decimals", [0, 1, 2, 9])  # the coarse ones are full of ties
@pytest.mark.parametrize("seed", range(5))
def test_the_scores_agree_with_scikit_learn(seed, decimals):
    probabilities, outcomes = forecasts(seed, decimals)
    assert brier(probabilities, outcomes) == pytest.approx(
        brier_score_loss(outcomes, probabilities), abs=1e-12
    )
    assert auc(probabilities, outcomes) == pytest.approx(
        roc_auc_score(outcomes, probabilities), abs=1e-12
    )
    observed, forecast = calibration_curve(outcomes, probabilities, n_bins=10)
    bins = calibration(probabilities, outcomes)
    assert [each.observed for each in bins] == pytest.approx(observed)
    assert [each.forecast for each in bins] == pytest.approx(forecast)
    assert sum(each.n for each in bins) == len(outcomes)


def test_what_cannot_be_scored_is_none():
    assert brier([], []) is None
    assert auc([0.2, 0.9], [True, True]) is None
    assert calibration([], []) == []


@pytest.mark.parametrize(
    ("probabilities", "outcomes"),
    [([1.2], [1]), ([None], [1]), ([0.5], [0.5]), ([0.5], [None]), ([0.5, 0.5], [1])],
)
def test_a_failed_forecast_or_a_split_outcome_is_refused(probabilities, outcomes):
    with pytest.raises(ValueError, match=r"probability|outcome"):
        brier(probabilities, outcomes)


@pytest.mark.parametrize(("crux", "yes", "no"), [(0.3, 0.9, 0.2), (0.5, 1, 0), (1, 0.4, 0.9)])
def test_predicted_voi_is_the_mutual_information(crux, yes, no):
    joint = np.array([[crux * yes, crux * (1 - yes)], [(1 - crux) * no, (1 - crux) * (1 - no)]])
    nats = mutual_info_score(None, None, contingency=(joint * 1000).round())
    assert predicted_voi(crux, yes, no) == pytest.approx(nats / np.log(2), abs=1e-7)


def test_more_windows_on_the_same_events_do_not_narrow_an_interval():
    gains, events = np.random.default_rng(1).normal(size=12), np.arange(12)
    assert gain_interval(gains, events) == pytest.approx(t_interval(gains))
    assert gain_interval(gains.repeat(5), events.repeat(5)) == pytest.approx(t_interval(gains))
    assert gain_interval(gains, events // 2) is None
    assert gain_interval(np.zeros(12), events) is None
