"""Gives the cruxes that one event settled the same time. It never changes a label."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from cruxd.agents.evidence import (
    EventTime,
    check_within_dates,
    event_stamp,
    evidence_fields,
    read_stamp,
)
from cruxd.agents.llm.chat import Model, Reply
from cruxd.agents.passages import passages
from cruxd.agents.replies import FailedCheck, ask, read_object
from cruxd.agents.templates import builtin, crux_fields, fill, quoted, quoted_lines
from cruxd.state.records.benchmark import Crux, Precision, Rule, Verdict
from cruxd.state.records.times import floor_day, format_time
from cruxd.state.records.world import Article

_TEXT_CHARACTERS = 2_000
# The crux's own wording fixes the time of any other Yes.
_RULES_BY_LABEL = {"Yes": ("yes_event",), "No": ("no_deadline", "no_irreversible")}


class VerifierCase(Struct, frozen=True):
    crux: Crux
    verdict: Verdict
    articles: Sequence[Article]  # those that the verdict cites


class _Ruling(Struct):
    number: int
    rule: Rule
    event_group: str = ""
    time: str = ""
    precision: Precision | None = None
    reason: str = ""


class _Rulings(Struct):
    rulings: list[_Ruling]


def needs_verifying(cases: Sequence[VerifierCase]) -> bool:
    """Whether any time rests on an event. A deadline leaves nothing to adjudicate."""
    return any(map(_rests_on_event, cases))


async def verify(model: Model, question: str, cases: Sequence[VerifierCase]) -> dict[int, Verdict]:
    """Each case's adjudicated verdict, by crux id. One with no time to check is unchanged."""
    verdicts = {case.crux.id: case.verdict for case in cases}
    if not needs_verifying(cases):
        return verdicts
    # Numbered by their wording, since ids follow the order of the models.
    settled = sorted(
        (case for case in cases if _is_adjustable(case.verdict)),
        key=lambda case: (case.crux.question, case.crux.criteria, case.crux.deadline),
    )
    numbered = dict(enumerate(settled, 1))
    template = builtin("verifier")
    instructions, message = fill(
        template,
        question=quoted(question),
        cases=quoted_lines(_describe(*entry) for entry in numbered.items()),
    )
    chat = model.chat(template, instructions)
    return verdicts | await ask(chat, message, lambda reply: _adjudicate(reply, numbered))


def _is_adjustable(verdict: Verdict) -> bool:
    return verdict.resolution is not None and verdict.rule not in ("yes_state", "yes_deadline")


def _rests_on_event(case: VerifierCase) -> bool:
    return _is_adjustable(case.verdict) and not case.verdict.at_deadline


def _describe(number: int, case: VerifierCase) -> dict[str, object]:
    verdict = case.verdict
    quotes = " ".join(citation.quote for citation in verdict.citations)
    return {
        "number": number,
        **crux_fields(case.crux),
        "label": verdict.resolution,
        "rule": verdict.rule,
        "time": None if verdict.resolved_at is None else format_time(verdict.resolved_at),
        "precision": verdict.precision,
        "reason": verdict.reason,
        "quotes": [citation.quote for citation in verdict.citations],
        "articles": [
            evidence_fields(article)
            | {"text": passages(article.text, case.crux, quotes, _TEXT_CHARACTERS)}
            for article in case.articles
        ],
    }


def _adjudicate(reply: Reply, cases: Mapping[int, VerifierCase]) -> dict[int, Verdict]:
    rulings = read_object(reply, "rulings", _Rulings).rulings
    if sorted(ruling.number for ruling in rulings) != list(cases):
        raise FailedCheck(f"give exactly one ruling for each number from 1 to {len(cases)}")
    verdicts = {}
    groups: dict[str, list[tuple[VerifierCase, _Ruling]]] = defaultdict(list)
    for ruling in rulings:
        case = cases[ruling.number]
        if ruling.rule not in _RULES_BY_LABEL[case.verdict.resolution or ""]:
            raise FailedCheck(
                f"crux {ruling.number} is {case.verdict.resolution} and stays so, "
                f"which rules out {ruling.rule}"
            )
        if ruling.rule == "no_deadline":
            verdicts[case.crux.id] = _at_deadline(case, ruling.reason)
        elif group := ruling.event_group.strip().casefold():
            groups[group].append((case, ruling))
        else:
            raise FailedCheck(f"crux {ruling.number} needs an event_group")
    for group, members in groups.items():
        stamp = _group_stamp(members)
        for case, ruling in members:
            verdicts[case.crux.id] = (
                _at_event(case, ruling, group, stamp) if stamp else _at_deadline(case, "")
            )
    return verdicts


def _group_stamp(members: Sequence[tuple[VerifierCase, _Ruling]]) -> EventTime | None:
    """The earliest time that the group's evidence bears out; None if no member has an event."""
    # A deadline No cites mere coverage, which can date nothing.
    events = [case for case, _ in members if _rests_on_event(case)]
    evidence = [article for case in events for article in _reports(case)]
    citations = [citation for case in events for citation in case.verdict.citations]
    if evidence:
        stamps = [
            event_stamp(read_stamp(ruling.time, ruling.precision), evidence, citations, case.crux)
            for case, ruling in members
        ]
    else:  # verdicts without citations: the model had nothing from which to tell a new time
        stamps = [
            EventTime(case.verdict.resolved_at, case.verdict.precision)
            for case in events
            if case.verdict.resolved_at is not None
        ]
    if not stamps:
        return None
    earliest = min(stamps, key=lambda stamp: stamp.at)
    for case, _ in members:
        check_within_dates(earliest.at, case.crux)
    return EventTime(earliest.at, earliest.precision or "date_only")


def _reports(case: VerifierCase) -> list[Article]:
    """Less those from earlier on the verdict's day, which the resolver gave only in support."""
    at = case.verdict.resolved_at or 0
    return [a for a in case.articles if not floor_day(at) <= a.seen_at < at] or [*case.articles]


def _at_event(case: VerifierCase, ruling: _Ruling, group: str, stamp: EventTime) -> Verdict:
    return replace(
        case.verdict,
        resolved_at=stamp.at,
        rule=ruling.rule,
        precision=stamp.precision,
        event_group=group,
        basis=None,
        reason=ruling.reason or case.verdict.reason,
    )


def _at_deadline(case: VerifierCase, reason: str) -> Verdict:
    """An early No that is moved here has no basis, until the caller finds it one."""
    return replace(
        case.verdict,
        resolved_at=case.crux.deadline,
        rule="no_deadline",
        precision="deadline",
        event_group="deadline",
        reason=reason or case.verdict.reason,
    )
