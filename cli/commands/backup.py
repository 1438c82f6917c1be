"""`cruxd backup`: a checked copy of the database, taken while the daemon runs."""

from pathlib import Path

import click

from cruxd.cli.options import PATH, database_options, out_option
from cruxd.results.output.terminal import say, say_mode
from cruxd.results.output.wording import counted
from cruxd.state import backups
from cruxd.state.records.clock import system_time
from cruxd.state.records.errors import UserError


@click.command()
@database_options
@out_option(PATH, "Write this new file, or a dated copy in this folder.")
@click.option(
    "--keep",
    type=click.IntRange(1),
    metavar="N",
    help="Then delete all but the folder's newest N dated copies.",
)
def backup(path: Path, out: Path, keep: int | None) -> None:
    """Copy the database, even while the daemon runs.

    `cruxd restore` puts a copy back.
    """
    if out.is_dir():
        out /= backups.dated_name(path, system_time())
    elif keep:
        raise UserError(f"--keep needs a folder, and {out} is not one; make it, or drop --keep")
    say_mode(backups.copy(path, out))
    say(f"Wrote {out} ({out.stat().st_size / 2**20:,.1f} MiB), and checked its integrity.")
    try:
        if keep and (deleted := backups.rotate(path, out, keep)):
            say(f"Deleted {counted(len(deleted), 'older copy', 'older copies')}.")
    except OSError as error:
        raise UserError(
            f"cannot delete {error.filename}: {error.strerror}; do it by hand"
        ) from None
