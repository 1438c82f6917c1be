"""Time is whole seconds since the Unix epoch, in UTC."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, tzinfo
from typing import TypeAlias

from dateutil import parser

Instant: TypeAlias = int
Now: TypeAlias = Callable[[], Instant]

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR

_NUMERIC_DATE = re.compile(r"(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})\b")
# IST and CST are left out, since each is in wide use for zones that are hours apart.
ZONES = {
    name: offset
    for offset, names in {
        "-1000": "HST",
        "-0900": "AKST",
        "-0800": "PST AKDT",
        "-0700": "PDT MST",
        "-0600": "MDT",
        "-0500": "CDT EST",
        "-0400": "EDT",
        "-0300": "BRT ART ADT",
        "+0000": "UT UTC GMT WET Z",
        "+0100": "BST CET MEZ WAT WEST",
        "+0200": "CEST MESZ EET SAST CAT",
        "+0300": "EEST MSK EAT IDT TRT",
        "+0330": "IRST",
        "+0500": "PKT",
        "+0700": "ICT WIB",
        "+0800": "SGT HKT PHT MYT AWST",
        "+0900": "JST KST",
        "+0930": "ACST",
        "+1000": "AEST",
        "+1030": "ACDT",
        "+1100": "AEDT",
        "+1200": "NZST",
        "+1300": "NZDT",
    }.items()
    for name in names.split()
}
_LATEST_YEAR = 9000  # leaves room for date arithmetic


class Ambiguous(ValueError):
    """The text has two readings, such as 01/02/2026 or 1,234."""


def floor_hour(time: Instant) -> Instant:
    return time - time % HOUR


def floor_day(time: Instant) -> Instant:
    return time - time % DAY


def end_of_day(time: Instant) -> Instant:
    return floor_day(time) + DAY - 1


def format_time(time: Instant) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def format_day(time: Instant) -> str:
    return format_time(time)[:10]


def parse_time(text: str) -> Instant:
    """Read a date or time, as UTC unless it names a zone. Raises ValueError rather than guess."""
    return int(parse_datetime(text).timestamp())


def parse_datetime(text: str) -> datetime:
    """As `parse_time`, but keeps the zone, for callers that need the date as it was written."""
    text = text.strip()
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        parsed = _parse_spelled_out(text)
    if not 1970 <= parsed.year <= _LATEST_YEAR:
        raise ValueError(f"{text!r} is not a plausible time")
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def _parse_spelled_out(text: str) -> datetime:
    if numeric := _NUMERIC_DATE.search(text[:14]):
        first, second = int(numeric[1]), int(numeric[2])
        year_first = re.match(r"\d{4}", text)
        if not year_first and first != second and max(first, second) <= 12:
            raise Ambiguous(f"{text!r} could be day-first or month-first; write it as 2026-01-31")
    # In "UTC+2" dateutil reads the sign the POSIX way, backwards.
    plain = re.sub(r"(?:UTC|GMT)(?=[+-]\d)", "", text[:100])
    try:
        # dateutil fills in missing parts, so two different defaults expose an incomplete date.
        one, other = (
            parser.parse(plain, default=datetime(year, part, part, tzinfo=UTC), tzinfos=_zone)
            for year, part in ((2000, 1), (2004, 3))
        )
        if one == other:
            return one  # type: ignore[no-any-return]
    except (ValueError, ArithmeticError):
        pass
    raise ValueError(f"{text[:100]!r} is not a time; write it as 2026-01-31T09:00:00Z")


def _zone(name: str | None, offset: int | None) -> tzinfo | int | None:
    if offset is not None or name is None:
        return offset or 0
    if name not in ZONES:
        raise ValueError(f"unknown zone {name}")
    return datetime.strptime(ZONES[name], "%z").tzinfo
