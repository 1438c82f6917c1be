"""Reads RSS, Atom and JSON Feed into articles."""

import io
import json
import re
import time
from collections import Counter
from collections.abc import Callable
from typing import Any
from urllib.parse import urljoin

import feedparser
from feedparser.encodings import convert_to_utf8
from msgspec import Struct
from msgspec.structs import replace

from cruxd.state.records.errors import OutsideError
from cruxd.state.records.text import one_line
from cruxd.state.records.times import Instant
from cruxd.state.records.world import Article
from cruxd.streams.news.dates import read_date
from cruxd.streams.news.extensions import without_extensions
from cruxd.streams.news.identity import (
    digest,
    feed_key,
    fingerprints,
    is_web_address,
    normalise_url,
    publisher,
)
from cruxd.streams.news.markup import strip_markup, unescape

MAX_ITEMS = 2000
MAX_ITEM_MARKUP = 10_000  # tags and entities; feedparser is quadratic in some of them
MAX_CPU_SECONDS = 5
MAX_TITLE_CHARS = 500
MAX_SUMMARY_CHARS = 2000
_HEADLINES_OF_ONE_STORY = 2  # a link or guid with more than this names a page, not a story

_ROOT = re.compile(r"<((?:[\w.-]{1,40}:)?(?:rss|feed|RDF)|html)\b[^<>]{0,5000}>", re.IGNORECASE)
_PREFIXED_ITEM = re.compile(r"<([\w.-]{1,40}:)(?:item|entry)[\s>]")
_ITEM_START = re.compile(r"(?=<(?:item|entry)[\s>])")
_ITEM = re.compile(r"<(item|entry)[\s>].*</\1\s*>", re.DOTALL)
_AMPERSAND = re.compile(
    r"<!\[CDATA\[.*?(?:\]\]>|\Z)|&(?:amp|lt|gt|quot|apos);|&#(\d{1,8}|x[\da-fA-F]{1,8});|&",
    re.DOTALL,
)
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class ParsedFeed(Struct, frozen=True):
    articles: list[Article]  # in the feed's order, repeats included
    unreadable: int


class Item(Struct, frozen=True, kw_only=True):
    """An item's fields as plain text, whatever the format it came in."""

    title: str
    summary: str = ""
    link: str = ""
    guid: str = ""
    date: str = ""
    origin: str = ""  # the publisher's address, where an aggregator gives it


def parse_feed(
    body: bytes, content_type: str, url: str, now: Instant, served_from: str = ""
) -> ParsedFeed:
    """Raises OutsideError if the body is no feed. It blocks, so call it in a thread."""
    try:
        utf8 = convert_to_utf8({"content-type": content_type}, body.lstrip(), {})
        text = utf8.decode().partition("?>")[2].lstrip()  # it adds a declaration, even to JSON
    except ValueError:
        raise OutsideError("it is not text in the encoding that it declares") from None
    found = _json_items(text) if text.startswith("{") else _xml_items(text)
    key = feed_key(url)
    base = feed_key(served_from or url)  # so that no relative link inherits a secret
    items = [_located(item, base) for item in found[:MAX_ITEMS] if item]
    shared_links = _shared(items, lambda item: item.link and normalise_url(item.link))
    shared_guids = _shared(items, lambda item: item.guid)
    articles = []
    for item in items:
        guid = "" if item.guid in shared_guids else item.guid
        link = item.link
        if not link or normalise_url(link) in shared_links:
            own = digest(key, guid) if guid else digest(key, item.title, item.date, item.summary)
            link = f"{(link or key).partition('#')[0]}#!{own}"
        if article := make_article(replace(item, link=link, guid=guid), now, key):
            articles.append(article)
    return ParsedFeed(articles, len(found) - len(articles))


def make_article(item: Item, now: Instant, feed: str = "") -> Article | None:
    """None if the item has no words or no web address."""
    summary = one_line(item.summary, MAX_SUMMARY_CHARS)
    title = one_line(item.title, MAX_TITLE_CHARS) or one_line(summary, MAX_TITLE_CHARS)
    if not title or not is_web_address(item.link):
        return None
    source = publisher(item.origin if is_web_address(item.origin) else item.link)
    article = Article(
        url=item.link,
        source=source,
        title=title,
        summary=summary,
        published_at=read_date(item.date, source),
        seen_at=now,
    )
    return replace(article, fingerprints=fingerprints(article, item.guid, feed))


def text_field(record: dict[str, Any], *names: str) -> str:
    """The first of these fields that holds text or a whole number."""
    # `dict.get`, since feedparser's own `get` invents fields and warns about it.
    values = (dict.get(record, name) for name in names)
    return next((str(value).strip() for value in values if value and type(value) in (str, int)), "")


