"""Prints the boards, as `cruxd scoreboard` does and as a demo or a replay ends."""

from itertools import groupby, pairwise
from operator import itemgetter

from msgspec.structs import replace

from cruxd.results.caveats import caveats
from cruxd.results.output.columns import count, number, text
from cruxd.results.output.table_formats import print_caveats, print_prose, print_table
from cruxd.results.output.tables import Table
from cruxd.results.output.terminal import say, say_mode
from cruxd.results.output.wording import SETTLED, counted
from cruxd.state import analysis, meta, scores, windows
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Board


def print_board(
    db: Database, *, live: bool = False, board: Board | None = None, details: bool = False
) -> None:
    """Print one board, or else the paper's and then each other that is in use."""
    say_mode(meta.mode(db))
    boards: list[Board] = [board] if board else ["closed", *analysis.boards_in_use(db)]
    for place, each in enumerate(dict.fromkeys(boards)):
        if place:
            say()
        if each != "closed":
            say(f"The {each} board, whose scores compare with no other's", "bold underline")
        _print_one(db, each, live, details)


def _print_one(db: Database, board: Board, live: bool, details: bool) -> None:
    counts, ranked = analysis.window_counts(db, board), scores.standings(db, board)
    print_caveats(caveats(db, board, provisional=live or not ranked))
    if live:
        print_table(provisional_table(db, board))
    elif ranked:
        _print_ranked(db, board, details)
    else:
        why = "no model has a crux in a final window" if counts["final"] else "no window is final"
        say(f"Nothing is ranked: {why}.")
        if scores.live_standings(db, board):
            print_table(provisional_table(db, board))
    tally = ", ".join(f"{counts[status]:,} {status}" for status in ("final", "settling", "open"))
    voids = ", ".join(f"{n:,} {reason}" for reason, n in windows.void_counts(db, board).items())
    say(f"Windows: {tally}, {counts['void']:,} void ({voids}).")


def _print_ranked(db: Database, board: Board, details: bool) -> None:
    from cruxd.results.analysis import pairs, scoreboard  # slow to import
    from cruxd.results.board import analyse, in_rank_order
    from cruxd.results.headline import headline

    result = analyse(db, board)
    print_prose(headline(result), "bold")
    if (ordered := in_rank_order(result.models)) != result.models:
        result = replace(result, models=ordered)
        print_prose("The rows go by rank and then by audited score, where a flagged crux counts 0.")
    say()
    if not details:
        print_table(scoreboard.summary_table(result))
        return
    adjacent = [{above.model, below.model} for above, below in pairwise(result.models)]
    neighbours = [pair for pair in result.pairs if {pair.leader, pair.trailer} in adjacent]
    for table in (
        scoreboard.paper_table(result),
        scoreboard.daily_table(result),
        scoreboard.share_table(result),
        pairs.table(neighbours, "Neighbours head to head (`cruxd analyse pairs` has every pair)"),
    ):
        if table.rows:
            print_table(table)
            say()
    for caution in scoreboard.cautions(result):
        print_prose(caution)


def provisional_table(db: Database, board: Board) -> Table:
    caption = "Provisional, not a ranking: open cruxes count 0"
    columns = text("model"), count("n"), count("open"), number("voi_so_far", "VOI so far")
    settled = number("settled_share", "settled", ".0%")
    note = f"{SETTLED} Open cruxes are left out of it, so it starts high."
    return Table(
        "provisional", caption, [*columns, settled], scores.live_standings(db, board), note
    )


def print_briers(db: Database) -> None:
    """Print one line for each forecaster that has been scored."""
    from cruxd.results.analysis.forecast_figures import Results
    from cruxd.results.analysis.forecasts import MODE_NAMES  # slow to import

    scored = (row for row in Results(db).modes() if row["n"])
    for (name, n), rows in groupby(scored, itemgetter("forecaster", "n")):
        scores = (f"{MODE_NAMES[r['forecast_mode']].strip('()')} {r['brier']:.3f}" for r in rows)
        print_prose(
            f"Brier scores of {name} on {counted(n, 'resolved window')}: {', '.join(scores)}. "
            "`cruxd forecasts` has the rest."
        )
