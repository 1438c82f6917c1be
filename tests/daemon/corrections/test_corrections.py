import asyncio
import io
import json
import shlex
import sqlite3
import sys
from contextlib import closing

import pytest

from cruxd.daemon.corrections.re_resolve import Started, StartRerun, StopRerun
from cruxd.daemon.runtime.inbox import submit
from cruxd.results.integrity import problems
from cruxd.sandbox import stand_ins
from cruxd.sandbox.model_host import ModelResponse
from cruxd.state import reruns
from cruxd.state.files import open_for_reading
from cruxd.state.records.times import DAY, HOUR, format_day, format_time
from tests.support import tapes
from tests.support.judged_week import (
    APPROVED,
    CLOSING,
    DEADLINE,
    EVENT,
    FUNDING,
    after_a_search,
    blind,
    judge,
    never_happened,
    resolved,
)
from tests.support.shell import write_config
from tests.support.tapes import END, FINAL, START

POOR = judge(after_a_search(never_happened), blind)
LATE = EVENT + 6 * HOUR
SIGNED = "--author", "Kim", "--reason", "The gazette has the hour."


async def override(judged, *arguments):
    return await judged.cruxd("override", "--db", judged.path, *SIGNED, *arguments)


async def re_resolve(judged, *arguments, **tables):
    config = judged.config_file(**tables)
    return await judged.cruxd("re-resolve", "--config", config, "--resolver", "fresh", *arguments)


def facts(judged):
    views = ("verdict_history", "crux_scores", "window_scores", "scoreboard", "registrations")
    return [judged.rows(f"SELECT * FROM {view}") for view in views]


def is_sound(judged):
    with open_for_reading(judged.path) as db:
        return problems(db) == []


def held_up(responder):
    """The same model, which answers only once released."""
    asked, release = asyncio.Event(), asyncio.Event()

    async def respond(prompt):
        asked.set()
        await release.wait()
        return responder(prompt)

    return respond, asked, release


async def test_an_override_can_give_a_yes_that_no_event_made(judged):
    await judged.run_week()
    at = "--at", format_time(LATE)
    for rule, given, stamped in ("yes_deadline", (), DEADLINE), ("yes_state", at, LATE):
        await override(judged, 2, "--resolution", "yes", "--rule", rule, *given)
        assert judged.verdict("bo") == resolved("Yes", stamped)
        assert (judged.crux("bo")["rule"], judged.crux("bo")["basis"]) == (rule, None)
    assert is_sound(judged)
    for label, rule, given, words in (
        ("no", "yes_state", at, "is for a Yes"),
        ("yes", "yes_state", (), "give --at"),
        ("yes", "yes_deadline", at, "leave out --at"),
    ):
        ran = await override(judged, 2, "--resolution", label, "--rule", rule, *given)
        assert words in ran.mistake()


async def test_an_override_supersedes_and_the_board_follows(judged):
    await judged.run_week()
    registrations = facts(judged)[-1]
    ran = await override(
        judged, "--market", "m0", "--model", "bo", "--resolution", "No", "--at", format_time(LATE)
    )
    assert "SIMULATED" in ran.out and "ranked again" in ran.out
    last = judged.rows("SELECT * FROM verdict_history")[-1]
    assert (last["author"], last["reason"], last["rule"]) == (*SIGNED[1::2], "no_irreversible")
    assert last["made_at"] == format_time(FINAL)  # the file's clock, not the machine's
    assert judged.stages("bo") == ["closing", "verifier", "override"]
    assert judged.board()["bo"]["voi_kl"] == judged.crux("bo")["kl"] > 0.01
    assert (
        judged.statuses() == ["final"] and facts(judged)[-1] == registrations and is_sound(judged)
    )


async def test_an_override_names_the_cruxes_left_with_the_old_time(judged):
    judged.questions["bo"] = FUNDING
    await judged.run_week()
    ran = await override(judged, 1, "--resolution", "yes", "--at", format_time(START))
    assert "still have the old time: 2." in ran.out
    assert judged.crux()["status"] == "invalid" and judged.board()["ada"]["voi_kl"] == 0


async def test_a_mistaken_override_changes_nothing(judged):
    judged.host.add("bo", lambda _: ModelResponse("No idea."))
    async with judged.running():
        await judged.open()
        await judged.go_to(EVENT)
    before = facts(judged)
    for arguments, cause in (
        ((1, "--resolution", "yes"), "needs the time"),
        ((1, "--resolution", "no"), "has not come"),
        ((1, "--resolution", "yes", "--at", format_day(EVENT)), "not a date with an hour"),
        ((1, "--resolution", "yes", "--at", format_time(LATE)), "in the future"),
        ((1, "--resolution", "yes", "--at", format_time(END)), "past the crux's deadline"),
        ((1, "--resolution", "yes", "--at", format_time(START - 1)), "before the window"),
        ((1, "--resolution", "unresolvable", "--at", format_time(EVENT)), "has no time"),
        ((1, "--resolution", "unresolvable", "--reason", " "), "kept on record"),
        ((2, "--resolution", "unresolvable"), "is invalid"),
        ((3, "--resolution", "unresolvable"), "no such crux"),
        (("--resolution", "unresolvable"), "no crux is named"),
    ):
        assert cause in (await override(judged, *arguments)).mistake()
    assert facts(judged) == before


