"""Reads an article from a message, which is one line of a tape's news.jsonl."""

from pathlib import Path

from msgspec.structs import replace

from cruxd.state.records.text import one_line
from cruxd.state.records.times import Instant
from cruxd.state.records.world import Article
from cruxd.streams.news.identity import fingerprints, is_web_address, publisher
from cruxd.streams.news.parse import MAX_SUMMARY_CHARS, MAX_TITLE_CHARS
from cruxd.streams.rows import BadRow, json_row

MAX_MESSAGE_BYTES = 256 * 2**10

_SOURCE_CHARS = 200


def read_article(payload: bytes, now: Instant) -> Article:
    """Raises ValueError with the reason. The sender's own `seen_at` is never believed."""
    if len(payload) > MAX_MESSAGE_BYTES:
        raise ValueError(f"it is over the limit of {MAX_MESSAGE_BYTES:,} bytes")
    row = json_row(Path(), 1, payload, "in each message")
    try:
        url, title = row.text("url").strip(), one_line(row.text("title"), MAX_TITLE_CHARS)
        summary = one_line(row.optional_text("summary") or "", MAX_SUMMARY_CHARS)
        source = one_line(row.optional_text("source") or "", _SOURCE_CHARS)
        published_at = row.optional_time("published_at")
    except BadRow as error:
        raise ValueError(error.cause) from None
    if not is_web_address(url):
        raise ValueError("its url is not an http or https address")
    if not title:
        raise ValueError("its title has no visible text")
    article = Article(
        url=url,
        source=source or publisher(url),
        title=title,
        summary=summary,
        published_at=published_at,
        seen_at=now,
    )
    return replace(article, fingerprints=fingerprints(article))
