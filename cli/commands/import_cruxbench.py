"""`cruxd import-cruxbench`: the authors' release as a tape, so that Table 1 can be recomputed."""

import json
import shlex
from pathlib import Path

import click

from cruxd.results.authors_table import authors_table
from cruxd.results.output.atomic_path import new_output
from cruxd.results.output.table_formats import as_csv, print_table
from cruxd.results.output.terminal import say, say_table
from cruxd.results.output.wording import counted
from cruxd.streams.tapes import writer
from cruxd.streams.tapes.cruxbench import CruxBenchRelease, Difference

_DIFFERENCES: dict[Difference, str] = {
    "early": "A time at or before the window's start: invalid here, and scored there",
    "late_no": "A No after the window's last day: moved to that day's last second",
    "late_yes": "A Yes after the window's last day: invalid here, and scored there",
    "untimed": "Resolvable, but with no time or answer: 0 in both, and resolved only there",
    "carried": "A window whose prices stop early: its last hours have scores only here",
}


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--out",
    metavar="TAPE",
    type=click.Path(path_type=Path),
    required=True,
    help="Write this new folder.",
)
@click.option(
    "--authors-rules",
    is_flag=True,
    help="Also print Table 1 by the authors' exact rules, and save it as table1.csv in the tape.",
)
def import_cruxbench(folder: Path, out: Path, authors_rules: bool) -> None:
    """Turn the CruxBench authors' release into a tape."""
    release = CruxBenchRelease(folder)
    with new_output(out, folder=True) as draft:
        tape = release.read()
        writer.write_markets(draft, tape.markets.values())
        writer.write_prices(draft, tape.readings)
        writer.write_windows(draft, tape.windows or ())
        writer.write_cruxes(draft, tape.cruxes)
        if tape.news:
            writer.write_news(draft, tape.news)
        if table := authors_rules and authors_table(tape, release.originals):
            (draft / "table1.csv").write_text(as_csv(table.records(), table.fields), "utf-8")
        found = {text: release.differences[name] for name, text in _DIFFERENCES.items()}
        manifest = {"source": "the CruxBench authors' release", "differences": found}
        (draft / "manifest.json").write_text(json.dumps(manifest, indent=2) + "\n")
    models = counted(len({crux.model for crux in tape.cruxes}), "model")
    cruxes = counted(len(tape.cruxes), "crux", "cruxes")
    given = (each.probability for window in tape.windows or () for each in window.forecasts)
    forecasts = counted(sum(each is not None for each in given), "forecast")
    say(f"Wrote {out}: {counted(len(tape.markets), 'market')}, {models}, {cruxes}, {forecasts}.")
    say_table(("Where the method differs from the authors'", "cases"), found.items())
    if table:
        print_table(table)
    say(f"Next: cruxd replay {shlex.quote(str(out))} --db cruxbench.db", "dim")