@pytest.mark.parametrize("role", ["resolver", "verifier"])
async def test_an_override_beats_a_judge_that_is_already_at_work(judged, role):
    slow, asked, release = held_up(getattr(stand_ins, role))
    judged.host.add("judge", judge(screener=blind, **{role: slow}))
    async with judged.running():
        await judged.open()
        judged.report()
        closing = asyncio.create_task(judged.go_to(CLOSING))
        await asked.wait()
        async with judged.serving():
            ran = await override(judged, 1, "--resolution", "yes", "--at", format_time(LATE))
        assert "provisional" in ran.out
        release.set()
        await closing
        await judged.go_to(FINAL)
    assert judged.verdict() == resolved("Yes", LATE) and judged.stages()[-1] == "override"
    assert (await re_resolve(judged)).status == 0
    assert judged.verdict() == resolved("Yes", LATE) and judged.crux("bo")["resolver"] == "fresh"


async def test_a_dry_run_foretells_the_real_one_which_is_then_free(judged):
    judged.host.add("judge", POOR)
    await judged.run_week(windows=2)
    before = facts(judged)
    dry = await re_resolve(judged, "--dry-run", price=10)
    paid = judged.calls("re-resolve")
    assert facts(judged) == before and paid > 0
    assert "A dry run spends" in dry.out and f"in {paid} calls" in dry.out

    real = await re_resolve(judged, price=10)
    assert judged.calls("re-resolve") == paid and "Spent $0.00, in 0 calls" in real.out
    assert judged.verdict() == resolved("Yes", EVENT) and judged.crux()["resolver"] == "fresh"
    voi = f"{judged.board()['ada']['voi_kl']:.4f}"
    for ran in (dry, real):
        lines = [line.split() for line in ran.out.splitlines()]
        assert "2 of 4 (50.0%" in ran.out and "1 change of rank" in ran.out
        assert ["ada", "1", "1", "0.0000", voi] in lines and voi != "0.0000"
    after = facts(judged)
    assert "No verdict is left" in (await re_resolve(judged)).out
    assert facts(judged) == after and is_sound(judged)


async def test_the_configuration_given_retires_nobody_and_gives_no_roles(judged):
    await judged.run_week(resolvers=["judge"])
    before = facts(judged)[-1]
    judged.questions = {"stranger": FUNDING}
    assert (await re_resolve(judged, resolvers=["fresh", "other"])).status == 0
    *kept, added = facts(judged)[-1]
    assert kept == before and added["roles"] == "[]"
    assert judged.column("SELECT name FROM models ORDER BY id") == ["ada", "bo", "judge", "fresh"]


async def test_a_resolver_must_be_configured_and_may_not_judge_its_own_cruxes(judged):
    await judged.run_week(resolvers=["judge"])
    assert "not among" in (await re_resolve(judged, resolvers=["judge"])).mistake()
    judged.questions = {}
    tables = judged.tables(resolvers=["twin"])
    tables["models"][0]["model"] = "router/ADA"
    config = write_config(judged.path.with_name("twin.toml"), tables)
    ran = await judged.cruxd("re-resolve", "--config", config, "--resolver", "twin")
    assert "same model as ada" in ran.mistake()


async def test_since_leaves_earlier_windows_alone(judged):
    await judged.run_week()
    assert "No verdict is left" in (await re_resolve(judged, "--since", format_time(START + 1))).out
    assert not judged.calls("re-resolve")


async def test_resolving_again_lifts_an_outage(judged):
    judged.host.add("judge", lambda _: ModelResponse(failure="server_error"))
    async with judged.running():
        await judged.open()
        judged.report()
        await judged.go_to(CLOSING, *range(END + 13 * DAY, END + 18 * DAY, 12 * HOUR))
    assert judged.statuses() == ["resolver_outage"]
    dry = await re_resolve(judged, "--dry-run")
    assert judged.statuses() == ["resolver_outage"]
    real = await re_resolve(judged)
    assert judged.statuses() == ["final"] and is_sound(judged)
    assert judged.verdict("bo") == resolved("No", DEADLINE)
    for ran in (dry, real):
        lines = [line.split() for line in ran.out.splitlines()]
        assert ["Voids", "lifted", "1"] in lines
        assert ["ada", "-", "1", "-", f"{judged.board()['ada']['voi_kl']:.4f}"] in lines


