"""The ways in which people and spreadsheets spell a number or a time."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache

from cruxd.state.records.times import Ambiguous, Instant, parse_time

# In seconds, or in thousandths down to nanoseconds. .NET wraps it in "/Date()/".
_EPOCH = re.compile(r"(?:/Date\()?(\d{10})(?:(?:\d{3}){1,3}|\.\d+)?(?:(?:[+-]\d{4})?\)/)?")
_EITHER_MARK = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_DECORATION = re.compile(r"^['$€£]\s*|\s*[$€£]$|(?<=\d)[ '\u2019\xa0\u202f](?=\d{3}\b)")
_NUMBERS = {
    ".": re.compile(r"[-+]?(?:[1-9]\d{0,2}(?:,\d{3})+|\d*)(?:\.\d*)?(?:[eE][-+]?\d+)?"),
    ",": re.compile(r"[-+]?(?:[1-9]\d{0,2}(?:\.\d{3})+|\d*)(?:,\d*)?(?:[eE][-+]?\d+)?"),
}


@lru_cache(maxsize=4096)  # the rows of a tape share their times
def read_time(text: str) -> Instant:
    if epoch := _EPOCH.fullmatch(text):
        return int(epoch[1])
    return parse_time(text)


@lru_cache(maxsize=4096)
def read_number(text: str, decimal: str) -> float:
    """`decimal` is the file's decimal mark, or "" if unknown. It settles the likes of 1,234."""
    digits = _digits(text)
    if _EITHER_MARK.fullmatch(digits):
        if not decimal:
            raise Ambiguous(f"{text!r} could be thousands or a decimal; write 1234 or 1.2340")
        marks = [decimal]
    else:
        marks = _possible_marks(digits)
    if marks:
        grouping = "," if marks[0] == "." else "."
        number = float(digits.replace(grouping, "").replace(",", "."))
        if math.isfinite(number):
            return round(number / 100, 15) if text.endswith("%") else number
    raise ValueError(f"{text[:60]!r} is not a number; write it as 1234.5")


def decimal_mark(cells: Iterable[str]) -> str:
    """The decimal mark that these cells prove, or "" if they show neither or both."""
    possible = (_possible_marks(_digits(cell.strip()[:100])) for cell in cells)
    proven = {marks[0] for marks in possible if len(marks) == 1}
    return proven.pop() if len(proven) == 1 else ""


def _digits(text: str) -> str:
    return _DECORATION.sub("", text).replace("\u2212", "-").removesuffix("%").rstrip()


def _possible_marks(text: str) -> list[str]:
    if not re.match(r"[-+]?[.,]?\d", text):
        return []
    return [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(text)]
