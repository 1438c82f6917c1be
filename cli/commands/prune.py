"""`cruxd prune`: delete old articles that nothing rests on."""

from pathlib import Path

import click

from cruxd.cli.options import database_options
from cruxd.daemon.runtime.inbox import submit
from cruxd.daemon.services.prune import BATCH, Prune, Pruned, cut_off, prune_batch
from cruxd.results.output.terminal import say, say_mode
from cruxd.results.output.wording import counted
from cruxd.state import meta
from cruxd.state.files import open_for_reading
from cruxd.state.records.times import format_day
from cruxd.state.retention import unused


@click.command()
@database_options
@click.option(
    "--keep-days",
    type=click.IntRange(1, 36_500),
    metavar="N",
    required=True,
    help="Keep all articles of the last N days.",
)
@click.option("--apply", is_flag=True, help="Delete them. Without this they are only counted.")
def prune(path: Path, keep_days: int, apply: bool) -> None:
    """Delete old articles, to save space.

    It keeps the articles of verdicts and briefs, and all that an undecided window could need.
    Cruxes of a pruned period can be resolved again only with an outside search.
    """
    with open_for_reading(path) as database:
        say_mode(meta.mode(database))
        before = cut_off(database, keep_days, meta.now(database))
        count = len(unused(database, before))
    which = f"first seen before {format_day(before)} that nothing rests on"
    if not count:
        say(f"There is no article {which}.")
    elif apply:
        say(f"Deleted {counted(_delete(path, keep_days), 'article')} {which}.")
    else:
        say(f"Would delete {counted(count, 'article')} {which}. Back up, then add --apply.")


def _delete(path: Path, keep_days: int) -> int:
    total = last_id = 0
    while True:
        request = Prune(keep_days=keep_days, after_id=last_id)
        batch = submit(path, request, Pruned, prune_batch)
        total, last_id = total + batch.count, batch.last_id
        if batch.count < BATCH:
            return total
