"""Each sealed study: its terms, its amendments, and once it has ended its planned tests."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict, replace

from cruxd.results.analysis.dataset import Dataset
from cruxd.results.comparison import compare
from cruxd.results.output.columns import count, interval, number, p_value, text
from cruxd.results.output.tables import Section, Table
from cruxd.results.output.wording import counted
from cruxd.results.snapshot import Scope
from cruxd.results.study_progress import Progress, describe, progress
from cruxd.scoring.evidence import ALPHA
from cruxd.scoring.holm import holm
from cruxd.state import studies
from cruxd.state.database import Database
from cruxd.state.records.times import format_time

_TITLE = "The sealed study"
_SCORES = {"bits": "in bits", "share": "as a share of each window's oracle"}
_TESTS = Table(
    "planned_tests",
    "The planned tests",
    [
        text("study"),
        text("score"),
        text("a"),
        text("b"),
        count("n", "shared"),
        count("events"),
        number("gap"),
        interval("ci_low", "ci_high", "95% CI"),
        p_value(),
        p_value("p_corrected", "corrected"),
        text("verdict"),
    ],
    note="gap: a less b, with flagged cruxes as 0. Each test is two-sided, and clustered by event. "
    "corrected: by Holm's method, so that the chance of any false winner in a study is at most "
    f"{ALPHA:.0%}. The intervals are not corrected. A tie does not show that two sides are equal.",
)


def section(dataset: Dataset) -> Section:
    db = dataset.db
    if not (names := studies.names(db)):
        return Section(_TITLE, ["No study is sealed in this database."])
    if dataset.board != "closed" or replace(dataset.scope, as_of=None) != Scope():
        whole = "A study is read whole, so leave out --from, --to, --models and --board."
        return Section(_TITLE, [whole])
    every = [found for name in names if (found := progress(db, name))]
    rows = [row for study in every if study.end for row in planned_tests(db, study)]
    paragraphs = [paragraph for study in every for paragraph in _account(db, study)]
    return Section(_TITLE, paragraphs, [_TESTS.of(rows)] if rows else [])


def planned_tests(db: Database, study: Progress) -> Iterator[dict[str, Any]]:
    terms, own = study.terms, set(studies.window_ids(db, study.terms.name))
    found = [compare(db, a, b, window_ids=own) for a, b in terms.planned()]
    gaps = [each.share if terms.score == "share" else each.bits for each in found]
    # A test that cannot be trusted still counts among the planned ones, and eases no other.
    trusted = [None if each.too_few else gap.p_value for each, gap in zip(found, gaps, strict=True)]
    for each, gap, corrected in zip(found, gaps, holm(trusted), strict=True):
        verdict = "too few" if each.too_few else "tie"
        if corrected is not None and corrected <= ALPHA:
            verdict = "a wins" if (gap.gap or 0) > 0 else "b wins"
        yield asdict(gap) | {
            "study": terms.name,
            "score": terms.score,
            "a": ", ".join(each.a),
            "b": ", ".join(each.b),
            "n": each.n,
            "events": each.events,
            "p_corrected": corrected,
            "verdict": verdict,
        }


def _account(db: Database, study: Progress) -> Iterator[str]:
    terms = study.terms
    yield (
        f"“{terms.name}” was sealed at {format_time(study.seal.at)}, before its first window, as "
        f"ledger entry {study.seal.hash}. {'As amended, it' if study.amendments else 'It'} plans "
        f"{counted(len(terms.planned()), 'test')} among {', '.join(terms.models)}, on the score "
        f"{_SCORES[terms.score]}, over the windows opened up to {terms.last_day}."
    )
    yield from map(describe, study.amendments)
    yield f"Progress: {study.summary()}."
    if not study.end:
        yield "The tests hold for one look, so they are given only once the study has ended."
    elif corrected := studies.verdicts_since_end(db, terms.name):
        yield (
            f"The tests rest on {counted(corrected, 'verdict')} made after its end. "
            f"--as-of {study.end.hash} gives them as they stood."
        )
