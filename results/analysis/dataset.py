"""What the analyses of one board start from, each part worked out once and only if asked for."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

from msgspec import to_builtins
from msgspec.structs import asdict

from cruxd.results.board import Analysis, analyse
from cruxd.results.caveats import Caveat, caveats
from cruxd.results.headline import headline
from cruxd.results.review import Review
from cruxd.results.snapshot import Scope, named_models
from cruxd.state import analysis, ledger, meta, scores, windows
from cruxd.state.analysis import Cell
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Board
from cruxd.state.records.times import format_time

NO_RESULTS = "No model has a crux in a final window yet."
UNLINKED = (
    "These models form groups that share no window. Whatever compares models of two groups "
    "also compares the windows that they happened to meet."
)


@dataclass(frozen=True)
class Dataset:
    db: Database
    board: Board = "closed"
    scope: Scope = Scope()  # noqa: RUF009 (frozen)
    capability: Mapping[str, float] | None = None  # by the board's names; None without a file
    embedding_model: Callable[[], str] = str  # called late, since it reads the configuration
    live: Database | None = None  # the run to compare a back-test with
    review: Review | None = None

    @cached_property
    def analysis(self) -> Analysis:
        return analyse(self.db, self.board)

    @cached_property
    def cells(self) -> list[Cell]:
        return analysis.cells(self.db, self.board)

    @cached_property
    def caveats(self) -> list[Caveat]:
        return caveats(self.db, self.board)

    @property
    def models(self) -> list[str]:
        """Those with a score, in the board's order."""
        return [row.model for row in self.analysis.models if row.n]

    def about(self) -> dict[str, Any]:
        """What every JSON output says of where its figures came from."""
        head = ledger.head(self.db)
        times = {"as_of": meta.clock(self.db), "from": self.scope.since, "to": self.scope.until}
        return {
            "mode": meta.mode(self.db),
            "board": self.board,
            **{key: format_time(time) if time else None for key, time in times.items()},
            "ledger_head": head.hash if head else None,
            "only_models": named_models(self.db, self.scope.models) or None,
            "caveats": to_builtins(self.caveats),
        }

    def scoreboard(self, *, provisional: bool = False) -> dict[str, Any]:
        """The board as data, for the command and the API."""
        db, board = self.db, self.board
        data = self.about() | {"provisional": provisional, "void": windows.void_counts(db, board)}
        data["caveats"] = caveats(db, board, provisional=provisional)
        if provisional:
            return data | {"models": scores.live_standings(db, board)}
        return data | {
            "models": list(map(asdict, self.analysis.models)),
            "pairs": self.analysis.pairs,
            "share_pairs": self.analysis.share_pairs,
            "headline": headline(self.analysis),
        }

    def by_window(self) -> Iterator[tuple[int, list[Cell]]]:
        for window_id, cells in groupby(self.cells, lambda cell: cell.window_id):
            yield window_id, list(cells)

    def without_beliefs(self) -> str | None:
        """Why an analysis of Yes/No beliefs has nothing to work on, if it has not."""
        if self.board == "categorical":
            return "This analysis is defined for Yes/No markets only."
        return None if self.cells else NO_RESULTS
