import csv
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import format_day, format_time
from cruxd.streams.news.dates import read_date
from cruxd.streams.news.identity import normalise_url
from cruxd.streams.news.parse import (
    MAX_ITEM_MARKUP,
    MAX_ITEMS,
    MAX_SUMMARY_CHARS,
    MAX_TITLE_CHARS,
    parse_feed,
)
from tests.support.news_setup import NOW, item, rss

URL = "https://me:hunter2@paper.example/feed?key=hunter2"
GOOD = item("Second story", "https://paper.example/2")


def parse(body):
    return parse_feed(body.encode() if isinstance(body, str) else body, "", URL, NOW)


def distinct(articles):
    marks = [mark for article in articles for mark in article.fingerprints]
    return len(marks) == len(set(marks)) > 0


def test_every_real_sample(shared):
    folder = shared / "samples" / "feeds"
    samples = list(csv.DictReader((folder / "index.csv").read_text().splitlines()))
    assert len(samples) == 29
    for sample in samples:
        parsed = parse((folder / sample["file"]).read_bytes())
        assert (len(parsed.articles), parsed.unreadable) == (int(sample["items"]), 0), sample
        days = [format_day(a.published_at) for a in parsed.articles if a.published_at]
        # The index has no dates for the one feed that spells them in Portuguese.
        assert min(days) == (sample["oldest"] or "2018-09-24"), sample
        assert max(days) == (sample["newest"] or "2018-09-24"), sample
        text = " ".join(f"{a.title} {a.summary}" for a in parsed.articles)
        assert not re.search(r"</?\w+[ >]|&#?\w+;|\ufffd|Ã[\x80-\xbf]", text), sample


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("AT&T & co", "AT&T & co"),
        ("a&nbsp;b&rsquo;s", "a b\u2019s"),
        ("<![CDATA[Q&notes: 1 < 2 &amp; 3 > 2]]>", "Q&notes: 1 < 2 & 3 > 2"),
        ("&lt;p&gt;un&lt;b&gt;til&lt;/b&gt;&lt;/p&gt;&lt;p&gt;now&lt;/p&gt;", "until now"),
        ("<![CDATA[<script>alert(1)</script><p>safe</p><!-- x -->]]>", "safe"),
        ("a\x00\x1b\u202eb&#xD83D;&#99999999;&#8;c\n d", "abc d"),
    ],
)
def test_text_comes_out_plain(written, read):
    [article] = parse(rss(item(written, description=written))).articles
    assert article.title == article.summary == read


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_feed_that_wrongly_says_utf8(encoding):
    assert parse(rss(item("Zoë “wins”")).encode(encoding)).articles[0].title == "Zoë “wins”"


def test_a_replacement_character_that_was_really_sent_garbles_nothing():
    body = rss(item("Erdoğan arrives"), item("Lost \ufffd letter", "/2")).encode()
    assert [a.title for a in parse(body).articles] == ["Erdoğan arrives", "Lost \ufffd letter"]


@pytest.mark.parametrize(
    "bad",
    [
        "<item></item>",
        "<item><title><![CDATA[never closed</title></item>",
        "<item><title>Cut",
        item(description="<a>" * MAX_ITEM_MARKUP),
    ],
    ids=["empty", "unclosed", "cut", "all tags"],
)
def test_a_bad_item_costs_only_itself(bad):
    parsed = parse(rss(item(), bad, GOOD))
    assert [a.url for a in parsed.articles] == [
        "https://paper.example/dam",
        "https://paper.example/2",
    ]
    assert parsed.unreadable == 1


def test_json_feed_items():
    items = [{"id": 1, "content_html": "<p>No title\ud83d</p>", "url": "/1"}, 7, {"title": ["x"]}]
    parsed = parse(json.dumps({"items": items}))
    assert [(a.title, a.url) for a in parsed.articles] == [("No title", "https://paper.example/1")]
    assert parsed.unreadable == 2


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("<!doctype html><html><body><rss></rss></body></html>", "web page"),
        ("", "not RSS"),
        ("<rss><channel><title>Wor", "cut short"),
        ('{"error": "no"}', "no list of items"),
        ('{"items": [', "damaged"),
    ],
)
def test_what_is_no_feed_is_an_error(body, cause):
    with pytest.raises(OutsideError, match=cause):
        parse(body)


def test_declared_entities_are_not_expanded():
    body = rss(item("Big &x;")).replace("<rss", '<!DOCTYPE rss [\n<!ENTITY x "boom">\n]><rss')
    assert parse(body).articles[0].title == "Big &x;"


def test_limits():
    [article] = parse(rss(item("word " * 999, description="word " * 999))).articles
    assert (len(article.title), len(article.summary)) == (MAX_TITLE_CHARS, MAX_SUMMARY_CHARS)
    parsed = parse(json.dumps({"items": [{"title": "t"}] * (MAX_ITEMS + 5)}))
    assert (len(parsed.articles), parsed.unreadable) == (MAX_ITEMS, 5)


def test_items_without_a_usable_link_get_a_stable_address_with_no_secret():
    body = rss(item("A", None), item("B", "javascript:alert(1)"), item("C", None, guid="17"))
    articles = parse(body).articles
    assert [a.url for a in articles] == [
        a.url for a in parse_feed(body.encode(), "", URL, 9).articles
    ]
    assert len(articles) == 3 and distinct(articles)
    assert all(a.url.startswith("https://paper.example/feed#!") for a in articles)
    assert "hunter2" not in repr(articles)


