import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from cruxd.agents.evidence import EventTime, cited_articles, event_stamp, read_stamp
from cruxd.agents.replies import FailedCheck
from cruxd.state.records.benchmark import Citation
from cruxd.state.records.times import DAY, floor_day, format_time
from tests.support.scripted_model import CRUX, article, at

REPORT = article(
    1,
    "Bill passes",
    "2026-03-10T15:00Z",
    "2026-03-10T14:20Z",
    summary="The Senate\u2019s vote was \u201cfinal\u201d,\n  its speaker said.",
    text="Forty senators backed the bank bill.",
)


@pytest.mark.parametrize(
    "quote", ["bill PASSES", 'senate\'s vote was "final", its speaker', "Forty senators backed"]
)
def test_quotations_forgive_space_case_and_typographic_quotes(quote):
    assert cited_articles([Citation(1, quote)], {1: REPORT}) == [REPORT]


@pytest.mark.parametrize(
    ("citation", "why"),
    [
        (Citation(2, "Bill passes"), "not one that you were shown"),
        (Citation(1, " " * 30), "too short"),
        (Citation(1, "the bank"), "too short"),
        (Citation(1, "Forty senators ... the bank bill"), "not in article"),
        (Citation(1, "Fifty senators backed the bank bill"), "not in article"),
        (Citation(1, "Bill passes The Senate's vote"), "not in article"),
    ],
)
def test_other_quotations_are_refused(citation, why):
    with pytest.raises(FailedCheck, match=why):
        cited_articles([Citation(1, "Bill passes"), citation], {1: REPORT})


@pytest.mark.parametrize(
    ("text", "precision", "stamped", "basis"),
    [
        ("2026-03-10T09:00:00-05:00", "stated", "2026-03-10T14:00Z", "stated"),
        ("2026-03-10T00:00:00Z", "convention", "2026-03-10T00:00Z", "convention"),
        ("2026-03-10T13:00:00Z", None, "2026-03-10T13:00Z", None),
        ("2026-03-10T18:00:00Z", "stated", "2026-03-10T15:00Z", "date_only"),
        ("2026-03-10", "stated", "2026-03-10T14:20Z", "date_only"),
        ("2026-03-10T00:00:00Z", None, "2026-03-10T14:20Z", "date_only"),
        ("2026-03-10T03:00:00Z", "date_only", "2026-03-10T14:20Z", "date_only"),
        ("2026-03-11", "date_only", "2026-03-10T14:20Z", "date_only"),
        ("2026-03-08", "date_only", "2026-03-08T23:59:59Z", "date_only"),
    ],
)
def test_a_claimed_time_is_held_to_the_evidence(text, precision, stamped, basis):
    assert event_stamp(read_stamp(text, precision), [REPORT], CRUX) == EventTime(at(stamped), basis)


def test_a_running_storys_old_date_does_not_date_the_event():
    live_page = replace(REPORT, published_at=at("2026-02-20"))
    assert event_stamp(read_stamp("2026-03-10", None), [live_page], CRUX).at == REPORT.seen_at


@pytest.mark.parametrize(
    ("seen", "claimed"),
    [("2026-03-05", "2026-03-10T14:00Z"), ("2026-03-01T08:00Z", "2026-03-01T14:00Z")],
)
def test_a_cited_preview_cannot_pull_the_time_back(seen, claimed):
    preview = article(2, "Senate to vote", seen)
    with pytest.raises(FailedCheck, match="cannot report"):
        event_stamp(read_stamp(claimed, "stated"), [REPORT, preview], CRUX)


instants = st.integers(CRUX.start - 2 * DAY, CRUX.deadline + 2 * DAY)


@given(instants, st.lists(st.tuples(instants, instants), min_size=1, max_size=2), st.booleans())
def test_a_stamp_is_within_the_dates_and_never_after_first_sight(claimed, times, bare):
    evidence = [replace(REPORT, seen_at=seen, published_at=said) for seen, said in times]
    claim = read_stamp(format_time(claimed), "date_only" if bare else "stated")
    try:
        stamp = event_stamp(claim, evidence, CRUX)
    except FailedCheck:
        return
    assert floor_day(CRUX.start) <= stamp.at <= min(CRUX.deadline, *(seen for seen, _ in times))
