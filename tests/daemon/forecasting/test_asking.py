import asyncio
import json

import pytest

from cruxd.daemon.forecasts.collection import ForecastCollection
from cruxd.daemon.lifecycle.opening import open_window
from cruxd.sandbox.model_host import ModelResponse
from cruxd.state import articles, chain, leases
from cruxd.state.calls import Attribution
from cruxd.state.files import open_for_writing
from cruxd.state.records.benchmark import Alternative, Exchange
from cruxd.state.records.times import DAY, HOUR, MINUTE, format_time
from tests.daemon import rig
from tests.daemon.forecasting.bureau import MODES, is_on_a_crux, says, steady
from tests.daemon.rig import END, START
from tests.daemon.verdicts.court import EVENT

EVERY = (*MODES, "ada", "bo")


def down(_):
    return ModelResponse(failure="overloaded")


def text_of(prompt):
    return "\n".join([prompt.instructions, *prompt.said, *prompt.tool_results])


async def test_each_mode_is_asked_once_with_its_own_news_and_no_price(bureau):
    async with bureau.running():
        briefed, other = articles.add(
            bureau.db,
            [bureau.article(f"Arden bridge {word}", START - DAY) for word in ("briefed", "other")],
        )
        open_window(
            bureau.ctx, bureau.list_market(), START, END, [briefed], bureau.ctx.config.scoring
        )
        await bureau.go_to(START, START + HOUR)
        assert chain.first_fault(bureau.db) is None
    assert bureau.forecasts() == dict.fromkeys(EVERY, "waiting")
    assert bureau.forecasts("market_price") == dict.fromkeys(EVERY, 0.4)
    assert len(bureau.prompts) == len(EVERY) + 1
    assert not any("0.4" in text_of(prompt) for prompt in bureau.prompts)
    requests = {
        mode: bureau.column(f"SELECT request FROM model_calls WHERE call_id = {call_id}")[0]
        for mode, call_id in bureau.forecasts("call_id").items()
    }
    assert {mode: (briefed.title in r, other.title in r) for mode, r in requests.items()} == {
        "no_news": (False, False),
        **dict.fromkeys(("brief", "ada", "bo"), (True, False)),
        **dict.fromkeys(("naive_rag", "agentic_rag"), (True, True)),
    }
    assert bureau.forecasts("steps")["agentic_rag"] == 1
    assert bureau.forecasts("thought_characters")["agentic_rag"] == len("Look it up.")


async def test_nothing_first_seen_after_the_moment_reaches_a_prompt(bureau):
    bureau.respond = down
    async with bureau.running(asknews=bureau.outside(), gdelt=bureau.outside()):
        known = bureau.article("Arden bridge plan debated", START - DAY)
        (known,) = articles.add(bureau.db, [known])
        open_window(
            bureau.ctx, bureau.list_market(), START, END, [known], bureau.ctx.config.scoring
        )
        await bureau.go_to(START)

        long_ago = {"published_at": START - 2 * DAY}
        bureau.room.add_feed("world")
        bureau.room.publish("world", bureau.article("Arden bridge LEAK outside", START, **long_ago))
        articles.save_text(bureau.db, known.id, "LEAK in a page fetched later", START + MINUTE)
        articles.keep_found(
            bureau.db, [bureau.article("Arden bridge LEAK searched", START + MINUTE, **long_ago)]
        )
        later = [
            bureau.article("Arden bridge LEAK by a second", START + 1),
            bureau.article("Arden bridge LEAK backdated", START + 2, **long_ago),
            bureau.article(known.title, START + 3, summary="LEAK in a copy", **long_ago),
        ]
        articles.add(bureau.db, later)  # after the searched one, so the ids are out of order
        bureau.respond = steady
        bureau.prompts.clear()
        await bureau.go_to(START + HOUR)
        assert len(await bureau.ctx.archive.search("Arden bridge LEAK", 0, START)) >= 3
    assert bureau.forecasts() == dict.fromkeys(EVERY, "waiting")
    assert sum(known.title in text_of(prompt) for prompt in bureau.prompts) == len(EVERY) - 1
    assert not any("LEAK" in text_of(prompt) for prompt in bureau.prompts)
    assert bureau.column("SELECT DISTINCT model FROM model_calls WHERE purpose = 'forecast'") == [
        "seer"
    ]


