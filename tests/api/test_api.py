import asyncio
import json
import runpy
import sys
import tempfile
from datetime import date
from pathlib import Path

import pytest

from cruxd import api
from cruxd.sandbox.model_host import ModelResponse
from tests.support import tapes
from tests.support.judged_week import APPROVED, FUNDING
from tests.support.shell import write_config
from tests.support.source import ROOT

REPLY = tapes.answer(FUNDING).text


@pytest.fixture
async def week(judged):
    await judged.run_week(windows=2)
    write_config(Path("cruxd.toml"), judged.tables())
    judged.live_kl = judged.column("SELECT kl FROM crux_scores WHERE model = 'ada'")[0]
    assert judged.live_kl > 0.01
    return judged


async def test_it_reads_what_the_commands_print_and_the_prompts_that_were_sent(week):
    run = api.open_database(week.path)
    assert run.board() == (await week.cruxd("scoreboard", "--json")).json()
    assert run.analysis("pairs") == (await week.cruxd("analyse", "pairs", "--json")).json()
    sent = week.column("SELECT request FROM model_calls WHERE purpose = 'generate'")
    bodies = {tuple(m["content"] for m in json.loads(each)["messages"]) for each in sent}
    assert {(task.instructions, task.message) for task in run.tasks()} == bodies
    assert len(run.tasks("2031-02-28")) == 2
    assert run.tasks(date(2031, 3, 1)) == []
    for mistake, cause in [
        (lambda: api.open_database("none.db"), "there is no database at .*none.db$"),
        (lambda: api.open_database("."), "is a folder"),
        (lambda: run.board("shut"), "choose from: closed"),
        (lambda: run.analysis("pears"), "pairs"),
        (lambda: run.tasks("soon"), "knowledge_cutoff"),
        (lambda: run.tasks(prompt_of="cy"), "choose from: ada, bo"),
    ]:
        with pytest.raises(api.Error, match=cause):
            mistake()


async def test_a_reply_gets_its_live_score_and_nothing_is_left_behind(week, monkeypatch):
    (scratch := week.path.with_name("scratch")).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    before = week.path.read_bytes()
    with api.open_database(week.path) as run:
        first, second = run.tasks()
        pairs = [(first, REPLY), (second, REPLY), (first, "Hard to say.")]
        *good, bad = await asyncio.gather(*(asyncio.to_thread(run.score, *each) for each in pairs))
    for score in good:
        assert (score.status, score.resolution, score.kl) == ("resolved", "Yes", week.live_kl)
        assert [each.title for each in score.evidence] == [APPROVED]
    assert (bad.status, bad.kl, bad.reason) == ("invalid", 0, "the reply holds no crux as JSON")
    assert week.path.read_bytes() == before
    assert not any(scratch.iterdir())


async def test_a_resolver_that_fails_gives_no_zero(week):
    week.host.add("judge", lambda _: ModelResponse("I would rather not."))
    with api.open_database(week.path) as run, pytest.raises(api.Undecided):
        await asyncio.to_thread(run.score, run.tasks()[0], REPLY)


async def test_the_example_runs(week, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["notebook.py", str(week.path)])
    monkeypatch.setattr("builtins.input", lambda _: REPLY)
    await asyncio.to_thread(runpy.run_path, ROOT / "examples" / "notebook.py")
    assert f"resolved Yes {week.live_kl:.4f} bits" in capsys.readouterr().out


async def test_inspects_mock_model_gets_the_live_score(week):
    command = [sys.executable, Path(__file__).with_name("inspect_run.py"), week.path, REPLY]
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    means = json.loads((await process.communicate())[0].splitlines()[-1])
    assert means["kl"] == pytest.approx(week.live_kl / 2)  # the mock's second reply is no crux
