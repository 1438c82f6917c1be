import pytest

from cruxd.scoring.holm import holm


def test_each_p_value_is_multiplied_by_the_tests_left_and_never_falls():
    assert holm([0.04, 0.01, 0.03, 0.005]) == pytest.approx([0.06, 0.03, 0.06, 0.02])
    assert holm([0.6, 0.7]) == [1, 1]


def test_a_test_that_could_not_be_made_still_counts():
    assert holm([None, 0.03]) == [None, 0.06]
