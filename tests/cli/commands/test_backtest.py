"""Back-tests of a week that stand-in models ran, through the real command."""

import asyncio
import hashlib
import re
import signal
import time
from pathlib import Path

import pytest

from cruxd.agents.templates import builtin
from cruxd.daemon.lifecycle.draw import open_window
from cruxd.results.integrity import problems
from cruxd.sandbox.model_host import ModelResponse
from cruxd.state import articles, lock
from cruxd.state.files import open_for_reading
from cruxd.state.records.times import DAY, HOUR, format_time
from tests.support import dam_tape, formats, tapes
from tests.support.judged_week import (
    APPROVED,
    CLOSING,
    EVENT,
    FUNDING,
    PETITION,
    after_a_search,
    judge,
)
from tests.support.shell import PROGRAM, cruxd, query, write_config
from tests.support.tapes import END, FINAL, START

OUT = "out.db"
SAME, REWORDED = tapes.answer(FUNDING), tapes.answer(FUNDING, resolution_criteria="A ballot.")
FIRST_SEEN = r"first_seen\W+(\d[\w:-]+)"
SCORES = "SELECT window_id, model, status, resolution, resolved_at, kl, flags FROM crux_scores"


def configure(judged, cutoff="2031-02-28", **tables):
    """`new` answers as `ada` did."""
    judged.host.add("new", lambda _: tapes.answer(FUNDING))
    tables = judged.tables(**tables)
    tables["models"].append(tables["models"][0] | {"name": "new", "model": "new"})
    for model in tables["models"] if cutoff else ():
        model["knowledge_cutoff"] = cutoff
    write_config(judged.path.with_name("cruxd.toml"), tables)


async def backtest(judged, *arguments, models=("new",)):
    named = (word for name in models for word in ("--model", name))
    return await judged.cruxd("backtest", "--out", OUT, *named, *arguments)


def scores(path, model):
    rows = query(path, f"{SCORES} WHERE model = '{model}' ORDER BY window_id")
    return [row | {"model": None} for row in rows]


def own_calls(judged):
    last = max(judged.column("SELECT id FROM calls"))
    return query(OUT, f"SELECT * FROM model_calls WHERE call_id > {last}")


def assert_sound():
    with open_for_reading(Path(OUT)) as db:
        assert problems(db) == []


async def test_a_model_gets_its_live_scores_from_the_same_prompts(judged):
    await judged.run_week(windows=2)
    configure(judged)
    before = hashlib.sha256(judged.path.read_bytes()).digest()
    with lock.hold(judged.path):  # as its daemon does
        ran = await backtest(judged, models=("ada", "bo"))
    assert ran.status == 0, ran.err
    assert hashlib.sha256(judged.path.read_bytes()).digest() == before
    for name in ("ada", "bo"):
        live = scores(judged.path, name)
        assert [row["status"] for row in live] == ["resolved"] * 2
        assert scores(OUT, f"{name} (backtest)") == live == scores(OUT, name)
        asked = "SELECT request FROM model_calls WHERE purpose = 'generate' AND model = '{}'"
        again = query(OUT, asked.format(f"{name} (backtest)") + " ORDER BY window_id")
        assert again == judged.rows(asked.format(name) + " ORDER BY window_id")
    board = {row.pop("model"): row for row in query(OUT, "SELECT * FROM scoreboard")}
    assert board["ada (backtest)"] == board["ada"] and board["ada"]["voi_kl"] > 0.01
    assert_sound()


async def test_each_sample_is_asked_and_can_be_named(judged):
    await judged.run_week()
    tables = judged.tables()
    tables["models"][0] |= {"samples": 2, "knowledge_cutoff": "2031-02-28"}
    write_config(judged.path.with_name("cruxd.toml"), tables)
    ran = await backtest(judged, models=("ada",))
    assert ran.status == 0 and "2 cruxes" in ran.out + ran.err, ran
    assert [call["purpose"] for call in own_calls(judged)].count("generate") == 2
    assert scores(OUT, "ada (backtest)") == scores(OUT, "ada") * 2
    named = "explain", "--db", OUT, "--market", "m0", "--model", "ada (backtest)"
    assert "--sample" in (await judged.cruxd(*named)).mistake()
    assert "It is sample 2 of" in (await judged.cruxd(*named, "--sample", "2")).out
    assert_sound()


