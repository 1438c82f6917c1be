import asyncio
import json

import pytest

from cruxd.daemon.forecasts.collection import ForecastCollection
from cruxd.daemon.lifecycle.draw import open_window
from cruxd.sandbox.model_host import ModelResponse
from cruxd.state import articles, chain, leases
from cruxd.state.calls import Attribution
from cruxd.state.files import open_for_writing
from cruxd.state.records.benchmark import Alternative, Exchange
from cruxd.state.records.times import DAY, HOUR, MINUTE, format_time
from tests.support import tapes
from tests.support.forecast_week import MODES, is_on_a_crux, says, steady
from tests.support.judged_week import EVENT
from tests.support.tapes import END, START

EVERY = (*MODES, "ada", "bo")


def down(_):
    return ModelResponse(failure="overloaded")


def text_of(prompt):
    return "\n".join([prompt.instructions, *prompt.said, *prompt.tool_results])


async def test_each_mode_is_asked_once_with_its_own_news_and_no_price(forecasted):
    async with forecasted.running():
        briefed, other = articles.add(
            forecasted.db,
            [
                forecasted.article(f"Arden bridge {word}", START - DAY)
                for word in ("briefed", "other")
            ],
        )
        open_window(
            forecasted.ctx,
            forecasted.list_market(),
            START,
            END,
            [briefed],
            forecasted.ctx.config.scoring,
        )
        await forecasted.go_to(START, START + HOUR)
        assert chain.first_fault(forecasted.db) is None
    assert forecasted.forecasts() == dict.fromkeys(EVERY, "waiting")
    assert forecasted.forecasts("market_price") == dict.fromkeys(EVERY, 0.4)
    assert len(forecasted.prompts) == len(EVERY) + 1
    assert not any("0.4" in text_of(prompt) for prompt in forecasted.prompts)
    requests = {
        mode: forecasted.column(f"SELECT request FROM model_calls WHERE call_id = {call_id}")[0]
        for mode, call_id in forecasted.forecasts("call_id").items()
    }
    assert {mode: (briefed.title in r, other.title in r) for mode, r in requests.items()} == {
        "no_news": (False, False),
        **dict.fromkeys(("brief", "ada", "bo"), (True, False)),
        **dict.fromkeys(("naive_rag", "agentic_rag"), (True, True)),
    }
    assert forecasted.forecasts("steps")["agentic_rag"] == 1
    assert forecasted.forecasts("thought_characters")["agentic_rag"] == len("Look it up.")


async def test_nothing_first_seen_after_the_moment_reaches_a_prompt(forecasted):
    forecasted.respond = down
    async with forecasted.running(asknews=forecasted.outside(), gdelt=forecasted.outside()):
        known = forecasted.article("Arden bridge plan debated", START - DAY)
        (known,) = articles.add(forecasted.db, [known])
        open_window(
            forecasted.ctx,
            forecasted.list_market(),
            START,
            END,
            [known],
            forecasted.ctx.config.scoring,
        )
        await forecasted.go_to(START)

        long_ago = {"published_at": START - 2 * DAY}
        forecasted.publisher.add_feed("world")
        forecasted.publisher.publish(
            "world", forecasted.article("Arden bridge LEAK outside", START, **long_ago)
        )
        articles.save_text(forecasted.db, known.id, "LEAK in a page fetched later", START + MINUTE)
        articles.keep_found(
            forecasted.db,
            [forecasted.article("Arden bridge LEAK searched", START + MINUTE, **long_ago)],
        )
        later = [
            forecasted.article("Arden bridge LEAK by a second", START + 1),
            forecasted.article("Arden bridge LEAK backdated", START + 2, **long_ago),
            forecasted.article(known.title, START + 3, summary="LEAK in a copy", **long_ago),
        ]
        articles.add(forecasted.db, later)  # after the searched one, so the ids are out of order
        forecasted.respond = steady
        forecasted.prompts.clear()
        await forecasted.go_to(START + HOUR)
        assert (
            len((await forecasted.ctx.archive.search("Arden bridge LEAK", 0, START)).articles) >= 3
        )
    assert forecasted.forecasts() == dict.fromkeys(EVERY, "waiting")
    assert sum(known.title in text_of(prompt) for prompt in forecasted.prompts) == len(EVERY) - 1
    assert not any("LEAK" in text_of(prompt) for prompt in forecasted.prompts)
    assert forecasted.column(
        "SELECT DISTINCT model FROM model_calls WHERE purpose = 'forecast'"
    ) == ["seer"]


