import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from cruxd.agents.evidence import (
    EventTime,
    cited_articles,
    event_stamp,
    evidence_fields,
    read_stamp,
    state_stamp,
)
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
        ("2026-03-08", "date_only", "2026-03-08T23:59:59Z", "date_only"),
    ],
)
def test_a_claimed_time_is_held_to_the_evidence(text, precision, stamped, basis):
    assert event_stamp(read_stamp(text, precision), [REPORT], (), CRUX) == EventTime(
        at(stamped), basis
    )


def test_a_running_storys_old_date_does_not_date_the_event():
    live_page = replace(REPORT, published_at=at("2026-02-20"))
    assert event_stamp(read_stamp("2026-03-10", None), [live_page], (), CRUX).at == REPORT.seen_at


@pytest.mark.parametrize(
    ("seen", "claimed"),
    [("2026-03-05", "2026-03-10T14:00Z"), ("2026-03-01T08:00Z", "2026-03-01T14:00Z")],
)
def test_a_cited_preview_cannot_pull_the_time_back(seen, claimed):
    preview = article(2, "Senate to vote", seen)
    claim = read_stamp(claimed, "stated")
    assert event_stamp(claim, [REPORT, preview], (), CRUX) == claim
    with pytest.raises(FailedCheck, match="cannot report"):
        event_stamp(claim, [preview], (), CRUX)


def test_no_stamp_falls_before_the_day_claimed():
    claim = read_stamp("2026-03-11", "date_only")
    with pytest.raises(FailedCheck, match="cannot report"):
        event_stamp(claim, [REPORT], (), CRUX)
    overnight = replace(REPORT, seen_at=at("2026-03-11T02:00Z"))
    assert event_stamp(claim, [overnight], (), CRUX).at == overnight.seen_at


@pytest.mark.parametrize(
    "running",
    [
        {"url": "https://news.example/world/live/2026/mar/10/senate"},
        {"url": "https://news.example/senate-live-updates-march"},
        {"title": "Bill passes \u2013 politics live"},
        {"title": "Senate live: bill passes"},
        {"revises": 9},
    ],
)
def test_a_running_story_is_dated_by_when_we_saw_it(running):
    story = replace(REPORT, **running)
    assert event_stamp(read_stamp("2026-03-10", None), [story], (), CRUX).at == REPORT.seen_at


def test_a_live_blogs_text_may_be_later_than_its_headline():
    blog = replace(REPORT, title="Senate live: debate opens")
    quoted = [Citation(1, blog.text)]
    evening = read_stamp("2026-03-10T21:00Z", "stated")
    assert event_stamp(evening, [blog], quoted, CRUX) == evening
    undated = event_stamp(read_stamp("2026-03-10", None), [blog], quoted, CRUX)
    assert undated.at == at("2026-03-10T23:59:59Z")


def test_a_state_needs_a_report_from_its_moment_or_later():
    noon = read_stamp("2026-03-10T12:00Z", "stated")
    assert state_stamp(noon, [REPORT], CRUX) == noon
    found_late = replace(REPORT, seen_at=at("2026-03-21"))
    for claimed, report in ("2026-03-10T16:00Z", REPORT), ("2026-03-15", found_late):
        with pytest.raises(FailedCheck, match="cannot report"):
            state_stamp(read_stamp(claimed, "stated"), [report], CRUX)


instants = st.integers(CRUX.start - 2 * DAY, CRUX.deadline + 2 * DAY)


@given(instants, st.lists(st.tuples(instants, instants), min_size=1, max_size=2), st.booleans())
def test_a_stamp_is_within_the_dates_and_never_after_first_sight(claimed, times, bare):
    evidence = [replace(REPORT, seen_at=seen, published_at=said) for seen, said in times]
    claim = read_stamp(format_time(claimed), "date_only" if bare else "stated")
    try:
        stamp = event_stamp(claim, evidence, (), CRUX)
    except FailedCheck:
        return
    reports = [seen for seen, _ in times if seen >= claim.at] or [max(times)[0]]
    assert (
        max(floor_day(CRUX.start), floor_day(claimed)) <= stamp.at <= min(CRUX.deadline, *reports)
    )


@pytest.mark.parametrize(
    ("seen", "stamped"),
    [("2026-03-10T15:00Z", "2026-03-10T15:00Z"), ("2026-03-12T09:00Z", "2026-03-10T23:59:59Z")],
)
def test_a_publishers_bare_date_is_not_taken_for_midnight(seen, stamped):
    dated = replace(REPORT, published_at=at("2026-03-10"), seen_at=at(seen))
    assert event_stamp(read_stamp("2026-03-10", None), [dated], (), CRUX).at == at(stamped)
    assert evidence_fields(dated)["published"] == "2026-03-10"