def _located(item: Item, base: str) -> Item:
    try:
        link = urljoin(base, item.link) if item.link else ""
    except ValueError:
        link = ""
    return replace(item, link=link if is_web_address(link) else "")


def _shared(items: list[Item], mark: Callable[[Item], str]) -> set[str]:
    headlines = Counter(value for value, _ in {(mark(item), item.title) for item in items})
    return {value for value, count in headlines.items() if count > _HEADLINES_OF_ONE_STORY}


def _json_items(text: str) -> list[Item | None]:
    try:
        entries = json.loads(text, strict=False).get("items")
    except (ValueError, RecursionError):
        raise OutsideError("its JSON is damaged") from None
    if not isinstance(entries, list):
        raise OutsideError("it is JSON, but has no list of items")
    return [_json_item(entry) if isinstance(entry, dict) else None for entry in entries]


def _json_item(entry: dict[str, Any]) -> Item:
    summary = text_field(entry, "summary", "content_text")
    return Item(
        title=text_field(entry, "title"),
        summary=summary or strip_markup(text_field(entry, "content_html")),
        link=text_field(entry, "url", "external_url"),
        guid=text_field(entry, "id"),
        date=text_field(entry, "date_published", "date_modified"),
    )


def _xml_items(text: str) -> list[Item | None]:
    if not _ITEM_START.search(text) and (prefixed := _PREFIXED_ITEM.search(text)):
        text = text.replace(f"<{prefixed[1]}", "<").replace(f"</{prefixed[1]}", "</")
    root = _ROOT.search(text)
    if root is None:
        raise OutsideError("it is not RSS, Atom or JSON Feed")
    if root[1].lower() == "html":
        raise OutsideError("it is a web page, not a feed")
    # Starting at the root drops the declared encoding, and any entities made to expand.
    document = _NOT_XML.sub("", text[root.start() :])
    head, *pieces = _ITEM_START.split(document)
    if len(pieces) <= MAX_ITEMS and _markup(document) <= MAX_ITEM_MARKUP:
        entries, well_formed = _entries(document)
        if well_formed:
            return [_xml_item(entry) for entry in entries]
    if not pieces and f"</{root[1]}" not in head:
        raise OutsideError("it is cut short")
    # Read by itself, an item cannot swallow the next with an unclosed tag, or take all our time.
    items: list[Item | None] = [None] * len(pieces)
    deadline = time.thread_time() + MAX_CPU_SECONDS
    for index, piece in enumerate(pieces[:MAX_ITEMS]):
        if time.thread_time() > deadline:
            break
        if _markup(piece) <= MAX_ITEM_MARKUP and (whole := _ITEM.match(piece)):
            entries, _ = _entries(f"{root[0]}{whole[0]}</{root[1]}>")
            items[index] = _xml_item(entries[0]) if entries else None
    return items


def _markup(text: str) -> int:
    return text.count("<") + text.count("&")


def _entries(document: str) -> tuple[list[dict[str, Any]], bool]:
    # A stream, since feedparser takes bare bytes for a file's name if it can.
    stream = io.BytesIO(_AMPERSAND.sub(_mend_ampersand, without_extensions(document)).encode())
    try:
        parsed = feedparser.parse(stream, sanitize_html=False, resolve_relative_uris=False)
    except Exception:  # its lenient parser fails in many ways, none of them documented
        return [], False
    return parsed.entries, not parsed.bozo


def _mend_ampersand(match: re.Match[str]) -> str:
    """Escape a bare ampersand, and drop a reference to a character that XML forbids."""
    if number := match[1]:
        code = int(number[1:], 16) if number.startswith("x") else int(number)
        return "" if code > 0x10FFFF or _NOT_XML.match(chr(code)) else match[0]
    return "&amp;" if match[0] == "&" else match[0]


def _xml_item(entry: dict[str, Any]) -> Item:
    content = entry.get("content") or [{}]
    link, guid = text_field(entry, "link"), text_field(entry, "id")
    is_written = any(each.get("href") == link for each in entry.get("links", ()))
    if not (is_written or is_web_address(link) or link.startswith("/")):
        link = ""  # feedparser takes any guid for a missing link
    source = entry.get("source")
    return Item(
        title=_plain(entry.get("title_detail")),
        summary=_plain(entry.get("summary_detail")) or _plain(content[0]),
        link=link,
        guid=guid,
        date=text_field(entry, "published", "updated"),
        origin=text_field(source, "href") if isinstance(source, dict) else "",
    )


def _plain(detail: object) -> str:
    if not isinstance(detail, dict):
        return ""
    value = text_field(detail, "value")
    # RSS cannot say whether a title is markup, so a closing tag or a line break must show it.
    is_markup = detail.get("type") != "text/plain" or re.search(r"</\w+>|<br ?/?>", value)
    return strip_markup(value) if is_markup else unescape(value)
