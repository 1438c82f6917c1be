"""`cruxd report`: every analysis, as one page and as the parts of a paper."""

from pathlib import Path

import click

from cruxd.cli.analyses import open_study
from cruxd.cli.options import board_option, capability_option, config_option, db_option
from cruxd.cli.scope_options import scope_options
from cruxd.results.output.terminal import say, say_mode
from cruxd.results.output.wording import counted
from cruxd.results.snapshot import Scope
from cruxd.state import meta
from cruxd.state.records.benchmark import Board


@click.command()
@db_option
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="The folder to write. An earlier report in it is replaced.",
)
@config_option
@board_option
@capability_option
@scope_options
def report(
    db: Path | None,
    out: Path,
    config: Path | None,
    board: Board | None,
    capability: Path | None,
    scope: Scope,
) -> None:
    """Write every analysis, with figures and tables."""
    from cruxd.results.analysis.report import PAGE, build, write  # slow to import

    with open_study(db, config, board, capability, scope) as study:
        made, mode, head = build(study), meta.mode(study.db), study.about()["ledger_head"]
    write(made, out)
    say_mode(mode)
    tables, figures = (sum(name.endswith(kind) for name in made) for kind in (".csv", ".pdf"))
    say(f"Wrote {out / PAGE}, with {counted(tables, 'table')} and {counted(figures, 'figure')}.")
    if head:
        say(f"To have these figures again, cite --as-of {head}")
