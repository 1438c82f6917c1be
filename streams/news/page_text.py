"""Finds the text of a download: HTML, PDF, CSV, JSON or plain text.

`pages.py` runs this module as a program, once for each page, so that a hostile file can use up
only that process's time and memory. Each parser is imported only where it is needed.
"""

import csv
import io
import json
import re
import resource
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from email.message import Message
from urllib.parse import urlsplit

import msgspec

from cruxd.state.records.errors import OutsideError, PageRefused
from cruxd.state.records.pages import CUT, Page, labelled_row
from cruxd.state.records.text import one_line

MAX_TEXT_CHARS = 20_000  # of an article
MAX_PAGE_CHARS = 1_000_000
_MIN_ARTICLE_CHARS = 400  # less is a paywall, or a plea to turn on JavaScript
_MAX_WALL_CHARS = 3_000
_MAX_MEMORY_BYTES = 2**29
_MAX_CPU_SECONDS = 120  # ends a process whose daemon was killed
_TEXT_TYPES = ("text/", "json", "csv", "xml", "octet-stream", "ms-excel")
# What hosts send in place of a page, with the status 200.
_NOTICE = re.compile(
    r"(enable|turn on|requires?) javascript|javascript (is|must be) (required|disabled|enabled)"
    r"|checking your browser|just a moment|you are (a )?human|(you|not) a robot|captcha"
    r"|access denied|request (rejected|unsuccessful|blocked)"
    r"|(page|404) not found|(un|not )available in (your|most) (\w+ )?(region|countr|location)"
    r"|(sign in|log in|subscribe) to (continue|read)|^loading\W*$",
    re.IGNORECASE | re.MULTILINE,
)
_PASSING_NOTICE = re.compile(
    r"(under|undergoing|down for|performing|scheduled) (\w+ )?maintenance|too many requests"
    r"|(temporarily|service) unavailable|be (right back|back (soon|shortly|online))|bad gateway"
    r"|internal server error|try again later",
    re.IGNORECASE,
)
# A wall can be as long as a story, and a real page can bear its words, so only its title tells.
_WALL = re.compile(
    r"before you continue|(we value your|your) privacy( choices)?$|(cookie )?consent$"
    r"|cookie (settings|notice|wall)$|(content )?(un|not )available in your",
    re.IGNORECASE,
)
DOWN = "it shows only a notice that it is down for now"


def article(url: str, content_type: str, body: bytes) -> Page:
    """A news story without the rest of its page."""
    import trafilatura

    if "html" not in (content_type or "html").lower():
        raise PageRefused("it is not a web page")
    text = _joined((trafilatura.extract(body, include_comments=False) or "").splitlines())
    if len(text) < _MIN_ARTICLE_CHARS:
        raise PageRefused("the page holds no article")
    return Page(url=url, title="", text=text[:MAX_TEXT_CHARS])


def page(url: str, content_type: str, body: bytes) -> Page:
    """Hosts often give a file the wrong type, so its first bytes and its name count too."""
    header = Message()
    header["Content-Type"] = one_line(content_type)
    kind, address = header.get_content_type(), urlsplit(url)
    found = Page(url=url, title="", text="")
    lines: Iterable[str]
    is_html = False
    if body.lstrip().startswith(b"%PDF-"):
        lines = _pdf_lines(body)
    else:
        text = _decoded(body, header)
        opening = text.lstrip()[:20].lower()
        if opening.startswith(("<!doctype html", "<html")) or ("html" in kind and "<" in text):
            from cruxd.streams.news.page_html import read_html

            found, lines = read_html(url, text)
            is_html = True
        elif "json" in kind or opening.startswith(("{", "[")):
            lines = _json_or_plain_lines(text)
        elif "csv" in kind or "tab-sep" in kind or address.path.lower().endswith((".csv", ".tsv")):
            lines = _csv_lines(text)
        else:
            lines = text.splitlines()
    if not (text := _joined(lines)):
        raise PageRefused("it holds no text; it may need JavaScript, or be a scanned picture")
    notice = f"{found.title}\n{text}" if is_html and len(text) < _MIN_ARTICLE_CHARS else ""
    if _PASSING_NOTICE.search(notice):
        raise OutsideError(DOWN)
    if _NOTICE.search(notice) or (len(text) < _MAX_WALL_CHARS and _WALL.match(found.title.strip())):
        raise PageRefused("it shows only a notice, such as an error or a check for robots")
    title = one_line(found.title or address.netloc + address.path, 300)
    return msgspec.structs.replace(found, title=title, text=text)


