import asyncio
import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cruxd.sandbox.publisher import Canned
from cruxd.sandbox.search_services import gdelt_complaint
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import DAY, HOUR
from cruxd.streams.news.asknews import AskNews
from cruxd.streams.news.gdelt import Gdelt, clean_query
from cruxd.streams.news.search import RateLimiter
from cruxd.streams.news.settings import AskNewsSettings, GdeltSettings
from tests.support.news_setup import NOW

ASKNEWS, GDELT = "/v1/news/search", "/api/v2/doc/doc"


def asknews(news, key="sandbox-key"):
    return AskNews(news.http, AskNewsSettings(url=news.url, spacing_seconds=0), key, news.now)


def gdelt(news):
    return Gdelt(news.http, GdeltSettings(url=news.url, spacing_seconds=0), news.now)


@pytest.mark.parametrize("service", [asknews, gdelt])
async def test_results_are_filtered_by_date_again(news, service):
    news.publisher.asknews.ignores_dates = news.publisher.gdelt.illegal_json = True
    until = NOW - 5 * DAY
    news.publish("Dam planned", until - 11 * 60)
    wanted = news.publish("Dam opens, at last", until)
    news.publish("Dam bursts", until + 1)
    [found] = await service(news).search("Will the dam?", until - 10 * 60, until, 5)
    assert (found.url, found.published_at, found.seen_at) == (wanted.url, until, NOW)
    assert found.title.endswith(wanted.title) and found.fingerprints


@pytest.mark.parametrize("service", [asknews, gdelt])
async def test_no_news_a_limit_and_a_query_with_no_words(news, service):
    for number in range(3):
        news.publish(f"Dam story {number}")
    assert await service(news).search("volcano", NOW - DAY, NOW, 2) == []
    assert len(await service(news).search("dam", NOW - DAY, NOW, 2)) == 2
    with pytest.raises(OutsideError):
        await service(news).search("?!", NOW - DAY, NOW, 2)


@pytest.mark.parametrize(("service", "path"), [(asknews, ASKNEWS), (gdelt, GDELT)])
@pytest.mark.parametrize(
    "reply",
    [
        Canned(b"Your query was not understood."),
        Canned(b""),
        Canned(b"[]"),
        Canned(b'{"error": "changed"}'),
        Canned(b'{"articles": [{"name": 1}], "as_dicts": [{"name": 1}]}'),
        Canned(status=429),
    ],
)
async def test_an_error_is_never_no_news(news, service, path, reply):
    news.publisher.canned[path] = reply
    with pytest.raises(OutsideError):
        await service(news).search("dam", NOW - DAY, NOW, 5)


async def test_a_bad_result_costs_only_itself(news):
    good = {"article_url": "https://a.example/1", "title": "Dam", "pub_date": "2026-06-10T11:00Z"}
    rows = [None, good | {"pub_date": None}, good | {"key_points": ["One.", "Two."]}, good]
    news.publisher.canned[ASKNEWS] = Canned(json.dumps({"as_dicts": rows}).encode())
    [found] = await asknews(news).search("dam", NOW - DAY, NOW, 5)
    assert found.summary == "One. Two."


@pytest.mark.parametrize(("age", "dollars"), [(48 * HOUR, 0.025), (48 * HOUR + 1, 0.125)])
async def test_asknews_costs_what_it_said(news, age, dollars):
    service = asknews(news)
    await service.search("dam", NOW - age, NOW, 5)
    assert service.dollars(NOW - age) == news.publisher.asknews.credits * 0.025 == dollars


async def test_retry_after_is_honoured_without_another_request(news):
    service = asknews(news)
    news.publisher.asknews.throttled = True
    for _ in range(2):
        with pytest.raises(OutsideError) as caught:
            await service.search("dam", NOW - DAY, NOW, 5)
        assert caught.value.retry_after == 30
    assert news.publisher.answered[ASKNEWS, 429] == 1
    news.publisher.asknews.throttled = False
    news.time += 30
    assert await service.search("dam", NOW - DAY, NOW, 5) == []


@pytest.mark.parametrize(
    ("sent", "read"),
    [
        ("U . K . prices up 3 . 25 % to £ 1 , 200 , 000", "U.K. prices up 3.25% to £1,200,000"),
        ("S & P slips at 9 : 30 a . m . ( 2 - 1 vote )", "S&P slips at 9:30 a.m. (2-1 vote)"),
        ("It ends in 2027 . 5 things to know", "It ends in 2027. 5 things to know"),
        ("In 2026 , 300 dams ; gates 1 , 2 and 3", "In 2026, 300 dams; gates 1, 2 and 3"),
    ],
)
async def test_gdelts_spaced_punctuation_is_closed_up(news, sent, read):
    row = {"url": "https://paper.example/1", "title": sent, "seendate": "20260610T110000Z"}
    news.publisher.canned[GDELT] = Canned(json.dumps({"articles": [row]}).encode())
    [article] = await gdelt(news).search("dam", NOW - DAY, NOW, 5)
    assert article.title == read


async def test_gdelts_throttle_is_an_error(news):
    news.publisher.gdelt.throttled = True
    with pytest.raises(OutsideError, match="429"):
        await gdelt(news).search("dam", NOW - DAY, NOW, 5)


async def test_a_key_is_never_quoted(news):
    with pytest.raises(OutsideError, match="check the key in ASKNEWS_API_KEY"):
        await asknews(news, "hunter2").search("dam", NOW - DAY, NOW, 5)
    news.publisher.canned[ASKNEWS] = Canned(b"Failed for hunter2", status=500)
    with pytest.raises(OutsideError, match=r"Failed for \[key\]"):
        await asknews(news, "hunter2").search("dam", NOW - DAY, NOW, 5)


async def test_requests_are_spaced():
    limiter, times = RateLimiter("service", 0.05, lambda: NOW), []

    async def request():
        async with limiter.turn():
            times.append(time.monotonic())

    await asyncio.gather(request(), request())
    assert times[1] - times[0] > 0.04  # a busy machine only widens the gap


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("Will the EU-China talks resume?", '"European Union" China talks resume'),
        ('truce OR "peace deal" OR of OR pact Kyiv', '(truce OR "peace deal" OR pact) Kyiv'),
        ("talks to OR truce", "talks truce"),
        ('OR dam -river -"old news" site:a.example "so" "open', "dam open"),
        ("NZ PM quits", '"New Zealand" "prime minister" quits'),
        ("U.S. OR EU ban", '("United States" OR American OR "European Union") ban'),
        ("eu ai act", '"European Union" "artificial intelligence" act'),
        ("Kim Jong Un", "Kim Jong"),
        ("AT&T F-35 tops 12,000 or 3.125%", '"AT&T" "F-35" tops'),
        ("GM strike ends", '"GM strike" ends'),
    ],
)
def test_a_models_query_is_cleaned(written, sent):
    assert clean_query(written) == sent


@given(st.lists(st.text(max_size=9) | st.sampled_from(['"', " OR ", "(", "dam ", "a b"])))
def test_a_cleaned_query_is_never_refused(pieces):
    cleaned = clean_query("".join(pieces))
    assert not cleaned or gdelt_complaint(cleaned) is None
