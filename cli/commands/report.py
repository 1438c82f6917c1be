"""`cruxd report`: every analysis, as one page and as the parts of a paper."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from cruxd.cli import options
from cruxd.cli.analyses import open_dataset
from cruxd.cli.review_answers import read_review
from cruxd.results.output.table_formats import print_caveats
from cruxd.results.output.terminal import say, say_mode
from cruxd.results.output.wording import counted
from cruxd.state import meta


@click.command()
@options.db_option
@options.out_option(options.FOLDER, "Write this folder, replacing any earlier report in it.")
@options.config_option
@options.board_option
@options.capability_option
@click.option("--review", type=options.FILE, help="The answers of `cruxd review`, for the methods.")
@options.scope_options
@options.models_option
def report(out: Path, review: Path | None, **chosen: Any) -> None:
    """Write every analysis, with figures and tables."""
    from cruxd.results.analysis.report import PAGE, build, write  # slow to import

    with open_dataset(**chosen) as dataset:
        if review:
            dataset = replace(dataset, review=read_review(review, dataset.db))
        made, mode, head = build(dataset), meta.mode(dataset.db), dataset.about()["ledger_head"]
        found = dataset.caveats
    write(made, out)
    say_mode(mode)
    print_caveats(found)
    tables, figures = (sum(name.endswith(kind) for name in made) for kind in (".csv", ".pdf"))
    say(f"Wrote {out / PAGE}, with {counted(tables, 'table')} and {counted(figures, 'figure')}.")
    if head:
        say(f"To have these figures again, cite --as-of {head}")