async def test_an_unusable_reply_is_the_one_try(forecasted):
    forecasted.respond = lambda _: says(probability=70, p_crux=0.5, p_if_yes=0.5)
    async with forecasted.running():
        await forecasted.open()
        forecasted.respond = steady
        await forecasted.go_to(START + HOUR)
    assert forecasted.forecasts() == dict.fromkeys(EVERY, "failed")
    assert forecasted.forecasts("probability") == dict.fromkeys(EVERY)
    assert "outside 0 to 1" in forecasted.forecasts("reason")["brief"]
    assert len(forecasted.prompts) == len(EVERY)


async def test_endless_searching_is_a_failure(forecasted):
    forecasted.respond = lambda _: ModelResponse(
        tool_calls=[("search_articles", {"query": "Arden"})]
    )
    async with forecasted.running(forecasts={"max_searches": 1}):
        await forecasted.open()
        await forecasted.go_to(START + HOUR)
    assert forecasted.forecasts() == dict.fromkeys(EVERY, "failed")
    assert forecasted.forecasts("steps")["agentic_rag"] == 4


async def test_an_outage_is_retried_across_a_restart_until_the_limit(forecasted):
    def patchy(prompt):
        return down(prompt) if prompt.tool_results or is_on_a_crux(prompt) else steady(prompt)

    forecasted.respond = patchy
    async with forecasted.running():
        await forecasted.open()
    forecasted.respond = lambda prompt: down(prompt) if is_on_a_crux(prompt) else steady(prompt)
    async with forecasted.running(
        forecasts={"answer_minutes": 600}
    ):  # a window keeps its own limit
        await forecasted.go_to(START + HOUR, START + 2 * HOUR)
        assert chain.first_fault(forecasted.db) is None
    assert forecasted.forecasts() == dict.fromkeys(MODES, "waiting") | {
        "ada": "missed",
        "bo": "missed",
    }
    assert (
        forecasted.forecasts("steps")["agentic_rag"] == 1
    )  # the broken conversation's is not counted
    assert forecasted.rows("SELECT * FROM schedule WHERE job GLOB 'forecast:*'") == []


async def test_a_crash_just_after_a_reply_gives_no_second_try(forecasted):
    async with forecasted.running():
        open_window(
            forecasted.ctx, forecasted.list_market(), START, END, [], forecasted.ctx.config.scoring
        )
        await ForecastCollection(forecasted.ctx).tick()
        await forecasted.ctx.jobs.drain()
    assert forecasted.forecasts() == {}
    forecasted.respond = lambda _: says(probability=0.99)
    async with forecasted.running():
        await forecasted.go_to(START + DAY)
    assert [forecasted.forecasts("probability")[mode] for mode in MODES] == [0.5] * 4
    assert forecasted.forecasts("sealed_at")["brief"] == format_time(START)


async def test_a_workers_call_that_outlives_a_restart_is_the_one_try(forecasted):
    async with forecasted.running(forecasts={"modes": ["brief"], "cruxes": False}):
        open_window(
            forecasted.ctx, forecasted.list_market(), START, END, [], forecasted.ctx.config.scoring
        )
        attribution = Attribution("forecast", 1, None, 1)
        call_id = await forecasted.ctx.meter("seer", attribution).reserve(None, None)
        leases.grant(forecasted.db, leases.Lease("attempt", call_id, "worker", "seer", attribution))
    async with forecasted.running():
        await forecasted.go_to(START + MINUTE)
        reply = Exchange(request="{}", text='{"probability": 0.7}', finish_reason="stop")
        await forecasted.ctx.meter("seer", attribution).settle(call_id, reply)
        await forecasted.go_to(START + HOUR)
    assert (forecasted.forecasts("probability"), forecasted.prompts) == ({"brief": 0.7}, [])


