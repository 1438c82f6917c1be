"""Connections go only to the test's own server; other addresses meet just the predicate."""

import pytest
from structlog.testing import capture_logs

from cruxd.sandbox.publisher import Canned
from cruxd.streams.news.fulltext import MAX_PAGE_BYTES, FullText, is_public

TEXT = "\n".join(
    f"On day {day} the engineers opened another gate of the dam, and the river rose a little."
    for day in range(8)
)


def own_server(address):
    return address == "127.0.0.1"


async def test_an_articles_text_is_extracted_after_a_redirect(news):
    story = news.publish("Dam", text=TEXT)
    news.publisher.canned["/articles/old"] = Canned(status=301, headers={"Location": story.url})
    async with FullText(news.now, "", allowed=own_server) as pages:
        text = await pages.fetch(f"{news.url}/articles/old")
    assert TEXT in text and "Subscribe" not in text


@pytest.mark.parametrize(
    ("charset", "words"),
    [("windows-1251", "Плотина открыта"), ("windows-1252", "Señor Muñoz “paid” €5")],
)
async def test_a_page_is_read_in_its_declared_charset(news, charset, words):
    page = f'<html><meta charset="{charset}"><article><p>{words}. {TEXT}</p></article></html>'
    reply = Canned(page.encode(charset), 200, {"Content-Type": "text/html"})
    news.publisher.canned["/articles/a"] = reply
    async with FullText(news.now, "", allowed=own_server) as pages:
        assert words in await pages.fetch(f"{news.url}/articles/a")


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (
            Canned(b"<html><p>Enable scripts.</p></html>", 200, {"Content-Type": "text/html"}),
            "no ar",
        ),
        (Canned(b"%PDF", headers={"Content-Type": "application/pdf"}), "not a web page"),
        (Canned(status=403), "403"),
        (Canned(b" " * (MAX_PAGE_BYTES + 1)), "limit"),
        (Canned(status=302, headers={"Location": "/articles/a"}), "redirects"),
        (Canned(status=302, headers={"Location": "mailto:nobody"}), "not a web address"),
    ],
)
async def test_what_is_no_article_gives_none(news, reply, cause):
    news.publisher.canned["/articles/a"] = reply
    async with FullText(news.now, "", allowed=own_server) as pages:
        with capture_logs() as logs:
            assert await pages.fetch(f"{news.url}/articles/a") is None
    assert cause in logs[0]["error"]


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_loopback_is_refused_by_number_and_by_name(news, host):
    story = news.publish("Dam", text=TEXT)
    async with FullText(news.now, "") as pages:
        with capture_logs() as logs:
            assert await pages.fetch(story.url.replace("127.0.0.1", host)) is None
    assert "not a public address" in logs[0]["error"]
    assert not news.publisher.answered


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_each_redirect_is_checked(news, host):
    target = news.publish("Dam", text=TEXT).url.replace("127.0.0.1", host)
    news.publisher.canned["/articles/old"] = Canned(status=302, headers={"Location": target})
    async with FullText(news.now, "", allowed=lambda _: not news.publisher.answered) as pages:
        assert await pages.fetch(f"{news.url}/articles/old") is None
    assert news.publisher.answered == {("/articles/old", 302): 1}


def test_which_addresses_are_public():
    private = (
        "0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 127.1 169.254.1.1 172.16.0.1 192.168.1.1 224.0.0.1 "
        "2130706433 :: ::1 ::127.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: fc00::1 "
        "fe80::1%eth0 fec0::1 ff0e::1"
    )
    assert [address for address in private.split() if is_public(address)] == []
    assert all(map(is_public, ["93.184.216.34", "2606:2800:220:1::1", "64:ff9b::5db8:d822"]))
