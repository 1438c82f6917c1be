"""`cruxd scoreboard`: the paper's Table 1 with its statistics, or the provisional scores."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec.structs import asdict

from cruxd.cli import options
from cruxd.cli.analyses import open_study
from cruxd.cli.board_text import print_board, provisional_table
from cruxd.results.output import table_formats
from cruxd.results.output.table_formats import print_prose
from cruxd.results.output.terminal import print_json, say
from cruxd.results.snapshot import Scope, scope_note
from cruxd.state import meta, windows
from cruxd.state.records.benchmark import Board

if TYPE_CHECKING:
    from cruxd.results.analysis.study import Study


@click.command()
@options.db_option
@click.option("--live", is_flag=True, help="Provisional scores, over all windows not void.")
@options.board_option
@options.scope_options
@options.json_option
@options.csv_option
def scoreboard(
    db: Path | None, live: bool, board: Board | None, scope: Scope, as_json: bool, as_csv: bool
) -> None:
    """Rank the models over final windows.

    Without --board, any other board that is in use is printed after the paper's.
    """
    options.refuse_both(as_json, as_csv)
    with open_study(db, None, board, None, scope) as study:
        if as_json or as_csv:
            _print_data(study, live, as_json)
            return
        print_board(study.db, live=live, board=board)
        for note in scope_note(study.db, scope).notes:
            print_prose(note, "dim")
        if (head := study.about()["ledger_head"]) and not live:
            say(f"Ledger head: {head}", "dim")


def _print_data(study: "Study", live: bool, as_json: bool) -> None:
    from cruxd.results.board import ModelRow

    voids = windows.void_counts(study.db, study.board)
    if live:
        table = provisional_table(study.db, study.board)
        rows, fields = table.records(), table.fields
    else:
        rows, fields = list(map(asdict, study.analysis.models)), list(ModelRow.__struct_fields__)
    if as_json:
        pairs = {} if live else {"pairs": study.analysis.pairs}
        print_json(study.about() | {"provisional": live, "void": voids, "models": rows} | pairs)
        return
    tally = {f"void_{reason}": count for reason, count in voids.items()}
    mode = meta.mode(study.db)
    sys.stdout.write(table_formats.as_csv(rows, fields, mode=mode, board=study.board, **tally))