def _decoded(body: bytes, header: Message) -> str:
    from bs4 import UnicodeDammit

    kind, charset = header.get_content_type(), header.get_content_charset()
    is_html = "html" in kind
    # As in a browser, the header outranks the page's own declaration, which outranks a guess.
    guesses = ["utf-8"] if is_html and b"charset" in body[:2048].lower() else ["utf-8", "cp1252"]
    text = UnicodeDammit(body, [charset] if charset else [], None, is_html, None, guesses)
    if "\0" in (text.unicode_markup or "")[:2048] or not any(t in kind for t in _TEXT_TYPES):
        raise PageRefused(f"it is not HTML, PDF, CSV, JSON or text, but {kind}")
    return text.unicode_markup or ""


def _pdf_lines(body: bytes) -> Iterator[str]:
    from pypdf import PdfReader

    for sheet in PdfReader(io.BytesIO(body)).pages:
        yield from sheet.extract_text().splitlines()


def _csv_lines(text: str) -> Iterator[str]:
    """The headings are the first row that is as wide as most, so a title above them is kept."""
    sample = text[:20_000].splitlines()[:50]
    delimiter = max(",;\t|", key=lambda mark: sum(mark in line for line in sample))
    widths = [len(row) for row in csv.reader(sample, delimiter=delimiter) if row]
    usual = max(widths, key=lambda width: (widths.count(width), width), default=0)
    headings: list[str] = []
    for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter):
        yield labelled_row(headings, row)
        if not headings and len(row) >= usual and sum(map(bool, row)) > usual / 2:
            headings = row


def _json_or_plain_lines(text: str) -> Iterable[str]:
    try:  # numbers stay as they were written, so that 4.10 can be quoted
        return _json_lines(json.loads(text, parse_float=str, parse_int=str), "")
    except ValueError:
        return text.splitlines()


def _json_lines(value: object, path: str) -> Iterator[str]:
    """One line for each object or list, with the keys that lead to it and its plain values."""
    listed = value if isinstance(value, list) else [value]
    items = list(value.items()) if isinstance(value, dict) else [("", each) for each in listed]
    plain = [(key, each) for key, each in items if not isinstance(each, dict | list)]
    cells = [each if isinstance(each, str) else json.dumps(each) for _, each in plain]
    if row := labelled_row([key for key, _ in plain], cells):
        yield f"{path}: {row}" if path else row
    for key, each in items:
        if isinstance(each, dict | list):
            yield from _json_lines(each, f"{path}.{key}".strip(".")[-200:])


def _joined(lines: Iterable[str]) -> str:
    """A text over the limit keeps both its ends, since a series may be newest at either."""
    head: list[str] = []
    tail: deque[str] = deque()
    half, head_size, tail_size, cut = (MAX_PAGE_CHARS - len(CUT)) // 2, 0, 0, []
    for line in filter(None, (one_line(line, half // 2) for line in lines)):
        if not tail and head_size + len(line) < half:
            head.append(line)
            head_size += len(line) + 1
            continue
        tail.append(line)
        tail_size += len(line) + 1
        while tail_size > half:
            tail_size -= len(tail.popleft()) + 1
            cut = [CUT]
    return "\n".join([*head, *cut, *tail])


def main() -> None:
    """Reads a download from standard input, and writes its Page or the reason that it has none."""
    for limit, most in (
        (resource.RLIMIT_AS, _MAX_MEMORY_BYTES),
        (resource.RLIMIT_CPU, _MAX_CPU_SECONDS),
    ):
        with suppress(ValueError):  # the system's own limit is lower
            resource.setrlimit(limit, (most, most))
    wanted, *download = msgspec.msgpack.decode(sys.stdin.buffer.read())
    answer: Page | str
    try:
        answer = article(*download) if wanted == "article" else page(*download)
    except OutsideError as error:
        answer = str(error)
    except Exception as error:  # arbitrary files reach several parsers, each with its own errors
        answer = f"the page cannot be read: {type(error).__name__}"
    sys.stdout.buffer.write(msgspec.msgpack.encode(answer))


if __name__ == "__main__":
    main()
