"""What resolving again changes, or would change: the verdicts, and the order of the models."""

from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean
from typing import get_args

from msgspec import Struct

from cruxd.daemon.corrections.re_resolve import draft, standing_verdicts, subjects
from cruxd.results.standings import mean_score
from cruxd.results.window_scores import compute
from cruxd.state import analysis, cruxes, reruns, windows
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Board, Verdict, Window
from cruxd.state.records.times import Instant
from cruxd.state.reruns import Rerun

_Scores = dict[int, tuple[Board, str, int, float]]  # each crux's board, model, window and score


class VerdictChange(Struct, frozen=True):
    crux_id: int
    before: Verdict | None
    after: Verdict


class BoardPosition(Struct, frozen=True):
    rank: int
    voi_kl: float


class RerunComparison(Struct):
    windows: int = 0
    lifted: int = 0
    verdicts: list[VerdictChange] = []
    left: dict[int, str | None] = {}  # windows without a whole opinion, and any error that they met
    # By board and model, and both over today's final windows, so that only the verdicts differ.
    before: dict[Board, dict[str, BoardPosition]] = {}
    after: dict[Board, dict[str, BoardPosition]] = {}


def compare(db: Database, rerun: Rerun, now: Instant) -> RerunComparison:
    """Compare all that this resolver has said of the run's windows, in earlier runs too."""
    found = RerunComparison()
    before: _Scores = {
        cell.crux_id: (board, cell.model, cell.window_id, cell.kl)
        for board in get_args(Board)
        for cell in analysis.cells(db, board)
    }
    after = dict(before)
    for window_id, subject in subjects(db, rerun.resolver, rerun.since).items():
        window = windows.get(db, window_id)
        if subject.done:
            opinion = reruns.opinion(db, window_id, rerun.resolver)
            if opinion.replaced is None:
                continue  # all of its cruxes are overridden
            old = {key: was for key, was in opinion.replaced.items() if key in subject.crux_ids}
        else:
            opinion = draft(db, window_id, rerun.resolver, subject)
            if opinion.aligned is None or not rerun.dry_run:
                found.left[window_id] = opinion.error
                continue
            old = standing_verdicts(db, subject.crux_ids)
        new = {crux_id: opinion.final(crux_id) for crux_id in old}
        found.windows += 1
        found.verdicts += [VerdictChange(crux_id, old[crux_id], new[crux_id]) for crux_id in old]
        if opinion.lifted_void or window.status == "void":
            found.lifted += 1
            for crux_id, score in _scores(db, window, new, now).items():
                before.pop(crux_id, None)
                after[crux_id] = score
        elif window.status == "final":
            before |= _scores(db, window, old, now)
            after |= _scores(db, window, new, now)
    found.before, found.after = _places(before), _places(after)
    return found


def _scores(
    db: Database, window: Window, verdicts: Mapping[int, Verdict | None], now: Instant
) -> _Scores:
    times = {key: verdict.resolved_at if verdict else None for key, verdict in verdicts.items()}
    baselines, scored = compute(db, window, now, times)
    return {
        crux.id: (crux.board, crux.model, window.id, scored[crux.id].kl)
        for crux in cruxes.of_window(db, window.id)
        if baselines.hours and crux.id in scored
    }


def _places(scored: _Scores) -> dict[Board, dict[str, BoardPosition]]:
    samples = defaultdict(list)
    for board, model, window_id, kl in scored.values():
        samples[board, model, window_id].append(kl)
    boards: dict[Board, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for (board, model, _), kls in samples.items():
        boards[board][model].append(fmean(kls))
    places = {}
    for board, by_model in boards.items():
        means = {model: mean_score(values) for model, values in by_model.items()}
        places[board] = {
            model: BoardPosition(1 + sum(other > mean for other in means.values()), mean)
            for model, mean in sorted(means.items(), key=lambda item: (-item[1], item[0]))
        }
    return places