async def test_a_missing_embedding_model_is_an_outage_and_not_another_retriever(forecasted):
    async with forecasted.running(
        forecasts={"embedding_model": str(forecasted.path.parent / "none")}
    ):
        await forecasted.open()
        await forecasted.go_to(START + 2 * HOUR)
    missed = [mode for mode, status in forecasted.forecasts().items() if status == "missed"]
    assert missed == ["naive_rag", "agentic_rag"]
    assert len(forecasted.prompts) == len(EVERY) - 2


async def test_a_crux_does_not_queue_behind_the_days_forecasts(forecasted):
    order = []

    async def both(prompt):
        order.append("crux" if prompt.said[0].startswith("Main question") else "forecast")
        await asyncio.sleep(0)
        return tapes.answer() if order[-1] == "crux" else steady(prompt)

    forecasted.host.add("both", both)
    forecasted.tables = lambda: {
        "forecasts": {"cruxes": False},
        "models": [
            tapes.model("both", forecasted.url, "generator", "forecaster") | {"concurrency": 1}
        ],
    }
    async with forecasted.running():
        for number in range(3):
            market = forecasted.list_market(number)
            open_window(forecasted.ctx, market, START, END, [], forecasted.ctx.config.scoring)
        forecasting = next(loop for loop in forecasted.service.loops if loop.name == "forecasting")
        await forecasting.tick()
        await forecasted.service.step()
    assert order.count("forecast") == 15
    assert order[:4].count("crux") == 3


@pytest.mark.parametrize("categorical", [True, False])
async def test_nothing_is_asked_without_the_table_or_on_a_categorical_window(
    forecasted, categorical
):
    async with forecasted.running(forecasts={} if categorical else None):
        listed = [forecasted.list_market(number) for number in range(3)]
        lot = tuple(Alternative(market.id, market.id) for market in listed if categorical)
        open_window(forecasted.ctx, listed[0], START, END, [], forecasted.ctx.config.scoring, lot)
        await forecasted.go_to(START)
    assert forecasted.calls("generate") == 2
    assert forecasted.prompts == []


async def test_a_replay_repeats_on_time_and_stops_when_the_market_closes(forecasted):
    start, closed_at = START + 20 * MINUTE, START + 5 * DAY
    news = [tapes.article(f"Arden bridge report{n}", start + n * DAY + 1) for n in range(-1, 6)]
    recorded = tapes.tape(
        [tapes.market(closed_at=closed_at, outcome="Yes")],
        tapes.readings(price=tapes.step(START + 3 * DAY), last=END),
        windows=[tapes.window(start=start)],
        cruxes=[tapes.crux("taped", EVENT, window_start=start)],
        news=news,
    )
    settings = tapes.config(
        forecasts={"modes": ["brief", "naive_rag"], "repeat_days": 2},
        models=[tapes.model("seer", forecasted.url, "forecaster")],
    )
    forecasted.respond = lambda prompt: (
        steady(prompt) if is_on_a_crux(prompt) else says(probability=len(shown(prompt)) / 10)
    )

    def shown(prompt):
        return [json.loads(line) for line in prompt.said[0].splitlines() if line.startswith('{"')]

    with open_for_writing(forecasted.path, "replay") as db:
        await tapes.play(db, recorded, settings)
    rows = forecasted.rows("SELECT * FROM forecast_scores ORDER BY day, forecast_mode")
    assert [(r["day"], r["forecast_mode"], r["probability"], r["market_price"]) for r in rows] == [
        (0, "brief", 0.1, 0.4),
        (0, "crux", 0.9, 0.4),
        (0, "naive_rag", 0.1, 0.4),
        (2, "naive_rag", 0.3, 0.4),
        (4, "naive_rag", 0.5, 0.6),
    ]
    assert all(row["sealed_at"] == row["forecast_at"] for row in rows)
    repeats = (await forecasted.cruxd("forecasts", "--db", forecasted.path, "--json")).json()[
        "tables"
    ]
    assert [
        (row["day"], row["opening_brier"], row["brier"], row["market_brier"])
        for row in repeats["forecast_repeats"]
    ] == [pytest.approx((2, 0.81, 0.49, 0.36)), pytest.approx((4, 0.81, 0.25, 0.16))]
