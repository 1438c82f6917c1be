"""The scoreboard, with the statistics that daily looks need: see docs/method/statistics.md."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from cruxd.results.model_scores import model_scores
from cruxd.scoring import contests
from cruxd.scoring.contests import Contest, Entrant, Ints, Windows, judge_board
from cruxd.scoring.fixed_effects import adjusted_scores
from cruxd.scoring.means import MIN_WINDOWS, best_five_share, clustered_interval, share_interval
from cruxd.scoring.shares import oracle_share
from cruxd.scoring.voi import Floats
from cruxd.state import analysis, scores
from cruxd.state.analysis import Cell
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Board
from cruxd.state.records.times import DAY
from cruxd.state.scores import Standing

# There is no "loses": a claim that is not won stays open.
TimingVerdict: TypeAlias = Literal["beats", "undecided"]


class ModelRow(Standing, frozen=True, kw_only=True):
    """The paper's columns, then ours. A model that missed every window has none of ours."""

    events: int = 0
    clustered_low: float | None = None  # None: too few windows or events to trust an interval
    clustered_high: float | None = None
    timing: TimingVerdict | None = None  # against random timing and the deadline
    timing_e_value: float | None = None
    timing_more_windows: int | None = None  # 0 once won; None if too early, or not in sight
    group: int | None = None  # from 1; ranks and adjusted scores compare only within a group
    rank_best: int | None = None
    rank_worst: int | None = None
    tied_with: tuple[str, ...] = ()
    adjusted_kl: float | None = None
    deadline_kl: float | None = None
    best_five_share: float | None = None
    # The same for `voi_share`, whose ranks and verdicts are its own.
    share_low: float | None = None
    share_high: float | None = None
    random_share: float | None = None
    share_timing: TimingVerdict | None = None
    share_timing_e_value: float | None = None
    share_timing_more_windows: int | None = None
    share_rank_best: int | None = None
    share_rank_worst: int | None = None
    share_tied_with: tuple[str, ...] = ()


class HeadToHead(Struct, frozen=True):
    """Two models on the windows that both have, by audited scores."""

    leader: str
    trailer: str
    n: int
    gap: float
    e_value: float
    won: bool
    more_windows: int | None  # 0 once won; None if too early, or not in sight


class Analysis(Struct, frozen=True):
    board: Board
    models: list[ModelRow]  # by group, and within one by the paper's score
    pairs: list[HeadToHead]  # only those that share a window
    share_pairs: list[HeadToHead]
    groups: int


class ScoreTable(Struct, frozen=True):
    """Models by windows, with NaN where a model has no score."""

    windows: Windows
    kl: Floats
    audited_kl: Floats
    share: Floats
    audited_share: Floats
    # Models by windows by samples.
    days: Ints
    audited_samples: Floats


def analyse(db: Database, board: Board = "closed") -> Analysis:
    """Work out a board. Nothing is random, so the same windows always give the same figures."""
    with db.transaction():
        standings, cells = scores.standings(db, board), analysis.cells(db, board)
    ranked = [standing for standing in standings if standing.n]
    idle = [ModelRow(**asdict(standing)) for standing in standings if not standing.n]
    if not ranked:
        return Analysis(board, idle, [], [], 0)

    names = [standing.model for standing in ranked]
    table = tabulate(cells, names)
    windows, shares, kl = table.windows, table.windows.in_shares(), table.kl
    samples, days = table.audited_samples, table.days
    in_bits = judge_board(windows, list(map(Entrant, table.audited_kl, days, samples)))
    sample_shares = oracle_share(samples, windows.oracle_kl[:, None])
    by_share = list(map(Entrant, table.audited_share, days, sample_shares))
    in_shares = judge_board(shares, by_share, contests.SHARE_TIMING_MARGIN)
    adjusted = adjusted_scores(kl)
    rows = []
    for index, standing in enumerate(ranked):
        own = ~np.isnan(kl[index])
        events = windows.events[own]
        low, high = clustered_interval(kl[index, own], events) or (None, None)
        share_low, share_high = share_interval(table.share[index, own], events) or (None, None)
        deadlines = windows.deadline_kl[own & ~np.isnan(windows.deadline_kl)]
        rows.append(
            ModelRow(
                **asdict(standing),
                **_verdicts(in_bits, index, names),
                **{f"share_{k}": value for k, value in _verdicts(in_shares, index, names).items()},
                events=len(np.unique(events)),
                clustered_low=low,
                clustered_high=high,
                group=in_bits.ranks[index].group + 1,
                adjusted_kl=adjusted[index].score,
                deadline_kl=float(deadlines.mean()) if len(deadlines) else None,
                best_five_share=best_five_share(kl[index, own]),
                share_low=share_low,
                share_high=share_high,
                random_share=float(shares.random_kl[own].mean()),
            )
        )
    rows.sort(key=lambda row: row.group or 0)
    groups = len({row.group for row in rows})
    return Analysis(board, rows + idle, _pairs(in_bits, names), _pairs(in_shares, names), groups)


