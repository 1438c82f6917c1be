import pytest
from msgspec.structs import replace
from structlog.testing import capture_logs

from cruxd.offline.evaluation import cases
from cruxd.offline.evaluation.cases import check_against, read_cases
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import DAY
from tests.support.resolver_cases import APPROVAL, NEWS, UNRESOLVABLE, YES, as_row, write_lines


def test_a_spreadsheet_reads_like_json_lines(tmp_path):
    urls = ("https://news.example/a,b", "https://news.example/c", "https://news.example/d")
    expected = [replace(YES, evidence_urls=urls), UNRESOLVABLE]
    assert read_cases(write_lines(tmp_path / "cases.jsonl", map(as_row, expected))) == expected
    sheet = tmp_path / "cases.csv"
    sheet.write_text(
        "My cases\n\nID;Question;Start date;End date;Resolution;First seen at;Evidence URLs\n"
        f"yes;{YES.question};1 March 2031;6 March 2031;YES;2031-03-03 09:00:17;"
        f"{urls[0]}, {urls[1]} {urls[2]}\n"
        f"unresolvable;{UNRESOLVABLE.question};2031-03-01;2031-03-06;Unresolvable;;\n"
    )
    assert read_cases(sheet) == expected


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"id": "unresolvable"}, "line 1 has the same id"),
        ({"question": " "}, "question is empty"),
        ({"resolution": "Maybe"}, "use one of Yes, No, unresolvable"),
        ({"resolution": None}, "only a Yes or an early No has evidence"),
        ({"rule": "no_irreversible"}, "does not fit"),
        ({"end_date": "2031-02-28"}, "end_date must be"),
        ({"end_date": "2131-03-06"}, "end_date must be"),
        ({"first_seen_at": None}, "go together"),
        ({"first_seen_at": "2031-02-01"}, "before start_date"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, change, cause):
    good = as_row(UNRESOLVABLE) | {"rule": "unresolvable"}
    path = write_lines(tmp_path / "cases.jsonl", [good, as_row(YES) | change])
    with pytest.raises(UserError, match=f"line 2: .*{cause}"):
        read_cases(path)


def test_a_case_without_a_label_is_not_taken_for_unresolvable(tmp_path):
    row = as_row(UNRESOLVABLE)
    del row["resolution"]
    with pytest.raises(UserError, match="resolution is missing"):
        read_cases(write_lines(tmp_path / "cases.jsonl", [row]))


@pytest.mark.parametrize(("given", "cause"), [([], "is empty"), ([YES, UNRESOLVABLE], "limit")])
def test_too_few_or_too_many_cases_are_refused(tmp_path, monkeypatch, given, cause):
    monkeypatch.setattr(cases, "MAX_CASES", 1)
    with pytest.raises(UserError, match=cause):
        read_cases(write_lines(tmp_path / "cases.jsonl", map(as_row, given)))


def test_the_shared_cases_are_read_whole(shared):
    found = read_cases(shared / "cases/resolver.jsonl")
    assert (len(found), sum(case.first_seen_at is not None for case in found)) == (70, 39)


def test_cases_must_belong_to_the_tape():
    with pytest.raises(UserError, match="the tape's news from 2031-02-28"):
        check_against([replace(YES, start=0, deadline=DAY)], NEWS)
    with pytest.raises(UserError, match="none of the evidence_urls of case yes"):
        check_against([replace(YES, evidence_urls=("https://news.example/x",))], NEWS)
    with capture_logs() as logs:
        check_against([replace(YES, evidence_urls=(*YES.evidence_urls, "lost"))], NEWS)
    assert [(entry["event"], entry["urls"]) for entry in logs] == [
        ("evidence_not_on_tape", ["lost"])
    ]


def test_evidence_beyond_the_tape_counts_only_with_the_file_that_holds_it():
    elsewhere = replace(APPROVAL, url="https://trade.example/list#2")
    beyond = replace(YES, id="beyond", evidence_urls=(elsewhere.url,))
    without = replace(beyond, evidence_urls=(), first_seen_at=None)
    assert check_against([YES, beyond], NEWS, [elsewhere]) == [YES, beyond]
    assert check_against([YES, beyond], NEWS) == [YES, without]
    assert not check_against([replace(beyond, off_tape=True)], NEWS)[0].evidence_urls
