"""The command, and what the other commands and the site make of its tables."""

import asyncio
import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from cruxd.daemon.inferability.question_file import read_questions
from cruxd.daemon.inferability.queue import Assess
from cruxd.daemon.runtime import retries
from cruxd.results.analysis import plots
from cruxd.results.analysis.catalogue import run
from cruxd.results.analysis.dataset import Dataset
from cruxd.sandbox.model_host import ModelResponse
from cruxd.state import ledger, retention
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import format_time
from tests.support.assessment_setup import NEWS, NOW, QUESTION, question
from tests.support.shell import cruxd, query, write_config
from tests.support.site_client import client_of

HEADER = "id,question,outcome,resolution_date\n"


@pytest.fixture
def shell(assessed, tmp_path, monkeypatch):
    """Runs `cruxd inferability` on a file and a tape, beside the model's server."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tape").mkdir()
    news = ({"seen_at": format_time(a.seen_at), "title": a.title, "url": a.url} for a in NEWS)
    (tmp_path / "tape/news.jsonl").write_text("\n".join(map(json.dumps, news)))
    (tmp_path / "q.csv").write_text(f"{HEADER}1,{QUESTION},Yes,2031-03-06\n2,Rain?,no,2035-01-01")
    write_config(tmp_path / "cruxd.toml", assessed.tables())
    on_tape = ("--questions", "q.csv", "--tape", "tape", "--db", "dataset.db")

    def run_command(*more, base=on_tape):
        return asyncio.to_thread(cruxd, "inferability", *base, *more)

    return run_command


def statuses():
    return [row["status"] for row in query("dataset.db", "SELECT * FROM inferability")]


async def test_a_file_of_questions_over_a_tape(assessed, shell, tmp_path):
    dry = await shell("--dry-run")
    assert "2 questions, in at most 58 calls, for about $0.08" in dry.out
    assert not assessed.prompts and not (tmp_path / "dataset.db").exists()

    ran = await shell()
    assert ran.status == 0 and ran.out.startswith("REPLAY")
    assert f"in {len(assessed.prompts)} calls" in ran.out
    assert statuses() == ["L1", "no_news"]
    assert "To assess: 0 questions" in (await shell("--dry-run")).out
    assert "in 0 calls" in (await shell()).out

    (tmp_path / "q.csv").write_text(f"{HEADER}1,{QUESTION},No,2031-03-06")
    await shell()
    assert statuses() == ["no_news", "L2"]

    (tmp_path / "tape/news.jsonl").write_text('{"seen_at":"2031-01-01","title":"A","url":"u"}')
    assert "holds other news" in (await shell()).mistake()


async def test_it_stops_at_the_budget_and_goes_on_when_repeated(assessed, shell, tmp_path):
    write_config(tmp_path / "cruxd.toml", assessed.tables(budget={"calls": 7}))
    ran = await shell()
    assert ran.status == 1 and "budget cannot cover" in ran.out and len(assessed.prompts) == 7
    assert statuses() == ["stopped", "stopped"]
    assert "more than the budget has left" in (await shell("--dry-run")).out
    write_config(tmp_path / "cruxd.toml", assessed.tables())
    assert (await shell()).status == 0
    assert len(set(assessed.said())) == len(assessed.said())


async def test_it_waits_out_a_passing_failure(assessed, shell, monkeypatch):
    monkeypatch.setattr(retries, "_WAITS", (0,))
    troubles = {step: [ModelResponse(failure="overloaded")] for step in ("queries", "forecast")}
    for step, left in troubles.items():
        assessed.answers[step] = lambda _, left=left: left and left.pop()
    assert (await shell()).status == 0 and not any(troubles.values())


async def test_a_running_daemon_does_the_work(assessed, shell):
    await assessed.replay()
    async with assessed.daemon() as (_, service):
        running = asyncio.create_task(service.run())
        ran = await shell("--market", "m0", base=())
        refused = await shell("--crux", "99", base=())
        running.cancel()
    assert ran.status == 0 and "L1" in ran.out
    assert "no crux 99" in refused.mistake()


@pytest.mark.parametrize(
    ("toml", "arguments", "cause"),
    [
        ("", (), "no question is named"),
        ("", ("--all", "--tape", "x"), "--tape is for a file alone"),
        ("", ("--all",), "add an [inferability] table"),
        ("[inferability]", ("--all",), "no model is a forecaster"),
        ('[inferability]\nmodel = "x"', ("--all",), "line 2: no language model is named x"),
        ("[inferability]\nclusters = 9", ("--all",), "clusters must be"),
        ("[inferability]\narticles = 100", ("--all",), "raise candidates"),
    ],
)
def test_mistakes(tmp_path, monkeypatch, toml, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cruxd.toml").write_text(toml)
    assert cause in cruxd("inferability", *arguments).mistake()


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("", "is empty"),
        ("1,A?,maybe,2031-03-06", "line 2: outcome is 'maybe'"),
        ("1,A?,,2031-03-06", "line 2: it has no outcome"),
        ("1,A?,Yes,03/06/2031", "line 2: resolution_date"),
        ("1,A?,Yes,2031-03-06\n1,A?,No,2031-03-06", "line 3: line 2 has the same question"),
        (f"1,{'A' * 20_001},Yes,2031-03-06", "20,000 characters"),
        ("\n".join(f"{n},A?,Yes,2031-03-06" for n in range(5001)), "5,000 questions"),
    ],
    ids=range(7),
)
def test_a_bad_file_of_questions(tmp_path, rows, cause):
    (tmp_path / "q.csv").write_text(HEADER + rows)
    with pytest.raises(UserError, match=cause):
        read_questions(tmp_path / "q.csv")


def test_a_spreadsheets_file_reads_like_a_clean_one(tmp_path):
    (tmp_path / "q.csv").write_text(
        f"My list\nID;Question;Outcome;Resolution Date\n\nq;{QUESTION};TRUE;6 March 2031 15:00\n"
    )
    assert read_questions(tmp_path / "q.csv") == [question()]


async def test_the_other_commands_cope(assessed, tmp_path):
    await assessed.replay()
    db, before = assessed.db, ledger.head(assessed.db).hash
    await assessed.run(Assess(every=True))
    kept, head = assessed.view("inferability_articles"), ledger.head(db).hash
    retention.delete(db, retention.unused(db, NOW))
    assert not assessed.view("news") and assessed.view("inferability_articles") == kept

    def analysed(*options):
        return cruxd("analyse", "inferability", "--db", db.path, "--json", *options).json()

    figures = analysed()
    await assessed.run(Assess(markets=("m0",)), threshold=1)
    assert analysed() != figures == analysed("--as-of", head)
    assert not analysed("--as-of", before)["tables"]
    assert cruxd("check", "--db", db.path).status == cruxd("verify", "--db", db.path).status == 0

    for name, options in (("whole", ()), ("bare", ("--no-article-text",))):
        out = tmp_path / name
        assert not cruxd("export", "--db", db.path, "--out", out, "--as-of", head, *options).status
        texts = [file.read_text() for file in out.glob("inferability*.csv")]
        assert len(texts) == 4 and any(NEWS[2].url in text for text in texts)
        assert any(NEWS[2].title in text for text in texts) == (name == "whole")

    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    forged = shutil.copy(db.path, tmp_path / "forged.db")
    with closing(sqlite3.connect(forged)) as connection, connection:
        connection.execute("UPDATE assessed_articles SET cil = 0.99")
    ran = cruxd("verify", "--db", forged)
    assert ran.status and "inferability 1" in ran.out + ran.err


async def test_the_page_and_the_figure(assessed):
    assessed.stock()
    async with client_of(assessed.db.path) as site:
        assert "No question has been assessed" in await (await site.get("/inferability")).text()
        await assessed.assess(question(question=f"{QUESTION} <b>"))
        page = await (await site.get("/inferability")).text()
    assert f"{QUESTION} &lt;b&gt;" in page and NEWS[2].title in page and "estimated by seer" in page
    (figure,) = run("inferability", Dataset(assessed.db)).figures
    assert b"mean CIL" in plots.render(figure, "")[0]