async def test_every_command_reads_it_and_says_what_it_rests_on(judged):
    await judged.run_week()
    configure(judged)
    assert (await backtest(judged)).status == 0
    for command in (
        ["scoreboard"],
        ["check"],
        ["verify"],
        ["status"],
        ["costs"],
        ["explain", "--market", "m0", "--model", "new"],
        ["analyse", "departures"],
        ["export", "--out", "exported"],
        ["publish", "--out", "site"],
    ):
        ran = await judged.cruxd(*command, "--db", OUT)
        assert ran.status == 0 and "stated knowledge cutoff" in ran.out, (command, ran)
    assert "stated knowledge cutoff" in (judged.path.parent / "site/index.html").read_text()
    taped = await judged.cruxd("export", "--format", "tape", "--out", "tape", "--db", OUT)
    manifest = (judged.path.parent / "tape/manifest.json").read_text()
    for said in (" ".join(taped.out.split()), manifest):
        assert "A replay of this tape will not say" in said and "2031-02-28 for new" in said
    (caveat, _) = (await judged.cruxd("scoreboard", "--json", "--db", OUT)).json()["caveats"]
    assert "2031-02-28 for new" in caveat["text"] and "SIMULATED" in caveat["text"]
    configure(judged, database=OUT, feeds=[{"url": f"{judged.url}/feed"}])
    assert "holds a backtest run" in cruxd("run").mistake()


async def test_nothing_later_is_shown_and_no_earlier_window_is_asked(judged):
    async with judged.running():
        await judged.open(0)
        (early,) = articles.add(judged.db, [judged.article("Arden Senate meets", START + HOUR)])
        await judged.go_to(START + DAY)
        market, rules = judged.list_market(1), judged.ctx.config.scoring
        open_window(judged.ctx, market, START + DAY, END, [early], rules)
        await judged.service.step()
        (sitting,) = articles.add(judged.db, [judged.article("Arden Senate sits", START + DAY + 1)])
        await judged.go_to(CLOSING)
        # After the closing runs come a report that is dated before them, and an old one's text.
        judged.report(APPROVED, CLOSING + HOUR, published_at=EVENT)
        articles.save_text(judged.db, sitting.id, f"Since then: {APPROVED}.", CLOSING + HOUR)
        await judged.go_to(FINAL)
    configure(judged, cutoff="2031-03-01")
    assert (await backtest(judged)).status == 0
    asked, *judging = own_calls(judged)
    assert asked["window_id"] == 2 and asked["request"].count("news.example") == 1
    assert early.title in asked["request"] and sitting.title in judging[-1]["request"]
    assert sitting.title not in asked["request"]
    assert not any(APPROVED in call["request"] for call in (asked, *judging))
    assert [row["market_id"] for row in query(OUT, "SELECT * FROM window_scores")] == ["m1"]
    assert scores(OUT, "new") == scores(OUT, "ada")
    assert (await judged.cruxd("verify", "--db", OUT)).status == 0
    assert_sound()


async def test_one_event_keeps_its_recorded_time(judged):
    await judged.run_week()

    def an_hour_early(respond):
        def responder(prompt):
            response = respond(prompt)
            text = response.text.replace(format_time(EVENT), format_time(EVENT - HOUR))
            return ModelResponse(text) if response.text else response

        return responder

    judged.host.add("judge", an_hour_early(judge()))
    configure(judged)
    assert (await backtest(judged)).status == 0
    assert format_time(EVENT - HOUR) in own_calls(judged)[-1]["response"]
    assert scores(OUT, "new") == scores(OUT, "ada") == scores(judged.path, "ada")


