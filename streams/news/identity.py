"""What makes two items the same article, and two addresses the same feed."""

import hashlib
import re
import unicodedata
from functools import lru_cache
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from cruxd.state.records.times import DAY
from cruxd.state.records.world import Article

MAX_URL_CHARS = 2048
_WORDS_IN_A_HEADLINE = 3
_TRACKING = re.compile(
    r"(?:utm|at|ns|wt|mc)_.*|(?:fb|g|ms)clid|"
    r"cmp|cmpid|ito|maca|mod|oc|ocid|partner|ref|rss|smid|traffic_source|xtor",
    re.IGNORECASE,
)
# A long run of letters and digits in a feed's path, or a UUID, may be a subscriber's token.
_TOKEN = re.compile(r"(?=[\w-]*\d)[\w-]{16,}|[A-Za-z]{20,}")


def fingerprints(article: Article, guid: str = "", feed: str = "") -> tuple[str, ...]:
    """Its address, its headline at that publisher on that day, and its guid within its feed."""
    # The day keeps apart a headline that rightly recurs, such as a central bank's statement.
    day = (article.published_at or article.seen_at) // DAY
    words = re.findall(r"\w+", unicodedata.normalize("NFKC", article.title).casefold())
    # A word or two, such as "Letters", is a column's name: only the summary tells its pieces apart.
    detail = article.summary if len(words) < _WORDS_IN_A_HEADLINE else ""
    marks = [
        digest("url", normalise_url(article.url)),
        digest("title", article.source, " ".join(words) or article.title, detail, str(day)),
    ]
    if guid:
        marks.append(digest("guid", feed, guid))  # two feeds of one publisher may both count from 1
    return tuple(marks)


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:20]


@lru_cache(maxsize=1024)  # reading a feed asks three times for each item
def normalise_url(url: str) -> str:
    """For comparing only: without the scheme, "www", the fragment and tracking parameters."""
    parts = urlsplit(url)
    host = re.sub(r"^www\.|:(?:80|443)$", "", parts.netloc.lower())
    path = re.sub(r"/+", "/", unquote(parts.path)).rstrip("/")
    pairs = parse_qsl(parts.query, keep_blank_values=True)
    query = urlencode(sorted(pair for pair in pairs if not _TRACKING.fullmatch(pair[0])))
    # In a single-page site, and in our own made-up addresses, the fragment is the page.
    route = parts.fragment if parts.fragment.startswith(("!", "/")) else ""
    return f"{host}{path}?{query}#{route}"


def is_web_address(url: str) -> bool:
    if len(url) > MAX_URL_CHARS or not url.isprintable():
        return False
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def publisher(url: str) -> str:
    return (urlsplit(url).hostname or "").removeprefix("www.")


def feed_key(url: str) -> str:
    """A feed's address without whatever could be a secret. A digest stands for what was cut."""
    parts = urlsplit(url)
    path = _TOKEN.sub("...", parts.path)
    safe = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
    if path == parts.path and not parts.query and "@" not in parts.netloc:
        return safe
    return f"{safe}#{digest(parts.username or '', parts.path, parts.query)[:8]}"
