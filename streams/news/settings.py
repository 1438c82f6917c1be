"""Which feeds and search services to read."""

from typing import Annotated

from cruxd.state.records.settings import SettingsTable, about
from cruxd.streams.news.identity import feed_key, is_web_address

RECENT_CREDITS, ARCHIVE_CREDITS = 1, 5  # what AskNews charges for one search

SearchesPerCrux = Annotated[
    int, about("How often it is searched for each open crux, at even steps; 0 for never.", 0, 1000)
]
_Spacing = Annotated[float, about("The least time between two searches.", 0, 3600)]
_KeyName = Annotated[str, about("The name of the key.")]


def _check_url(url: str) -> None:
    if not is_web_address(url):
        raise ValueError("url is not a web address; write it as https://example.org/path")


class FeedSettings(SettingsTable, frozen=True, kw_only=True):
    url: Annotated[str, about("The address of an RSS, Atom or JSON feed.")]
    name: Annotated[
        str, about("The source shown for its articles, in place of each link's domain.")
    ] = ""
    poll_minutes: Annotated[int, about("How long to wait between polls.", 1, 1440)] = 10

    def __post_init__(self) -> None:
        _check_url(self.url)

    @property
    def key(self) -> str:
        """Its identity in logs and in the database: stable, and free of secrets."""
        return feed_key(self.url)


class AskNewsSettings(SettingsTable, frozen=True, kw_only=True):
    url: Annotated[str, about("The API's address.")] = "https://api.asknews.app"
    api_key_env: _KeyName = "ASKNEWS_API_KEY"
    spacing_seconds: _Spacing = 10.0
    dollars_per_credit: Annotated[float, about("What one credit costs on your plan.", 0, 100)] = (
        0.025
    )
    searches_per_crux: SearchesPerCrux = 1

    def __post_init__(self) -> None:
        _check_url(self.url)


class ExaSettings(SettingsTable, frozen=True, kw_only=True):
    url: Annotated[str, about("The API's address.")] = "https://api.exa.ai"
    api_key_env: _KeyName = "EXA_API_KEY"
    spacing_seconds: _Spacing = 0.2
    dollars_per_search: Annotated[
        float, about("What a search is expected to cost. Each reply states its own bill.", 0, 1)
    ] = 0.007
    searches_per_crux: SearchesPerCrux = 15

    def __post_init__(self) -> None:
        _check_url(self.url)


class WebSearchSettings(SettingsTable, frozen=True, kw_only=True):
    model: Annotated[str, about("The name of the model whose provider searches.")] = ""
    fee_dollars: Annotated[float, about("The provider's fee for a search.", 0, 1)] = 0.01
    dollars_per_search: Annotated[
        float, about("What a search is expected to cost, with its tokens.", 0, 10)
    ] = 0.05
    pages_per_search: Annotated[int, about("The most results that are read.", 1, 50)] = 20
    searches_per_crux: SearchesPerCrux = 2


class GdeltSettings(SettingsTable, frozen=True, kw_only=True):
    url: Annotated[str, about("The API's address.")] = "https://api.gdeltproject.org"
    spacing_seconds: _Spacing = 20.0
    searches_per_crux: SearchesPerCrux = 10

    def __post_init__(self) -> None:
        _check_url(self.url)


_NEWSROOMS = (
    "https://feeds.bbci.co.uk/news/world/rss.xml",
    "https://www.theguardian.com/world/rss",
    "https://www.aljazeera.com/xml/rss/all.xml",
    "https://www.france24.com/en/rss",
    "https://www.euronews.com/rss?format=xml",
    "https://www.channelnewsasia.com/api/v1/rss-outbound-feed?_format=xml",
    "https://www.thehindu.com/news/national/feeder/default.rss",
    "https://www.africanews.com/feed/rss",
    "https://www.abc.net.au/news/feed/2942460/rss.xml",
    "https://feeds.npr.org/1001/rss.xml",
    "https://www.pbs.org/newshour/feeds/rss/headlines",
    "https://www.cbsnews.com/latest/rss/main",
    "https://rss.politico.com/politics-news.xml",
)
_INSTITUTIONS = (
    "https://www.federalreserve.gov/feeds/press_all.xml",
    "https://www.whitehouse.gov/presidential-actions/feed/",
    "https://news.un.org/feed/subscribe/en/news/all/rss.xml",
    "https://www.who.int/rss-feeds/news-english.xml",
)
# Google News is absent on purpose: its terms allow only personal use in a feed reader.
DEFAULT_FEEDS = (
    *(FeedSettings(url=url) for url in _NEWSROOMS),
    *(FeedSettings(url=url, poll_minutes=60) for url in _INSTITUTIONS),
)
# A configuration must ask for these, since an upgrade may not make it contact a new host.
_US_POLITICS_AND_BUSINESS = (
    "https://thehill.com/news/feed",
    "https://feeds.nbcnews.com/nbcnews/public/news",
    "https://abcnews.go.com/abcnews/topstories",
    "https://moxie.foxnews.com/google-publisher/latest.xml",
    "https://feeds.bloomberg.com/markets/news.rss",
    "https://www.cnbc.com/id/100003114/device/rss/rss.html",
    "https://feeds.content.dowjones.io/public/rss/mw_topstories",
    "https://www.ft.com/rss/home",
)
_STATISTICS_AND_CENTRAL_BANKS = (
    "https://www.bls.gov/feed/bls_latest.rss",
    "https://apps.bea.gov/rss/rss.xml",
    "https://www.ecb.europa.eu/rss/press.html",
    "https://www.bankofengland.co.uk/rss/news",
    "https://www.boj.or.jp/en/rss/whatsnew.xml",
)
WIDER_FEEDS = (
    *DEFAULT_FEEDS,
    *(FeedSettings(url=url) for url in _US_POLITICS_AND_BUSINESS),
    *(FeedSettings(url=url, poll_minutes=30) for url in _STATISTICS_AND_CENTRAL_BANKS),
)
