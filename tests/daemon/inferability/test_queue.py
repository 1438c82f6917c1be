import asyncio

import pytest
from msgspec.structs import replace

from cruxd.daemon.corrections.override import Override, apply_override
from cruxd.daemon.inferability import queue
from cruxd.daemon.inferability.queue import Assess, StopAssessing
from cruxd.daemon.runtime.inbox import submit
from cruxd.state import inferability, markets, schedule, spending, windows
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import DAY, HOUR
from cruxd.state.spending import Cost
from tests.support import tapes
from tests.support.assessment_setup import NOW, RESOLVED, question, step_of


@pytest.fixture
async def played(assessed):
    await assessed.replay()
    return assessed


def sharp_crux(assessed):
    sql = "SELECT crux_id FROM crux_scores WHERE market_id = 'm0' AND model = 'sharp'"
    return assessed.db.value(sql)


def correct(assessed, resolution, at):
    request = Override(
        crux_id=sharp_crux(assessed), resolution=resolution, at=at, author="a", reason="r"
    )
    with assessed.db.transaction():
        apply_override(assessed.db, request, NOW)


def change_market(assessed, **changes):
    (market,) = markets.get(assessed.db, ["m0"])
    markets.save(assessed.db, [replace(market, **changes)], NOW)


async def test_the_board_is_split_by_level(played):
    rows = await played.run(Assess(every=True, cruxes=(sharp_crux(played),)))
    assert [(row["kind"], row["market_id"], row["level"]) for row in rows] == [
        ("crux", "m0", "L1"),
        ("market", "m0", "L1"),
        ("market", "m1", "L2"),
    ]
    kl = {(each["market_id"], each["model"]): each["kl"] for each in played.view("crux_scores")}
    split = played.view("scoreboard_by_inferability")
    assert [(r["level_of"], r["level"], r["model"], r["n"], r["voi_kl"]) for r in split] == [
        ("market", "L1", "sharp", 1, kl["m0", "sharp"]),
        ("market", "L1", "dull", 1, 0),
        ("market", "L2", "sharp", 1, kl["m1", "sharp"]),
        ("crux", "L1", "sharp", 1, kl["m0", "sharp"]),
    ]
    assert kl["m0", "sharp"] > 0.1


async def test_a_corrected_verdict_is_stale_and_then_costs_forecasts_alone(played):
    request = Assess(cruxes=(sharp_crux(played),))
    (before,) = await played.run(request)
    correct(played, "Yes", RESOLVED + HOUR)
    assert played.view("inferability") == [before]

    correct(played, "No", RESOLVED)
    (stale,) = played.view("inferability")
    assert [stale[key] for key in ("status", "level", "max_cil")] == ["stale", None, None]
    for view in ("inferability_articles", "inferability_forecasts", "scoreboard_by_inferability"):
        assert not played.view(view)

    played.prompts.clear()
    (after,) = await played.run(request)
    assert (after["outcome"], after["level"], after["max_cil"]) == ("No", "L2", -before["max_cil"])
    assert set(map(step_of, played.prompts)) <= {"forecast"}


async def test_an_earlier_day_makes_it_stale_too(played):
    await played.run(Assess(cruxes=(sharp_crux(played),)))
    correct(played, "Yes", RESOLVED - DAY)
    assert played.view("inferability")[0]["status"] == "stale"


async def test_an_unresolved_market_is_stale_until_it_resolves_again(played):
    await played.run(Assess(markets=("m0",)))
    change_market(played, outcome=None, closed_at=None)
    assert played.view("inferability")[0]["status"] == "stale"
    with pytest.raises(UserError, match="no market m0 that has resolved"):
        await played.run(Assess(markets=("m0",)))

    change_market(played, outcome="No", closed_at=tapes.FINAL + HOUR)
    (row,) = await played.run(per_day=1)  # before m1, which is new
    assert (row["market_id"], row["outcome"], row["status"]) == ("m0", "No", "L2")


async def test_a_description_edited_after_the_opening_is_not_shown(played):
    change_market(played, description="Update: it was built.")
    await played.run(Assess(markets=("m0",)))
    assert played.prompts and not any("Update" in said for said in played.said())


async def test_nothing_is_assessed_unasked_by_default(played):
    assert await played.run() == []


async def test_so_many_a_day_however_often_the_daemon_starts(played):
    settings = {"per_day": 3, "of": ["markets", "cruxes"], "articles": 1}
    assert len(await played.run(**settings)) == 3
    assert len(await played.run(**settings)) == 3
    played.clock.time += DAY
    assert len(await played.run(**settings)) == 4


@pytest.mark.parametrize(("windows_a_day", "expected"), [(70, 0), (10, 1)])
async def test_unasked_work_leaves_room_for_a_draw(played, windows_a_day, expected):
    played.others = [tapes.model("writer", played.url)]
    tables = {"budget": {"calls": 100}, "windows": {"per_day": windows_a_day}}
    assert len(await played.run(per_day=1, **tables)) == expected


async def test_what_an_open_window_has_reserved_is_never_spent(assessed):
    await tapes.play(assessed.db, tapes.tape(windows=[tapes.window()]), until=tapes.START + HOUR)
    assessed.stock()
    (window,) = windows.unfinished(assessed.db)
    assessed.db.execute("DELETE FROM reservations")
    spending.reserve(assessed.db, window.id, Cost(0, 95))
    row = await assessed.assess(budget={"calls": 100})
    assert row["status"] == "waiting" and len(assessed.prompts) == 5
    assert "budget" in schedule.get(assessed.db, queue.JOB).error
    assert spending.committed(assessed.db).calls == 95
    assert (await assessed.assess(budget={"calls": 200}))["status"] == "L1"


async def test_a_slot_of_the_model_is_left_for_windows(assessed):
    assessed.stock()
    busy, most = 0, 0

    async def slowly(prompt):
        nonlocal busy, most
        most = max(most, busy := busy + 1)
        await asyncio.sleep(0.02)
        busy -= 1
        return assessed.respond(prompt)

    assessed.host.add("seer", slowly)
    await assessed.assess(repeats=2)
    assert 1 <= most <= 3  # of the default 4


async def test_a_stopped_assessment_waits_to_be_asked_for_again(assessed):
    assessed.stock()
    asked = asyncio.Event()

    async def never_answer(_):
        asked.set()
        await asyncio.Event().wait()

    assessed.host.add("seer", never_answer)
    async with assessed.daemon() as (ctx, service):
        queued = queue.queue(ctx, assessed.db, Assess(listed=(question(),)), NOW)
        running = asyncio.create_task(service.run())
        await asked.wait()
        await asyncio.to_thread(
            submit, assessed.db.path, StopAssessing(ids=tuple(queued.ids)), bool
        )
        await ctx.jobs.drain()
        running.cancel()
    assessed.host.add("seer", assessed.respond)
    assert (await assessed.run(per_day=5))[0]["status"] == "stopped" and not assessed.prompts
    row = await assessed.assess()
    assert (row["status"], [row["assessment_id"]]) == ("L1", queued.ids)
    assert await assessed.assess() == row


async def test_an_assessment_whose_model_is_gone_does_not_block_the_queue(assessed):
    assessed.stock()
    gone = inferability.add(
        assessed.db, question(id="old"), NOW, '{"model":"x","reader":"x"}', NOW, automatic=False
    )
    rows = await assessed.run(Assess(listed=(question(),)))
    assert [(row["assessment_id"] == gone, row["status"]) for row in rows] == [
        (True, "stopped"),
        (False, "L1"),
    ]
