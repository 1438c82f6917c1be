"""`cruxd publish`: the site as static files."""

from pathlib import Path

import click

from cruxd.cli.options import FOLDER, database_path, db_option, out_option
from cruxd.results.output.terminal import say, say_mode
from cruxd.results.output.wording import counted
from cruxd.state import meta
from cruxd.state.files import open_for_reading


@click.command()
@db_option
@out_option(FOLDER, "Write this folder, or bring it up to date.")
def publish(db: Path | None, out: Path) -> None:
    """Write the site as files for any web host."""
    from cruxd.web import static_site  # slow to import

    with open_for_reading(database_path(db)) as database:
        files = static_site.publish(database, out)
        say_mode(meta.mode(database))
    say(f"Wrote {counted(files, 'file')}. The front page is {out / 'index.html'}")
