"""`cruxd check`: is the file sound, and do its scores follow from its facts?"""

from pathlib import Path

import click

from cruxd.cli.options import database_path, db_option
from cruxd.results.integrity import problems
from cruxd.results.output.terminal import plain, say, say_mode
from cruxd.results.output.wording import counted
from cruxd.state import meta, windows
from cruxd.state.files import open_for_reading


@click.command()
@db_option
def check(db: Path | None) -> None:
    """Check the database, and recompute its scores.

    It changes nothing, and the daemon may be running. The exit status is 1 if there are problems.
    """
    with open_for_reading(database_path(db)) as database:
        say_mode(meta.mode(database))
        if found := problems(database):
            for problem in found:
                say(plain(problem))
            say(
                f"{counted(len(found), 'problem')}. `cruxd repair` rebuilds indexes and scores, "
                "and `cruxd restore` puts a backup back."
            )
            raise SystemExit(1)
        counts = windows.counts(database)
    final = counts.pop("final", 0)
    say(f"No problems. Every score of {counted(final, 'final window')} follows from the facts.")
    if others := sum(counts.values()):
        say(f"So do those of {counted(others, 'other window')}, as far as their prices are firm.")
