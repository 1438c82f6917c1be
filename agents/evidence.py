"""The checks that code makes on a judge's evidence and times. No text in a prompt can move them."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from datetime import UTC, time

from msgspec import Struct

from cruxd.agents.replies import FailedCheck
from cruxd.agents.templates import article_fields
from cruxd.state.records.benchmark import Citation, Crux, Precision
from cruxd.state.records.times import (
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
_LIVE_ADDRESS = re.compile(r"/live/|\blive[_-]?(?:blog|news|updates?)\b", re.IGNORECASE)
_LIVE_TITLE = re.compile(
    r"\blive(?::| updates?\b| blog\b)|[|\u2013\u2014-] (?:\w+ ){0,2}live$|\bas it happened\b",
    re.IGNORECASE,
)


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


def evidence_fields(article: Article) -> dict[str, object]:
    """An article as a judge sees it, with what the judge needs to weigh its times."""
    fields: dict[str, object] = {**article_fields(article)}
    if _has_only_a_day(article):
        fields["published"] = format_day(article.public_at)
    fields["first_seen"] = format_time(article.seen_at)
    return fields | {"running_story": True} if _is_running(article) else fields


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


def event_stamp(
    claim: EventTime, evidence: Sequence[Article], citations: Sequence[Citation], crux: Crux
) -> EventTime:
    """Hold a claimed time to the crux's dates, and to the articles that report the event.

    An article from before the claimed day, or from the other side of the seal, only supports the
    verdict. Pulling the time back to it would score the wrong hour, or void an honest crux.
    """
    check_within_dates(claim.at, crux)
    day = floor_day(claim.at)
    earliest = max(day, crux.sealed_at + 1) if claim.at > crux.sealed_at else day
    known = [(article, _known_by(article, citations, day)) for article in evidence]
    reports = [(article, known_by) for article, known_by in known if known_by >= earliest]
    if not reports:
        raise _too_old(claim, evidence)
    first_known = min(known_by for _, known_by in reports)
    if claim.precision == "date_only":
        timed = [a for a, _ in reports if not _is_running(a) and not _has_only_a_day(a)]
        own = [article.public_at for article in timed if article.public_at >= earliest]
        stamp = EventTime(min(first_known, end_of_day(day), *own), "date_only")
    elif claim.at > first_known:
        stamp = EventTime(first_known, "date_only")  # the hour is now the evidence's own
    else:
        stamp = claim
    check_within_dates(stamp.at, crux)
    return stamp


def state_stamp(claim: EventTime, evidence: Sequence[Article], crux: Crux) -> EventTime:
    """A state is settled at the hour that the crux names, or else as its day ends."""
    check_within_dates(claim.at, crux)
    if not any(_could_tell_state(article, claim.at) for article in evidence):
        raise _too_old(claim, evidence)
    if claim.precision != "date_only":
        return claim
    return EventTime(min(end_of_day(claim.at), crux.deadline), "date_only")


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


def _too_old(claim: EventTime, evidence: Sequence[Article]) -> FailedCheck:
    last = max(article.seen_at for article in evidence)
    return FailedCheck(
        f"an article first seen at {format_time(last)} cannot report an event of "
        f"{format_time(claim.at)}: cite a report of the event itself, and give the date in UTC"
    )


def _could_tell_state(article: Article, at: Instant) -> bool:
    """A page that has not changed keeps the time at which it was first read."""
    written_since = _is_running(article) or article.public_at >= floor_day(at)
    return article.origin == "page" or (article.seen_at >= at and written_since)


def _has_only_a_day(article: Article) -> bool:
    """Search services, pages and some feeds give a bare date, which is stored as midnight."""
    return article.public_at < article.seen_at and article.public_at == floor_day(article.public_at)


def _is_running(article: Article) -> bool:
    """A live blog or a rewritten story bears a time that may be any of its versions'."""
    return article.revises is not None or _is_live_blog(article)


def _is_live_blog(article: Article) -> bool:
    return bool(_LIVE_ADDRESS.search(article.url) or _LIVE_TITLE.search(article.title))


def _known_by(article: Article, citations: Sequence[Citation], day: Instant) -> Instant:
    """When we had the quoted words. A live blog's text grows after we first see its headline."""
    heading = _plain(f"{article.title} {article.summary}")
    quotes = [_plain(each.quote) for each in citations if each.article_id == article.id]
    grown = article.origin == "feed" and _is_live_blog(article)
    if grown and any(quote not in heading for quote in quotes):
        return max(article.seen_at, end_of_day(day))
    return article.seen_at


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).translate(_PLAIN_QUOTES).casefold().split())