async def test_an_unusable_reply_is_the_one_try(bureau):
    bureau.respond = lambda _: says(probability=70, p_crux=0.5, p_if_yes=0.5)
    async with bureau.running():
        await bureau.open()
        bureau.respond = steady
        await bureau.go_to(START + HOUR)
    assert bureau.forecasts() == dict.fromkeys(EVERY, "failed")
    assert bureau.forecasts("probability") == dict.fromkeys(EVERY)
    assert "outside 0 to 1" in bureau.forecasts("reason")["brief"]
    assert len(bureau.prompts) == len(EVERY)


async def test_endless_searching_is_a_failure(bureau):
    bureau.respond = lambda _: ModelResponse(tool_calls=[("search_articles", {"query": "Arden"})])
    async with bureau.running(forecasts={"max_searches": 1}):
        await bureau.open()
        await bureau.go_to(START + HOUR)
    assert bureau.forecasts() == dict.fromkeys(EVERY, "failed")
    assert bureau.forecasts("steps")["agentic_rag"] == 4


async def test_an_outage_is_retried_across_a_restart_until_the_limit(bureau):
    def patchy(prompt):
        return down(prompt) if prompt.tool_results or is_on_a_crux(prompt) else steady(prompt)

    bureau.respond = patchy
    async with bureau.running():
        await bureau.open()
    bureau.respond = lambda prompt: down(prompt) if is_on_a_crux(prompt) else steady(prompt)
    async with bureau.running(forecasts={"answer_minutes": 600}):  # a window keeps its own limit
        await bureau.go_to(START + HOUR, START + 2 * HOUR)
        assert chain.first_fault(bureau.db) is None
    assert bureau.forecasts() == dict.fromkeys(MODES, "waiting") | {"ada": "missed", "bo": "missed"}
    assert bureau.forecasts("steps")["agentic_rag"] == 1  # the broken conversation's is not counted
    assert bureau.rows("SELECT * FROM schedule WHERE job GLOB 'forecast:*'") == []


async def test_a_crash_just_after_a_reply_gives_no_second_try(bureau):
    async with bureau.running():
        open_window(bureau.ctx, bureau.list_market(), START, END, [], bureau.ctx.config.scoring)
        await ForecastCollection(bureau.ctx).tick()
        await bureau.ctx.jobs.drain()
    assert bureau.forecasts() == {}
    bureau.respond = lambda _: says(probability=0.99)
    async with bureau.running():
        await bureau.go_to(START + DAY)
    assert [bureau.forecasts("probability")[mode] for mode in MODES] == [0.5] * 4
    assert bureau.forecasts("sealed_at")["brief"] == format_time(START)


async def test_a_workers_call_that_outlives_a_restart_is_the_one_try(bureau):
    async with bureau.running(forecasts={"modes": ["brief"], "cruxes": False}):
        open_window(bureau.ctx, bureau.list_market(), START, END, [], bureau.ctx.config.scoring)
        attribution = Attribution("forecast", 1, None, 1)
        call_id = await bureau.ctx.meter("seer", attribution).reserve(None, None)
        leases.grant(bureau.db, leases.Lease("attempt", call_id, "worker", "seer", attribution))
    async with bureau.running():
        await bureau.go_to(START + MINUTE)
        reply = Exchange(request="{}", text='{"probability": 0.7}', finish_reason="stop")
        await bureau.ctx.meter("seer", attribution).settle(call_id, reply)
        await bureau.go_to(START + HOUR)
    assert (bureau.forecasts("probability"), bureau.prompts) == ({"brief": 0.7}, [])


