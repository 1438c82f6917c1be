"""Time is whole seconds since the Unix epoch, in UTC."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, tzinfo
from typing import Literal, TypeAlias

from dateutil import parser, tz

Instant: TypeAlias = int
Now: TypeAlias = Callable[[], Instant]

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
YEAR = 366 * DAY  # at its longest

# A pattern for a month's name in English, in lower case, whole or shortened.
MONTH_NAME = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)

_NUMERIC_DATE = re.compile(
    r"(?<![\d./:-])(\d{1,2})(?:[./-] ?| )(\d{1,2})(?:[./-] ?| )(\d{4}|\d{2})(?![\d:])"
)
_IANA_ZONE = re.compile(r"[\[(]?\b([A-Z][A-Za-z]+(?:/[A-Z][\w+-]+){1,2})[\])]?")
# What programs print around a time and its offset, and dateutil would refuse or misread.
_NOISE = re.compile(
    r"(?:UTC|GMT|UT|(?<=\d)Z) ?(?=[+-]\d)"  # it reads the sign in "UTC+2" the POSIX way, backwards
    r"|(?<=\d{4}) -(?= \d{1,2}:)"
    r"| m=[+-][\d.]+$"
    r"|(?<=Z)Z$"
)
_AFTER_OFFSET = re.compile(
    r"(:\d\d(?:[.,]\d+)? ?(?:[AP]M ?)?[+-]\d\d(?::?\d\d)?)(?: ?[A-Z]{1,5}\b| ?\(.*\)| [+-]\d+$)"
)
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
# These follow their region's summer time.
_REGIONS = {
    "ET": "America/New_York",
    "CT": "America/Chicago",
    "MT": "America/Denver",
    "PT": "America/Los_Angeles",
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


def parse_datetime(text: str, day_first: bool | None = None) -> datetime:
    """As `parse_time`, but keeps the zone, for callers that need the date as it was written.

    `day_first` settles a date such as 01/02/2026, which otherwise raises Ambiguous.
    """
    text = text.strip()[:100]
    try:
        parsed = datetime.fromisoformat(text)
    except ValueError:
        parsed = _parse_spelled_out(text, day_first)
    if not 1970 <= parsed.year <= _LATEST_YEAR:
        raise ValueError(f"{text!r} is not a plausible time")
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def date_order(text: str) -> Literal["day-first", "month-first", "either"] | None:
    """Says how a date such as 13/01/2026 is written. None if its order makes no difference."""
    numeric = None if text[:4].isdigit() else _NUMERIC_DATE.search(text)
    if not numeric or (first := int(numeric[1])) == (second := int(numeric[2])):
        return None
    return "day-first" if first > 12 else "month-first" if second > 12 else "either"


def _parse_spelled_out(text: str, day_first: bool | None) -> datetime:
    is_open = date_order(text) == "either"
    if is_open and day_first is None:
        raise Ambiguous(f"{text!r} could be day-first or month-first; write it as 2026-01-31")
    plain = _AFTER_OFFSET.sub(r"\1", _NOISE.sub("", _IANA_ZONE.sub("", text)))
    plain = plain.replace("\u2212", "-")
    named = _IANA_ZONE.search(text)
    try:
        # dateutil fills in missing parts, so two different defaults expose an incomplete date.
        one, other = (
            parser.parse(plain, default=default, tzinfos=_zone, dayfirst=is_open and day_first)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))  # noqa: DTZ001
        )
        if named and not one.tzinfo:
            one, other = (each.replace(tzinfo=_zone(named[1], None)) for each in (one, other))
        one.utcoffset()  # raises for 24 hours or more, which dateutil lets through
        if one == other:
            return one  # type: ignore[no-any-return]
    except (ValueError, ArithmeticError):
        pass
    raise ValueError(f"{text!r} is not a time; write it as 2026-01-31T09:00:00Z")


def _zone(name: str | None, offset: int | None) -> tzinfo | int | None:
    if offset is not None or name is None:
        return offset
    if name in ZONES:
        return datetime.strptime(ZONES[name], "%z").tzinfo
    region = _REGIONS.get(name, name)
    zone: tzinfo | None = tz.gettz(region) if "/" in region else None
    if zone is None:
        raise ValueError(f"unknown zone {name}")
    return zone
