import json

import pytest
from msgspec.structs import replace

from cruxd.sandbox.publisher import Canned
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import DAY, HOUR, floor_day
from cruxd.streams.news.exa import Exa
from cruxd.streams.news.search import Receipt
from cruxd.streams.news.settings import ExaSettings
from tests.support.news_setup import NOW


async def search(news, key="sandbox-key", since=NOW - DAY, receipt=None):
    exa = Exa(news.http, ExaSettings(url=news.url, spacing_seconds=0), key, news.now)
    return await exa.search("river dam", since, NOW - HOUR, 10, receipt)


def can(news, reply):
    body = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
    news.publisher.canned["/search"] = Canned(body)


async def test_results_of_the_period_and_of_no_date_come_with_their_passages_and_bill(news):
    news.publish("River dam planned", NOW - 9 * DAY)
    by_day = news.publish("River dam opens", floor_day(NOW - DAY), summary="Gates lifted.")
    undated = replace(by_day, url=f"{news.url}/levels", title="Dam levels", text="Full. " * 500)
    news.publisher.publish("world", replace(undated, published_at=None))
    news.publisher.exa.price = 0.012
    first, second = await search(news, receipt=(receipt := Receipt()))
    assert (first.url, first.summary, first.text) == (by_day.url, "Gates lifted.", "")
    assert (second.published_at, second.seen_at, second.text.count("Full.")) == (None, NOW, 500)
    assert receipt.dollars == 0.012
    assert "polymarket.com" in news.publisher.exa.requests[0]["excludeDomains"]


async def test_a_recorded_reply_is_read_whole(news, shared):
    can(news, json.loads((shared / "samples/search/exa_search.json").read_text())["reply"])
    found = await search(news, since=DAY, receipt=(receipt := Receipt()))
    assert [(bool(each.published_at), bool(each.summary)) for each in found] == [
        (False, True),
        (True, True),
    ]
    assert receipt.dollars == 0.007


@pytest.mark.parametrize(
    "reply",
    [
        b"<html>",
        [],
        {},
        {"error": "busy"},
        {"error": "busy", "results": []},
        {"results": 3},
        {"results": [{"url": 5}, None]},
    ],
)
async def test_junk_is_a_failure_and_not_an_empty_result(news, reply):
    can(news, reply)
    with pytest.raises(OutsideError):
        await search(news)


@pytest.mark.parametrize("cost", [None, 3, {"total": "0.1"}, {"total": -1}, {"total": 1e9}])
async def test_a_bill_that_cannot_be_believed_is_unknown(news, cost):
    can(news, {"results": [], "costDollars": cost})
    assert await search(news, receipt=(receipt := Receipt())) == []
    assert receipt.dollars is None


async def test_a_refused_key_is_named_by_its_variable(news):
    with pytest.raises(OutsideError, match="check the key in EXA_API_KEY"):
        await search(news, key="wrong")
