"""Works out when a market is planned to end, since Gamma's `endDate` is often another market's."""

import re
from datetime import UTC, datetime
from functools import lru_cache

from dateutil import parser

from cruxd.state.records.times import DAY, MONTH_NAME, Instant

_MONTH = rf"{MONTH_NAME}\b\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?\b"
_YEAR = r"20\d\d\b"
_DEADLINE = re.compile(
    rf"""\b(?P<word>by|before|through|until|on|in)\s+(?:the\s+)?(?P<end_of>end\s+of\s+)?
    (?: (?P<day>{_YEAR}-\d\d-\d\d | (?:{_MONTH}\s+{_DAY} | {_DAY}\s+{_MONTH})(?:,?\s+{_YEAR})?)
      | (?P<period>{_MONTH}(?:,?\s+{_YEAR})? | {_YEAR}) )
    (?P<last>\W*$)?""",
    re.IGNORECASE | re.VERBOSE,
)


def planned_end(
    question: str, start: Instant | None, listed: Instant | None, now: Instant
) -> Instant | None:
    """Return the deadline in the question where the listed end disagrees with it.

    An end that is too late voids a window, and one that is too early only shortens it. So any
    earlier deadline is believed, but a later one must be a full date that ends the question,
    unless the market has already outlived its listed end.
    """
    since = start or (listed or now) - 365 * DAY
    found = []
    for match in _DEADLINE.finditer(question):
        # Elsewhere, "on May 5" or "by 2030" is as likely to describe the subject.
        if match["last"] is None and (match["period"] or match["word"].lower() in ("on", "in")):
            continue
        if readings := [at for at in _readings(match, since) if at >= since]:
            found.append((readings, bool(match["day"]) and match["last"] is not None))
    if not found:
        return listed
    readings, is_plain = min(found)
    if listed is None:
        return readings[0]
    # Polymarket's days end in New York, up to five hours after ours.
    if any(-3 * DAY <= listed - at <= DAY for at in readings):
        return listed
    return readings[0] if readings[0] < listed or is_plain or listed < now else listed


def _readings(match: re.Match[str], since: Instant) -> list[Instant]:
    """The deadline's last second, in each year that it may mean, from the earliest."""
    text, word = match["day"] or match["period"], match["word"].lower()
    excluded = not match["end_of"] and (word == "before" or (word == "by" and text.isdigit()))
    first_year = datetime.fromtimestamp(since, UTC).year
    years = range(first_year, first_year + (1 if re.search(_YEAR, text) else 3))
    return [at for year in years if (at := _last_second(text, year, excluded))]


@lru_cache(maxsize=4096)
def _last_second(text: str, year: int, excluded: bool) -> Instant | None:
    """The last second before the day, month or year if it is `excluded`, and else of it."""
    try:
        rest = datetime(year, *((1, 1) if excluded else (12, 31)), tzinfo=UTC)
        midnight = int(parser.parse(text, default=rest).timestamp())
    except ValueError:
        return None
    return midnight - 1 + (0 if excluded else DAY)
