"""Connections go only to the test's own servers; other addresses meet just the predicates."""

import asyncio
import time
import zlib

import pytest
from structlog.testing import capture_logs

from cruxd.sandbox.publisher import Canned
from cruxd.state.records.errors import OutsideError, PageRefused
from cruxd.state.records.times import DAY
from cruxd.streams.news import prediction_markets
from cruxd.streams.news.page_settings import PageSettings
from cruxd.streams.news.pages import MAX_PAGE_BYTES
from cruxd.streams.news.public_addresses import is_public
from tests.support.page_setup import open_site, page_reader, pdf, pdf_of_streams

TEXT = "\n".join(
    f"On day {day} the engineers opened another gate of the dam, and the river rose a little."
    for day in range(8)
)


@pytest.fixture
async def site():
    async with open_site() as opened:
        opened.put("/a", "The gates are open.", "text/plain")
        yield opened


def moved(to):
    return Canned(status=302, headers={"Location": to})


async def failure(pages, url):
    with pytest.raises(OutsideError) as caught:
        await pages.read(url)
    return caught.value


async def test_an_articles_text_is_extracted_after_a_redirect(news):
    story = news.publish("Dam", text=TEXT)
    news.publisher.canned["/articles/old"] = moved(story.url)
    async with page_reader() as pages:
        text = await pages.fetch(f"{news.url}/articles/old")
    assert TEXT in text and "Subscribe" not in text


async def test_a_file_that_is_no_article_gives_no_full_text(site):
    async with page_reader() as pages:
        with capture_logs() as logs:
            assert await pages.fetch(f"{site.url}/a") is None
    assert "not a web page" in logs[0]["error"]


@pytest.mark.parametrize(
    ("reply", "cause", "kind"),
    [
        (Canned(status=403), "403", "lasting"),
        (Canned(status=410), "410", "lasting"),
        (Canned(status=429), "429", "passing"),
        (Canned(status=503), "503", "passing"),
        (Canned(b" " * (MAX_PAGE_BYTES + 1)), "limit", "passing"),
        (Canned(b"%PDF-1.4 and no more"), "cannot be read", "lasting"),
        (moved("/a"), "redirects", "lasting"),
        (moved("mailto:nobody"), "not a web address", "lasting"),
    ],
)
async def test_a_failure_gives_its_cause_and_whether_it_may_pass(site, reply, cause, kind):
    site.pages["/a"] = reply
    async with page_reader() as pages:
        error = await failure(pages, f"{site.url}/a")
    assert cause in str(error) and error.kind == kind


async def test_a_page_that_hangs_or_stops_short_costs_only_itself(site):
    site.put("/short", "The first half")
    site.stalled.add("/slow")
    site.cut_short.add("/short")
    async with page_reader(timeout_seconds=1) as pages:
        slow, short, whole = await asyncio.gather(
            *(pages.read(site.url + path) for path in ("/slow", "/short", "/a")),
            return_exceptions=True,
        )
    assert (slow.kind, short.kind, whole.text) == ("passing", "passing", "The gates are open.")


async def test_a_pdf_that_unpacks_without_end_is_given_up(site):
    site.put("/bomb", pdf_of_streams([zlib.compress(bytes(2**27), 1)]), "application/pdf")
    site.put("/fair", pdf(["The rate is 4.1 percent."]), "application/octet-stream")
    async with page_reader() as pages:
        assert "cannot be read" in str(await failure(pages, f"{site.url}/bomb"))
        assert (await pages.read(f"{site.url}/fair")).text == "The rate is 4.1 percent."


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_loopback_is_refused_by_number_and_by_name(site, host):
    async with page_reader(private_hosts=()) as pages:
        error = await failure(pages, f"{site.url}/a".replace("127.0.0.1", host))
    assert "not a public address" in str(error) and not site.answered


async def test_a_listed_private_name_opens_no_other_through_a_redirect(site):
    site.pages["/old"] = moved(f"{site.url}/a")
    async with page_reader(private_hosts=("localhost",)) as pages:
        error = await failure(pages, f"{site.url}/old".replace("127.0.0.1", "localhost"))
    assert "not a public address" in str(error)
    assert site.answered == [("/robots.txt", 404), ("/old", 302)]


async def test_a_prediction_market_is_not_reached_through_a_redirect(site, monkeypatch):
    monkeypatch.setattr(prediction_markets, "_SUFFIXES", (".localhost",))
    site.pages["/old"] = moved(f"{site.url}/a".replace("127.0.0.1", "localhost"))
    async with page_reader() as pages:
        assert "prediction market" in str(await failure(pages, f"{site.url}/old"))
    assert site.answered[-1] == ("/old", 302)


async def test_robots_txt_holds_through_redirects_and_is_read_once_a_day(site):
    site.put("/robots.txt", "User-agent: cruxd\nDisallow: /*a$", "text/plain")
    site.pages["/old"] = moved("/a")
    async with page_reader(lambda: site.time) as pages:
        for path in ("/a", "/old"):
            assert "robots.txt forbids" in str(await failure(pages, site.url + path))
        assert site.answered == [("/robots.txt", 200), ("/old", 302)]
        site.pages["/robots.txt"] = Canned(status=500)
        site.time += DAY
        assert not isinstance(await failure(pages, f"{site.url}/old"), PageRefused)
    assert site.answered[2:] == [("/robots.txt", 500)]


async def test_a_host_is_left_alone_for_as_long_as_it_asks(site):
    site.pages["/busy"] = Canned(status=429, headers={"Retry-After": "600"})
    async with page_reader(lambda: site.time) as pages:
        await failure(pages, f"{site.url}/busy")
        site.time += 599
        assert (await failure(pages, f"{site.url}/a")).retry_after == 1
        site.time += 1
        page = await pages.read(f"{site.url}/a")
        assert await pages.read_if_changed(page.url, page.conditions) is None
    assert site.answered[1:] == [("/busy", 429), ("/a", 200), ("/a", 304)]


async def test_requests_to_a_host_are_spaced_by_its_crawl_delay(site):
    site.put("/robots.txt", "User-agent: *\nCrawl-delay: 0.1", "text/plain")
    began = time.monotonic()
    async with page_reader() as pages:
        await asyncio.gather(*(failure(pages, f"{site.url}/{n}") for n in range(3)))
    assert time.monotonic() - began >= 0.3


@pytest.mark.parametrize("host", ["https://a.example", "a.example:80", "*.example", ""])
def test_a_setting_that_is_no_host_is_refused(host):
    with pytest.raises(ValueError, match="not a host"):
        PageSettings(trusted_hosts=(host,))


def test_which_addresses_are_public():
    private = (
        "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 127.1 169.254.1.1 172.16.0.1 192.168.1.1 224.0.0.1 "
        "2130706433 :: ::1 ::127.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: fc00::1 "
        "fe80::1%eth0 fec0::1 ff0e::1"
    )
    assert [address for address in private.split() if is_public(address)] == []
    assert all(map(is_public, ["93.184.216.34", "2606:2800:220:1::1", "64:ff9b::5db8:d822"]))
