import pytest

from cruxd.agents import terms


@pytest.mark.parametrize(
    "date",
    [
        "by 26 December 2025",
        "by Dec. 26, 2025",
        "on or before 2025-12-26",
        "between 1 May and 30 May 2026",
        "before 2027",
        "by the end of June 2026",
        "by 23:59 UTC on March 3rd",
    ],
)
def test_dates_are_taken_out_of_a_question(date):
    assert terms.without_dates(f"Will 2,000 troops march {date}?") == "Will 2,000 troops march?"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Zelenskyy", "Zelenskiy's"),
        ("Ukraine", "Ukrainians"),
        ("Russia", "Russian"),
        ("Iran", "Iranian"),
        ("Israel", "Israeli"),
        ("U.S.", "US"),
        ("release", "released"),
        ("pass", "passes"),
        ("resigns", "resignation"),
        ("Erdoğan", "Erdogan"),
        ("1,000", "1000"),
    ],
)
def test_forms_of_a_word_share_a_stem(one, other):
    assert terms.stems(one) == terms.stems(other) != set()


def test_names_are_runs_of_capitals():
    question = "Will Maja Lindqvist meet Norland's King in Eastby, Sudmark?"
    expected = [["maja", "lindqvist"], ["norland"], ["king"], ["eastby"], ["sudmark"]]
    assert terms.names(question) == expected


@pytest.mark.parametrize(
    "other", ["Senate will not pass the harbour bill", "Senate passes the harbour bill"]
)
def test_headlines_that_differ_in_meaning_are_not_copies(other):
    assert terms.wording("Senate will pass the harbour bill") != terms.wording(other)


def test_frequencies_follow_the_recent_news():
    frequencies = terms.Frequencies()
    frequencies.add([{"old"}] * frequencies.SPAN)
    for _ in range(3):
        frequencies.add([{"new"}] * frequencies.SPAN)
    assert frequencies.rarity("new") < frequencies.rarity("old") < frequencies.rarity("unseen")
    assert frequencies.total < 2 * frequencies.SPAN
