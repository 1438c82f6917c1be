import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from cruxd.scoring.correlation import pearson, spearman
from cruxd.scoring.martingale import martingale_check
from cruxd.scoring.monte_carlo import estimator_study
from cruxd.scoring.proportions import wilson_interval, youden


def test_correlations_of_a_small_sample_with_ties():
    x, y = [1, 2, 2, 9], [1, 3, 2, 4]
    assert pearson(x, y).r == pytest.approx(12 / (41 * 5) ** 0.5)
    assert spearman(x, y).r == pytest.approx(4.5 / (4.5 * 5) ** 0.5)
    assert pearson(x, y).p_value == pytest.approx(1 - pearson(x, y).r)  # so it is, for four pairs


def test_correlations_at_the_edges():
    assert pearson([1, 2], [1, 2]) is None
    assert spearman([], []) is None
    assert pearson([1, 2, 3], [0.1, 0.1, 0.1]) is None


@pytest.mark.parametrize(("models", "p_value"), [(3, 2 / 6), (4, 2 / 24), (8, 2 / 40_320)])
def test_a_perfect_order_is_as_likely_as_two_of_all_orders(models, p_value):
    assert spearman(range(models), np.arange(models) ** 3).p_value == pytest.approx(p_value)


def test_wilsons_interval():
    assert wilson_interval(4, 25) == pytest.approx((0.0640, 0.3465), abs=1e-4)
    assert wilson_interval(0, 9) == pytest.approx((0, 0.2991), abs=1e-4)
    assert wilson_interval(0, 0) is None
    with pytest.raises(ValueError, match="greater than"):
        wilson_interval(3, 2)


def test_the_board_and_the_daemon_start_without_the_slow_import_of_scipy_stats():
    code = (
        "import sys, cruxd.daemon.process, cruxd.offline.replay, cruxd.web.site\n"
        "import cruxd.results.analysis.scoreboard, cruxd.results.analysis.pairs\n"
        "from cruxd.scoring.fixed_effects import adjusted_scores\n"
        "adjusted_scores([[1, 2], [2, 4]])\n"
        "assert 'scipy.stats' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_youden_gives_the_papers_pooled_figures():
    counts = [196, 604 - 196, 456, 1548 - 456]
    result = youden(np.repeat([1, 0, 1, 0], counts), np.repeat([1, 1, 0, 0], counts))
    assert (result.positives, result.negatives) == (604, 1548)
    assert (result.j, *result.interval) == pytest.approx((0.030, -0.014, 0.074), abs=5e-4)
    assert result.p_value == pytest.approx(0.18, abs=5e-3)


def test_youden_needs_both_outcomes_and_some_variance():
    assert youden([], []) is None
    assert youden([True, False], [True, True]) is None
    perfect = youden([True, False], [True, False])
    assert (perfect.j, perfect.interval, perfect.p_value) == (1, None, None)


def test_the_martingale_check_matches_scipy():
    rng = np.random.default_rng(0)
    priors = rng.uniform(0.1, 0.9, 200)
    posteriors = 0.04 + 0.9 * priors + rng.normal(0, 0.05, 200)
    check, line = martingale_check(priors, posteriors), stats.linregress(priors, posteriors)
    assert (check.slope, check.intercept) == pytest.approx((line.slope, line.intercept))
    assert check.r_squared == pytest.approx(line.rvalue**2)
    assert check.slope_p_value == pytest.approx(2 * stats.t.sf((1 - line.slope) / line.stderr, 198))
    assert check.drift_p_value == pytest.approx(stats.ttest_rel(posteriors, priors).pvalue)

    tenths = np.argsort(priors).reshape(10, 20)
    assert [d.posterior for d in check.deciles] == pytest.approx(posteriors[tenths].mean(axis=1))
    assert check.deciles[0].standard_error == pytest.approx(stats.sem(posteriors[tenths[0]]))
    gaps = (posteriors - priors)[tenths].mean(axis=1)
    assert check.largest_decile_gap == pytest.approx(np.abs(gaps).max())


def test_the_martingale_check_on_little_data():
    assert martingale_check([], []) is None
    assert martingale_check([0.5] * 4, [0.1, 0.2, 0.3, 0.4]) is None
    check = martingale_check([0.2, 0.2, 0.7], [0.5, 0.5, 0.5])
    assert [(d.n, d.standard_error) for d in check.deciles] == [(2, 0), (1, None)]
    assert check.r_squared is None


def test_the_study_is_seeded_and_sets_degenerate_cells_apart():
    study = estimator_study(replications=50)
    assert study == estimator_study(replications=50) != estimator_study(1, replications=50)
    assert (len(study.cells), study.defined.cells, study.interior.cells) == (121, 110, 99)
    assert all((cell.variance_ratio is None) == (cell.alpha == 0) for cell in study.cells)


def test_the_study_agrees_with_drawing_every_question():
    rng, alpha = np.random.default_rng(5), 0.3
    p, q = rng.beta(2, 5, (4000, 1)), rng.beta(5, 2, (4000, 1))
    outcome, noise, reveals = (rng.random((4000, 200)) < chance for chance in (p, q, alpha))
    crux = np.where(reveals, outcome, noise)
    if_yes, if_no = (
        np.where(crux, chance, 1 - chance) for chance in (alpha + (1 - alpha) * q, (1 - alpha) * q)
    )
    posterior = p * if_yes / (p * if_yes + (1 - p) * if_no)
    before, after = np.array([p, 1 - p]), np.array([posterior, 1 - posterior])
    kl = (after * np.log2(after / before)).sum(axis=0).mean(axis=1)
    drop = (stats.entropy(before, base=2) - stats.entropy(after, base=2)).mean(axis=1)

    cells = {(c.prior, c.noise, c.alpha): c for c in estimator_study(replications=4000).cells}
    cell = cells["beta(2,5)", "beta(5,2)", alpha]
    assert (cell.mean_kl, cell.mean_entropy_drop) == pytest.approx((kl.mean(), drop.mean()), 0.03)
    assert cell.variance_ratio == pytest.approx(drop.var() / kl.var(), rel=0.06)