async def test_a_news_outage_is_lifted_by_outside_search_and_not_paid_for_without(judged):
    judged.silent = range(START + 3 * DAY, START + 5 * DAY)
    async with judged.running():
        await judged.open()
        await judged.go_to(CLOSING, *range(END + 13 * DAY, END + 18 * DAY, 12 * HOUR))
    ran = await re_resolve(judged)
    assert ran.status == 1 and "can fill the gap" in ran.out and not judged.calls("re-resolve")
    judged.publisher.publish("elsewhere", judged.article(APPROVED, EVENT))
    assert (await re_resolve(judged, asknews=judged.outside())).status == 0
    assert (judged.statuses(), judged.verdict()) == (["final"], resolved("Yes", EVENT))


async def test_an_unfinished_windows_closed_cruxes_are_redone_and_then_verified_with_the_rest(
    judged,
):
    judged.host.add("ada", lambda _: tapes.answer(FUNDING, end_date=format_day(EVENT)))
    judged.host.add("judge", POOR)
    async with judged.running():
        await judged.open()
        judged.report()
        await judged.go_to(EVENT + 2 * DAY)
    await re_resolve(judged)
    assert judged.verdict() == resolved("Yes", EVENT) and not judged.stages("bo")
    async with judged.running():
        await judged.go_to(CLOSING, FINAL)
    assert judged.stages() == ["closing", "re-resolve", "verifier", "verifier"]
    assert judged.crux()["resolver"] == "fresh"


async def test_a_window_changes_whole_or_not_at_all_and_nothing_is_paid_twice(judged):
    def half_broken(prompt):
        return ModelResponse("Hmm.") if "petition" in prompt.said[0] else stand_ins.resolver(prompt)

    judged.host.add("judge", POOR)
    await judged.run_week()
    judged.host.add("fresh", judge(half_broken))
    before = facts(judged)
    ran = await re_resolve(judged)
    assert ran.status == 1 and "Left unchanged: 1 window" in ran.out and facts(judged) == before
    judged.host.add("fresh", judge())
    ran = await re_resolve(judged)
    assert ran.status == 0 and "about 1 crux in 1 window" in ran.out
    assert judged.verdict() == resolved("Yes", EVENT)


async def test_resolving_again_stops_at_the_budget(judged):
    await judged.run_week(windows=3)
    ran = await re_resolve(judged, budget={"calls": judged.host.requests + 7})
    assert ran.status == 1 and "Stopped early: the budget" in ran.out
    assert judged.calls("re-resolve") == 7
    assert judged.column("SELECT resolver FROM crux_scores") == ["fresh"] * 2 + ["judge"] * 4


async def test_a_rate_limit_is_waited_out_though_the_clock_stands_still(judged):
    refusals = [ModelResponse(failure="rate_limit", retry_after=1)]
    await judged.run_week()
    judged.host.add("fresh", lambda prompt: refusals.pop() if refusals else judge()(prompt))
    assert (await re_resolve(judged)).status == 0


async def test_a_running_daemon_does_the_work(judged):
    judged.host.add("judge", POOR)
    await judged.run_week()
    async with judged.running(), judged.serving():
        ran = await judged.cruxd("re-resolve", "--db", judged.path, "--resolver", "fresh")
    assert ran.status == 0 and "1 of 2 (50.0%" in ran.out
    assert judged.verdict() == resolved("Yes", EVENT)


@pytest.mark.parametrize("stopped", [False, True])
async def test_a_restarted_daemon_goes_on_unless_the_run_was_stopped(judged, stopped):
    await judged.run_week()
    slow, asked, release = held_up(judge())
    judged.host.add("fresh", slow)
    async with judged.running(), judged.serving():
        request = StartRerun(resolver="fresh")
        started = await asyncio.to_thread(submit, judged.path, request, Started)
        await asked.wait()
        other = await judged.cruxd("re-resolve", "--db", judged.path, "--resolver", "judge")
        assert "is under way" in other.mistake()
        if stopped:
            await asyncio.to_thread(submit, judged.path, StopRerun(rerun_id=started.rerun_id), bool)
    release.set()
    async with judged.running():
        await judged.service.step()
        assert reruns.unfinished(judged.db) is None
    assert judged.crux()["resolver"] == ("judge" if stopped else "fresh")


async def review(judged, monkeypatch, answers, *arguments):
    monkeypatch.setattr(sys, "stdin", io.StringIO("".join(f"{each}\n" for each in answers)))
    return await judged.cruxd("review", "--db", judged.path, *arguments)


