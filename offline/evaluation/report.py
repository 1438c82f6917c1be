"""An evaluation's figures. The field names are the keys of its JSON."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import median
from typing import Literal, TypeAlias

from msgspec import Struct

from cruxd.offline.evaluation.cases import Case
from cruxd.scoring.proportions import wilson_interval
from cruxd.state import cruxes, evaluation, schedule, verdicts
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Basis, Failure
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import HOUR, format_time
from cruxd.state.spending import Bill

Label: TypeAlias = Literal["Yes", "No", "unresolvable", "undecided"]

PURPOSES = ("screen", "resolve", "close", "verify")


class CaseResult(Struct, frozen=True, kw_only=True):
    id: str
    question: str
    expected: Label
    label: Label  # `undecided` if no closing run succeeded
    failure: Failure | None  # why it is unresolvable
    basis: Basis | None  # what a verdict at the deadline rests on
    resolved_at: str | None
    reason: str  # or why the closing run failed
    decidable: bool
    caught: bool
    premature: bool  # settled before the deadline, when the tape did not yet bear that verdict out
    delay_s: int | None  # if caught
    time_error_s: int | None  # if decidable and rightly labelled; negative is earlier
    articles: dict[str, int]  # by purpose
    calls: dict[str, int]
    dollars: float | None


class Report(Struct, frozen=True, kw_only=True):
    mode: str = "replay"
    oracle: bool
    resolver: str
    screener: str
    embedding_model: str | None  # None: full-text search worked alone
    stopped: str | None  # why the run ended early
    unfinished: int  # the cases that this left out of every figure but `dollars`
    cases: int
    correct: int
    label_accuracy: float
    label_accuracy_ci: tuple[float, float] | None
    undecided: int
    premature: int
    timed: int
    timed_within_hour: int
    median_time_error_s: float | None
    decidable: int
    caught: int
    median_delay_s: float | None
    max_delay_s: int | None
    articles_per_crux: float
    calls_per_crux: float
    max_articles: int
    max_calls: int
    articles_by_purpose: dict[str, float]
    calls_by_purpose: dict[str, float]
    dollars: float | None  # None is unknown, which is not zero
    dollars_per_crux: float | None
    results: list[CaseResult]


def outcome_of(
    db: Database, window_id: int, case: Case, headlines: Mapping[str, int]
) -> CaseResult:
    [crux] = cruxes.of_window(db, window_id)
    history = verdicts.history(db, crux.id)
    final = history[-1].verdict if history and crux.closed_at is not None else None
    early = next((stored for stored in history if stored.stage == "interim"), None)
    delay = time_error = None
    if case.first_seen_at is not None:
        if early and early.verdict.resolution == case.resolution:
            delay = early.made_at - case.first_seen_at
        if final and final.resolved_at is not None and final.resolution == case.resolution:
            time_error = final.resolved_at - case.first_seen_at
    caught = delay is not None and delay >= 0
    return CaseResult(
        id=case.id,
        question=case.question,
        expected=case.resolution or "unresolvable",
        label=(final.resolution or "unresolvable") if final else "undecided",
        failure=final.failure if final else None,
        basis=final.basis if final else None,
        resolved_at=format_time(final.resolved_at) if final and final.resolved_at else None,
        reason=final.reason if final else schedule.get(db, Job("close", crux.id)).error or "",
        decidable=case.first_seen_at is not None,
        caught=caught,
        premature=early is not None and not caught,
        delay_s=delay if caught else None,
        time_error_s=time_error,
        articles=dict(headlines),
        calls=evaluation.calls_by_purpose(db, window_id),
        dollars=evaluation.dollars(db, window_id),
    )


def summarise(
    outcomes: Sequence[CaseResult],
    bills: Sequence[Bill],
    *,
    oracle: bool,
    resolver: str,
    screener: str,
    embedding_model: str | None,
    unfinished: int,
    stopped: str | None,
) -> Report:
    count = len(outcomes)
    correct = sum(each.label == each.expected for each in outcomes)
    delays = [each.delay_s for each in outcomes if each.delay_s is not None]
    errors = [abs(each.time_error_s) for each in outcomes if each.time_error_s is not None]
    articles = [sum(each.articles.values()) for each in outcomes]
    calls = [sum(each.calls.values()) for each in outcomes]
    priced = not any(bill.unpriced for bill in bills)
    return Report(
        oracle=oracle,
        resolver=resolver,
        screener=screener,
        embedding_model=embedding_model,
        stopped=stopped,
        unfinished=unfinished,
        cases=count,
        correct=correct,
        label_accuracy=correct / count,
        label_accuracy_ci=wilson_interval(correct, count),
        undecided=sum(each.label == "undecided" for each in outcomes),
        premature=sum(each.premature for each in outcomes),
        timed=len(errors),
        timed_within_hour=sum(error <= HOUR for error in errors),
        median_time_error_s=median(errors) if errors else None,
        decidable=sum(each.decidable for each in outcomes),
        caught=len(delays),
        median_delay_s=median(delays) if delays else None,
        max_delay_s=max(delays, default=None),
        articles_per_crux=sum(articles) / count,
        calls_per_crux=sum(calls) / count,
        max_articles=max(articles),
        max_calls=max(calls),
        articles_by_purpose=_means((each.articles for each in outcomes), count),
        calls_by_purpose=_means((each.calls for each in outcomes), count),
        dollars=sum(bill.dollars for bill in bills) if priced else None,
        dollars_per_crux=sum(each.dollars or 0 for each in outcomes) / count if priced else None,
        results=list(outcomes),
    )


def _means(counts: Iterable[Mapping[str, int]], cases: int) -> dict[str, float]:
    total = sum(map(Counter, counts), Counter[str]())
    return {purpose: total[purpose] / cases for purpose in PURPOSES}
