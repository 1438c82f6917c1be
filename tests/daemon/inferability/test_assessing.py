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
from tests.daemon import rig
from tests.daemon.inferability.library import CUTOFF, NEWS, SMALL, question, says, step_of

DECISIVE = NEWS[2].title


def about(title, response):
    """Answers so where the article in question has this title."""

    def answer(prompt):
        lines = prompt.said[0].splitlines()
        own = [line for line in lines if line.startswith(("Article:", "Latest", "Later"))]
        return response if title in own[0] else None

    return answer


async def test_a_decisive_article_makes_a_question_inferable(library):
    library.stock()
    row = await library.assess(top_articles=1)
    assert (row["status"], row["level"], row["articles"], row["failures"]) == ("L1", "L1", 3, 0)
    assert row["cutoff"] == "2031-03-05T00:00:00Z"
    cils = {each["title"]: each["cil"] for each in library.view("inferability_articles")}
    assert cils[DECISIVE] == row["max_cil"] > 0.7 and cils[NEWS[1].title] < 0
    shown = sorted([each["title"] for each in rows_of(said)] for said in library.said("forecast"))
    assert shown == [[], [DECISIVE]]
    assert (row["brier_no_news"], row["brier_top_cil"]) == pytest.approx((0.65**2, 0.25**2))


async def test_nothing_from_the_cut_off_on_reaches_a_prompt(library):
    """Not at that very second, not backdated, not out of order, and not in a page fetched late."""
    late = [
        rig.article("Arden will build the bridge LATE", CUTOFF),
        rig.article("Arden to build bridge LATE", CUTOFF + HOUR, published_at=CUTOFF - 2 * DAY),
        rig.article(DECISIVE, CUTOFF + DAY, published_at=CUTOFF - 9 * DAY, summary="LATE"),
    ]
    out_of_order = rig.article("LATE: Arden is to build its bridge", CUTOFF + 2 * DAY)
    last = rig.article("Arden may build that bridge IN-TIME", CUTOFF - 1)
    stored = library.stock([NEWS[0], out_of_order, *NEWS[1:], last, *late])
    articles.save_text(library.db, stored[2].id, "LATE update: it is built.", CUTOFF)
    articles.save_text(library.db, stored[3].id, "A page read EARLY. More.", CUTOFF - 1)
    row = await library.assess(candidates=20, articles=20)

    assert row["articles"] == 4
    steps = {"queries", "rating", "summary", "extract", "merge", "joint", "conditional", "forecast"}
    assert set(map(step_of, library.prompts)) == steps
    sent = " ".join(call["request"] for call in library.view("model_calls"))
    assert "IN-TIME" in sent and "EARLY" in sent
    assert "LATE" not in sent


async def test_the_irrelevant_and_those_that_give_the_answer_are_dropped(library):
    library.stock()
    ratings = {NEWS[0].title: 1, NEWS[1].title: 2, DECISIVE: 6}
    library.answers["rating"] = lambda p: next(
        says(rating=rating) for title, rating in ratings.items() if title in p.said[0]
    )
    row = await library.assess()
    assert [row[key] for key in ("found", "irrelevant", "gave_answer", "articles")] == [3, 1, 1, 1]
    assert row["level"] == "L2"
    assert sum(DECISIVE in said for said in library.said()) == 1


async def test_the_cap_keeps_the_most_relevant(library):
    library.stock()
    await library.assess(articles=1)
    assert [each["title"] for each in library.view("inferability_articles")] == [DECISIVE]


async def test_every_kind_of_query_brings_articles(library):
    titles = ["Mayor Oake resigns", "Steel tender opens", "Corvo viaduct was cancelled"]
    library.stock([rig.article(title, CUTOFF - DAY) for title in titles])
    found = says(entities=["Oake"], steps=["steel tender"], precedents=["Corvo viaduct"])
    library.answers["queries"] = lambda _: found
    assert (await library.assess())["found"] == 3


async def test_a_full_run_makes_the_calls_that_were_quoted(library):
    words = "ash birch cedar elm fir hazel ivy larch maple oak pine rowan yew".split()  # noqa: SIM905
    library.stock(
        [
            rig.article(f"Arden {word}", CUTOFF - DAY + n, text=f"The {word} fell. More.")
            for n, word in enumerate(words)
        ]
    )
    settings = SMALL | {"candidates": 13, "articles": 12, "repeats": 1}
    await library.assess(**settings)
    reading, estimating = most_calls(Method(**settings))
    made = Counter(map(step_of, library.prompts))
    assert max(len(rows_of(said)) for said in library.said("extract")) == 10
    steps = ("queries", "rating", "summary", "extract", "conditional", "forecast")
    quoted = [*list(reading.values())[:4], *list(estimating.values())[1:]]
    assert [made[step] for step in steps] == quoted
    # Articles with the same past share these, through the cache.
    assert 0 < made["merge"] <= reading["merges"]
    assert 0 < made["joint"] <= estimating["joint probabilities"]


