import pytest

from cruxd.state.records.times import format_day, parse_time
from cruxd.streams.polymarket.deadline import planned_end

START, NOW = parse_time("2026-01-10"), parse_time("2026-04-17")


@pytest.mark.parametrize(
    ("question", "listed", "planned"),
    [
        ("Truce by December 31, 2026?", "2026-01-31", "2026-12-31"),
        ("Truce by Dec. 31?", "2026-04-20", "2026-12-31"),
        ("Truce by April 30, 2026?", "2027-01-01", "2026-04-30"),
        ("Truce by April 30th?", "2027-01-01", "2026-04-30"),
        ("Truce by 30 April 2026?", "2027-01-01", "2026-04-30"),
        ("Truce by 2026-04-30?", "2026-05-03", "2026-04-30"),
        ("Truce before May 1?", "2027-01-01", "2026-04-30"),
        ("Truce before June?", "2027-01-01", "2026-05-31"),
        ("Truce by the end of June?", "2027-01-01", "2026-06-30"),
        ("Truce by June 30, 2026 (ET)?", "2027-01-01", "2026-06-30"),
        ("Truce in 2026?", "2026-03-31", "2026-12-31"),
        ("Truce by 2027?", "2027-12-31", "2026-12-31"),
        ("Truce by January 5?", "2026-06-30", "2027-01-05"),
        ("Truce by June 30?", None, "2026-06-30"),
        ("Will it vow by May 5 to leave by 2030?", "2026-12-31", "2026-05-05"),
        # The listed end stands where the question agrees, or names no deadline of its own.
        ("Truce by June 30?", "2026-07-01", "2026-07-01"),
        ("Truce by June 30?", "2027-06-30", "2027-06-30"),
        ("Will it vow to leave by 2030?", "2026-12-31", "2026-12-31"),
        ("Will the man held on March 3 go free?", "2026-12-31", "2026-12-31"),
        ("Will she pardon those jailed before May 2, 2024?", "2026-12-31", "2026-12-31"),
        ("Will he win by 2050 votes?", "2026-12-31", "2026-12-31"),
        ("Truce by February 30, 2026?", "2026-12-31", "2026-12-31"),
    ],
)
def test_the_deadline_in_the_question_corrects_the_listed_end(question, listed, planned):
    assert format_day(planned_end(question, START, listed and parse_time(listed), NOW)) == planned