async def labels(judged):
    board = await judged.cruxd("scoreboard", "--json", "--db", OUT)
    return {caveat["label"]: caveat["text"] for caveat in board.json()["caveats"]}


async def correct(judged, *verdict):
    named = "--market", "m0", "--model", "ada", "--author", "editor", "--reason", "checked"
    ran = await judged.cruxd("override", "--db", judged.path, *named, "--resolution", *verdict)
    assert ran.status == 0, ran


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        (SAME, ("yes", "--at", format_time(EVENT + 2 * DAY))),
        (SAME, ("no",)),
        (SAME, ("unresolvable", "--failure", "temporal")),
        (REWORDED, ("yes", "--at", format_time(EVENT + 2 * DAY))),
    ],
)
async def test_an_operators_correction_holds_for_the_new_crux_too(judged, reply, verdict):
    await judged.run_week()
    uncorrected = scores(judged.path, "ada")
    await correct(judged, *verdict)
    configure(judged)
    judged.host.add("new", lambda _: reply)
    assert (await backtest(judged)).status == 0
    assert scores(OUT, "new") == scores(OUT, "ada") == scores(judged.path, "ada") != uncorrected
    assert "an operator corrected" in (await labels(judged))["unequal terms"]
    assert_sound()


async def test_a_corrected_label_gives_other_wording_no_time(judged):
    await judged.run_week()
    uncorrected = scores(judged.path, "ada")
    await correct(judged, "no", "--at", format_time(EVENT + 2 * DAY))
    configure(judged)
    judged.host.add("new", lambda _: REWORDED)
    assert (await backtest(judged)).status == 0
    assert scores(OUT, "new") == uncorrected


async def test_another_resolver_is_named_before_and_after(judged):
    await judged.run_week()
    configure(judged, resolvers=("fresh",))
    judged.host.add("fresh", judge())
    said = " ".join((await backtest(judged)).out.split())
    assert "settled by judge, and the new ones will be settled by fresh" in said
    assert "more than one resolver" in (await labels(judged))["unequal terms"]


async def test_a_backtest_is_no_source_and_dates_none_of_its_calls(judged):
    await judged.run_week()
    configure(judged)
    assert (await backtest(judged)).status == 0
    again = await judged.cruxd("backtest", "--db", OUT, "--model", "ada", "--dry-run")
    assert f"{OUT} is a back-test itself" in again.mistake()
    tables = (await judged.cruxd("analyse", "methods", "--db", OUT, "--json")).json()["tables"]
    first_days = {row["model"]: row["first_day"] for row in tables["served_models"]}
    assert (first_days["ada"], first_days["new"]) == ("2031-03-01", None)


async def test_a_failing_resolver_decides_nothing_and_no_reply_is_bought_twice(judged):
    await judged.run_week()
    judged.host.add("judge", judge(after_a_search(lambda _: ModelResponse(failure="no_model"))))
    configure(judged)
    ran = await backtest(judged)
    assert ran.status == 1 and "1 window left undecided" in ran.err
    assert [(row["status"], row["kl"]) for row in scores(OUT, "new")] == [("open", None)]
    assert query(OUT, "SELECT * FROM scoreboard") == []
    assert scores(OUT, "ada") == scores(judged.path, "ada")
    assert_sound()
    status = (await judged.cruxd("status", "--db", OUT)).out
    assert "stopped with 1 window left" in status and not re.search(r"\(in |ago\)|\(now", status)
    judged.host.add("judge", judge())
    config = judged.path.with_name("cruxd.toml")
    config.write_text(config.read_text().replace('name = "new"', 'name = "new"\nsamples = 2'))
    assert "other models, cutoffs or samples" in (await backtest(judged)).mistake()
    configure(judged)
    assert (await backtest(judged)).status == 0
    answered = [call["purpose"] for call in own_calls(judged) if not call["error"]]
    assert answered == ["generate", "close", "close", "verify"]
    assert scores(OUT, "new") == scores(judged.path, "ada")
    assert "is finished" in (await backtest(judged)).mistake()


