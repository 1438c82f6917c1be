"""How alike each model's samples were, and so whether more of them would help."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from statistics import fmean

from msgspec import Struct

from cruxd.results.model_scores import model_scores
from cruxd.scoring.samples import Variance
from cruxd.scoring.shares import oracle_share
from cruxd.state import analysis
from cruxd.state.analysis import Cell
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Board


class Likeness(Struct, frozen=True):
    """Over the final windows in which a model has two samples or more. Each counts once."""

    windows: int
    samples: float  # in a window, on average
    same_words: float  # the share of pairs of samples with the very same question and criteria
    same_hour: float  # that were scored at the same hour, or both at none
    # Of the audited score less random timing's, since a lively window lifts every model alike.
    bits: Variance
    share: Variance


def likeness(db: Database, board: Board = "closed") -> dict[str, Likeness]:
    """By model, for those that have at least two such windows."""
    by_model = defaultdict(list)
    for score in model_scores(analysis.cells(db, board)):
        if len(score.cruxes) > 1:
            by_model[score.first.model].append(score.cruxes)
    ids = (cell.crux_id for own in by_model.values() for cells in own for cell in cells)
    words = analysis.wordings(db, ids)
    return {model: _of(own, words) for model, own in sorted(by_model.items()) if len(own) > 1}


def _of(windows: Sequence[Sequence[Cell]], words: Mapping[int, object]) -> Likeness:
    bits, shares = [], []
    for cells in windows:
        scores = [cells[0].random_kl, *(cell.kl * (not cell.flagged) for cell in cells)]
        bits.append(_leads(scores))
        shares.append(_leads(oracle_share(scores, cells[0].oracle_kl).tolist()))
    return Likeness(
        windows=len(windows),
        samples=fmean(map(len, windows)),
        same_words=fmean(_same([words.get(c.crux_id, c.crux_id) for c in w]) for w in windows),
        same_hour=fmean(_same([cell.pivot for cell in cells]) for cells in windows),
        bits=Variance.of(bits),
        share=Variance.of(shares),
    )


def _leads(scores: Sequence[float]) -> list[float]:
    return [score - scores[0] for score in scores[1:]]


def _same(values: Sequence[object]) -> float:
    return fmean(one == other for one, other in combinations(values, 2))
