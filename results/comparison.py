"""Two models, or two groups, compared once on the windows that they share."""

from collections.abc import Container, Sequence

import numpy as np
from msgspec import Struct

from cruxd.results.board import tabulate
from cruxd.scoring.means import MIN_SCORING_EVENTS, MIN_WINDOWS
from cruxd.scoring.paired import PairedGap, paired_gap
from cruxd.state import analysis
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Board
from cruxd.state.records.errors import UserError


class Comparison(Struct, frozen=True):
    """`a` less `b`, by audited scores. It holds for one look, and is not corrected for others."""

    a: tuple[str, ...]
    b: tuple[str, ...]
    n: int  # final windows in which every one of these models has a score
    events: int
    too_few: bool  # to trust the intervals and the p-values
    bits: PairedGap
    share: PairedGap


def compare(
    db: Database,
    a: Sequence[str],
    b: Sequence[str],
    board: Board = "closed",
    window_ids: Container[int] | None = None,
) -> Comparison:
    """A group's score in a window is the mean of its models'.

    A window that any of them lacks is left out, so that a group is the same in every window.
    """
    names = [*a, *b]
    if not a or not b:
        raise UserError("each side of a comparison needs a model")
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise UserError(f"{repeated} is named twice; give each model once, on one side")
    cells = [cell for cell in analysis.cells(db, board) if cell.model in names]
    if window_ids is not None:
        cells = [cell for cell in cells if cell.window_id in window_ids]
    if not cells:
        return Comparison(
            tuple(a), tuple(b), 0, 0, too_few=True, bits=PairedGap(), share=PairedGap()
        )
    table = tabulate(cells, names)
    shared = ~np.isnan(table.kl).any(axis=0)
    events = table.windows.events[shared]
    bits, share = (
        paired_gap((scores[: len(a)].mean(axis=0) - scores[len(a) :].mean(axis=0))[shared], events)
        for scores in (table.audited_kl, table.audited_share)
    )
    n, distinct = len(events), len(np.unique(events))
    too_few = n < MIN_WINDOWS or distinct < MIN_SCORING_EVENTS
    return Comparison(tuple(a), tuple(b), n, distinct, too_few, bits, share)
