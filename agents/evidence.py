"""The checks that code makes on a judge's evidence and times. No text in a prompt can move them."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from datetime import UTC, time

from msgspec import Struct

from cruxd.agents.replies import FailedCheck
from cruxd.state.records.benchmark import Citation, Crux, Precision
from cruxd.state.records.times import (
    DAY,
    HOUR,
    Instant,
    end_of_day,
    floor_day,
    format_day,
    format_time,
    parse_datetime,
)
from cruxd.state.records.world import Article

MIN_QUOTE_CHARACTERS = 20

_PLAIN_QUOTES = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201b\u2039\u203a", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f\u00ab\u00bb", '"')
)
_CLOCK = re.compile(r"\d:\d\d|\dT\d\d|\d ?[ap]\.?m\b", re.IGNORECASE)
_FURTHEST_ZONE = 14 * HOUR  # a local date begins at most this long before the UTC one


class EventTime(Struct, frozen=True):
    """When an event became public. The precision is None if the judge gave an hour but no basis."""

    at: Instant
    precision: Precision | None


def cited_articles(citations: Sequence[Citation], shown: Mapping[int, Article]) -> list[Article]:
    """The articles cited, provided that each was shown and holds its quotation."""
    articles = []
    for citation in citations:
        article = shown.get(citation.article_id)
        if article is None:
            raise FailedCheck(f"article {citation.article_id} is not one that you were shown")
        quote, title = _plain(citation.quote), _plain(article.title)
        if not quote or (len(quote) < MIN_QUOTE_CHARACTERS and quote != title):
            raise FailedCheck(
                f"the quotation from article {article.id} is too short: give its whole title, "
                f"or at least {MIN_QUOTE_CHARACTERS} characters"
            )
        if not any(
            quote in part for part in (title, *map(_plain, (article.summary, article.text)))
        ):
            raise FailedCheck(
                f"the quotation is not in article {article.id}: copy one unbroken passage exactly"
            )
        articles.append(article)
    return articles


def in_period(article: Article, crux: Crux) -> bool:
    """Whether it appeared while the crux ran, or on the day that reports the last one."""
    return floor_day(crux.start) <= article.public_at <= crux.deadline + DAY


def read_stamp(text: str, precision: Precision | None) -> EventTime:
    """A judge's claim. A bare date, however it is dressed, is midnight and `date_only`."""
    try:
        written = parse_datetime(text)
    except ValueError:
        raise FailedCheck(
            "the time must be in UTC, like 2026-01-31T09:00:00Z, or a date like 2026-01-31"
        ) from None
    has_basis = precision in ("stated", "convention")
    if not _CLOCK.search(text) or (written.time() == time() and not has_basis):
        return EventTime(floor_day(int(written.replace(tzinfo=UTC).timestamp())), "date_only")
    if precision == "date_only":
        return EventTime(floor_day(int(written.timestamp())), "date_only")
    return EventTime(int(written.timestamp()), precision if has_basis else None)


def event_stamp(claim: EventTime, evidence: Sequence[Article], crux: Crux) -> EventTime:
    """Hold a claimed time to the crux's dates, and to the articles that report the event."""
    check_within_dates(claim.at, crux)
    first = min(evidence, key=lambda article: article.seen_at)
    # Pulling the time back to a mere preview would score the wrong hour, or void an honest crux.
    if claim.at > first.seen_at + DAY or first.seen_at <= crux.sealed_at < claim.at:
        raise FailedCheck(
            f"an article first seen at {format_time(first.seen_at)} cannot report an event of "
            f"{format_time(claim.at)}: rest the time only on reports of the event itself"
        )
    if claim.precision == "date_only":
        reported = min(_own_time(article, claim.at) for article in evidence)
        stamp = EventTime(min(reported, end_of_day(claim.at)), "date_only")
    elif claim.at > first.seen_at:
        stamp = EventTime(first.seen_at, "date_only")  # the hour is now the evidence's own
    else:
        stamp = claim
    check_within_dates(stamp.at, crux)
    return stamp


def check_within_dates(at: Instant, crux: Crux) -> None:
    if at > crux.deadline:
        raise FailedCheck(
            f"{format_time(at)} is past the deadline, {format_time(crux.deadline)}, "
            "so that event does not count"
        )
    if at < floor_day(crux.start):
        raise FailedCheck(
            f"{format_time(at)} is before the start date, {format_day(crux.start)}, "
            "so that event does not count"
        )


def _own_time(article: Article, day: Instant) -> Instant:
    """A running story keeps the date of its first version, which says nothing of a later event."""
    return article.public_at if article.public_at >= day - _FURTHEST_ZONE else article.seen_at


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).translate(_PLAIN_QUOTES).casefold().split())
