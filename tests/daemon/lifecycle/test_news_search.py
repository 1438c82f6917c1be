import json

import pytest

from cruxd.daemon.lifecycle.news_search import Searches, outside_answers, relevant_articles
from cruxd.sandbox.publisher import Canned
from cruxd.state.calls import Attribution
from cruxd.state.records.times import DAY
from cruxd.streams.news.prediction_markets import LEFT_OUT
from tests.support.judged_week import APPROVED
from tests.support.tapes import START

FOR_A_RUN = Attribution("close")


@pytest.fixture
def both(judged, monkeypatch):
    monkeypatch.setenv("EXA_API_KEY", judged.publisher.exa.api_key)
    judged.publisher.publish("unread", judged.article(APPROVED, START, published_at=START))
    return dict.fromkeys(("exa", "gdelt"), judged.outside())


async def search(judged):
    searches = Searches(judged.ctx, FOR_A_RUN)
    found = await searches("Arden Senate funding", START, judged.clock())
    assert searches.complete == found.outside
    return [article.title for article in found.articles], found.outside, found.failed


async def test_one_services_answer_does_not_speak_for_another_until_that_is_dead(judged, both):
    async with judged.running(**both):
        assert await search(judged) == ([APPROVED], True, [])
        judged.publisher.canned["/search"] = Canned(b"<html>")
        assert await search(judged) == ([APPROVED], False, ["exa"])
        asked = judged.publisher.answered["/api/v2/doc/doc", 200]
        assert not await outside_answers(judged.ctx, FOR_A_RUN, START, START + DAY)
        assert judged.publisher.answered["/api/v2/doc/doc", 200] == asked
        judged.clock.time += 2 * DAY
        assert await search(judged) == ([APPROVED], True, ["exa"])
        assert await outside_answers(judged.ctx, FOR_A_RUN, START, START + DAY)


async def test_a_brief_needs_no_report_to_repeat_the_markets_deadline(judged, both):
    question = "Will the Arden Senate have funding by June 30, 2031?"
    async with judged.running(gdelt=both["gdelt"]):
        brief = await relevant_articles(judged.ctx, question, "")
    assert APPROVED in [article.title for article in brief]


async def test_dead_services_alone_are_never_enough(judged, both):
    judged.publisher.down = True
    async with judged.running(**both):
        for _ in range(2):
            assert await search(judged) == ([], False, ["exa", "gdelt"])
            judged.clock.time += 2 * DAY


async def test_a_reply_of_markets_alone_does_not_show_that_there_is_no_news(judged, both):
    rows = [{"url": "https://kalshi.com/arden", "title": "Arden Senate funding: 99%"}]
    judged.publisher.canned["/search"] = Canned(json.dumps({"results": rows}).encode())
    async with judged.running(exa=both["exa"]):
        searches = Searches(judged.ctx, FOR_A_RUN)
        found = await searches("Arden Senate funding", START, judged.clock())
    assert (found.articles, found.outside, found.failed) == ([], False, [LEFT_OUT])
    assert searches.complete  # so the crux can be called unresolvable, and its window is not lost
