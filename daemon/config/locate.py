"""Finds a setting's line, which tomllib does not keep."""

import re
from collections import Counter
from typing import TypeAlias

Place: TypeAlias = tuple[str | int, ...]  # such as ("models", 1, "name")

_HEADER = re.compile(r"""\s*(\[\[?)\s*["']?([^]"']+?)["']?\s*\]""")
_KEY = re.compile(r"""\s*["']?([^=#"']+?)["']?\s*=""")


def line_of(text: str, place: Place) -> int | None:
    """The line of the setting or, failing that, of the nearest table that holds it."""
    lines: dict[Place, int] = {}
    seen: Counter[str] = Counter()
    table: Place = ()
    for number, line in enumerate(text.split("\n"), start=1):
        if header := _HEADER.match(line):
            table = tuple(header[2].split("."))
            if header[1] == "[[":
                table = (*table, seen[header[2]])
                seen[header[2]] += 1
            found = table
        elif key := _KEY.match(line):
            found = (*table, *key[1].split("."))
        else:
            continue
        for length in range(1, len(found) + 1):
            lines.setdefault(found[:length], number)
    return next((lines[place[:n]] for n in range(len(place), 0, -1) if place[:n] in lines), None)
