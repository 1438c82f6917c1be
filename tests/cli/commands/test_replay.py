import asyncio
import json
import os

import pytest

from cruxd.sandbox.model_host import ModelHost, ModelResponse
from cruxd.sandbox.server import serve
from cruxd.state.records.times import HOUR, format_time, parse_time
from tests.support.dam_tape import JUMP_KL, write_tape
from tests.support.shell import cruxd, query, write_config


@pytest.fixture
def tape(tmp_path):
    return write_tape(tmp_path / "tape")


@pytest.fixture
def db(tmp_path):
    return tmp_path / "x.db"


def assert_matches_expected(db, louvre):
    expected = json.loads((louvre / "expected.json").read_text())
    (window,) = query(db, "SELECT * FROM window_scores")
    assert (window["status"], window["hours"]) == ("final", expected["window"]["candidate_hours"])
    for name in ("random_kl", "oracle_kl"):
        assert window[name] == pytest.approx(expected["window"][name], abs=1e-9)
    found = {row["model"]: row for row in query(db, "SELECT * FROM crux_scores")}
    assert found.keys() == expected["cruxes"].keys()
    for model, wanted in expected["cruxes"].items():
        row = found[model]
        assert row["pivot"] == wanted["pivot"]
        assert (row["prior"], row["posterior"], row["kl"]) == pytest.approx(
            (wanted["before"], wanted["after"], wanted["kl"]), abs=1e-9
        )


def test_the_louvre_tape_gives_the_papers_scores(shared, db):
    ran = cruxd("replay", shared / "tapes/louvre", "--db", db)
    assert ran.status == 0
    assert "0.1348" in ran.out and "0.0022" in ran.out
    assert_matches_expected(db, shared / "tapes/louvre")


def test_the_louvre_tape_is_provisional_after_the_arrests_and_goes_on_from_there(shared, db):
    louvre = shared / "tapes/louvre"
    rows = map(json.loads, (louvre / "cruxes.jsonl").read_text().splitlines())
    arrests = min(parse_time(row["resolved_at"]) for row in rows)
    ran = cruxd("replay", louvre, "--db", db, "--until", format_time(arrests + 12 * HOUR))
    assert "Nothing is ranked" in ran.out and "Provisional" in ran.out
    assert query(db, "SELECT * FROM scoreboard") == []
    scored = query(db, "SELECT kl FROM crux_scores WHERE status = 'resolved'")
    assert len(scored) == 5 and all(0.01 < row["kl"] < 0.13 for row in scored)

    assert cruxd("replay", louvre, "--db", db).status == 0
    assert_matches_expected(db, louvre)


def test_a_small_tape_gives_the_scores_worked_out_by_hand(tape, db):
    ran = cruxd("replay", tape, "--db", db)
    assert ran.out.startswith("REPLAY") and "1 void (1 market_closed" in ran.out
    assert all(json.loads(line)["mode"] == "replay" for line in ran.err.splitlines())
    board = cruxd("scoreboard", "--db", db, "--json").json()
    assert board["mode"] == "replay"
    assert {row["model"]: row["voi_kl"] for row in board["models"]} == pytest.approx(
        {"timely": JUMP_KL, "patient": 0, "vague": 0, "belated": 0, "garbled": 0, "absent": None}
    )
    (window,) = query(db, "SELECT * FROM window_scores WHERE status = 'final'")
    assert (window["hours"], window["oracle_kl"]) == (7 * 24, pytest.approx(JUMP_KL))


def test_a_replay_in_stages_equals_one_in_a_single_go(tape, db, tmp_path):
    for until in ("2026-01-05", "2026-01-08T00:30", "2026-01-13", "2027-01-01"):
        assert cruxd("replay", tape, "--db", db, "--until", until).status == 0
    cruxd("replay", tape, "--db", whole := tmp_path / "whole.db")
    for view in ("crux_scores", "window_scores", "scoreboard", "prices", "news"):
        assert query(db, f"SELECT * FROM {view}") == query(whole, f"SELECT * FROM {view}")