async def test_a_missing_embedding_model_is_an_outage_and_not_another_retriever(bureau):
    async with bureau.running(forecasts={"embedding_model": str(bureau.path.parent / "none")}):
        await bureau.open()
        await bureau.go_to(START + 2 * HOUR)
    missed = [mode for mode, status in bureau.forecasts().items() if status == "missed"]
    assert missed == ["naive_rag", "agentic_rag"]
    assert len(bureau.prompts) == len(EVERY) - 2


async def test_a_crux_does_not_queue_behind_the_days_forecasts(bureau):
    order = []

    async def both(prompt):
        order.append("crux" if prompt.said[0].startswith("Main question") else "forecast")
        await asyncio.sleep(0)
        return rig.answer() if order[-1] == "crux" else steady(prompt)

    bureau.host.add("both", both)
    bureau.tables = lambda: {
        "forecasts": {"cruxes": False},
        "models": [rig.model("both", bureau.url, "generator", "forecaster") | {"concurrency": 1}],
    }
    async with bureau.running():
        for number in range(3):
            market = bureau.list_market(number)
            open_window(bureau.ctx, market, START, END, [], bureau.ctx.config.scoring)
        forecasting = next(loop for loop in bureau.service.loops if loop.name == "forecasting")
        await forecasting.tick()
        await bureau.service.step()
    assert order.count("forecast") == 15
    assert order[:4].count("crux") == 3


@pytest.mark.parametrize("categorical", [True, False])
async def test_nothing_is_asked_without_the_table_or_on_a_categorical_window(bureau, categorical):
    async with bureau.running(forecasts={} if categorical else None):
        listed = [bureau.list_market(number) for number in range(3)]
        lot = tuple(Alternative(market.id, market.id) for market in listed if categorical)
        open_window(bureau.ctx, listed[0], START, END, [], bureau.ctx.config.scoring, lot)
        await bureau.go_to(START)
    assert bureau.calls("generate") == 2
    assert bureau.prompts == []


async def test_a_replay_repeats_on_time_and_stops_when_the_market_closes(bureau):
    start, closed_at = START + 20 * MINUTE, START + 5 * DAY
    news = [rig.article(f"Arden bridge report{n}", start + n * DAY + 1) for n in range(-1, 6)]
    recorded = rig.tape(
        [rig.market(closed_at=closed_at, outcome="Yes")],
        rig.readings(price=rig.step(START + 3 * DAY), last=END),
        windows=[rig.window(start=start)],
        cruxes=[rig.crux("taped", EVENT, window_start=start)],
        news=news,
    )
    settings = rig.config(
        forecasts={"modes": ["brief", "naive_rag"], "repeat_days": 2},
        models=[rig.model("seer", bureau.url, "forecaster")],
    )
    bureau.respond = lambda prompt: (
        steady(prompt) if is_on_a_crux(prompt) else says(probability=len(shown(prompt)) / 10)
    )

    def shown(prompt):
        return [json.loads(line) for line in prompt.said[0].splitlines() if line.startswith('{"')]

    with open_for_writing(bureau.path, "replay") as db:
        await rig.play(db, recorded, settings)
    rows = bureau.rows("SELECT * FROM forecast_scores ORDER BY day, forecast_mode")
    assert [(r["day"], r["forecast_mode"], r["probability"], r["market_price"]) for r in rows] == [
        (0, "brief", 0.1, 0.4),
        (0, "crux", 0.9, 0.4),
        (0, "naive_rag", 0.1, 0.4),
        (2, "naive_rag", 0.3, 0.4),
        (4, "naive_rag", 0.5, 0.6),
    ]
    assert all(row["sealed_at"] == row["forecast_at"] for row in rows)
    repeats = (await bureau.cruxd("forecasts", "--db", bureau.path, "--json")).json()["tables"]
    assert [
        (row["day"], row["opening_brier"], row["brier"], row["market_brier"])
        for row in repeats["forecast_repeats"]
    ] == [pytest.approx((2, 0.81, 0.49, 0.36)), pytest.approx((4, 0.81, 0.25, 0.16))]
