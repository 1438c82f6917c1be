import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cruxd.scoring.beliefs import Beliefs
from cruxd.scoring.metrics import measure
from cruxd.scoring.sweep import sweep


@given(st.lists(st.integers(0, 1000), max_size=110), st.integers(1, 48))
def test_each_span_gives_the_candidates_of_that_averaging_window(thousandths, span):
    trusted = np.array(thousandths) / 1000
    pivots = np.arange(-3, len(trusted) + 3)
    swept = sweep(trusted, pivots.tolist())[:, span - 1]
    expected = Beliefs(trusted, span).candidates(-3, len(trusted) + 3)
    whole = ~np.isnan(swept[0])
    assert pivots[whole].tolist() == expected.pivots.tolist()
    assert swept[:, whole] == pytest.approx(measure(expected.priors, expected.posteriors), abs=1e-5)


def test_a_flat_market_scores_exactly_nothing():
    assert not sweep(np.full(800, 0.137), range(48, 700)).any()
