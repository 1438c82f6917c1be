"""Labelled cases: cruxes whose right verdicts, and the headlines that show them, are known."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import structlog
from msgspec import Struct
from msgspec.structs import replace

from cruxd.state.records.benchmark import Resolution
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import DAY, Instant, end_of_day, floor_day, format_day
from cruxd.state.records.world import Article
from cruxd.streams.rows import Row, read_rows

log = structlog.get_logger()

MAX_CASES = 5_000
_MAX_DAYS = 365  # of a window
_COLUMNS = ("question", "start_date", "end_date", "resolution")
_LABELS: tuple[Literal["Yes", "No", "unresolvable"], ...] = ("Yes", "No", "unresolvable")
_LABEL_BY_RULE = {
    "yes_event": "Yes",
    "yes_state": "Yes",
    "yes_deadline": "Yes",
    "no_deadline": "No",
    "no_irreversible": "No",
    "unresolvable": None,
}


class Case(Struct, frozen=True, kw_only=True):
    id: str
    question: str
    criteria: str = ""
    start: Instant
    deadline: Instant
    resolution: Resolution | None  # None: unresolvable
    evidence_urls: tuple[str, ...] = ()  # of the headlines that decide it
    first_seen_at: Instant | None = None  # of the earliest of those; set whenever there are any
    off_tape: bool = False  # the file says that its evidence is in another corpus


def read_cases(path: Path) -> list[Case]:
    cases: list[Case] = []
    lines: dict[str, int] = {}
    for row in read_rows(path, _COLUMNS):
        case = _case(row)
        if (first := lines.setdefault(case.id, row.line)) != row.line:
            raise row.error(f"line {first} has the same id; give each case its own")
        if len(cases) == MAX_CASES:
            raise row.error(f"over the limit of {MAX_CASES:,} cases; split the file")
        cases.append(case)
    if not cases:
        raise UserError(f"{path} is empty; list at least one case")
    return cases


def _case(row: Row) -> Case:
    question = row.text("question")
    if "resolution" not in row:
        raise row.error("resolution is missing; give Yes, No, or null for an unresolvable case")
    label = row.optional_choice("resolution", _LABELS)
    case = Case(
        id=row.optional_text("id") or f"line {row.line}",
        question=question,
        criteria=row.optional_text("resolution_criteria") or "",
        start=floor_day(row.time("start_date")),
        deadline=end_of_day(row.time("end_date")),
        resolution=None if label == "unresolvable" else label,
        evidence_urls=_urls(row),
        first_seen_at=row.optional_time("first_seen_at"),
        off_tape=(row.optional_text("evidence_in") or "tape").lower() != "tape",
    )
    if not 0 < case.deadline - case.start < _MAX_DAYS * DAY:
        raise row.error(f"end_date must be on start_date or within {_MAX_DAYS} days after it")
    if bool(case.evidence_urls) != (case.first_seen_at is not None):
        raise row.error("evidence_urls and first_seen_at go together; give both or neither")
    if case.first_seen_at is not None and case.first_seen_at < case.start:
        raise row.error("first_seen_at is before start_date; correct one of them")
    rule = row.optional_choice("rule", list(_LABEL_BY_RULE))
    if case.evidence_urls and (case.resolution is None or rule in ("no_deadline", "yes_deadline")):
        raise row.error("only a Yes or an early No has evidence_urls; remove them or the label")
    if rule and case.resolution != _LABEL_BY_RULE[rule]:
        raise row.error(f"the rule {rule} does not fit the resolution; correct one of them")
    return case


def _urls(row: Row) -> tuple[str, ...]:
    """In a cell, addresses are set apart by spaces or separators, but may hold commas too."""
    urls: list[str] = []
    for piece in (word for text in row.texts("evidence_urls") for word in text.split()):
        if urls and "://" in urls[-1] and "://" not in piece:
            urls[-1] += f",{piece}"
        else:
            urls.append(piece)
    return tuple(urls)


def check_against(
    cases: Sequence[Case], news: Sequence[Article], outside: Sequence[Article] = ()
) -> list[Case]:
    """Returns the cases with only the evidence that the tape or the outside file holds.

    A wrong tape is refused, since playing it would cost money and blame the resolver.
    """
    first, last = news[0].seen_at, news[-1].seen_at
    for case in cases:
        if case.deadline < first or last < case.start:
            raise UserError(
                f"case {case.id} runs from {format_day(case.start)} to {format_day(case.deadline)}"
                f", and the tape's news from {format_day(first)} to {format_day(last)}; "
                "use the tape that it was written for"
            )
    seen: dict[str, Instant] = {}
    for article in (*news, *outside):
        seen[article.url] = min(article.seen_at, seen.get(article.url, article.seen_at))
    expected = [case for case in cases if case.evidence_urls and not case.off_tape]
    if expected and not any(url in seen for case in expected for url in case.evidence_urls):
        raise UserError(
            f"the tape has none of the evidence_urls of case {expected[0].id} or of any other, "
            f"such as {expected[0].evidence_urls[0][:200]}; correct them, use the tape that they "
            "were written for, or give the file that holds them with --outside"
        )
    return [_within_reach(case, seen) for case in cases]


def _within_reach(case: Case, seen: Mapping[str, Instant]) -> Case:
    missing = [url for url in case.evidence_urls if url not in seen]
    if not missing:
        return case
    log.warning("evidence_not_on_tape", case=case.id, urls=missing)
    urls = tuple(url for url in case.evidence_urls if url in seen)
    earliest = min((seen[url] for url in urls), default=None)
    return replace(case, evidence_urls=urls, first_seen_at=earliest)
