"""`cruxd compare`: one paired test between two models, or two groups."""

from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec import to_builtins
from msgspec.structs import asdict

from cruxd.cli import options
from cruxd.cli.analyses import open_dataset
from cruxd.results.output.columns import interval, number, p_value, text
from cruxd.results.output.table_formats import board_mark, print_caveats, print_prose, print_table
from cruxd.results.output.tables import Table
from cruxd.results.output.terminal import plain, print_json, say_mode
from cruxd.results.output.wording import counted
from cruxd.results.snapshot import Scope, named_models, scope_note
from cruxd.state import analysis, meta
from cruxd.state.records.benchmark import Board
from cruxd.state.records.errors import UserError

if TYPE_CHECKING:
    from cruxd.results.comparison import Comparison

_ONE_LOOK = (
    "This holds for one look, at a comparison and a date that were chosen beforehand. To watch a "
    "board daily, use the verdicts of `cruxd scoreboard`."
)
_TOO_FEW = "There are too few windows or events to trust an interval or a p-value."


@click.command()
@click.argument("a")
@click.argument("b")
@options.db_option
@options.board_option
@options.scope_options
@options.json_option
def compare(
    a: str, b: str, db: Path | None, board: Board | None, scope: Scope, as_json: bool
) -> None:
    """Test the gap between two models, or two groups.

    A and B are each a model's name, or several with commas. The gap is A's score minus B's.
    """
    from cruxd.results import comparison  # slow to import

    with open_dataset(db, None, board, None, scope) as dataset:
        sides = named_models(dataset.db, [a]), named_models(dataset.db, [b])
        present = analysis.models_with_cruxes(dataset.db, dataset.board)
        if absent := [name for side in sides for name in side if name not in present]:
            raise UserError(
                f"{absent[0]} has no crux on the {dataset.board} board; "
                "boards do not compare, and --board names another"
            )
        found = comparison.compare(dataset.db, *sides, dataset.board)
        notes = [*[_TOO_FEW] * found.too_few, _ONE_LOOK, *scope_note(dataset.db, scope).notes]
        if as_json:
            print_json(dataset.about() | to_builtins(found) | {"notes": notes})
            return
        say_mode(meta.mode(dataset.db))
        print_caveats(dataset.caveats)
        print_prose(board_mark(dataset.board), "bold")
    print_table(_table(found))
    for note in notes:
        print_prose(note)


def _table(found: "Comparison") -> Table:
    a, b = (plain(", ".join(side)) for side in (found.a, found.b))
    shared = f"{counted(found.n, 'shared window')} of {counted(found.events, 'event')}"
    return Table(
        "comparison",
        f"{a} less {b}, on {shared}",
        [text("score"), number("gap"), interval("ci_low", "ci_high", "95% CI"), p_value()],
        [{"score": "bits", **asdict(found.bits)}, {"score": "share", **asdict(found.share)}],
        "Flagged cruxes count 0. The test is two-sided, and clustered by event. The share is of "
        "each window's oracle, so it weighs quiet and lively windows alike.",
    )
