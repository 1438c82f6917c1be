import json

import pytest

from cruxd.daemon.lifecycle.news_search import relevant_articles
from cruxd.sandbox.model_host import ModelResponse
from cruxd.state import articles, meta
from cruxd.state.records.times import HOUR
from tests.support.judged_week import shown
from tests.support.tapes import START

TITLES = [
    "Arden to build the bridge, minister says",
    "Arden bridge club will build a new hall",
    "Engineers doubt Arden can build its bridge in time",
    "Arden seeks to build a bridge between faiths",
]


def reader(prompt):
    off = ("club", "faiths")
    picks = [row["number"] for row in shown(prompt) if not any(w in row["title"] for w in off)]
    return ModelResponse(json.dumps({"on_subject": picks}))


@pytest.mark.parametrize(
    ("screener", "mode", "min_articles", "kept"),
    [
        (reader, "demo", 2, [0, 2]),
        (reader, "demo", 3, [0, 2, 3]),  # so that the window still opens
        (reader, "replay", 2, [0, 1, 2, 3]),
        (lambda _: ModelResponse('{"on_subject": [9]}'), "demo", 2, [0, 1, 2, 3]),
    ],
)
async def test_the_screener_picks_a_brief_unless_it_fails_or_has_hindsight(
    judged, screener, mode, min_articles, kept
):
    judged.host.add("judge", screener)
    async with judged.running(windows={"screen_briefs": True, "min_articles": min_articles}):
        articles.add(judged.db, [judged.article(title, START - HOUR) for title in TITLES])
        meta.put(judged.db, "mode", mode)
        brief = await relevant_articles(judged.ctx, "Will Arden build the bridge?", "")
        meta.put(judged.db, "mode", "demo")
    assert [article.title for article in brief] == [TITLES[place] for place in kept]
