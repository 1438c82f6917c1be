"""Leads on simulated windows, with skewed scores and a model whose hindsight is known."""

import numpy as np
import pytest
from msgspec.structs import replace

from cruxd.results.analysis.contamination import compare
from cruxd.state.analysis import Cell
from cruxd.state.backtests import Backtest

TESTED = Backtest("new (backtest)", "new", 0, "live", "")


def cell(model, window, kl):
    scored = model, "resolved", kl, False, None, None, None
    return Cell(0, *scored, window, window, f"event {window // 2}", 0.01, 1, None, None, None, None)


def period(random, model, windows, hindsight=0.0):
    """Each model finds a window's one large move one time in four."""
    return [
        cell(name, window, move * (random.random() < chance))
        for window in windows
        for move in [random.lognormal(-3, 1)]
        for name, chance in ((model, 0.25 + hindsight), ("rival", 0.25))
    ]


@pytest.mark.parametrize(("hindsight", "fewest", "most"), [(0, 0, 5), (0.6, 95, 100)])
def test_hindsight_is_found_and_its_absence_is_not(hindsight, fewest, most):
    random, findings = np.random.default_rng(0), []
    for _ in range(100):
        back = period(random, TESTED.model, range(200), hindsight)
        findings.append(
            compare(TESTED, back, period(random, "new", range(200, 300)), ())["finding"]
        )
    assert fewest <= findings.count("better back-tested") <= most


def test_leads_are_over_the_rivals_of_both_periods():
    live = [cell("new", 2, 0.3), cell("rival", 2, 0.2), cell("later", 2, 0.9)]
    back = [cell(TESTED.model, 1, 0.5), cell("rival", 1, 0.1), cell("retired", 1, 0.7)]
    row = compare(TESTED, [*back, *live, cell(TESTED.model, 2, 0.25)], live, [TESTED.model])
    figures = [row[key] for key in ("backtest_lead", "live_lead", "gap", "repeated_gap")]
    assert figures == pytest.approx([0.4, 0.1, 0.3, -0.05])
    assert (row["backtest_n"], row["finding"]) == (1, "undecided")


def test_windows_of_one_event_that_end_together_are_not_confused():
    def both(model):
        return [replace(cell(model, n, n / 10), end=0, market_id=f"m{n}") for n in (2, 3)]

    row = compare(TESTED, both(TESTED.model), both("new"), [TESTED.model])
    assert (row["repeated_n"], row["repeated_gap"]) == (2, 0)
