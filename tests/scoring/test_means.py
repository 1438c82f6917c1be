import numpy as np
import pytest

from cruxd.scoring.fixed_effects import adjusted_scores
from cruxd.scoring.means import MIN_SCORING_EVENTS, MIN_WINDOWS, best_five_share, clustered_interval
from cruxd.scoring.t_test import t_interval

NAN = np.nan


def test_the_interval_covers_skewed_clustered_scores_where_the_t_interval_does_not():
    rng, events = np.random.default_rng(0), np.arange(120) // 3
    samples = np.exp(rng.normal(size=(1000, 40))[:, events] + rng.normal(size=(1000, 120)))
    ours = np.array([clustered_interval(sample, events) for sample in samples])
    plain = np.array([t_interval(sample) for sample in samples])
    covered = [np.mean((each[:, 0] < np.e) & (np.e < each[:, 1])) for each in (ours, plain)]
    assert covered[0] >= 0.93 > covered[1]
    assert np.median(np.diff(ours)) < 3 * np.median(np.diff(plain))
    assert ours.min() > 0


def test_repeating_an_events_windows_adds_no_certainty():
    scores, events = np.random.default_rng(1).exponential(size=80), [f"e{i}" for i in range(80)]
    once = clustered_interval(scores, events)
    assert clustered_interval(np.tile(scores, 5), events * 5) == pytest.approx(once)
    assert once[0] < scores.mean() < once[1]


def test_too_few():
    scores, events = np.random.default_rng(2).exponential(size=200), np.arange(200)
    assert clustered_interval([], []) is None
    assert clustered_interval(scores[:MIN_WINDOWS], events[:MIN_WINDOWS]) is not None
    assert clustered_interval(scores[: MIN_WINDOWS - 1], events[: MIN_WINDOWS - 1]) is None
    assert clustered_interval(scores, events % (MIN_SCORING_EVENTS - 1)) is None
    assert clustered_interval(scores * (events < MIN_SCORING_EVENTS - 1), events) is None
    assert clustered_interval(np.full(200, 0.1), events) is None
    assert clustered_interval(events % 2, events // 2) is None


@pytest.mark.parametrize("score", [-0.1, NAN])
def test_the_interval_refuses_other_scores(score):
    with pytest.raises(ValueError, match="zero or more"):
        clustered_interval([score], [0])


def test_best_five_share():
    assert best_five_share([1, 4, 4, 1, 4, 3, 3]) == pytest.approx(0.9)
    assert best_five_share([0.3]) == 1
    assert best_five_share([0, 0]) is None
    assert best_five_share([]) is None


def test_fixed_effects_match_least_squares_on_dummies():
    rng = np.random.default_rng(3)
    table = np.where(rng.random((5, 40)) < 0.4, NAN, rng.exponential(size=(5, 40)))
    models, windows = np.nonzero(~np.isnan(table))
    design = np.hstack([np.eye(5)[models], np.eye(40)[windows]])
    fit = np.linalg.lstsq(design, table[models, windows])[0]
    expected = fit[:5] + fit[5:][np.unique(windows)].mean()
    assert [each.score for each in adjusted_scores(table)] == pytest.approx(expected)


def test_with_no_gaps_the_adjusted_score_is_the_mean():
    table = np.random.default_rng(4).exponential(size=(3, 9))
    assert [each.score for each in adjusted_scores(table)] == pytest.approx(table.mean(axis=1))


def test_a_chain_of_shared_windows_makes_a_group():
    adjusted = adjusted_scores(
        [
            [10, NAN, NAN, NAN],
            [NAN, NAN, NAN, 7],
            [11, 1, NAN, NAN],
            [NAN, NAN, NAN, NAN],
            [NAN, NAN, 4, NAN],
            [NAN, 2, 3, NAN],
        ]
    )
    assert [each.group for each in adjusted] == [0, 1, 0, 2, 0, 0]
    assert [each.score for each in adjusted] == pytest.approx(
        [11 / 3, 7, 14 / 3, None, 20 / 3, 17 / 3]
    )


def test_an_empty_board_has_no_adjusted_scores():
    assert adjusted_scores(np.empty((0, 0))) == []
    assert [each.score for each in adjusted_scores(np.empty((2, 0)))] == [None, None]