async def test_sigterm_waits_for_the_reply_that_is_being_paid_for(judged):
    await judged.run_week()
    configure(judged)

    def stop_it(_):
        process.send_signal(signal.SIGTERM)
        time.sleep(0.3)
        return tapes.answer(FUNDING)

    judged.host.add("new", stop_it)
    command = *PROGRAM, "backtest", "--out", OUT, "--model", "new"
    process = await asyncio.create_subprocess_exec(*command, stderr=asyncio.subprocess.PIPE)
    assert b"waiting for the replies" in (await process.communicate())[1]
    assert process.returncode == 130
    assert (await backtest(judged)).status == 0
    made = [call["purpose"] for call in own_calls(judged)]
    assert made == ["generate", "close", "close", "verify"]


@pytest.mark.parametrize(("unit", "limit"), [("calls", 6), ("dollars", 0.02)])
async def test_the_budget_is_a_hard_cap_that_buys_whole_windows(judged, unit, limit):
    await judged.run_week(windows=4)
    configure(judged, price=1, budget={unit: limit})
    ran = await backtest(judged)
    assert ran.status == 1 and "raise it under [budget]" in ran.err
    calls = own_calls(judged)
    assert {"calls": len(calls), "dollars": sum(call["dollars"] for call in calls)}[unit] <= limit
    assert query(OUT, "SELECT n FROM scoreboard WHERE model = 'new'")[0]["n"] >= 1
    costs = await judged.cruxd("costs", "--db", OUT, "--config", "cruxd.toml", "--json")
    shown = costs.json()["budget"]
    assert shown["charged"]["calls"] == len(calls)
    assert shown[f"{unit}_left"] == pytest.approx(limit - shown["charged"][unit])
    configure(judged, price=1)
    assert (await backtest(judged)).status == 0
    assert len(own_calls(judged)) == 4 * 4


async def test_a_mistake_or_a_dry_run_spends_nothing(judged):
    await judged.run_week()
    requests, out = judged.host.requests, judged.path.with_name(OUT)
    configure(judged, cutoff=None)
    assert "new has no knowledge_cutoff" in (await backtest(judged)).mistake()
    configure(judged, cutoff="March")
    assert "a date, such as" in (await backtest(judged)).mistake()
    configure(judged, cutoff="2031-03-01")
    assert "no final window opened after 2031-03-01" in (await backtest(judged)).mistake()
    configure(judged, resolvers=())
    assert "no model could settle" in (await backtest(judged)).mistake()
    configure(judged, price=1)
    assert "is named old" in (await backtest(judged, models=["old"])).mistake()
    dry = await backtest(judged, "--dry-run")
    assert "1 window, with 1 crux" in dry.out and "about $0.05 and 8 calls" in dry.out
    configure(judged, gdelt=judged.outside() | {"spacing_seconds": 600})
    slow = await backtest(judged, "--dry-run")
    assert "`concurrency` shortens" in dry.out and "60 minutes; most of it is the pause" in slow.out
    assert not out.exists()
    out.write_text("notes")
    assert "exists already" in (await backtest(judged)).mistake()
    assert "exists already" in (await backtest(judged, "--out", judged.path)).mistake()
    assert (out.read_text(), judged.host.requests) == ("notes", requests)


