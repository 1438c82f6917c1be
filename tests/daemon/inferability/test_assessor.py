import json
from collections import Counter
from itertools import count

import numpy as np
import pytest
from msgspec.structs import replace

from cruxd.daemon.config.inferability import Method
from cruxd.daemon.inferability import queue
from cruxd.daemon.inferability.cost import most_calls
from cruxd.daemon.inferability.queue import Assess
from cruxd.sandbox.model_host import ModelResponse
from cruxd.sandbox.stand_ins import rows_of
from cruxd.state import articles, retention, schedule
from cruxd.state.records.times import DAY, HOUR
from tests.support import tapes
from tests.support.assessment_setup import CUTOFF, NEWS, SMALL, question, says, step_of

DECISIVE = NEWS[2].title


def about(title, response):
    """Answers so where the article in question has this title."""

    def answer(prompt):
        lines = prompt.said[0].splitlines()
        own = [line for line in lines if line.startswith(("Article:", "Latest", "Later"))]
        return response if title in own[0] else None

    return answer


async def test_a_decisive_article_makes_a_question_inferable(assessed):
    assessed.stock()
    row = await assessed.assess(top_articles=1)
    assert (row["status"], row["level"], row["articles"], row["failures"]) == ("L1", "L1", 3, 0)
    assert row["cutoff"] == "2031-03-05T00:00:00Z"
    cils = {each["title"]: each["cil"] for each in assessed.view("inferability_articles")}
    assert cils[DECISIVE] == row["max_cil"] > 0.7 and cils[NEWS[1].title] < 0
    shown = sorted([each["title"] for each in rows_of(said)] for said in assessed.said("forecast"))
    assert shown == [[], [DECISIVE]]
    assert (row["brier_no_news"], row["brier_top_cil"]) == pytest.approx((0.65**2, 0.25**2))


async def test_nothing_from_the_cut_off_on_reaches_a_prompt(assessed):
    """Not at that very second, not backdated, not out of order, and not in a page fetched late."""
    late = [
        tapes.article("Arden will build the bridge LATE", CUTOFF),
        tapes.article("Arden to build bridge LATE", CUTOFF + HOUR, published_at=CUTOFF - 2 * DAY),
        tapes.article(DECISIVE, CUTOFF + DAY, published_at=CUTOFF - 9 * DAY, summary="LATE"),
    ]
    out_of_order = tapes.article("LATE: Arden is to build its bridge", CUTOFF + 2 * DAY)
    last = tapes.article("Arden may build that bridge IN-TIME", CUTOFF - 1)
    stored = assessed.stock([NEWS[0], out_of_order, *NEWS[1:], last, *late])
    articles.save_text(assessed.db, stored[2].id, "LATE update: it is built.", CUTOFF)
    articles.save_text(assessed.db, stored[3].id, "A page read EARLY. More.", CUTOFF - 1)
    row = await assessed.assess(candidates=20, articles=20)

    assert row["articles"] == 4
    steps = {"queries", "rating", "summary", "extract", "merge", "joint", "conditional", "forecast"}
    assert set(map(step_of, assessed.prompts)) == steps
    sent = " ".join(call["request"] for call in assessed.view("model_calls"))
    assert "IN-TIME" in sent and "EARLY" in sent
    assert "LATE" not in sent


async def test_the_irrelevant_and_those_that_give_the_answer_are_dropped(assessed):
    assessed.stock()
    ratings = {NEWS[0].title: 1, NEWS[1].title: 2, DECISIVE: 6}
    assessed.answers["rating"] = lambda p: next(
        says(rating=rating) for title, rating in ratings.items() if title in p.said[0]
    )
    row = await assessed.assess()
    assert [row[key] for key in ("found", "irrelevant", "gave_answer", "articles")] == [3, 1, 1, 1]
    assert row["level"] == "L2"
    assert sum(DECISIVE in said for said in assessed.said()) == 1


async def test_the_cap_keeps_the_most_relevant(assessed):
    assessed.stock()
    await assessed.assess(articles=1)
    assert [each["title"] for each in assessed.view("inferability_articles")] == [DECISIVE]


async def test_every_kind_of_query_brings_articles(assessed):
    titles = ["Mayor Oake resigns", "Steel tender opens", "Corvo viaduct was cancelled"]
    assessed.stock([tapes.article(title, CUTOFF - DAY) for title in titles])
    found = says(entities=["Oake"], steps=["steel tender"], precedents=["Corvo viaduct"])
    assessed.answers["queries"] = lambda _: found
    assert (await assessed.assess())["found"] == 3


async def test_a_full_run_makes_the_calls_that_were_quoted(assessed):
    words = "ash birch cedar elm fir hazel ivy larch maple oak pine rowan yew".split()  # noqa: SIM905
    assessed.stock(
        [
            tapes.article(f"Arden {word}", CUTOFF - DAY + n, text=f"The {word} fell. More.")
            for n, word in enumerate(words)
        ]
    )
    settings = SMALL | {"candidates": 13, "articles": 12, "repeats": 1}
    await assessed.assess(**settings)
    reading, estimating = most_calls(Method(**settings))
    made = Counter(map(step_of, assessed.prompts))
    assert max(len(rows_of(said)) for said in assessed.said("extract")) == 10
    steps = ("queries", "rating", "summary", "extract", "conditional", "forecast")
    quoted = [*list(reading.values())[:4], *list(estimating.values())[1:]]
    assert [made[step] for step in steps] == quoted
    # Articles with the same past share these, through the cache.
    assert 0 < made["merge"] <= reading["merges"]
    assert 0 < made["joint"] <= estimating["joint probabilities"]


