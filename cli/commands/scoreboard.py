"""`cruxd scoreboard`: the paper's Table 1 with its statistics, or the provisional scores."""

import json
import sys
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click
from msgspec.structs import asdict

from cruxd.cli.commands.analyse import board_option, csv_option, open_study, refuse_both
from cruxd.cli.options import db_option, json_option
from cruxd.cli.scope_options import citing_options
from cruxd.results.output.table_formats import as_csv as csv_text
from cruxd.results.output.table_formats import print_prose, print_table
from cruxd.results.output.terminal import figure, say, say_mode, say_table
from cruxd.results.snapshot import Scope, cited
from cruxd.state import analysis, meta, scores
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Board, VoidReason

if TYPE_CHECKING:
    from cruxd.results.analysis.study import Study

_LIVE_COLUMNS = ("model", "n", "open", "voi_so_far")


@click.command()
@db_option
@click.option("--live", is_flag=True, help="Provisional scores, over all windows not void.")
@board_option
@citing_options
@json_option
@csv_option
def scoreboard(
    db: Path | None, live: bool, board: Board | None, scope: Scope, as_json: bool, as_csv: bool
) -> None:
    """Rank the models over final windows.

    Without --board, any other board that is in use is printed after the paper's.
    """
    refuse_both(as_json, as_csv)
    with open_study(db, None, board, None, scope) as study:
        if as_json or as_csv:
            _print_data(study, live, as_json)
            return
        print_board(study.db, live=live, board=board)
        for note in cited(study.db, scope).notes:
            print_prose(note, "dim")
        if (head := study.about()["ledger_head"]) and not live:
            say(f"Ledger head: {head}", "dim")


def print_board(db: Database, *, live: bool = False, board: Board | None = None) -> None:
    """One board, or else the paper's and then each other that is in use."""
    say_mode(meta.mode(db))
    boards: list[Board] = [board] if board else ["closed", *analysis.boards_in_use(db)]
    for place, each in enumerate(dict.fromkeys(boards)):
        if place:
            say()
        if each != "closed":
            say(f"The {each} board, whose scores compare with no other's", "bold underline")
        _print_one(db, each, live)


def _print_one(db: Database, board: Board, live: bool) -> None:
    counts = analysis.window_counts(db, board)
    if live:
        _print_provisional(db, board)
    elif scores.standings(db, board):
        _print_ranked(db, board)
    else:
        why = "no model has a crux in a final window" if counts["final"] else "no window is final"
        say(f"Nothing is ranked: {why}.")
        if scores.live_standings(db, board):
            _print_provisional(db, board)
    tally = ", ".join(f"{counts[status]:,} {status}" for status in ("final", "settling", "open"))
    voids = ", ".join(f"{counts[reason]:,} {reason}" for reason in get_args(VoidReason))
    say(f"Windows: {tally}, {counts['void']:,} void ({voids}).")


def _print_ranked(db: Database, board: Board) -> None:
    from cruxd.results.analysis import pairs  # slow to import
    from cruxd.results.analysis import scoreboard as standings
    from cruxd.results.board import analyse

    result = analyse(db, board)
    adjacent = [{above.model, below.model} for above, below in pairwise(result.models)]
    neighbours = [pair for pair in result.pairs if {pair.leader, pair.trailer} in adjacent]
    for table in (
        standings.paper_table(result),
        standings.daily_table(result),
        pairs.table(neighbours, "Neighbours head to head (`cruxd analyse pairs` has every pair)"),
    ):
        if table.rows:
            print_table(table)
            say()
    for caution in standings.cautions(result):
        print_prose(caution)


def _print_provisional(db: Database, board: Board) -> None:
    say("Provisional, not a ranking: open cruxes count 0", "bold")
    rows = scores.live_standings(db, board)
    say_table(
        ("model", "n", "open", "VOI so far"),
        ((row["model"], row["n"], row["open"], figure(row["voi_so_far"])) for row in rows),
    )


def _print_data(study: "Study", live: bool, as_json: bool) -> None:
    from cruxd.results.board import ModelRow

    counts, about = analysis.window_counts(study.db, study.board), study.about()
    voids = {reason: counts[reason] for reason in get_args(VoidReason)}
    rows: list[dict[str, Any]] = (
        scores.live_standings(study.db, study.board)
        if live
        else [asdict(row) for row in study.analysis.models]
    )
    if as_json:
        board = about | {"provisional": live, "void": voids, "models": rows}
        if not live:
            board["pairs"] = [asdict(pair) for pair in study.analysis.pairs]
        print(json.dumps(board, indent=2))
        return
    shared = {"mode": about["mode"], "board": study.board} | {
        f"void_{reason}": count for reason, count in voids.items()
    }
    sys.stdout.write(
        csv_text(rows, _LIVE_COLUMNS if live else ModelRow.__struct_fields__, **shared)
    )
