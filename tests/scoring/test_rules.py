"""The scoring rules, against the same rules written out the slow way."""

import math
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cruxd.scoring.beliefs import Beliefs
from cruxd.scoring.categorical import JointBeliefs
from cruxd.scoring.prices import longest_run, trusted_prices
from cruxd.scoring.t_test import paired_p_value, t_interval
from cruxd.scoring.voi import kl_bits

probabilities = st.floats(0, 1)
hours = st.lists(st.tuples(probabilities, st.floats(0, 300)), min_size=1, max_size=70)


@given(hours)
def test_trusted_prices_follow_the_rule_as_written(series):
    prices, volumes = zip(*series, strict=True)
    expected = []
    for hour, price in enumerate(round(price * 1000) / 1000 for price in prices):
        weight = min(1, sum(volumes[max(hour - 12, 0) : hour + 13]) / 1000)
        expected.append(weight * price + (1 - weight) * expected[-1] if hour else price)
    assert trusted_prices(prices, volumes) == pytest.approx(expected, abs=1e-12)


def test_a_price_that_nobody_trades_at_is_ignored():
    assert list(trusted_prices([0.3, 0.9, 0.1], [0, 0, 0])) == [0.3, 0.3, 0.3]


@given(probabilities, probabilities)
def test_kl_is_finite_and_never_negative(prior, posterior):
    assert 0 <= kl_bits(prior, posterior) <= -math.log2(1e-9) + 1e-6
    assert kl_bits(prior, prior) == 0


def test_kl_is_of_the_posterior_from_the_prior():
    assert kl_bits(0.9, 0.5) == pytest.approx(0.737, abs=5e-4)  # the paper's Appendix C


@given(st.lists(probabilities, max_size=30), st.integers(-5, 30), st.integers(-5, 35))
def test_candidates_are_the_pivots_with_both_whole_means(series, first, last):
    candidates = Beliefs(np.array(series), average_hours=4).candidates(first, last)
    pivots = [p for p in range(first, last + 1) if p >= 3 and p + 4 < len(series)]
    expected = [kl_bits(fmean(series[p - 3 : p + 1]), fmean(series[p + 1 : p + 5])) for p in pivots]
    assert list(candidates.pivots) == pivots
    assert candidates.kl == pytest.approx(expected, abs=1e-6)


def test_a_score_uses_the_hours_so_far_and_then_the_quote():
    beliefs = Beliefs(np.array([0.2, 0.4, 0.7]), average_hours=2)
    assert beliefs.score(1, quote=0.9).posterior == 0.7
    assert beliefs.score(2, quote=0.9).posterior == 0.9
    assert beliefs.score(2).kl == 0
    assert (beliefs.score(0).prior, beliefs.score(0).kl) == (None, 0)


@given(st.lists(st.floats(0.01, 0.99), min_size=8, max_size=20))
def test_two_exclusive_outcomes_score_as_one_binary_market(series):
    yes, no = Beliefs(np.array(series), 4), Beliefs(1 - np.array(series), 4)
    joint = JointBeliefs([yes, no], floor=0.001)
    assert joint.candidates(0, 20).kl == pytest.approx(yes.candidates(0, 20).kl, abs=1e-9)
    assert joint.kl(3, [None, None]) == pytest.approx(yes.score(3).kl, abs=1e-9)


def test_a_tick_up_from_a_price_of_zero_is_no_revelation():
    outcomes = [Beliefs(np.array(prices), 1) for prices in ([0.5, 0.5], [0.5, 0.5], [0, 0.002])]
    assert JointBeliefs(outcomes, floor=0.001).kl(0, [None] * 3) < 0.001


def test_the_interval_and_the_test_agree_with_scipy():
    values, baselines = np.random.default_rng(1).exponential(size=(2, 25))
    interval = stats.ttest_1samp(values, 0).confidence_interval()
    assert t_interval(values) == pytest.approx(tuple(interval))
    expected = stats.ttest_rel(values, baselines, alternative="greater").pvalue
    assert paired_p_value(values, baselines) == pytest.approx(expected)


@pytest.mark.parametrize("values", [[], [0.1], [0.1, 0.1, 0.1]])
def test_there_is_no_interval_without_variance(values):
    assert t_interval(values) is None
    assert paired_p_value(values, [0.0] * len(values)) is None


def test_the_longest_run():
    assert longest_run([True, False, True, True, False]) == 2
    assert longest_run([False]) == 0
