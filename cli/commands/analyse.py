"""`cruxd analyse`: one of the report's analyses."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from cruxd.cli.options import FILE, config_option, database_path, db_option, json_option
from cruxd.cli.scope_options import citing_options
from cruxd.results.analysis.catalogue import ANALYSES, run
from cruxd.results.output import table_formats
from cruxd.results.output.tables import Section
from cruxd.results.output.terminal import plain, say_mode
from cruxd.results.snapshot import Scope, cited, open_cited
from cruxd.state import meta
from cruxd.state.records.benchmark import Board
from cruxd.state.records.errors import UserError

if TYPE_CHECKING:
    from cruxd.results.analysis.study import Study

board_option = click.option(
    "--board", type=click.Choice(get_args(Board)), help="By default closed, the paper's."
)
capability_option = click.option(
    "--capability", type=FILE, help="A CSV file with the columns model and score."
)
csv_option = click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")


@click.command(epilog=f"NAME is one of: {', '.join(ANALYSES)}.")
@click.argument("name", metavar="NAME", type=click.Choice(list(ANALYSES)))
@db_option
@config_option
@board_option
@capability_option
@citing_options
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
    about: dict[str, Any]
    if name == "monte-carlo":  # needs no database
        from cruxd.results.analysis import estimators

        section, about, notes = estimators.section(), {"mode": "simulation"}, []
    else:
        with open_study(db, config, board, capability, scope) as study:
            section, about, notes = run(name, study), study.about(), cited(study.db, scope).notes
            if not (as_json or as_csv):
                say_mode(meta.mode(study.db))
                table_formats.print_prose(table_formats.board_mark(study.board), "bold")
    if as_json:
        print(json.dumps(about | table_formats.as_data(section), indent=2))
    elif as_csv:
        _print_csv(section, table, about["mode"], about.get("board", "closed"))
    else:
        table_formats.print_section(section)
        for note in notes:
            table_formats.print_prose(note, "dim")


def refuse_both(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise UserError("--json and --csv do not go together; give one")


@contextmanager
def open_study(
    db: Path | None, config: Path | None, board: Board | None, capability: Path | None, scope: Scope
) -> Iterator["Study"]:
    from cruxd.results.analysis.study import Study  # slow to import

    def embedding_model() -> str:
        from cruxd.daemon.config.load import find_config, load_config

        return load_config(find_config(config)).news.embedding_model

    with open_cited(database_path(db, config), scope) as database:
        study = Study(database, board or "closed", scope, embedding_model=embedding_model)
        if capability:
            from cruxd.results.analysis.capability import read_capability

            study = replace(study, capability=read_capability(capability, study.models))
        yield study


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