def in_rank_order(rows: Iterable[ModelRow]) -> list[ModelRow]:
    """By rank and then by audited score, so that flagged cruxes put no model first."""
    return sorted(
        rows, key=lambda row: (not row.n, row.group, row.rank_best, -(row.voi_kl_audited or 0))
    )


def _verdicts(judged: contests.Board, index: int, names: Sequence[str]) -> dict[str, Any]:
    timing, rank = judged.against_timing[index], judged.ranks[index]
    return {
        "timing": "beats" if timing and timing.won else "undecided",
        "timing_e_value": timing.e_value if timing else None,
        "timing_more_windows": _forecast(timing) if timing else None,
        "rank_best": rank.best,
        "rank_worst": rank.worst,
        "tied_with": tuple(names[other] for other in rank.tied_with),
    }


def _pairs(judged: contests.Board, names: Sequence[str]) -> list[HeadToHead]:
    return [_head_to_head(names[p.leader], names[p.trailer], p.contest) for p in judged.pairs]


def _head_to_head(leader: str, trailer: str, contest: Contest) -> HeadToHead:
    return HeadToHead(
        leader, trailer, contest.n, contest.gap, contest.e_value, contest.won, _forecast(contest)
    )


def _forecast(contest: Contest) -> int | None:
    """Return the windows still needed to win, or None while too few are in to tell."""
    return contest.more_windows if contest.won or contest.n >= MIN_WINDOWS else None


def tabulate(cells: Sequence[Cell], names: Sequence[str]) -> ScoreTable:
    """The rows are in the order of `names`, which must hold the model of every cell."""
    one_each = list({cell.window_id: cell for cell in cells}.values())
    windows = Windows(
        random_kl=np.array([cell.random_kl for cell in one_each]),
        deadline_kl=np.array([cell.deadline_kl for cell in one_each], dtype=float),
        oracle_kl=np.array([cell.oracle_kl for cell in one_each]),
        events=np.unique([cell.event for cell in one_each], return_inverse=True)[1],
        last_days=np.array([(cell.end - 1) // DAY for cell in one_each]),
    )
    row = {name: index for index, name in enumerate(names)}
    column = {cell.window_id: index for index, cell in enumerate(one_each)}
    scored = model_scores(cells)
    firsts = [score.first for score in scored]
    at = [row[cell.model] for cell in firsts], [column[cell.window_id] for cell in firsts]
    figures = np.full((len(names), len(one_each), 4), np.nan)
    figures[at] = [(s.kl, s.audited_kl, s.share, s.audited_share) for s in scored]
    shape = len(names), len(one_each), max(cell.sample for cell in cells)
    days, samples = np.zeros(shape, dtype=np.int64), np.full(shape, np.nan)
    places = tuple(np.array([(row[c.model], column[c.window_id], c.sample - 1) for c in cells]).T)
    days[places] = [(cell.end - 1 if cell.pivot is None else cell.pivot) // DAY for cell in cells]
    samples[places] = [cell.kl * (not cell.flagged) for cell in cells]
    kl, audited_kl, share, audited_share = np.moveaxis(figures, 2, 0)
    return ScoreTable(windows, kl, audited_kl, share, audited_share, days, samples)
