import pytest
from msgspec.structs import replace

from cruxd.agents.silence import follow_the_subject
from tests.support.scripted_model import CRUX, article, at


def reports(*days, title="Bank bill stalls"):
    return [article(n, title, f"2026-03-{day:02}") for n, day in enumerate(days)]


@pytest.mark.parametrize(
    ("days", "followed"),
    [
        ((), False),
        ((15, 15, 15), False),
        ((2, 3, 4), False),
        ((2, 3, 25), False),
        ((2, 3, 15), True),
    ],
)
def test_reports_must_run_through_the_period(days, followed):
    assert follow_the_subject(reports(*days), CRUX) is followed


def test_a_short_period_needs_fewer_days():
    assert follow_the_subject(reports(4), replace(CRUX, deadline=at("2026-03-05")))


@pytest.mark.parametrize("asked", ["fall below 40%", "be 40% or less", "exceed $40"])
def test_a_threshold_needs_reports_that_give_figures(asked):
    crux = replace(CRUX, question=f"Will the rating {asked} by 20 March?")
    assert not follow_the_subject(reports(2, 9, 15, title="Rating slips in March 2026"), crux)
    assert follow_the_subject(reports(2, 9, 15, title="Rating slips to 43"), crux)