def test_items_that_all_share_a_link_and_a_guid_stay_apart():
    assert distinct(parse(rss(*(item(title, guid="same") for title in "ABC"))).articles)


def test_a_guid_identifies_an_item_within_its_own_feed_only():
    [first] = parse(rss(item("A", "/a", guid="1"))).articles
    rewritten = rss(item("B", "/b", guid="1")).encode()
    assert not distinct([first, *parse(rewritten).articles])
    assert distinct([first, *parse_feed(rewritten, "", "https://paper.example/2", NOW).articles])


def test_a_headline_may_recur():
    statements = (
        item("Bank issues its statement", f"/{day}", pubDate=f"2026-06-0{day}") for day in (1, 2)
    )
    columns = (item("Letters", f"/{town}", description=town) for town in ("Leeds", "York"))
    assert distinct(parse(rss(*statements, *columns)).articles)


def test_addresses_are_compared_without_tracking():
    plain = normalise_url("https://paper.example/a?id=1&p=2")
    assert normalise_url("http://WWW.paper.example:80/a/?p=2&utm_source=x&id=1#top") == plain
    assert normalise_url("https://paper.example/a?id=2&p=2") != plain


@pytest.mark.parametrize(
    ("text", "host", "expected"),
    [
        ("Wed, 10 Jun 2026 12:00:00 BST", "", "2026-06-10T11:00:00Z"),
        ("Wed, 10 Jun 26 12:00 AEDT", "", "2026-06-10T01:00:00Z"),
        ("Wed, 10 Jun 2026 12:00:00 IST", "paper.ie", "2026-06-10T11:00:00Z"),
        ("Wed, 10 Jun 2026 12:00:00 +0900 (JST)", "", "2026-06-10T03:00:00Z"),
        ("Wed, 10 Jun 2026 12:00:00 GMT+2", "", "2026-06-10T10:00:00Z"),
        ("Wed, 10 Jun 2026 12:00:00", "", "2026-06-10T12:00:00Z"),
        ("June 10, 2026 3:00 PM EDT", "", "2026-06-10T19:00:00Z"),
        ("ven., 10 juil. 2026 12:00:00 CEST", "", "2026-07-10T10:00:00Z"),
        ("Di, 10. März 2026 12:00:00 MEZ", "", "2026-03-10T11:00:00Z"),
        ("2026-06-10T12:00:00.000000000Z", "", "2026-06-10T12:00:00Z"),
        ("Wed, 10 Jun 2026 12:00:00 XYZT", "", None),
        ("Thu, 01 Jan 1970 00:00:00 GMT", "", None),
        ("06/10/2026", "", None),
        ("yesterday", "", None),
    ],
)
def test_dates(text, host, expected):
    time = read_date(text, host)
    assert (time and format_time(time)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Wed, 17 Jun 2026 11:00:00 Europe/Madrid",
        "Wed, 17 Jun 2026 09:00:00 gmt",
        "Wed, 17 Jun 2026 14:30:00 +05:30 IST",
        "Wed Jun 17 14:30:00 IST 2026",
        "Wed Jun 17 10:00:00 +0100 2026",
        "Wednesday, June 17, 2026 - 09:00",
        "Wed, 06/17/2026 - 09:00",
        "June 17th, 2026 at 5:00 a.m. ET",
        "17. Juni 2026 um 11:00 Uhr MESZ",
        "17 juin 2026 à 09h00",
        "2026-06-17T04:00:00-05:00Z",
        "2026-06-17 11:00:00+02",
        "2026年6月17日 18:00 JST",
        "2026:06:17 09:00:00",
        "20260617090000",
        "1781686800",
        "1781686800000",
        "/Date(1781686800000+0200)/",
    ],
)
def test_dates_as_programs_print_them(text):
    assert format_time(read_date(text)) == "2026-06-17T09:00:00Z"


@pytest.mark.parametrize(
    "body",
    [
        '<feed><entry><id>a/1</id><link href="a/1"/><title>Dam</title></entry></feed>',
        '<feed xml:base="/a/"><entry><id>1</id><link href="1"/><title>Dam</title></entry></feed>',
        rss(item("Dam", "a/1", guid="a/1")),
        rss(item("Dam", None, guid="/a/1")),
        rss(item("Dam", "//paper.example/a/1")),
        '<x:feed xmlns:x="http://www.w3.org/2005/Atom"><x:entry><x:title>Dam</x:title>'
        '<x:link href="/a/1"/></x:entry></x:feed>',
        '<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" '
        'xmlns:s="http://purl.org/rss/1.0/"><s:item><s:title>Dam</s:title>'
        "<s:link>/a/1</s:link></s:item></r:RDF>",
    ],
)
def test_relative_links_and_prefixed_names(body):
    [article] = parse(body).articles
    assert (article.title, article.url) == ("Dam", "https://paper.example/a/1")


WHOLE = rss(item(pubDate="Wed, 10 Jun 2026 12:00:00 +0100", description="x", guid="g"), GOOD)
JUNK = st.binary(max_size=8) | st.sampled_from([b"<", b"&#", b"[", b"<![", b"</item>", b"9" * 30])


@given(st.lists(st.tuples(st.integers(0, len(WHOLE)), JUNK), max_size=4))
def test_damage_gives_storable_articles_or_an_outside_error(edits):
    body = WHOLE.encode()
    for at, junk in edits:
        body = body[:at] + junk + body[at:]
    try:
        articles = parse(body).articles
    except OutsideError:
        return
    for article in articles:
        assert article.title and article.url.startswith("http")
        assert b"\0" not in (article.url + article.title + article.summary).encode()
