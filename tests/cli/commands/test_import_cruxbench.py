import csv
import json

import pytest

from cruxd.results.analysis.capability import read_capability
from cruxd.state.records.times import DAY, HOUR, parse_time
from tests.support.made_up_release import (
    ANSWERS,
    JUMP_KL,
    SPAN,
    T0,
    crux,
    made_up,
    stamp,
    write_release,
)
from tests.support.shell import cruxd, query


def recompute(release, folder):
    ran = cruxd("import-cruxbench", release, "--out", folder / "tape", "--authors-rules")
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


def test_the_authors_exact_rules_score_times_outside_the_window(tmp_path):
    """The price jumps at the opening and a day after the end, and the series ends 96 hours on."""
    hours = range(T0 - 4 * DAY, T0 + 11 * DAY + 1, HOUR)
    points = {stamp(at): 0.6 if T0 <= at < T0 + 9 * DAY else 0.4 for at in hours}
    answers = ANSWERS | {"half-a-posterior": [crux(T0 + 10 * DAY + 2 * HOUR)]}
    points[stamp(hours[-1])] = 0.9
    release = write_release(tmp_path / "release", points, dict.fromkeys(hours, 1000.0), answers)
    ran = cruxd("import-cruxbench", release, "--out", tmp_path / "tape", "--authors-rules")
    with (tmp_path / "tape/table1.csv").open() as file:
        rows = {row["model"]: row for row in csv.DictReader(file)}
    assert "Table 1" in ran.out and {row["n"] for row in rows.values()} == {"1"}
    scored = [rows[name] for name in ("early", "late-yes", "half-a-posterior", "untimed", "silent")]
    assert [float(row["voi_kl"]) for row in scored] == pytest.approx([JUMP_KL, JUMP_KL, 0, 0, 0])
    assert [row["resolved"] for row in scored] == ["1", "1", "1", "1", "0"]


def test_outcomes_and_forecasts_come_along(tmp_path):
    release = made_up(tmp_path / "release")
    for path in [release / "data/ultimates.json", *release.glob("outputs/**/resolved.json")]:
        (first,) = json.loads(path.read_text())
        second = first | {"id": 8, "question": "Will it shut?", "resolution": "No"}
        path.write_text(json.dumps([first, second | {"closedTime": "2033-01-01 10:15:17+00"}]))
    for path in list(release.glob("data/hourly_*/7.json")):
        path.with_stem("8").write_text(path.read_text())
    for name, chances in {
        "host_maker_past-its-own-deadline/baseline_pu": [0.9, None],
        "small/baseline_pu": [0.5, 0.5],
        "small/subq_pu__host_maker_past-its-own-deadline": [0.8],
        "small/subq_pu__unresolvable": [],
    }.items():
        (path := release / f"outputs_forecast/{name}.json").parent.mkdir(
            parents=True, exist_ok=True
        )
        asked = zip((" Will the dam open? ", "Will it shut?"), chances, strict=False)
        path.write_text(json.dumps([{"ultimate_question": q, "p_u": p} for q, p in asked]))
    db = recompute(release, tmp_path)

    def rows(sql):
        return [tuple(row.values()) for row in query(db, sql)]

    assert rows(
        """SELECT forecaster, outcome, status, round(brier, 6) FROM forecast_scores
        WHERE forecast_mode = 'brief' ORDER BY 1, 2"""
    ) == [
        ("past-its-own-deadline", "No", "failed", None),
        ("past-its-own-deadline", "Yes", "scored", 0.01),
        ("small", "No", "scored", 0.25),
        ("small", "Yes", "scored", 0.25),
    ]
    assert rows("SELECT generator, informed FROM crux_forecasts ORDER BY 1, market_id") == [
        *(("past-its-own-deadline", chance) for chance in (0.8, 0.5)),
        *[("unresolvable", 0.5)] * 2,
    ]
    assert rows("SELECT DISTINCT status FROM window_scores") == [("final",)]
    assert "(pooled)" in cruxd("analyse", "youden", "--db", db).out
    assert "0.250 to 0.145" in cruxd("analyse", "forecasts", "--db", db).out
    assert cruxd("check", "--db", db).status == cruxd("verify", "--db", db).status == 0


def test_epochs_names_are_matched_to_the_releases(tmp_path):
    names = {
        "Claude Opus 4.6": "claude-opus-4-6",
        "Gemini 3.1 Pro": "gemini-3.1-pro-preview",
        "GPT-5.4": "gpt-5.4",
        "DeepSeek-V3.1": "DeepSeek-V3.1",
        "Qwen3-235B-A22B-Instruct (Jul 2025)": "Qwen3-235B-A22B-Instruct-2507-tput",
        "Llama 3.3 70B": "Llama-3.3-70B-Instruct-Turbo",
        "Llama 3.1-8B": "Llama-3.1-8B-Instruct",
        "GPT-3.5 Turbo (Nov 2023)": "gpt-3.5-turbo-1106",
    }
    listed = [*names, "Qwen3-235B-A22B", "GPT-3.5 Turbo (Jan 2024)"]
    path = tmp_path / "eci.csv"
    path.write_text("Model,eci\n" + "".join(f"{name},{n}\n" for n, name in enumerate(listed)))
    models = list(names.values())
    assert read_capability(path, models) == {model: n for n, model in enumerate(models)}
    path.write_text("Model,eci\ngpt-3.5-turbo-1106,1\nGPT-3.5 Turbo (Nov 2023),2\n")
    assert read_capability(path, models) == {"gpt-3.5-turbo-1106": 1}


def test_news_comes_along_and_a_windows_copy_reads_the_same(tmp_path):
    release = made_up(tmp_path / "release", encoding="utf-16")
    story = {"title": "Dam nears", "url": "https://a.example/1", "pub_date": "", "keywords": []}
    news = [{"id": 7, "question": "?", "active_windows": [SPAN | {"as_dicts": [story, {}]}]}]
    (release / "data/ultimates_w_news.json").write_text(json.dumps(news), encoding="utf-8-sig")
    db = recompute(release, tmp_path)
    assert query(db, "SELECT title FROM news") == [{"title": "Dam nears"}]
    assert len(query(db, "SELECT * FROM briefs")) == 1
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
        ("outputs_forecast/a/baseline_pu.json", '[{"ultimate_question": "?"}]', "its question"),
        ("outputs_forecast/a/subq_pu__nobody.json", "[]", "its generator nobody"),
        ("outputs/sharp/resolved.json", '[{"id": 7, "quest', "copy it again"),
    ],
)
def test_a_broken_release_is_refused_by_the_name_of_its_file(tmp_path, name, content, words):
    path = made_up(tmp_path / "release") / name
    path.parent.mkdir(parents=True, exist_ok=True)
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
    with (tmp_path / "tape/table1.csv").open() as file:
        exact = {row["model"]: float(row["voi_kl"]) for row in csv.DictReader(file)}
    baselines = {f"({name})": expected["window"][f"{name}_kl"] for name in ("random", "oracle")}
    assert exact == pytest.approx({row["model"]: row["voi_kl"] for row in board} | baselines)
