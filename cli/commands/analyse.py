"""`cruxd analyse`: one of the report's analyses."""

import sys
from typing import Any

import click

from cruxd.cli import options
from cruxd.cli.analyses import open_dataset, print_analysis
from cruxd.results.analysis.catalogue import ANALYSES, run
from cruxd.results.caveats import labels
from cruxd.results.output import table_formats
from cruxd.results.output.tables import Section
from cruxd.results.output.terminal import plain, print_json
from cruxd.state import meta
from cruxd.state.records.errors import UserError


@click.command(epilog=f"NAME is one of: {', '.join(ANALYSES)}.")
@click.argument("name", metavar="NAME", type=click.Choice(list(ANALYSES)))
@options.db_option
@options.config_option
@options.board_option
@options.capability_option
@click.option(
    "--live", type=options.FILE, help="Compare a back-test with this live run, for contamination."
)
@options.scope_options
@options.models_option
@options.json_option
@options.csv_option
@click.option("--table", metavar="NAME", help="Print this table for --csv, and not the first.")
def analyse(name: str, as_json: bool, as_csv: bool, table: str | None, **chosen: Any) -> None:
    """Print one analysis of the final windows."""
    options.refuse_both(as_json, as_csv)
    if table and not as_csv:
        raise UserError("--table chooses what --csv prints; give --csv too")
    if name == "capability" and not chosen["capability"]:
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
    with open_dataset(**chosen) as dataset:
        if as_csv:
            _print_csv(
                run(name, dataset),
                table,
                meta.mode(dataset.db),
                dataset.board,
                labels(dataset.caveats),
            )
        else:
            print_analysis(name, dataset, as_json)


def _print_csv(
    section: Section, name: str | None, mode: str, board: str, caveats: str = ""
) -> None:
    tables = {table.name: table for table in section.tables}
    if not tables:
        why = section.text[-1] if section.text else "This analysis has no table."
        print(plain(why), file=sys.stderr)
        return
    if name and name not in tables:
        raise UserError(f"this analysis has no table {name}; choose from {', '.join(tables)}")
    table = tables[name] if name else section.tables[0]
    sys.stdout.write(table_formats.table_as_csv(table, mode, board, caveats))