def questions(ran):
    return [line for line in ran.out.splitlines() if line.startswith("Question")]


async def test_a_review_draws_evenly_and_shows_neither_score_nor_author(judged, monkeypatch):
    await judged.run_week(windows=4)
    ran = await review(judged, monkeypatch, ["y", "yes"] * 4, "--size", 4)
    assert sorted(FUNDING in line for line in questions(ran)) == [False, False, True, True]
    assert "4 of 4 (100.0%; 95% interval 51.0% to 100.0%)" in ran.out
    assert "0.11" not in ran.out and not {"ada", "bo"} & set(ran.out.split())
    orders = [
        questions(await review(judged, monkeypatch, ["s"] * 8, "--seed", seed))
        for seed in (1, 1, 2)
    ]
    assert orders[0] == orders[1] != orders[2]


async def test_a_review_by_influence_starts_with_the_largest_oracle(judged, monkeypatch, tmp_path):
    await judged.run_week(windows=3)
    with closing(sqlite3.connect(judged.path)) as connection, connection:
        connection.execute("UPDATE baselines SET oracle_kl = nullif(window_id, 3) / 10.0")
    file = tmp_path / "answers.jsonl"
    for answers in ["y", "y"], ["s"] * 5:
        ran = await review(judged, monkeypatch, answers, "--order", "influence", "--answers", file)
    rows = judged.rows("SELECT crux_id, window_id FROM crux_scores")
    window_of = {row["crux_id"]: row["window_id"] for row in rows}
    shown = [json.loads(line)["crux_id"] for line in file.read_text().splitlines()]
    assert [window_of[crux_id] for crux_id in shown] == [2, 2, 1, 1, 3, 3]
    assert "no random sample" in ran.out and "92.6%" not in ran.out
    at_random = await review(judged, monkeypatch, [], "--answers", file)
    assert "--order influence" in at_random.mistake()


async def test_a_review_goes_on_from_its_saved_answers(judged, monkeypatch, tmp_path):
    judged.questions["bo"] = FUNDING
    await judged.run_week(windows=2)
    file = tmp_path / "answers.jsonl"
    await review(judged, monkeypatch, ["y", "n", format_time(LATE), "s"], "--answers", file)
    file.write_bytes(file.read_text().strip().replace("\n", "\r\n").encode("utf-8-sig"))
    resumed = await review(judged, monkeypatch, ["y", "y", "n", "u"], "--answers", file)
    saved = [json.loads(line) for line in file.read_text("utf-8-sig").splitlines()]
    assert [row["finding"] for row in saved] == ["wrong_time", "skipped", "right", "wrong_label"]
    assert len({row["crux_id"] for row in saved}) == 4
    again = await review(judged, monkeypatch, [], "--answers", file)
    for ran in (resumed, again):
        assert "3, and 1 skipped" in ran.out and "1 of 3 (33.3%" in ran.out
        assert f"--at {format_time(LATE)}" in ran.out
    assert (
        "--seed 1"
        in (await review(judged, monkeypatch, [], "--answers", file, "--seed", 2)).mistake()
    )
    file.write_text(json.dumps(saved[0] | {"question": "Will another?"}))
    assert (
        "another database" in (await review(judged, monkeypatch, [], "--answers", file)).mistake()
    )
    file.write_text("my notes")
    assert "line 1" in (await review(judged, monkeypatch, ["s"], "--answers", file)).mistake()
    assert file.read_text() == "my notes"


async def test_a_review_cut_short_still_reports_and_its_commands_work(judged, monkeypatch):
    judged.questions["bo"] = FUNDING
    judged.host.add("judge", POOR)
    await judged.run_week(windows=2)
    wrong_label = ["maybe", "n", "y", format_day(EVENT), format_time(END), format_time(EVENT)]
    wrong_time = ["y", "n", format_time(LATE)]
    before = facts(judged)
    ran = await review(judged, monkeypatch, [*wrong_label, *wrong_time, "y", "y"])
    assert facts(judged) == before
    assert all(rate in ran.out for rate in ("1 of 3 (33.3%", "2 of 3 (66.7%", "1 of 2 (50.0%"))
    for line in ran.out.splitlines():
        if line.startswith("cruxd override"):
            assert (await judged.cruxd(*shlex.split(line)[1:])).status == 0
    sql = "SELECT resolution || resolved_at FROM verdict_history WHERE stage = 'override'"
    assert judged.column(sql) == [f"Yes{format_time(EVENT)}", f"No{format_time(LATE)}"]
    again = await review(judged, monkeypatch, ["q"])
    assert "4 of 4 verdicts" in again.out  # a corrected error stays in the sample
    assert "no verdict by" in (await review(judged, monkeypatch, [], "--resolver", "x")).mistake()
