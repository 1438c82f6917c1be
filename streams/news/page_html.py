"""The visible text of a web page, with its tables as rows that bear their headings.

An article extractor would not do: it drops the short line or the box that holds a page's figure.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urldefrag, urljoin, urlsplit

from bs4 import BeautifulSoup, Tag
from bs4.element import NavigableString, PreformattedString

from cruxd.state.records.pages import HEADING, Page, labelled_row
from cruxd.state.records.text import one_line
from cruxd.state.records.times import parse_time
from cruxd.streams.news.identity import is_web_address

_MOST_LINKS = 300
_MOST_COLUMNS = 200
_UNSEEN = re.compile(r"title|script|style|noscript|template|svg|iframe|nav|select|button|del|s")
_BLOCK = re.compile(
    r"p|div|br|hr|li|ul|ol|dl|dt|h[1-6]|section|article|main|aside|header|footer|blockquote|pre"
    r"|figure|figcaption|table|caption|tr|form|details|summary|address"
)
_HEADING = re.compile(r"h[1-6]|caption")
_HIDDEN_STYLE = re.compile(r"display:\s*none|visibility:\s*hidden", re.IGNORECASE)
# Adverts and readers' comments are not the word of the page's owner.
_OTHERS_WORDS = re.compile(r"ads?|advert(?:isement)?s?|ad-(?:slot|banner)|sponsored|comments")


def read_html(url: str, markup: str) -> tuple[Page, list[str]]:
    """The page without its text, and the lines of that text."""
    soup = BeautifulSoup(markup, "lxml")
    published_at = None
    if claim := soup.find("meta", property="article:published_time"):
        with suppress(ValueError):
            published_at = parse_time(str(claim.get("content")))
    links: dict[str, str] = {}
    lines = "".join(_pieces(soup, links)).splitlines()
    title = soup.title.get_text() if soup.title else ""
    page = Page(
        url=url, title=title, text="", published_at=published_at, links=_on_host(url, links)
    )
    return page, [line for line in lines if line.strip() != HEADING.strip()]


def _pieces(parent: Tag, links: dict[str, str], in_pre: bool = False) -> Iterator[str]:
    """The visible text in order, with a newline around each block. It notes the links as well."""
    for node in parent.children:
        if isinstance(node, NavigableString) and not isinstance(node, PreformattedString):
            yield node if in_pre else re.sub(r"\s+", " ", node)
        elif isinstance(node, Tag) and _is_visible(node):
            if node.name == "a":
                links.setdefault(str(node.get("href", "")), one_line(node.get_text(), 100))
            edge = "\n" if _BLOCK.fullmatch(node.name) else ""
            # A footnote's mark must not become a digit of its figure.
            yield edge or {"td": " ", "th": " ", "dd": " ", "sup": "^"}.get(node.name, "")
            if _HEADING.fullmatch(node.name):
                yield HEADING + _flat(node, links)
            elif node.name == "table" and not node.find(["table", "h1", "h2", "pre"]):
                yield "\n".join(_table_lines(node, links))
            else:  # which includes a table that only lays the page out
                yield from _pieces(node, links, in_pre or node.name == "pre")
            yield edge


def _is_visible(tag: Tag) -> bool:
    marks = [*tag.get_attribute_list("class"), str(tag.get("id", ""))]
    return tag.name in ("html", "body") or not (
        _UNSEEN.fullmatch(tag.name)
        or tag.has_attr("hidden")
        or _HIDDEN_STYLE.search(str(tag.get("style", "")))
        or (tag.name not in ("td", "th") and any(map(_OTHERS_WORDS.fullmatch, marks)))
    )


def _flat(tag: Tag, links: dict[str, str]) -> str:
    return " ".join("".join(_pieces(tag, links)).split())


def _table_lines(table: Tag, links: dict[str, str]) -> Iterator[str]:
    """The first rows give the headings if they are marked so, or if the first holds no figure."""
    if table.caption:
        yield HEADING + _flat(table.caption, links)
    headings: list[str] = []
    in_head = False
    for number, (row, cells) in enumerate(_grid(table, links)):
        marked = row.find_parent("thead") or not any(td.get_text().strip() for td in row("td"))
        unmarked = not number and len(cells) > 2 and not row.th and not re.search(r"\d", cells[-1])
        if len(cells) > 1 and len(set(cells)) == 1:  # a title across the whole table
            yield HEADING + cells[0]
        elif (marked or unmarked) and any(cells):
            above = headings if in_head else []
            headings = [
                cell if over in ("", cell) else f"{over} {cell}"
                for over, cell in zip([*above, *[""] * len(cells)], cells, strict=False)
            ]
            in_head = True
            yield labelled_row([], cells)
        else:
            in_head = False
            yield labelled_row(headings, cells)


def _grid(table: Tag, links: dict[str, str]) -> Iterator[tuple[Tag, list[str]]]:
    """Each row, with a cell that spans several repeated in each, so that columns line up."""
    carried: dict[int, tuple[str, int]] = {}  # by column: a text, and the last row that it fills
    for number, row in enumerate(filter(_is_visible, table("tr"))):
        cells = {column: text for column, (text, last) in carried.items() if last >= number}
        free = (column for column in range(_MOST_COLUMNS) if column not in cells)
        for cell in filter(_is_visible, row(["td", "th"])):
            text = _flat(cell, links)
            for _, column in zip(range(_span(cell, "colspan")), free, strict=False):
                cells[column] = text
                carried[column] = text, number + _span(cell, "rowspan") - 1
        yield row, [cells.get(column, "") for column in range(max(cells, default=-1) + 1)]


def _span(cell: Tag, name: str) -> int:
    written = str(cell.get(name, "")).strip()
    return int(written) if re.fullmatch(r"[1-9][0-9]{0,3}", written) else 1


def _on_host(url: str, links: dict[str, str]) -> dict[str, str]:
    kept: dict[str, str] = {}
    for link, words in links.items():
        with suppress(ValueError):
            target = urldefrag(urljoin(url, link.strip())).url
            stays = is_web_address(target) and urlsplit(target).netloc == urlsplit(url).netloc
            if stays and words and target != url and len(kept) < _MOST_LINKS:
                kept.setdefault(target, words)
    return kept