@pytest.mark.parametrize(
    ("file", "old", "new", "said"),
    [
        ("markets.jsonl", '"id": "8"', '"id" "8"', "markets.jsonl, line 2"),
        ("prices.csv", "time,price", "time,cost", "price"),
        ("windows.jsonl", '"market_id": "8"', '"market_id": "9"', "windows.jsonl, line 2"),
        ("windows.jsonl", '"8",', '"8", "settings": {"lead": 1},', "windows.jsonl, line 2"),
        ("cruxes.jsonl", "2026-01-11T23:59:59Z", "2026-03-01", "cruxes.jsonl, line 2"),
    ],
)
def test_a_wrong_tape_is_refused_before_anything_is_written(tape, db, file, old, new, said):
    (tape / file).write_text((tape / file).read_text().replace(old, new))
    line = cruxd("replay", tape, "--db", db).mistake()
    assert file in line and said in line
    assert list(db.parent.iterdir()) == [tape]


def test_a_malformed_price_costs_only_itself(tape, db):
    with (tape / "prices.csv").open("a") as file:
        file.write("\n7,soon,0.5,1")
    ran = cruxd("replay", tape, "--db", db)
    assert "Skipped 1 malformed row" in ran.out and f"{JUMP_KL:.4f}" in ran.out
    assert "tape_row_skipped" in ran.err


def test_a_database_is_kept_from_what_does_not_continue_it(tape, db, tmp_path):
    cruxd("replay", tape, "--db", db, "--until", "2026-01-06")
    before = query(db, "SELECT * FROM meta") + query(db, "SELECT * FROM crux_scores")
    other = write_tape(tmp_path / "other", recorded=False)
    for arguments, said in (
        ((other,), "another tape"),
        ((tmp_path / "nowhere",), "nowhere"),
        ((tape, "--until", "2026-01-05"), "played up to"),
        ((tape, "--until", "2020-01-01"), "before the tape begins"),
        ((tape, "--until", "01/02/2026"), "day-first or month-first"),
    ):
        assert said in cruxd("replay", *arguments, "--db", db).mistake()
    assert query(db, "SELECT * FROM meta") + query(db, "SELECT * FROM crux_scores") == before


async def test_a_key_that_a_provider_repeats_reaches_no_log_or_database(tmp_path, db, monkeypatch):
    monkeypatch.setenv("TEST_KEY", "hush-hush-0123456789")
    host = ModelHost()
    host.add(
        "m", lambda prompt: ModelResponse(prompt.headers["authorization"], failure="bad_request")
    )
    tape = write_tape(tmp_path / "tape", recorded=False)
    async with serve(host) as url:
        model = {"name": "m", "model": "m", "provider": "vllm", "api_key_env": "TEST_KEY"}
        tables = {"news": {"embedding_model": ""}, "models": [model | {"base_url": f"{url}/v1"}]}
        config = write_config(tmp_path / "c.toml", tables)
        ran = await asyncio.to_thread(
            cruxd, "replay", tape, "--db", db, "--config", config, "--until", "2026-01-06"
        )
    assert "Bearer" in ran.err and "hush" not in ran.err
    assert b"Bearer" in db.read_bytes() and b"hush" not in db.read_bytes()
    assert [row["status"] for row in query(db, "SELECT status FROM crux_scores")] == ["missed"] * 2


@pytest.mark.skipif(
    "CRUXD_TEST_MODEL_URL" not in os.environ,
    reason="set CRUXD_TEST_MODEL_URL to a real model's server, such as http://127.0.0.1:8080/v1",
)
def test_a_real_model_is_asked_and_its_answers_are_sealed(tmp_path, db):
    model = {"name": "real", "provider": "openai-compatible", "model": "smollm2"}
    served = {"base_url": os.environ["CRUXD_TEST_MODEL_URL"], "concurrency": 1, "max_tokens": 200}
    tables = {"news": {"embedding_model": ""}, "models": [model | served]}
    config = write_config(tmp_path / "real.toml", tables)
    tape = write_tape(tmp_path / "tape", recorded=False)
    ran = cruxd("replay", tape, "--db", db, "--config", config, "--until", "2026-01-06")
    rows = query(db, "SELECT * FROM crux_scores")
    assert len(rows) == 2, ran.err
    for row in rows:
        assert row["sealed_at"] == row["window_start"], ran.err
        assert row["question"] if row["status"] == "open" else row["reason"]
    assert all(row["text"] for row in query(db, "SELECT text FROM call_bodies"))
