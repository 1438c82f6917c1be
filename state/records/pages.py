"""A page as it was read, and what is remembered between its readings."""

from collections.abc import Sequence
from itertools import zip_longest

from msgspec import Struct

from cruxd.state.records.times import Instant

HEADING = "# "  # begins a line of a page's text that is a heading or a table's caption
CELL_BREAK = " | "  # stands between the cells of a table's row
CUT = "[Part of this page is left out here, since it is over the limit of size.]"


class Page(Struct, frozen=True, kw_only=True):
    url: str  # after redirects
    title: str
    text: str  # a paragraph or a row on each line, and each cell after its column's heading
    published_at: Instant | None = None  # its own claim
    links: dict[str, str] = {}  # the words of those that stay on its host, by address
    conditions: dict[str, str] = {}  # the headers that ask for it only if it has changed


def labelled_row(headings: Sequence[str], cells: Sequence[str]) -> str:
    """Writes each cell after its heading, so that a row can be shown and quoted by itself."""
    pairs = zip_longest(headings[: len(cells)], cells, fillvalue="")
    return CELL_BREAK.join(
        f"{heading.strip()[:100]}: {cell}" if heading.strip() else cell
        for heading, cell in pairs
        if cell.strip()
    )


class PageState(Struct, frozen=True, kw_only=True):
    """How the readings of one address have gone."""

    url: str
    target: str = ""  # where it last led, which is the address of its stored versions
    tried_at: Instant = 0
    read_at: Instant | None = None  # the last success
    unread: tuple[tuple[Instant, Instant], ...] = ()  # the latest long pauses between successes
    due_at: Instant = 0
    not_before: Instant = 0  # by its host's Retry-After
    error: str = ""
    passing: bool = False  # whether a retry may mend the error
    failing_since: Instant | None = None
    failures: int = 0
    conditions: dict[str, str] = {}
    links: dict[str, str] = {}
    # For each place that differs from the stored version: a digest of what it last said, and at
    # how many readings in a row that has changed.
    changing: dict[str, tuple[str, int]] = {}
