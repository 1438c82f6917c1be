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
from tests.streams.news.desk import NOW, PATH, item, rss


@pytest.mark.parametrize("suffix", ["xml", "atom", "json"])
async def test_each_format_brings_the_newest_items_unchanged(desk, suffix):
    desk.subscribe(f"{desk.url}/feeds/world.{suffix}", name="Wire")
    stories = [desk.publish(f"Zoë's R&D {n}", NOW - 9, summary="<b> & 1 < 2") for n in range(4)]
    result = await desk.poll()
    assert [(a.url, a.title, a.summary, a.published_at) for a in result.articles] == [
        (a.url, a.title, a.summary, a.published_at) for a in stories[:0:-1]
    ]
    assert {(a.source, a.seen_at) for a in result.articles} == {("Wire", NOW)}
    assert (result.state.due_at, result.state.newest_at) == (NOW + 10 * MINUTE, NOW - 9)


@pytest.mark.parametrize("etags", [True, False])
async def test_an_unchanged_feed_is_not_sent_again(desk, etags):
    desk.room.sends_etags = etags
    desk.publish("One")
    await desk.poll()
    desk.time += HOUR
    assert (await desk.poll()).articles == []
    assert (desk.room.answered[PATH, 304], desk.state.succeeded_at) == (1, desk.time)
    desk.publish("Two")
    assert len((await desk.poll()).articles) == 2


async def test_failures_back_off_to_a_limit_and_recover(desk):
    desk.room.down = True
    with capture_logs() as logs:
        for minutes in (10, 20, 40, 80, 120, 120):
            await desk.poll()
            assert minutes <= (desk.state.due_at - NOW) / MINUTE < minutes * 1.25
        assert "503" in desk.state.error
        desk.room.down = False
        await desk.poll()
    assert (desk.state.failures, desk.state.error) == (0, None)
    assert [entry["event"] for entry in logs] == ["feed_failed"] * 6 + ["feed_recovered"]


@pytest.mark.parametrize(("status", "header"), [(429, "7200"), (503, http_date(NOW + 2 * HOUR))])
async def test_retry_after_holds_back_the_whole_host(desk, status, header):
    desk.room.canned[PATH] = Canned(status=status, headers={"Retry-After": header})
    await desk.poll()
    sibling, stranger = FeedState(url=f"{desk.url}/other"), FeedState(url="https://a.example/feed")
    states = [desk.state, sibling, stranger]
    assert [next_poll_at(state, states) for state in states] == [NOW + 2 * HOUR] * 2 + [0]


@pytest.mark.parametrize(("status", "redirects"), [(301, 1), (308, 1), (302, 2)])
async def test_only_a_permanent_redirect_is_remembered(desk, status, redirects):
    desk.room.add_feed("new")
    desk.room.canned[PATH] = Canned(status=status, headers={"Location": "/feeds/new.xml"})
    await desk.poll()
    await desk.poll()
    assert (desk.room.answered[PATH, status], desk.state.error) == (redirects, None)
    desk.room.canned["/feeds/new.xml"] = Canned(status=404)
    assert (await desk.poll()).state.moved_to is None


async def test_a_gone_feed_is_left_for_a_week(desk):
    desk.room.canned[PATH] = Canned(status=410)
    await desk.poll()
    assert desk.state.gone and desk.state.due_at == NOW + 7 * DAY
    desk.room.canned.clear()
    assert not (await desk.poll()).state.gone


@pytest.mark.parametrize(("max_age", "wait"), [(5, 600), (1800, 1800), (31536000, HOUR)])
async def test_max_age_is_respected_within_reason(desk, max_age, wait):
    headers = {"Cache-Control": f"public, max-age={max_age}"}
    desk.room.canned[PATH] = Canned(rss().encode(), headers=headers)
    assert (await desk.poll()).state.due_at == NOW + wait


async def test_a_feed_that_answers_but_has_stopped_is_reported_once(desk):
    desk.publish("Last words")
    with capture_logs() as logs:
        for days, stale in ((0, False), (31, True), (32, True)):
            desk.time = NOW + days * DAY
            assert is_stale((await desk.poll()).state) == stale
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
async def test_a_bad_reply_is_recorded_and_leaves_no_validator(desk, reply, cause):
    desk.room.canned[PATH] = reply
    state = (await desk.poll()).state
    assert cause in state.error
    assert (state.failures, state.etag, state.succeeded_at) == (1, None, None)


async def test_a_dropped_connection_and_a_silent_server_are_recorded(desk):
    desk.room.hangs_up = True
    assert "cannot reach" in (await desk.poll()).state.error
    desk.room.stalled = True
    async with Http(desk.now, timeout_seconds=0.05) as desk.http:
        assert "did not answer" in (await desk.poll()).state.error


async def test_unreadable_items_are_counted_and_logged(desk):
    desk.room.canned[PATH] = Canned(rss(item(), "<item></item>").encode())
    with capture_logs() as logs:
        result = await desk.poll()
    assert (len(result.articles), result.unreadable) == (1, 1)
    assert [(entry["event"], entry["count"]) for entry in logs] == [("feed_items_skipped", 1)]


async def test_no_secret_in_an_address_reaches_the_log_or_the_state(desk):
    path = "/feeds/hunter2hunter2hunter2.xml"
    url = desk.url.replace("//", "//me:hunter2@") + path + "?key=hunter2"
    desk.subscribe(url)
    desk.room.add_feed("hunter2")
    replies = (
        Canned(url.encode(), status=500),
        Canned(status=301, headers={"Location": "/feeds/hunter2.xml?key=hunter2"}),
        Canned(rss(item(link=None), item(link="#top"), "<item></item>").encode()),
    )
    with capture_logs() as logs:
        results = []
        for desk.room.canned[path] in replies:
            results.append(await desk.poll())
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
