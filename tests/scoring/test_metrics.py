import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cruxd.scoring import categorical
from cruxd.scoring.metrics import METRICS, entropy_drop
from cruxd.scoring.voi import kl_bits

beliefs = st.floats(0, 1)


def test_the_four_metrics_of_a_fall_to_certainty():
    results = {name: float(metric(0.5, 0.0)) for name, metric in METRICS.items()}
    expected = {"kl": 1, "entropy_drop": 1, "absolute_change": 0.5, "squared_change": 0.25}
    assert results == pytest.approx(expected)


def test_a_move_towards_one_half_raises_entropy():
    assert entropy_drop(0.9, 0.5) == pytest.approx(stats.entropy([0.9, 0.1], base=2) - 1)


@given(beliefs, beliefs)
def test_two_outcomes_give_the_binary_estimators(p, q):
    prior, posterior = [p, 1 - p], [q, 1 - q]
    assert categorical.kl_bits(prior, posterior) == pytest.approx(kl_bits(p, q), 1e-6, 1e-12)
    assert categorical.entropy_drop(prior, posterior) == pytest.approx(entropy_drop(p, q))


def test_categorical_estimators_match_scipy_along_the_last_axis_and_ignore_padding():
    prior, posterior = np.random.default_rng(0).dirichlet(np.ones(5), size=(2, 3, 4))
    kl = stats.entropy(posterior, prior, base=2, axis=-1)
    drop = stats.entropy(prior, base=2, axis=-1) - stats.entropy(posterior, base=2, axis=-1)
    for padding in (0, 3):
        padded = [np.pad(each, [(0, 0), (0, 0), (0, padding)]) for each in (prior, posterior)]
        assert categorical.kl_bits(*padded) == pytest.approx(kl)
        assert categorical.entropy_drop(*padded) == pytest.approx(drop)


def test_both_categorical_estimators_average_to_the_mutual_information():
    joint = np.random.default_rng(1).dirichlet(np.ones(12)).reshape(3, 4)
    prior, answers = joint.sum(axis=0), joint.sum(axis=1)
    information = stats.entropy(joint.ravel(), np.outer(answers, prior).ravel(), base=2)
    for estimator in (categorical.kl_bits, categorical.entropy_drop):
        assert answers @ estimator(prior, joint / answers[:, None]) == pytest.approx(information)


def test_a_revived_outcome_scores_finitely():
    assert 10 < categorical.kl_bits([1, 0, 0], [0.5, 0.5, 0]) < 30


def test_prices_are_scaled_into_probabilities():
    scaled = categorical.distribution([[0.6, 0.6], [0.1, 0.3]])
    assert scaled == pytest.approx(np.array([[0.5, 0.5], [0.25, 0.75]]))


@pytest.mark.parametrize("prices", [[0, 0], [-0.1, 0.5], [np.nan, 0.5]])
def test_prices_that_are_no_distribution_are_refused(prices):
    with pytest.raises(ValueError, match="prices must"):
        categorical.distribution(prices)
