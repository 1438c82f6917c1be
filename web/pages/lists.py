"""Windows and cruxes, searched and paged."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeAlias, TypeVar, get_args

from cruxd.state import site_queries
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Board, CruxStatus, WindowStatus
from cruxd.state.site_queries import Order, Rows, Search
from cruxd.web import public_fields
from cruxd.web.page import Address, Data, Page, PageError, PageRequest, dated

T = TypeVar("T", bound=str)
Finder: TypeAlias = Callable[[Database, Search], tuple[int, Rows]]

PAGE_SIZE = 50

_MOST_CHARACTERS = 200
_MOST_WORDS = 12


def _windows(request: PageRequest) -> Data:
    paging, rows = _find(request, site_queries.find_windows, get_args(WindowStatus))
    return paging | {"windows": [dated(row) for row in rows]}


def _cruxes(request: PageRequest) -> Data:
    names = list(site_queries.model_ids(request.db))
    if (model := request.address.query.get("model")) and model not in names:
        raise PageError(404, f"There is no model named {model[:80]!r}.")
    paging, rows = _find(request, site_queries.find_cruxes, get_args(CruxStatus))
    return paging | {"cruxes": [public_fields.crux(row) for row in rows], "_models": names}


def _find(request: PageRequest, find: Finder, statuses: Sequence[str]) -> tuple[Data, Rows]:
    address = request.address
    number = address.query.get("page", "1")
    if not re.fullmatch("[1-9][0-9]{0,8}", number):
        raise PageError(400, "page must be a whole number, from 1.")
    page = int(number)
    order: Order = _choice(address, "order", get_args(Order)) or "newest"
    board = _choice(address, "board", get_args(Board))
    if order in ("best", "worst"):
        board = board or "closed"  # boards are never ranked against each other
    search = Search(
        words=_words(address.query.get("q", "")),
        status=_choice(address, "status", statuses),
        model=address.query.get("model"),
        board=board,
        order=order,
        limit=-1 if address.whole else PAGE_SIZE,
        offset=(page - 1) * PAGE_SIZE,
    )
    total, rows = find(request.db, search)
    pages = 1 if address.whole else _pages(total)
    if page > pages:
        raise PageError(404, f"There is no page {page}: the last is {pages}.")
    return {"total": total, "page": page, "pages": pages, "_statuses": statuses}, rows


def _words(text: str) -> tuple[str, ...]:
    words = tuple(text.split())
    if len(text) > _MOST_CHARACTERS or len(words) > _MOST_WORDS:
        raise PageError(400, f"q may hold {_MOST_WORDS} words and {_MOST_CHARACTERS} characters.")
    if not all(word.isprintable() for word in words):
        raise PageError(400, "q holds a character that cannot be printed.")
    return words


def _choice(address: Address, name: str, choices: Sequence[T]) -> T | None:
    if name not in address.query:
        return None
    for choice in choices:
        if choice == address.query[name]:
            return choice
    raise PageError(400, f"{name} must be one of {', '.join(choices)}.")


def _pages(total: int) -> int:
    return max(1, math.ceil(total / PAGE_SIZE))


def _addresses(find: Finder, db: Database) -> Iterator[Address]:
    total, _ = find(db, Search(limit=0))
    for page in range(1, _pages(total) + 1):
        yield Address(query={"page": str(page)})
    yield Address(whole=True)


WINDOWS = Page(
    "windows",
    "windows.html",
    _windows,
    "Windows",
    api="windows",
    parameters=("q", "status", "order", "page"),
    addresses=partial(_addresses, site_queries.find_windows),
)
CRUXES = Page(
    "cruxes",
    "cruxes.html",
    _cruxes,
    "Cruxes",
    api="cruxes",
    parameters=("q", "status", "model", "board", "order", "page"),
    addresses=partial(_addresses, site_queries.find_cruxes),
)
