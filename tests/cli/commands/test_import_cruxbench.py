import csv
import json

import pytest

from cruxd.state.records.times import parse_time
from tests.support.made_up_release import (
    JUMP_KL,
    SPAN,
    crux,
    made_up,
    stamp,
    write_release,
)
from tests.support.shell import cruxd, query


def recompute(release, folder):
    ran = cruxd("import-cruxbench", release, "--out", folder / "tape")
    assert ran.status == 0, ran.err
    assert cruxd("replay", folder / "tape", "--db", folder / "paper.db").status == 0
    return folder / "paper.db"


def test_the_authors_method_is_followed_and_each_difference_is_counted(tmp_path):
    db = recompute(made_up(tmp_path / "release"), tmp_path)
    (window,) = query(db, "SELECT * FROM window_scores")
    assert (window["status"], window["hours"], window["event_id"]) == ("final", 8 * 24, "70")
    assert query(db, "SELECT max(hour) AS last FROM prices") == [{"last": "2031-03-12T00:00:00Z"}]
    found = {
        row["model"]: (row["status"], row["kl"]) for row in query(db, "SELECT * FROM crux_scores")
    }
    assert found == {
        **dict.fromkeys(("sharp", "past-its-own-deadline"), ("resolved", pytest.approx(JUMP_KL))),
        "late-no": ("resolved", pytest.approx(0)),
        **dict.fromkeys(("untimed", "unresolvable", "never-resolved"), ("unresolvable", 0)),
        **dict.fromkeys(("early", "late-yes", "too-long", "silent"), ("invalid", 0)),
    }
    assert {row["n"] for row in query(db, "SELECT n FROM scoreboard")} == {1}
    differences = json.loads((tmp_path / "tape/manifest.json").read_text())["differences"]
    assert list(differences.values()) == [1, 1, 1, 1, 1]


def test_news_comes_along_and_a_windows_copy_reads_the_same(tmp_path):
    release = made_up(tmp_path / "release", encoding="utf-16")
    story = {"title": "Dam nears", "url": "https://a.example/1", "pub_date": "", "keywords": []}
    news = [{"id": 7, "question": "?", "active_windows": [SPAN | {"as_dicts": [story, {}]}]}]
    (release / "data/ultimates_w_news.json").write_text(json.dumps(news), encoding="utf-8-sig")
    db = recompute(release, tmp_path)
    assert query(db, "SELECT title FROM news") == [{"title": "Dam nears"}]
    assert query(db, "SELECT voi_kl FROM scoreboard")[0]["voi_kl"] == pytest.approx(JUMP_KL)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("data/ultimates.json", None, "give the top folder"),
        ("data/ultimates.json", "[]", "each market once"),
        ("data/hourly_prices/7.json", None, "cannot read"),
        ("data/hourly_prices/7.json", '{"Yes": {"2031-01-01": 40}}', "<= 1.0"),
        ("data/hourly_prices/7.json", '{"Yes": {}}', "no price by the first hour"),
        ("data/hourly_activity/7.json", '{"t0": "1999-01-01", "vol": []}', "t0 is nowhere near"),
        ("outputs/sharp/resolved.json", '[{"id": 7, "quest', "copy it again"),
    ],
)
def test_a_broken_release_is_refused_by_the_name_of_its_file(tmp_path, name, content, words):
    path = made_up(tmp_path / "release") / name
    path.write_text(content) if content else path.unlink()
    line = cruxd("import-cruxbench", tmp_path / "release", "--out", tmp_path / "tape").mistake()
    assert name in line and words in line
    assert [left.name for left in tmp_path.iterdir()] == ["release"]


def test_the_papers_worked_example_in_the_releases_layout(shared, tmp_path):
    louvre = shared / "tapes/louvre"
    with (louvre / "prices.csv").open() as file:
        rows = {parse_time(row["time"]): row for row in csv.DictReader(file)}
    recorded = [json.loads(line) for line in (louvre / "cruxes.jsonl").read_text().splitlines()]
    release = write_release(
        tmp_path / "release",
        {stamp(at + 9): float(row["price"]) for at, row in rows.items()},
        {at: float(row["volume"]) for at, row in rows.items()},
        {
            row["model"]: [
                crux(parse_time(row["resolved_at"]), row["resolution"], end_date=row["end_date"])
            ]
            for row in recorded
        },
        {"start": "2025-10-21T00:00:13+00:00", "end": "2025-11-20T00:00:13+00:00"},
    )
    expected = json.loads((louvre / "expected.json").read_text())
    board = query(recompute(release, tmp_path), "SELECT * FROM scoreboard")
    assert {row["model"]: row["voi_kl"] for row in board} == pytest.approx(
        {model: figures["kl"] for model, figures in expected["cruxes"].items()}, abs=1e-11
    )
    assert board[0]["random_kl"] == pytest.approx(expected["window"]["random_kl"])