def test_a_hundred_articles_with_five_clusters_take_about_29_000_calls():
    parts = most_calls(Method(candidates=100, articles=100, clusters=5, repeats=3))
    assert round(sum(sum(part.values()) for part in parts), -3) == 29_000


async def test_embeddings_decide_the_clusters(assessed):
    titles = ["Arden funds cut", "Arden river floods", "Arden money withdrawn", DECISIVE]
    assessed.stock([tapes.article(title, CUTOFF - DAY + n) for n, title in enumerate(titles)])

    class Embedder:
        model = "tiny"

        async def embed(self, texts):
            return np.array([[1, 0] if "river" in text else [0, 1] for text in texts])

    async with assessed.daemon(Embedder(), articles=4, clusters=3) as (ctx, service):
        queue.queue(ctx, assessed.db, Assess(listed=(question(),)), ctx.now())
        await service.step()
    (merged,) = assessed.said("merge")
    assert {row["event"] for row in rows_of(merged)} == {titles[0], titles[2]}
    last = assessed.view("inferability_articles")[-1]
    assert last["clustered_by"] == "tiny" and len(json.loads(last["estimates"])["joints"]) == 4


@pytest.mark.parametrize(
    "reply",
    [
        says(probability=1.2),
        says(rationale="?"),
        ModelResponse(),
        ModelResponse(failure="bad_request"),
    ],
)
async def test_a_failed_probability_is_recorded_and_withholds_l2(assessed, reply):
    assessed.stock()
    assessed.answers["conditional"] = about(DECISIVE, reply)
    row = await assessed.assess()
    assert (row["status"], row["level"], row["failures"]) == ("undetermined", None, 4)
    assert assessed.view("inferability_articles", "title")[DECISIVE]["cil"] is None
    failed = {(each["step"], each["url"]) for each in assessed.view("inferability_failures")}
    assert failed == {("conditional", NEWS[2].url)}


async def test_a_failure_elsewhere_leaves_l1(assessed):
    assessed.stock()
    assessed.answers["conditional"] = about(NEWS[0].title, ModelResponse("No idea."))
    assert (await assessed.assess())["status"] == "L1"


async def test_repeats_are_averaged_over_the_usable_ones(assessed):
    assessed.stock(NEWS[2:])
    made, prevented = iter([0.9, 7, 1.0]), iter([0.1, 0.2, 0.3])
    assessed.answers["conditional"] = lambda p: says(
        probability=next(made if '"happened": true' in p.said[0] else prevented)
    )
    row = await assessed.assess(repeats=3)
    assert (row["max_cil"], row["failures"]) == (0.75, 1)


@pytest.mark.parametrize(
    ("step", "reply"),
    [
        ("joint", says(probability=0)),
        ("rating", says(rating=9)),
        ("extract", ModelResponse("None.")),
        ("merge", says(summary=" ")),
        ("queries", ModelResponse("None.")),
    ],
)
async def test_any_step_that_fails_withholds_l2(assessed, step, reply):
    assessed.stock()
    assessed.answers[step] = lambda _: reply
    row = await assessed.assess(threshold=1)
    assert row["status"] == "undetermined"
    assert {each["step"] for each in assessed.view("inferability_failures")} == {step}


async def test_a_failed_forecast_takes_its_pair_out(assessed):
    assessed.stock()
    assessed.answers["forecast"] = lambda p: None if DECISIVE in p.said[0] else ModelResponse()
    row = await assessed.assess()
    assert (row["level"], row["brier_top_cil"], row["brier_no_news"]) == ("L1", None, None)


@pytest.mark.parametrize("pruned", [False, True])
async def test_an_archive_without_the_last_week_gives_no_level(assessed, pruned):
    if pruned:
        retention.delete(assessed.db, [assessed.stock()[0].id])
    else:
        assessed.stock([replace(NEWS[2], seen_at=CUTOFF - 8 * DAY)])
    assert (await assessed.assess())["status"] == "no_news"
    assert not assessed.prompts


async def test_a_restart_pays_for_nothing_twice_though_the_archive_has_changed(assessed):
    stored = assessed.stock()
    calls = count()
    down = ModelResponse(failure="overloaded")
    assessed.answers["conditional"] = lambda _: down if next(calls) == 3 else None
    assert (await assessed.assess())["status"] == "waiting"

    retention.delete(assessed.db, [each.id for each in stored])
    assessed.clock.time += DAY
    (row,) = await assessed.run()
    assert (row["status"], row["articles"]) == ("L1", 3)
    answered = [call["request"] for call in assessed.view("model_calls") if not call["error"]]
    assert len(answered) == len(set(answered)) == len(assessed.prompts) - 1


async def test_a_model_that_refuses_everything_is_an_outage_not_a_result(assessed):
    assessed.stock([tapes.article(f"Arden bridge {n}", CUTOFF - DAY) for n in range(15)])
    assessed.host.add("seer", lambda _: ModelResponse(failure="bad_request"))
    assert (await assessed.assess(candidates=15))["status"] == "waiting"
    assert schedule.get(assessed.db, queue.JOB).failures == 1


async def test_more_repeats_pay_only_for_the_new_ones(assessed):
    assessed.stock()
    await assessed.assess()
    asked = len(assessed.said("joint") + assessed.said("conditional"))
    assessed.prompts.clear()
    row = await assessed.assess(repeats=2)
    assert len(assessed.prompts) == asked and json.loads(row["method"])["repeats"] == 2
