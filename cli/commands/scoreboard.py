"""`cruxd scoreboard`: the paper's Table 1 with its statistics, or the provisional scores."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cruxd.cli import options
from cruxd.cli.analyses import open_dataset
from cruxd.cli.board_text import print_board
from cruxd.results.caveats import labels
from cruxd.results.output import table_formats
from cruxd.results.output.table_formats import print_prose
from cruxd.results.output.terminal import print_json, say
from cruxd.results.snapshot import Scope, scope_note
from cruxd.state import scores
from cruxd.state.records.benchmark import Board

if TYPE_CHECKING:
    from cruxd.results.analysis.dataset import Dataset

# A program may read the CSV by position, so newer columns follow these.
_RELEASED = (
    *("model", "n", "open", "voi_so_far", "voi_kl", "ci_low", "ci_high", "p_value", "random_kl"),
    *("oracle_kl", "resolved", "missed", "voi_kl_audited", "no_coverage", "events"),
    *("clustered_low", "clustered_high", "timing", "timing_e_value", "timing_more_windows"),
    *("group", "rank_best", "rank_worst", "tied_with", "adjusted_kl", "deadline_kl"),
    *("best_five_share", "mode", "board", "void_market_closed", "void_price_gap"),
    "void_resolver_outage",
)


@click.command()
@options.db_option
@click.option(
    "--live", is_flag=True, help="Show provisional scores, over all windows that are not void."
)
@click.option(
    "--details", is_flag=True, help="Show the paper's Table 1, and every other statistic."
)
@options.board_option
@options.scope_options
@options.models_option
@options.json_option
@options.csv_option
def scoreboard(
    db: Path | None,
    live: bool,
    details: bool,
    board: Board | None,
    scope: Scope,
    as_json: bool,
    as_csv: bool,
) -> None:
    """Rank the models over final windows.

    Without --board, any other board that is in use is printed after the paper's.
    """
    options.refuse_both(as_json, as_csv)
    with open_dataset(db, None, board, None, scope) as dataset:
        if as_json or as_csv:
            _print_data(dataset, live, as_json)
            return
        print_board(dataset.db, live=live, board=board, details=details)
        for note in scope_note(dataset.db, scope).notes:
            print_prose(note, "dim")
        if (head := dataset.about()["ledger_head"]) and not live:
            say(f"Ledger head: {head}", "dim")


def _print_data(dataset: "Dataset", live: bool, as_json: bool) -> None:
    from cruxd.results.board import ModelRow

    data = dataset.scoreboard(provisional=live)
    if as_json:
        print_json(data)
        return
    rows = data["models"]
    fields = scores.LIVE_COLUMNS.split(", ") if live else list(ModelRow.__struct_fields__)
    about = {"mode": data["mode"], "board": data["board"], "caveats": labels(data["caveats"])}
    about |= {f"void_{reason}": count for reason, count in data["void"].items()}
    fields += about
    ordered = list(dict.fromkeys([*(name for name in _RELEASED if name in fields), *fields]))
    sys.stdout.write(table_formats.as_csv([row | about for row in rows], ordered))
