"""What the site's lists share: reading a search from an address, and paging what it finds."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar, get_args

from cruxd.state.database import Database
from cruxd.state.records.benchmark import Board
from cruxd.state.site_queries import Order, Rows, Search
from cruxd.web.page import Address, Data, PageError, PageRequest

T = TypeVar("T", bound=str)

PAGE_SIZE = 50

_MOST_CHARACTERS = 500
# A word, less the punctuation and invisible marks of pasted text. search.js is given it too.
_WORD = r"[^\s\"'`,;:?!()\[\]«»\u00ad\u200b-\u200f\u2018-\u201f\u2026\ufeff]+"


@dataclass(frozen=True)
class Listing:
    find: Callable[[Database, Search], tuple[int, Rows]]
    statuses: Sequence[str]
    orders: Mapping[Order, str]  # with their labels

    def load(self, request: PageRequest) -> tuple[Data, Rows]:
        """Return what the pager and the form need, and the page's rows."""
        address = request.address
        page = _number(address, "page", 1) or 1
        total, rows = self.find(request.db, self._search(address, page))
        pages = 1 if address.whole else _pages(total)
        if page > pages:
            raise PageError(404, f"There is no page {page}: the last is {pages}.")
        return {
            "total": total,
            "page": page,
            "pages": pages,
            "_statuses": self.statuses,
            "_orders": self.orders,
            "_page_size": PAGE_SIZE,
            "_word": _WORD,
            "_places": self._places(request.db) if address.whole else {},
        }, rows

    def addresses(self, db: Database) -> Iterator[Address]:
        total, _ = self.find(db, Search(limit=0))
        for page in range(1, _pages(total) + 1):
            yield Address(query={"page": str(page)})
        yield Address(whole=True)

    def _search(self, address: Address, page: int) -> Search:
        after = _number(address, "after", 0)
        usual: Order = "newest" if after is None else "id"
        order = _choice(address, "order", list(self.orders)) or usual
        if after is not None and order != "id":
            raise PageError(400, "after goes only with order=id.")
        board = _choice(address, "board", get_args(Board))
        if order in ("best", "worst"):
            board = board or "closed"  # boards are never ranked against each other
        return Search(
            words=_words(address.query.get("q", "")),
            status=_choice(address, "status", self.statuses),
            model=address.query.get("model"),
            board=board,
            order=order,
            after=after,
            limit=-1 if address.whole else PAGE_SIZE,
            offset=(page - 1) * PAGE_SIZE,
        )

    def _places(self, db: Database) -> dict[int, dict[Order, int]]:
        """Each row's place in each order, so that a published list sorts as a served one does."""
        places: dict[int, dict[Order, int]] = defaultdict(dict)
        for order in self.orders:
            for place, row in enumerate(self.find(db, Search(order=order))[1]):
                places[row["id"]][order] = place
        return places


def _words(text: str) -> tuple[str, ...]:
    """The longest first, since it rules out the most rows."""
    if len(text) > _MOST_CHARACTERS:
        raise PageError(400, f"A search may hold {_MOST_CHARACTERS} characters.")
    words = {word.strip(".") for word in re.findall(_WORD, text)} - {""}
    if not all(word.isprintable() for word in words):
        raise PageError(400, "The search holds a character that cannot be printed.")
    return tuple(sorted(words, key=len, reverse=True))


def _number(address: Address, name: str, least: int) -> int | None:
    if (text := address.query.get(name)) is None:
        return None
    if not re.fullmatch("[0-9]{1,15}", text) or int(text) < least:
        raise PageError(400, f"{name} must be a whole number, from {least}.")
    return int(text)


def _choice(address: Address, name: str, choices: Sequence[T]) -> T | None:
    if name not in address.query:
        return None
    for choice in choices:
        if choice == address.query[name]:
            return choice
    raise PageError(400, f"{name} must be one of {', '.join(choices)}.")


def _pages(total: int) -> int:
    return max(1, math.ceil(total / PAGE_SIZE))
