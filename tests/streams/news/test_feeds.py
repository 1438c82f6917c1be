import gzip

import msgspec
import pytest
from structlog.testing import capture_logs

from cruxd.sandbox.feed_formats import http_date
from cruxd.sandbox.publisher import Canned
from cruxd.state.records.times import DAY, HOUR, MINUTE
from cruxd.state.records.world import FeedState
from cruxd.streams.http import Http
from cruxd.streams.news.feeds import MAX_FEED_BYTES, is_stale, next_poll_at
from cruxd.streams.news.settings import DEFAULT_FEEDS, FeedSettings
from tests.support.news_setup import NOW, PATH, item, rss


@pytest.mark.parametrize("suffix", ["xml", "atom", "json"])
async def test_each_format_brings_the_newest_items_unchanged(news, suffix):
    news.subscribe(f"{news.url}/feeds/world.{suffix}", name="Wire")
    stories = [news.publish(f"Zoë's R&D {n}", NOW - 9, summary="<b> & 1 < 2") for n in range(4)]
    result = await news.poll()
    assert [(a.url, a.title, a.summary, a.published_at) for a in result.articles] == [
        (a.url, a.title, a.summary, a.published_at) for a in stories[:0:-1]
    ]
    assert {(a.source, a.seen_at) for a in result.articles} == {("Wire", NOW)}
    assert (result.state.due_at, result.state.newest_at) == (NOW + 10 * MINUTE, NOW - 9)


@pytest.mark.parametrize("etags", [True, False])
async def test_an_unchanged_feed_is_not_sent_again(news, etags):
    news.publisher.sends_etags = etags
    news.publish("One")
    await news.poll()
    news.time += HOUR
    assert (await news.poll()).articles == []
    assert (news.publisher.answered[PATH, 304], news.state.succeeded_at) == (1, news.time)
    news.publish("Two")
    assert len((await news.poll()).articles) == 2


async def test_failures_back_off_to_a_limit_and_recover(news):
    news.publisher.down = True
    with capture_logs() as logs:
        for minutes in (10, 20, 40, 80, 120, 120):
            await news.poll()
            assert minutes <= (news.state.due_at - NOW) / MINUTE < minutes * 1.25
        assert "503" in news.state.error
        news.publisher.down = False
        await news.poll()
    assert (news.state.failures, news.state.error) == (0, None)
    assert [entry["event"] for entry in logs] == ["feed_failed"] * 6 + ["feed_recovered"]


@pytest.mark.parametrize(("status", "header"), [(429, "7200"), (503, http_date(NOW + 2 * HOUR))])
async def test_retry_after_holds_back_the_whole_host(news, status, header):
    news.publisher.canned[PATH] = Canned(status=status, headers={"Retry-After": header})
    await news.poll()
    sibling, stranger = FeedState(url=f"{news.url}/other"), FeedState(url="https://a.example/feed")
    states = [news.state, sibling, stranger]
    assert [next_poll_at(state, states) for state in states] == [NOW + 2 * HOUR] * 2 + [0]


@pytest.mark.parametrize(("status", "redirects"), [(301, 1), (308, 1), (302, 2)])
async def test_only_a_permanent_redirect_is_remembered(news, status, redirects):
    news.publisher.add_feed("new")
    news.publisher.canned[PATH] = Canned(status=status, headers={"Location": "/feeds/new.xml"})
    await news.poll()
    await news.poll()
    assert (news.publisher.answered[PATH, status], news.state.error) == (redirects, None)
    news.publisher.canned["/feeds/new.xml"] = Canned(status=404)
    assert (await news.poll()).state.moved_to is None


async def test_a_gone_feed_is_left_for_a_week(news):
    news.publisher.canned[PATH] = Canned(status=410)
    await news.poll()
    assert news.state.gone and news.state.due_at == NOW + 7 * DAY
    news.publisher.canned.clear()
    assert not (await news.poll()).state.gone


@pytest.mark.parametrize(("max_age", "wait"), [(5, 600), (1800, 1800), (31536000, HOUR)])
async def test_max_age_is_respected_within_reason(news, max_age, wait):
    headers = {"Cache-Control": f"public, max-age={max_age}"}
    news.publisher.canned[PATH] = Canned(rss().encode(), headers=headers)
    assert (await news.poll()).state.due_at == NOW + wait


async def test_a_feed_that_answers_but_has_stopped_is_reported_once(news):
    news.publish("Last words")
    with capture_logs() as logs:
        for days, stale in ((0, False), (31, True), (32, True)):
            news.time = NOW + days * DAY
            assert is_stale((await news.poll()).state) == stale
    assert [entry["event"] for entry in logs] == ["feed_stale"]


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (Canned(b"<html>Log in</html>", headers={"ETag": '"1"'}), "web page"),
        (Canned(rss("<item></item>").encode()), "none of its 1 items"),
        (Canned(status=304), "not RSS"),
        (Canned(status=302, headers={"Location": PATH}), "TooManyRedirects"),
        (Canned(b" " * (MAX_FEED_BYTES + 1)), "limit"),
        (
            Canned(gzip.compress(b" " * (MAX_FEED_BYTES + 1)), 200, {"Content-Encoding": "gzip"}),
            "limit",
        ),
    ],
)
async def test_a_bad_reply_is_recorded_and_leaves_no_validator(news, reply, cause):
    news.publisher.canned[PATH] = reply
    state = (await news.poll()).state
    assert cause in state.error
    assert (state.failures, state.etag, state.succeeded_at) == (1, None, None)


async def test_a_dropped_connection_and_a_silent_server_are_recorded(news):
    news.publisher.hangs_up = True
    assert "cannot reach" in (await news.poll()).state.error
    news.publisher.stalled = True
    async with Http(news.now, timeout_seconds=0.05) as news.http:
        assert "did not answer" in (await news.poll()).state.error


async def test_unreadable_items_are_counted_and_logged(news):
    news.publisher.canned[PATH] = Canned(rss(item(), "<item></item>").encode())
    with capture_logs() as logs:
        result = await news.poll()
    assert (len(result.articles), result.unreadable) == (1, 1)
    assert [(entry["event"], entry["count"]) for entry in logs] == [("feed_items_skipped", 1)]


async def test_no_secret_in_an_address_reaches_the_log_or_the_state(news):
    path = "/feeds/hunter2hunter2hunter2.xml"
    url = news.url.replace("//", "//me:hunter2@") + path + "?key=hunter2"
    news.subscribe(url)
    news.publisher.add_feed("hunter2")
    replies = (
        Canned(url.encode(), status=500),
        Canned(status=301, headers={"Location": "/feeds/hunter2.xml?key=hunter2"}),
        Canned(rss(item(link=None), item(link="#top"), "<item></item>").encode()),
    )
    with capture_logs() as logs:
        results = []
        for news.publisher.canned[path] in replies:
            results.append(await news.poll())
    assert [result.state.failures for result in results] == [1, 0, 0]
    assert logs and "hunter2" not in repr((logs, results))


def test_keys_tell_feeds_apart():
    urls = [f"https://a.example/feed{query}" for query in ("", "?topic=1", "?topic=2")]
    feeds = [*DEFAULT_FEEDS, *(FeedSettings(url=url) for url in urls)]
    assert len({feed.key for feed in feeds}) == len(feeds)
    assert FeedSettings(url=urls[0]).key == urls[0]


@pytest.mark.parametrize("url", ["a.example/feed", "file:///feed.xml", "http://a:port/", ""])
def test_a_feed_needs_a_web_address(url):
    with pytest.raises(msgspec.ValidationError, match="not a web address"):
        msgspec.convert({"url": url}, FeedSettings)
