from itertools import permutations

import pytest

from cruxd.state.records.times import format_time
from cruxd.streams.news.parse import parse_feed
from tests.support.news_setup import NOW

SPACES = (
    'xmlns:m="http://search.yahoo.com/mrss/" xmlns:dc="http://purl.org/dc/elements/1.1/" '
    'xmlns:itunes="http://www.itunes.com/dtds/podcast-1.0.dtd" '
    'xmlns:dcterms="http://purl.org/dc/terms/" xmlns:atom="http://www.w3.org/2005/Atom" '
    'xmlns:content="http://purl.org/rss/1.0/modules/content/"'
)
TITLE, LINK = "<title>Dam opens</title>", "<link>https://paper.example/dam</link>"
REST = f"{LINK}<description>It rose.</description><pubDate>10 Jun 2026 08:00 GMT</pubDate>"


def read(fields, after=""):
    body = f"<rss {SPACES}><channel><item>{fields}</item>{after}</channel></rss>"
    [article] = parse_feed(body.encode(), "", "https://paper.example/feed", NOW).articles
    return article


@pytest.mark.parametrize("after", ["", "<unclosed>"], ids=["well formed", "damaged"])
@pytest.mark.parametrize(
    "extension",
    [
        '<m:content url="p.jpg"><m:title>No</m:title><m:description>No</m:description></m:content>',
        "<m:group><m:title>No</m:title><m:description>No</m:description></m:group>",
        "<image><title>No</title><link>https://no.example/</link></image>",
        "<related><title>No</title><description>No</description></related>",
        "<dc:title>No</dc:title><dc:description>No</dc:description>",
        "<itunes:summary>No</itunes:summary><content:encoded>No</content:encoded>",
        '<atom:link href="https://no.example/"/><dcterms:issued>2020-01-01</dcterms:issued>',
        '<title xmlns="http://purl.org/dc/elements/1.1/">No</title>',
    ],
)
def test_an_extension_never_replaces_an_items_own_field(extension, after):
    for order in permutations([TITLE, REST, extension]):
        article = read("".join(order), after)
        assert (article.title, article.summary) == ("Dam opens", "It rose.")
        assert article.url == "https://paper.example/dam"
        assert format_time(article.published_at) == "2026-06-10T08:00:00Z"


@pytest.mark.parametrize(
    "fields",
    [
        "<dc:title>Dam opens</dc:title><dc:description>It rose.</dc:description>",
        f"{TITLE}<m:group><m:title>No</m:title><m:description>It rose.</m:description></m:group>",
        f"{TITLE}<description/><m:description>No</m:description>"
        "<content:encoded><![CDATA[<p>It rose.</p>]]></content:encoded>",
    ],
)
def test_an_extension_stands_in_for_a_field_that_is_missing(fields):
    article = read(LINK + fields)
    assert (article.title, article.summary) == ("Dam opens", "It rose.")
