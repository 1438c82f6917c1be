import math

import numpy as np
import pytest

from cruxd.scoring import causal
from cruxd.scoring.clusters import cluster


def test_the_joints_are_normalised():
    assert causal.intervened([0.9, 0.1], [0.6, 0.6]) == pytest.approx(0.5)
    assert causal.intervened([0.9, 0.1], [0.03, 0.01]) == pytest.approx(0.7)


@pytest.mark.parametrize(
    ("conditionals", "joints"),
    [([0.5, 0.5], [0, 0]), ([1.2], [1]), ([math.nan], [1]), ([0.5], [-1]), ([0.5], [0.5, 0.5])],
)
def test_what_is_no_distribution_is_refused(conditionals, joints):
    with pytest.raises(ValueError):
        causal.intervened(conditionals, joints)


def test_the_sign_follows_the_true_answer():
    assert causal.cil([0.9], [0.1], [1], resolved_yes=True) == 0.8
    assert causal.cil([0.9], [0.1], [1], resolved_yes=False) == -0.8


def test_a_cil_at_the_threshold_is_not_above_it():
    assert 0.8 - 0.1 > 0.7
    assert (
        causal.level([causal.cil([0.8], [0.1], [1], resolved_yes=True)], 0.7, complete=True) == "L2"
    )


def test_a_missing_cil_can_withhold_l2_but_not_l1():
    assert causal.level([0.71], 0.7, complete=False) == "L1"
    assert causal.level([0.69], 0.7, complete=False) is None
    assert causal.level([], 0.7, complete=True) == "L2"


def test_repeats_are_merged_even_under_the_cap():
    assert cluster([[1, 0], [0, 1], [1, 0.05]], 3) == [[0, 2], [1]]


def test_the_nearest_are_merged_to_meet_the_cap():
    assert cluster([[1, 0, 0], [0, 0, 1], [1, 1, 0]], 2) == [[0, 2], [1]]


@pytest.mark.parametrize("most", [1, 2, 4, 5, 9])
def test_rows_all_equally_far_apart_fill_the_cap(most):
    groups = cluster(np.eye(5), most)
    assert len(groups) == min(most, 5)
    assert sorted(row for group in groups for row in group) == [0, 1, 2, 3, 4]


def test_rows_without_words():
    assert cluster(np.empty((2, 0)), 2) == [[0], [1]]
