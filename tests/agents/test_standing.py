import pytest
from msgspec.structs import replace

from cruxd.agents.standing import can_show, needs_a_last_report
from tests.support.scripted_model import CRUX, article


def asking(what):
    return replace(CRUX, question=f"Will Veltonia {what} by 20 March 2026?")


@pytest.mark.parametrize(
    ("what", "for_no", "for_yes"),
    [
        ("close at least three banks", True, True),
        ("close 10 banks or more", True, True),
        ("close 10+ banks", True, True),
        ("see its crown hit $2", True, True),
        ("see inflation \u2265 4%", True, True),
        ("rank in the top 10", True, True),
        ("still have a king", True, False),
        ("stay in the union", True, False),
        ("close at least one bank", False, False),
        ("close at least 1 bank", False, False),
        ("vote to keep its king", False, False),
        ("stay the execution", False, False),
        ("free the remaining hostages", False, False),
        ("host the G20", False, False),
    ],
)
def test_figures_and_lasting_states_are_told_from_events(what, for_no, for_yes):
    assert needs_a_last_report(asking(what), "no_deadline") is for_no
    assert needs_a_last_report(asking(what), "yes_deadline") is for_yes


@pytest.mark.parametrize(
    ("words", "day", "counts"),
    [
        ("Veltonia has closed two banks", 19, True),
        ("Bank closures reach 2", 21, True),
        ("Veltonia has closed two banks", 18, False),
        ("G7 weighs bank closures on 19 March 2026", 19, False),
    ],
)
def test_a_last_report_is_late_and_gives_a_figure(words, day, counts):
    report = article(1, words, f"2026-03-{day}T12:00Z")
    assert can_show("no_deadline", asking("close at least three banks"), report, words) is counts
