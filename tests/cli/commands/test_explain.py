import asyncio
import json
import re
import shutil
import sqlite3
from contextlib import closing
from statistics import fmean

import pytest

from cruxd.agents.templates import builtin
from cruxd.daemon.lifecycle.resolution import rule
from cruxd.sandbox.model_host import ModelHost, ModelResponse
from cruxd.sandbox.server import serve
from cruxd.state import cruxes
from cruxd.state.files import open_for_writing
from cruxd.state.records.benchmark import Citation, Verdict
from cruxd.state.records.times import DAY, parse_time
from tests.support.dam_tape import HEADLINE, JUMP, JUMP_KL, write_tape
from tests.support.shell import cruxd, write_config


@pytest.fixture(scope="module")
def tape(tmp_path_factory):
    return write_tape(tmp_path_factory.mktemp("explain") / "tape")


@pytest.fixture(scope="module")
def finished(tape):
    cruxd("replay", tape, "--db", db := tape.with_name("finished.db"))
    return db


def explain(db, *arguments):
    ran = cruxd("explain", "--db", db, *arguments)
    assert ran.status == 0, ran.err
    return ran.out


def test_the_best_score_can_be_worked_out_from_what_is_shown(finished):
    out = explain(finished)
    assert out.startswith("REPLAY") and "by timely" in out and "Its window is final" in out
    for mean, figure in (("prior", 0.4), ("posterior", 0.6)):
        hours = re.findall(rf"^\S+Z +{mean} +tape .* (\S+)$", out, re.MULTILINE)
        assert len(hours) == 24 and fmean(map(float, hours)) == pytest.approx(figure)
    assert f"= 0.350978 - 0.233985\n{'':13}= {JUMP_KL:.6f} bits" in out
    assert "168 candidate hours" in out and "stored score" not in out


@pytest.mark.parametrize(
    ("market", "model", "said"),
    [
        ("7", "patient", "Resolved No at 2026-01-11T23:59:59Z; scores 0.0000 bits"),
        ("7", "vague", "Unresolvable: it could not be settled, so it scores 0"),
        ("7", "belated", "Invalid, so it scores 0: its event came at or before the seal"),
        ("7", "garbled", "Invalid, so it scores 0: the tape records it as invalid"),
        ("7", "absent", "Missed: no reply came in time"),
        ("8", "timely", "void (market_closed)"),
    ],
)
def test_every_fate_is_explained(finished, market, model, said):
    out = explain(finished, "--market", market, "--model", model, "--window-start", "2026-01-05")
    assert said in out
    assert ("KL(q || p)" in out) == ("Resolved" in out)


def test_a_provisional_score_says_how_few_hours_it_rests_on(tape, tmp_path):
    cruxd("replay", tape, "--db", db := tmp_path / "x.db", "--until", "2026-01-08T02:00")
    out = explain(db)
    assert "not ranked before 2026-01-15T00:00:00Z" in out
    assert "the mean of the 3 hours after it so far" in out
    assert "Open: no verdict yet" in explain(db, "--model", "patient")


def test_a_choice_of_none_or_several_is_a_mistake(finished, tape, tmp_path):
    assert "no such crux" in cruxd("explain", 99, "--db", finished).mistake()
    several = cruxd("explain", "--model", "timely", "--db", finished).mistake()
    assert "2 cruxes match" in several and "7 is timely on 8 from 2026-01-05" in several
    cruxd("replay", tape, "--db", db := tmp_path / "x.db", "--until", "2026-01-02")
    assert "no crux yet" in cruxd("explain", "--db", db).mistake()


def test_a_stored_score_that_the_prices_do_not_give_is_pointed_out(finished, tmp_path):
    db = shutil.copy(finished, tmp_path / "x.db")
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute("UPDATE scores SET kl = 0.5 WHERE crux_id = 1")
    assert "The stored score is 0.500000, which is not this" in explain(db, 1)


def test_a_categorical_score_is_the_sum_over_its_outcomes(finished, tmp_path):
    db = shutil.copy(finished, tmp_path / "x.db")
    outcomes = [{"market_id": "7", "label": "Dam"}, {"market_id": "8", "label": "Canal"}]
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute("UPDATE bars SET price = 1 - price WHERE market_id = '8'")
        connection.execute("UPDATE windows SET alternatives = ?", [json.dumps(outcomes)])
    out = explain(db, 1)
    assert re.search(r"Canal +8 +0.600000 +0.400000 +-0.233985", out)
    assert f"the sum of the last column: {JUMP_KL:.6f} bits" in out


def test_superseded_verdicts_are_shown_with_their_quotations(finished, tmp_path):
    path = tmp_path / "x.db"
    shutil.copy(finished, path)
    verdict = Verdict(
        resolution="Yes",
        resolved_at=parse_time(JUMP) - 2 * DAY - 7200,
        reason="It filled sooner.",
        citations=(Citation(1, "the dam is full"),),
    )
    with open_for_writing(path) as db:
        rule(db, cruxes.get(db, 1), verdict, "override", "operator", parse_time("2026-01-16"))
    out = explain(path, 1)
    assert "Verdict 1 of 2, superseded" in out and "Verdict 2 of 2, in force" in out
    assert "It filled sooner." in out and "> the dam is full" in out and "example.org/dam" in out
    assert "early_prior: its prior includes an hour before the seal" in out


@pytest.mark.parametrize("provider", ["openai-compatible", "openai", "anthropic", "google"])
async def test_the_prompt_and_the_reply_are_shown_as_text(provider, tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_KEY", key := "hush-hush-0123456789")
    crux = {"question": "Will it [red]rain\x1b[2J?", "resolution_criteria": "Any gauge."}
    host = ModelHost()
    host.add("m", lambda _: ModelResponse(f"Here it is:\nScore\n{json.dumps(crux)}"))
    tape, db = write_tape(tmp_path / "tape", recorded=False), tmp_path / "x.db"
    async with serve(host) as url:
        model = {"name": "m", "model": "m", "provider": provider, "api_key_env": "TEST_KEY"}
        model["base_url"] = url if provider == "google" else f"{url}/v1"
        tables = {"news": {"embedding_model": ""}, "models": [model]}
        config = write_config(tmp_path / "c.toml", tables)
        ran = await asyncio.to_thread(
            cruxd, "replay", tape, "--db", db, "--config", config, "--until", "2026-01-05"
        )
    out = explain(db, "--market", "7")
    prompt = out[out.index("Prompt (template generator") : out.index("\nReply ")]
    instructions = builtin("generator").text.splitlines()[0]
    assert prompt.index(instructions) < prompt.index('"Will the dam open in 2026?"')
    assert "\n  > Score\n" in out and "Will it [red]rain" in out and "\x1b" not in out
    assert "Brief: 1 article" in out and HEADLINE in prompt
    assert key not in ran.err + out and key.encode() not in db.read_bytes()
