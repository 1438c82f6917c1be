"""Finds what is wrong with a database: damage, broken rules, and figures that do not follow."""

import math
from collections.abc import Iterable, Iterator
from typing import get_args

import msgspec
from msgspec import Struct

from cruxd.results import standings, window_scores
from cruxd.scoring.voi import kl_bits
from cruxd.state import gaps, invariants, scores, windows
from cruxd.state.database import DamagedDatabase, Database
from cruxd.state.records.benchmark import Board, Window
from cruxd.state.records.times import HOUR, Instant, floor_hour
from cruxd.state.scores import Baselines, CruxScore


def problems(db: Database) -> list[str]:
    """Find what is wrong in one snapshot. It changes nothing, so the daemon may be running."""
    try:
        with db.transaction():
            if damage := invariants.damage(db):
                return [f"the file: is damaged ({line})" for line in damage]
            found = [f"{subject}: {wrong}" for subject, wrong in invariants.broken_rules(db)]
            if not invariants.search_index_is_whole(db):
                found.append("the search index: does not match the articles")
            return [*found, *wrong_figures(db, windows.every(db))]
    except (DamagedDatabase, msgspec.DecodeError) as error:
        if invariants.is_the_machines_fault(error):
            raise
        return [f"the file: is damaged ({error})"]


def wrong_figures(db: Database, checked: Iterable[Window]) -> Iterator[str]:
    try:
        for window in checked:
            yield from _wrong_scores(db, window)
        for board in get_args(Board):
            yield from _wrong_standings(db, board)
    except (ArithmeticError, LookupError, TypeError, ValueError) as error:
        yield f"the scores: cannot be recomputed from these facts ({error!r})"


def _wrong_scores(db: Database, window: Window) -> Iterator[str]:
    rules, scored_at = window.rules, scores.scored_at(db, window.id)
    if window.status == "final":  # no entry covers that time, and an earlier one would hide prices
        scored_at = rules.final_at(window.end)
    baselines, computed = window_scores.compute(db, window, scored_at)
    last_pivot = _last_firm_pivot(db, window, scored_at)

    if window.status == "final" and window_scores.has_price_gap(db, window):
        yield f"window {window.id}: is final, but rests on hours with unknown prices"
    if window.status == "final":
        yield from gaps.unsound_verdicts(db, window)

    kept = scores.baselines(db, window.id)
    fields: Iterable[str] = ()
    if window_scores.pivot_of(window.end) <= last_pivot:
        fields = Baselines.__struct_fields__
    elif max(kept.oracle_pivot or math.inf, baselines.oracle_pivot or math.inf) <= last_pivot:
        fields = ("oracle_kl",)
    yield from _differences(f"window {window.id}", kept, baselines, fields)

    stored = scores.of_window(db, window.id)
    for crux_id in sorted(stored.keys() | computed.keys()):
        subject, score, right = f"crux {crux_id}", stored.get(crux_id), computed.get(crux_id)
        if score is None or right is None:
            yield f"{subject}: has {'a score but no verdict' if score else 'no score'}"
        elif (right.pivot or 0) <= last_pivot:
            yield from _differences(subject, score, right, CruxScore.__struct_fields__)
        else:
            yield from _differences(subject, score, right, ("pivot", "early_prior"))
            if score.prior is not None and score.posterior is not None:
                own = CruxScore(kl=float(kl_bits(score.prior, score.posterior, rules.clip)))
                yield from _differences(subject, score, own, ("kl",))


def _last_firm_pivot(db: Database, window: Window, scored_at: Instant) -> float:
    """Return the last pivot whose prices had all arrived when the window was last scored."""
    if window.status == "final":
        return math.inf
    rules = window.rules
    released_at = min(window.end, scored_at) if window.status == "void" else window.end
    loose = invariants.first_loose_hour(
        db, window.id, rules.first_hour(window.start), rules.first_hour(released_at)
    )
    first_loose = min(loose or math.inf, floor_hour(scored_at) - HOUR)
    return first_loose - (rules.average_hours + rules.volume_hours + 1) * HOUR


def _wrong_standings(db: Database, board: Board) -> Iterator[str]:
    stored = {row.model: row for row in scores.standings(db, board)}
    results = scores.final_results(db, board)
    stored_sums, right_sums = scores.sums(db, board), standings.sums_of(results)
    for right in standings.standings(results):
        subject = f"{right.model} on the {board} board"
        if standing := stored.pop(right.model, None):
            yield from _differences(subject, standing, right, right.__struct_fields__)
            if stored_sums[right.model] != right_sums[right.model]:
                yield f"{subject}: has sums that its scores do not give"
        else:
            yield f"{subject}: is missing"
    for model in stored:
        yield f"{model} on the {board} board: has no crux in a final window"


def _differences(
    subject: str, stored: Struct, right: Struct, fields: Iterable[str]
) -> Iterator[str]:
    for field in fields:
        was, should_be = getattr(stored, field), getattr(right, field)
        if not _same(was, should_be):
            yield f"{subject}: {field} is {was}, but the facts give {should_be}"


def _same(one: object, other: object) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        # Another machine, or another numpy, may round the last digits differently.
        return math.isclose(one, other, rel_tol=1e-9, abs_tol=1e-12)
    return one == other
