"""`cruxd restore` and `cruxd repair`: a sound database from a damaged one."""

from pathlib import Path

import click

from cruxd.cli.options import FILE, database_options
from cruxd.results import recovery
from cruxd.results.output.terminal import say
from cruxd.results.output.wording import counted
from cruxd.state.files import require_file
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import format_time


@click.command()
@click.argument("backup", type=FILE)
@database_options
@click.option("--damaged", type=FILE, help="Salvage this file, if the damaged one has been moved.")
def restore(backup: Path, path: Path, damaged: Path | None) -> None:
    """Restore a backup, and salvage what came after it.

    Stop the daemon first. The damaged file is kept under another name.
    """
    if backup.resolve() == path.resolve():
        raise UserError(f"{backup} is the database itself; name a copy that `cruxd backup` made")
    if damaged:
        require_file(damaged)
    kept = recovery.kept_as(path)
    done = recovery.restore(backup, path, damaged or path, kept)
    say(f"Restored {path} from the backup of {format_time(done.backup_at)}.")
    if done.damaged_tables is None:
        say("Nothing newer could be salvaged, so windows that opened since then are lost.")
    else:
        gained = ", ".join(counted(n, name[:-1]) for name, n in done.salvaged.items())
        say(f"Salvaged since then: {gained}.")
    if done.damaged_tables:
        say(f"These tables could not be read whole: {', '.join(done.damaged_tables)}.")
    if done.hole:
        say(
            f"News from {format_time(done.hole[0])} to {format_time(done.hole[1])} is recorded as "
            "a hole. Verdicts that it could change wait for an outside search, and without one "
            "their windows will be void."
        )
    if done.rechained_from:
        say(
            f"The ledger was chained again from entry {done.rechained_from}, so a head that was "
            "published after that entry is only in the damaged file."
        )
    if kept.exists():
        say(f"The damaged file is kept as {kept}.")


@click.command()
@database_options
def repair(path: Path) -> None:
    """Rebuild the indexes and scores from the stored facts.

    Stop the daemon first. It changes no fact, and keeps the old file under another name.
    """
    require_file(path)
    recovery.repair(path, kept := recovery.kept_as(path))
    say(f"Rebuilt the indexes and scores of {path}. The old file is kept as {kept}.")