async def test_an_outside_search_shows_only_what_was_published_by_the_closing_run(judged):
    async with judged.running():
        await judged.open()
        await judged.go_to(CLOSING, FINAL)
    judged.publisher.publish("elsewhere", judged.article(APPROVED, EVENT, published_at=EVENT))
    later = judged.article("Arden Senate funding is undone", FINAL, published_at=CLOSING + HOUR)
    judged.publisher.publish("elsewhere", later)
    configure(judged, asknews=judged.outside())
    ran = await backtest(judged)
    assert "No outside search is recorded for the other models" in ran.out, ran
    assert scores(OUT, "new")[0]["resolved_at"] == format_time(EVENT)
    assert scores(OUT, "ada") == scores(judged.path, "ada")
    assert not any(later.title in call["request"] for call in own_calls(judged))
    seen = {at for c in own_calls(judged) for at in re.findall(FIRST_SEEN, c["request"])}
    assert max(seen) == format_time(CLOSING - 1)  # a day after the deadline, 23:59:59
    assert_sound()


async def test_a_tape_is_backtested_with_a_brief_from_its_news(judged):
    tape = dam_tape.write_tape(judged.path.with_name("tape"))
    judged.host.add("judge", judge(after_a_search(lambda _: ModelResponse(failure="no_model"))))
    configure(judged, cutoff="2026-01-04")
    assert "window_opened" not in (await backtest(judged, tape, "--dry-run")).err
    assert (await backtest(judged, tape)).status == 1
    (asked,) = query(OUT, "SELECT request FROM model_calls WHERE purpose = 'generate'")
    assert dam_tape.HEADLINE in asked["request"]
    judged.host.add("judge", judge())
    ran = await backtest(judged, tape)
    assert ran.status == 1 and "news is missing" in ran.err  # the tape has none after the opening
    assert scores(OUT, "timely")[0]["kl"] == pytest.approx(dam_tape.JUMP_KL)
    other = dam_tape.write_tape(judged.path.with_name("other"), recorded=False)
    assert "another run or tape" in (await backtest(judged, other)).mistake()
    assert_sound()


async def test_the_live_run_is_named_once_the_model_has_windows_there(judged):
    await judged.run_week()
    configure(judged)
    await backtest(judged)
    analyse = "analyse", "contamination", "--db", OUT, "--json"
    assert "no live final window" in str((await judged.cruxd(*analyse)).json())
    judged.path, judged.clock.time = judged.path.with_name("later.db"), START
    judged.questions["new"] = PETITION
    judged.host.add("new", lambda _: tapes.answer(PETITION))
    await judged.run_week()
    (row,) = (await judged.cruxd(*analyse, "--live", judged.path)).json()["tables"]["contamination"]
    assert row["repeated_gap"] == pytest.approx(judged.crux("ada")["kl"] - judged.crux("new")["kl"])
    assert row["repeated_gap"] > 0.01


async def test_a_file_of_the_first_release_is_backtested_as_it_is(judged):
    source = formats.load(1, judged.path)
    before = source.read_bytes()
    configure(judged, cutoff="2029-12-31")
    assert (await backtest(judged)).status == 0
    assert source.read_bytes() == before
    used = query(OUT, "SELECT DISTINCT template_digest FROM model_calls WHERE purpose = 'generate'")
    assert len(used) == 1 and used[0]["template_digest"] != builtin("generator").digest
    assert (await judged.cruxd("verify", "--db", OUT)).status == 0
    assert_sound()


async def test_two_prompts_for_one_model_meet_the_same_windows(judged):
    await judged.run_week()
    own = judged.path.with_name("terse.txt")
    own.write_text("Be terse. " + builtin("generator").text)
    judged.host.add(
        "new", lambda prompt: tapes.answer(PETITION if "terse" in prompt.instructions else FUNDING)
    )
    tables = judged.tables()
    usual = tables["models"][0] | {
        "name": "usual",
        "model": "new",
        "knowledge_cutoff": "2031-01-01",
    }
    tables["models"] += [usual, usual | {"name": "terse", "prompt": str(own)}]
    write_config(judged.path.with_name("cruxd.toml"), tables)
    assert (await backtest(judged, models=("usual", "terse"))).status == 0
    assert scores(OUT, "usual") == scores(OUT, "ada") != scores(OUT, "bo") == scores(OUT, "terse")
    assert "different prompts" in (await labels(judged))["unequal terms"]
