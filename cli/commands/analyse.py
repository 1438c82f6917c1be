"""`cruxd analyse`: one of the report's analyses."""

import sys
from pathlib import Path

import click

from cruxd.cli.analyses import open_study, print_analysis
from cruxd.cli.options import (
    board_option,
    capability_option,
    config_option,
    csv_option,
    db_option,
    json_option,
    refuse_both,
)
from cruxd.cli.scope_options import scope_options
from cruxd.results.analysis.catalogue import ANALYSES, run
from cruxd.results.output import table_formats
from cruxd.results.output.tables import Section
from cruxd.results.output.terminal import plain, print_json
from cruxd.results.snapshot import Scope
from cruxd.state import meta
from cruxd.state.records.benchmark import Board
from cruxd.state.records.errors import UserError


@click.command(epilog=f"NAME is one of: {', '.join(ANALYSES)}.")
@click.argument("name", metavar="NAME", type=click.Choice(list(ANALYSES)))
@db_option
@config_option
@board_option
@capability_option
@scope_options
@json_option
@csv_option
@click.option("--table", metavar="NAME", help="The table for --csv. By default the first.")
def analyse(
    name: str,
    db: Path | None,
    config: Path | None,
    board: Board | None,
    capability: Path | None,
    scope: Scope,
    as_json: bool,
    as_csv: bool,
    table: str | None,
) -> None:
    """Print one analysis of the final windows."""
    refuse_both(as_json, as_csv)
    if table and not as_csv:
        raise UserError("--table chooses what --csv prints; give --csv too")
    if name == "capability" and not capability:
        raise UserError("this analysis needs scores; give --capability a CSV of model and score")
    if name == "monte-carlo":  # needs no database
        from cruxd.results.analysis import estimators

        section, about = estimators.section(), {"mode": "simulation"}
        if as_json:
            print_json(about | table_formats.as_data(section))
        elif as_csv:
            _print_csv(section, table, "simulation", "closed")
        else:
            table_formats.print_section(section)
        return
    with open_study(db, config, board, capability, scope) as study:
        if as_csv:
            _print_csv(run(name, study), table, meta.mode(study.db), study.board)
        else:
            print_analysis(name, study, as_json)


def _print_csv(section: Section, name: str | None, mode: str, board: str) -> None:
    tables = {table.name: table for table in section.tables}
    if not tables:
        why = section.text[-1] if section.text else "This analysis has no table."
        print(plain(why), file=sys.stderr)
        return
    if name and name not in tables:
        raise UserError(f"this analysis has no table {name}; choose from {', '.join(tables)}")
    table = tables[name] if name else section.tables[0]
    sys.stdout.write(table_formats.table_as_csv(table, mode, board))
