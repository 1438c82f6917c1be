"""`cruxd scoreboard`: the paper's Table 1, or the provisional scores."""

import json
import sys
from pathlib import Path
from typing import Any, get_args

import click
from msgspec.structs import asdict

from cruxd.daemon.commands.options import database_path, db_option, json_option
from cruxd.daemon.spreadsheet import write_csv
from cruxd.daemon.terminal import counted, figure, say, say_mode, say_table
from cruxd.state import meta, scores, windows
from cruxd.state.database import Database
from cruxd.state.files import open_for_reading
from cruxd.state.records.benchmark import VoidReason
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import format_time
from cruxd.state.scores import Standing

_LIVE_COLUMNS = ("model", "n", "open", "voi_so_far")


@click.command()
@db_option
@click.option("--live", is_flag=True, help="Provisional scores, over all windows not void.")
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
def scoreboard(db: Path | None, live: bool, as_json: bool, as_csv: bool) -> None:
    """Rank the models over final windows."""
    if as_json and as_csv:
        raise UserError("--json and --csv do not go together; give one")
    with open_for_reading(database_path(db)) as database, database.transaction():
        if as_json or as_csv:
            _print_data(database, live, as_json)
        else:
            print_board(database, live=live)


def print_board(db: Database, *, live: bool = False) -> None:
    say_mode(meta.mode(db))
    counts = windows.counts(db)
    if live:
        _print_provisional(db)
    elif standings := scores.standings(db):
        _print_ranked(standings)
    else:
        why = "no model has a crux in a final window" if "final" in counts else "no window is final"
        say(f"Nothing is ranked: {why}.")
        if scores.live_standings(db):
            _print_provisional(db)
    tally = ", ".join(
        f"{counts.get(status, 0):,} {status}" for status in ("final", "settling", "open")
    )
    voids = ", ".join(f"{count:,} {reason}" for reason, count in _voids(db).items())
    say(f"Windows: {tally}, {counts.get('void', 0):,} void ({voids}).")


def _print_ranked(standings: list[Standing]) -> None:
    say("Value of information in bits, over final windows", "bold")
    say_table(
        ("model", "n", "VOI", "95% CI", "p", "audited", "random", "oracle", "resolved", "missed"),
        (
            (
                row.model,
                row.n,
                figure(row.voi_kl),
                None if row.ci_low is None else f"{figure(row.ci_low)} to {figure(row.ci_high)}",
                "<0.001"
                if row.p_value is not None and row.p_value < 0.001
                else figure(row.p_value, 3),
                figure(row.voi_kl_audited),
                figure(row.random_kl),
                figure(row.oracle_kl),
                row.resolved,
                row.missed,
            )
            for row in standings
        ),
    )
    say("p: one-sided, against random timing. audited: flagged cruxes count 0.", "dim")
    for row in standings:
        if row.no_coverage:
            cruxes = counted(row.no_coverage, "crux", "cruxes")
            share = f"{row.no_coverage / row.n:.0%}"
            say(
                f"{row.model}: {cruxes} ({share}) scored 0 on subjects that our news never covered."
            )


def _print_provisional(db: Database) -> None:
    say("Provisional, not a ranking: open cruxes count 0", "bold")
    rows = scores.live_standings(db)
    say_table(
        ("model", "n", "open", "VOI so far"),
        ((row["model"], row["n"], row["open"], figure(row["voi_so_far"])) for row in rows),
    )


def _print_data(db: Database, live: bool, as_json: bool) -> None:
    rows: list[dict[str, Any]] = (
        scores.live_standings(db) if live else [asdict(row) for row in scores.standings(db)]
    )
    mode, voids = meta.mode(db), _voids(db)
    if as_json:
        about = {"mode": mode, "as_of": format_time(meta.clock(db)), "provisional": live}
        print(json.dumps({**about, "void": voids, "models": rows}, indent=2))
    else:
        columns = _LIVE_COLUMNS if live else Standing.__struct_fields__
        write_csv(
            sys.stdout,
            (*columns, "mode", *(f"void_{reason}" for reason in voids)),
            ((*row.values(), mode, *voids.values()) for row in rows),
        )


def _voids(db: Database) -> dict[str, int]:
    return dict.fromkeys(get_args(VoidReason), 0) | windows.void_counts(db)
