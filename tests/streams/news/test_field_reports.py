"""Ways in which real feeds have misled other readers, each played against the sandbox."""

import pytest

from cruxd.sandbox.publisher import Canned
from cruxd.state.records.times import DAY, HOUR, parse_time
from tests.support.news_setup import NOW, PATH, item, rss


async def test_google_news_gives_an_old_article_a_new_date(news):
    [first] = await news.fresh(rss(item(pubDate="Mon, 06 Apr 2020 08:00:00 GMT")))
    news.time += DAY
    assert await news.fresh(rss(item(pubDate="Thu, 11 Jun 2026 08:00:00 GMT"))) == []
    assert (first.seen_at, first.published_at) == (NOW, parse_time("2020-04-06T08:00Z"))


async def test_bbc_moves_an_items_date(news):
    [first] = await news.fresh(rss(item(pubDate="Wed, 10 Jun 2026 23:00:00 GMT")))
    assert first.public_at == NOW  # a claim about the future is not believed
    news.time += DAY
    assert await news.fresh(rss(item(pubDate="Thu, 11 Jun 2026 01:00:00 GMT"))) == []


async def test_guardian_stamps_new_stories_with_one_old_time(news):
    stuck = "Mon, 02 Feb 2026 08:00:00 GMT"
    await news.fresh(rss(item(pubDate=stuck)))
    news.time += HOUR
    [new] = await news.fresh(rss(item(pubDate=stuck), item("Vote is called", "/v", pubDate=stuck)))
    assert (new.title, new.seen_at) == ("Vote is called", NOW + HOUR)


async def test_times_of_india_dates_are_in_ist(news):
    [article] = await news.fresh(rss(item(pubDate="Wed, 10 Jun 2026 17:30:00 IST")))
    assert article.published_at == NOW


async def test_sky_tg24_dates_are_in_italian(news):
    # "mar" is Tuesday here, not March.
    [article] = await news.fresh(rss(item(pubDate="mar, 09 giu 2026 12:00:00 GMT")))
    assert article.published_at == NOW - DAY


async def test_bbc_repeats_a_story_under_new_guids_and_headlines(news):
    link = "https://paper.example/dam"
    repeats = (
        item("Dam opens", f"{link}?at_medium=RSS", guid=f"{link}#0"),
        item("Dam opens at last", f"{link}?at_campaign=rss", guid=f"{link}#4"),
    )
    assert len(await news.fresh(rss(*repeats))) == 1
    assert await news.fresh(rss(item("River is dammed", link, guid=f"{link}#2"))) == []


async def test_wsj_items_have_no_guid(news):
    assert len(await news.fresh(rss(item(link="https://paper.example/dam?mod=rss_world")))) == 1
    news.time += DAY
    assert await news.fresh(rss(item(link="https://paper.example/dam?mod=rss_markets"))) == []


async def test_a_corrected_slug_changes_both_link_and_guid(news):
    for slug, expected in (("dam-opnes", 1), ("dam-opens", 0)):
        link = f"https://paper.example/{slug}"
        body = rss(item(link=link, guid=link, pubDate="Wed, 10 Jun 2026 08:00:00 GMT"))
        assert len(await news.fresh(body)) == expected


@pytest.mark.parametrize(("sent", "header"), [("cp1251", ""), ("utf-8", "; charset=iso-8859-1")])
async def test_whitespace_precedes_a_windows_1251_declaration(news, sent, header):
    body = "\n  " + rss(item("Плотина открыта"), encoding="windows-1251")
    [article] = await news.fresh(body.encode(sent), f"text/xml{header}")
    assert article.title == "Плотина открыта"


@pytest.mark.parametrize("sent", ["gbk", "utf-8"])
async def test_the_header_says_gbk_and_the_document_utf8(news, sent):
    [article] = await news.fresh(rss(item("大坝今日启用")).encode(sent), "text/xml; charset=GBK")
    assert article.title == "大坝今日启用"


async def test_long_headers_and_many_do_not_fail_a_poll(news):
    headers = {f"X-Trace-{n}": "1" for n in range(150)} | {"Link": "<a>, " * 10_000 + "<a>"}
    news.publisher.canned[PATH] = Canned(rss(item()).encode(), headers=headers)
    assert len((await news.poll()).articles) == 1


async def test_a_relative_link_starts_from_where_the_feed_was_redirected(news):
    news.publisher.canned[PATH] = Canned(status=302, headers={"Location": "/articles/all.xml"})
    news.publisher.canned["/articles/all.xml"] = Canned(rss(item(link="dam")).encode())
    [article] = (await news.poll()).articles
    assert article.url == f"{news.url}/articles/dam"
