"""Reduces a feed's items to their own fields, before feedparser reads them.

feedparser files a picture's caption, an episode's title and the like under the item's title or
summary, so whichever came first or last would win.
"""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_TAG = re.compile(
    r"<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)|"
    r"<(?P<closing>/)?(?P<name>[\w:.-]+)(?P<attributes>[\s/][^<>]*)?>",
    re.DOTALL,
)
_EMPTY = re.compile(r"\s*+(?:<!\[CDATA\[\s*\]\]>\s*)?")
_ITEMS = ("item", "entry")
# A field's own elements, and the extensions that may stand in where it has none, best first.
_FIELDS = {
    "title": ":title",
    "description summary content": ":summary dc:description :encoded :body body fullitem "
    "abstract :description :content",
    "link": ":link",
    "guid id": ":id",
    "pubdate published issued": ":published :issued",
    "updated modified": ":updated :date :modified",
    "source": "",
}


class _Element(NamedTuple):
    start: int
    end: int
    name: str
    is_empty: bool


def without_extensions(document: str) -> str:
    """Works on damaged XML too: a tag that is never closed is left where it is."""
    # A media group only wraps its children, and may hold a video's only description.
    elements = [each for each in _elements(document) if not each.name.endswith(":group")]
    kept, position = [], 0
    for item in _outermost(each for each in elements if each.name in _ITEMS):
        first, last = bisect(elements, item), bisect(elements, (item.end,))
        children = list(_outermost(elements[first:last]))
        wanted = _wanted({child.name for child in children if not child.is_empty})
        for child in children:
            if child.is_empty or child.name not in wanted:
                kept.append(document[position : child.start])
                position = child.end
    return "".join(kept) + document[position:]


def _wanted(names: set[str]) -> set[str]:
    wanted = set(_ITEMS)
    for own, stand_ins in _FIELDS.items():
        choices = [names.intersection(own.split())]
        for choice in stand_ins.split():
            choices.append({n for n in names if choice in (n, ":" + n.partition(":")[2])})
        wanted |= next(filter(None, choices), set())
    return wanted


def _elements(document: str) -> list[_Element]:
    """Returns those that are closed, in the order in which they open."""
    found = []
    open_tags: dict[str, list[re.Match[str]]] = defaultdict(list)
    for tag in _TAG.finditer(document):
        if not (name := (tag["name"] or "").lower()):
            continue
        if not tag["closing"]:
            open_tags[name].append(tag)
        if open_tags[name] and (tag["closing"] or tag[0].endswith("/>")):
            opening = open_tags[name].pop()
            attributes = opening["attributes"] or ""
            if "xmlns=" in attributes and ":" not in name and name not in _ITEMS:
                name = f"other:{name}"
            no_text = opening is tag or _EMPTY.fullmatch(document, opening.end(), tag.start())
            is_empty = bool(no_text) and not re.search("href|url", attributes)
            found.append(_Element(opening.start(), tag.end(), name, is_empty))
    return sorted(found)


def _outermost(elements: Iterable[_Element]) -> Iterator[_Element]:
    end = 0
    for element in elements:
        if element.start >= end:
            end = element.end
            yield element