def test_a_hundred_articles_with_five_clusters_take_about_29_000_calls():
    parts = most_calls(Method(candidates=100, articles=100, clusters=5, repeats=3))
    assert round(sum(sum(part.values()) for part in parts), -3) == 29_000


async def test_embeddings_decide_the_clusters(library):
    titles = ["Arden funds cut", "Arden river floods", "Arden money withdrawn", DECISIVE]
    library.stock([rig.article(title, CUTOFF - DAY + n) for n, title in enumerate(titles)])

    class Embedder:
        model = "tiny"

        async def embed(self, texts):
            return np.array([[1, 0] if "river" in text else [0, 1] for text in texts])

    async with library.daemon(articles=4, clusters=3) as (ctx, service):
        ctx.embedder = Embedder()
        queue.queue(ctx, library.db, Assess(listed=(question(),)), ctx.now())
        await service.step()
    (merged,) = library.said("merge")
    assert {row["event"] for row in rows_of(merged)} == {titles[0], titles[2]}
    last = library.view("inferability_articles")[-1]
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
async def test_a_failed_probability_is_recorded_and_withholds_l2(library, reply):
    library.stock()
    library.answers["conditional"] = about(DECISIVE, reply)
    row = await library.assess()
    assert (row["status"], row["level"], row["failures"]) == ("undetermined", None, 4)
    assert library.view("inferability_articles", "title")[DECISIVE]["cil"] is None
    failed = {(each["step"], each["url"]) for each in library.view("inferability_failures")}
    assert failed == {("conditional", NEWS[2].url)}


async def test_a_failure_elsewhere_leaves_l1(library):
    library.stock()
    library.answers["conditional"] = about(NEWS[0].title, ModelResponse("No idea."))
    assert (await library.assess())["status"] == "L1"


async def test_repeats_are_averaged_over_the_usable_ones(library):
    library.stock(NEWS[2:])
    made, prevented = iter([0.9, 7, 1.0]), iter([0.1, 0.2, 0.3])
    library.answers["conditional"] = lambda p: says(
        probability=next(made if '"happened": true' in p.said[0] else prevented)
    )
    row = await library.assess(repeats=3)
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
async def test_any_step_that_fails_withholds_l2(library, step, reply):
    library.stock()
    library.answers[step] = lambda _: reply
    row = await library.assess(threshold=1)
    assert row["status"] == "undetermined"
    assert {each["step"] for each in library.view("inferability_failures")} == {step}


async def test_a_failed_forecast_takes_its_pair_out(library):
    library.stock()
    library.answers["forecast"] = lambda p: None if DECISIVE in p.said[0] else ModelResponse()
    row = await library.assess()
    assert (row["level"], row["brier_top_cil"], row["brier_no_news"]) == ("L1", None, None)


@pytest.mark.parametrize("pruned", [False, True])
async def test_an_archive_without_the_last_week_gives_no_level(library, pruned):
    if pruned:
        retention.delete(library.db, [library.stock()[0].id])
    else:
        library.stock([replace(NEWS[2], seen_at=CUTOFF - 8 * DAY)])
    assert (await library.assess())["status"] == "no_news"
    assert not library.prompts


async def test_a_restart_pays_for_nothing_twice_though_the_archive_has_changed(library):
    stored = library.stock()
    calls = count()
    down = ModelResponse(failure="overloaded")
    library.answers["conditional"] = lambda _: down if next(calls) == 3 else None
    assert (await library.assess())["status"] == "waiting"

    retention.delete(library.db, [each.id for each in stored])
    library.clock.time += DAY
    (row,) = await library.run()
    assert (row["status"], row["articles"]) == ("L1", 3)
    answered = [call["request"] for call in library.view("model_calls") if not call["error"]]
    assert len(answered) == len(set(answered)) == len(library.prompts) - 1


async def test_a_model_that_refuses_everything_is_an_outage_not_a_result(library):
    library.stock([rig.article(f"Arden bridge {n}", CUTOFF - DAY) for n in range(15)])
    library.host.add("seer", lambda _: ModelResponse(failure="bad_request"))
    assert (await library.assess(candidates=15))["status"] == "waiting"
    assert schedule.get(library.db, queue.JOB).failures == 1


async def test_more_repeats_pay_only_for_the_new_ones(library):
    library.stock()
    await library.assess()
    asked = len(library.said("joint") + library.said("conditional"))
    library.prompts.clear()
    row = await library.assess(repeats=2)
    assert len(library.prompts) == asked and json.loads(row["method"])["repeats"] == 2
