from types import SimpleNamespace

import pytest

from cruxd.results.analysis.forecast_headline import headline


def mode(name, over_no_news, over_market):
    return {"forecaster": name, "over_no_news_low": over_no_news, "over_market_low": over_market}


def gain(name, low, audited=0.05):
    return {"generator": name, "gain": 0.05, "gain_low": low, "audited_gain": audited}


@pytest.mark.parametrize(
    ("modes", "gains", "words"),
    [
        ([mode("f", None, None)], [gain("a", None)], "scored on 3 events, and a comparison needs"),
        (
            [mode("f", -0.01, 0)],
            [gain("a", -0.01)],
            "no model's cruxes clearly helped; news did not clearly help; no forecaster clearly",
        ),
        (
            [mode("f", 0.01, -0.01), mode("g", -0.01, 0.01)],
            [gain("a", 0.01), gain("flagged", 0.04, audited=0)],
            "cruxes from a improved forecasts; news improved the forecasts of f; g beat the market",
        ),
        ([mode("f", None, 0.01)] * 2, [], "So far, f beat the market's price."),
    ],
)
def test_it_claims_only_what_an_interval_shows(modes, gains, words):
    results = SimpleNamespace(counts=lambda: [{"n": 1}], modes=lambda: modes, gains=gains, events=3)
    assert words in headline(results)
