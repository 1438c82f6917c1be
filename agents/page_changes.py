"""Tells a page's real changes from its clocks, counters and adverts."""

import re
import zlib
from collections.abc import Mapping, Sequence

from msgspec import Struct

from cruxd.agents import passages, terms
from cruxd.state.records.benchmark import Crux
from cruxd.state.records.pages import CELL_BREAK, HEADING

_MOST_CHANGES_IN_A_ROW = 2
_MOST_CHANGES = 2_000
_CLOCK = re.compile(
    r"(?:\d{4}-\d\d-\d\d[T ])?\b\d\d?:\d\d:\d\d[\d.]*|\d+ (?:second|minute|hour)s? ago"
    r"|(?<=\d{4}-\d\d-\d\dT)[\d:.]+",
    re.IGNORECASE,
)


class Change(Struct, frozen=True):
    """A line that one version has and the other lacks."""

    place: str  # a digest of the last unchanged line, and how far below it this one is
    line: str
    context: str  # what a bare value or a table's row takes its meaning from
    added: bool


def changes(old: str, new: str) -> list[Change]:
    before, after = old.splitlines(), new.splitlines()
    return [*_only_in(after, before, added=True), *_only_in(before, after, added=False)]


def _only_in(lines: list[str], others: list[str], *, added: bool) -> list[Change]:
    """A line is new if its heading changes: a name under "Lifted" is not under "Listed"."""
    known = set(_keyed(others))
    found = []
    anchor, offset = "", 0
    for key, line in zip(_keyed(lines), lines, strict=True):
        if key in known or (line.startswith(HEADING) and ("", key[1]) in known):
            anchor, offset = key[1], 0
            continue
        offset += 1
        is_bare = len(re.findall(r"[^\W\d]+", line[:200])) <= 2 or CELL_BREAK in line
        context = f"{key[0]} {anchor}" if is_bare else ""
        found.append(Change(f"{_digest(anchor)}+{offset}", line, context, added))
    return found[: _MOST_CHANGES // 2] + found[_MOST_CHANGES // 2 :][-_MOST_CHANGES // 2 :]


def _keyed(lines: list[str]) -> list[tuple[str, str]]:
    """Each line without its clock, and the heading above it without its figures."""
    keyed, heading = [], ""
    for line in lines:
        is_heading = line.startswith(HEADING)
        heading = re.sub(r"\d+", "", line) if is_heading else heading
        keyed.append(("" if is_heading else heading, _CLOCK.sub("", line)))
    return keyed


def streaks(
    found: Sequence[Change], earlier: Mapping[str, tuple[str, int]]
) -> dict[str, tuple[str, int]]:
    """For each place, what it now says, and at how many readings in a row that has changed."""
    said = {change.place: "" for change in found}
    said |= {change.place: _digest(change.line) for change in found if change.added}
    counted = {}
    for place, digest in said.items():
        last, streak = earlier.get(place, (None, 0))
        counted[place] = digest, 0 if digest == last else streak + 1
    return counted


def is_restless(streak: int) -> bool:
    return streak > _MOST_CHANGES_IN_A_ROW


def bear_on(found: Sequence[Change], crux: Crux, *, in_context: bool) -> bool:
    wanted = passages.subject(crux)
    texts = (f"{change.context} {change.line}" if in_context else change.line for change in found)
    return any(wanted & terms.stems(text) for text in texts)


def _digest(text: str) -> str:
    return f"{zlib.crc32(text.encode()):x}"
