"""`cruxd serve`: the site on any database, with or without a daemon writing to it."""

import asyncio
from pathlib import Path

import click

from cruxd.cli.options import database_path, db_option, listen_option
from cruxd.results.output.terminal import say, say_mode
from cruxd.state import meta
from cruxd.state.files import is_in_older_format, open_for_reading


@click.command()
@db_option
@listen_option
def serve(db: Path | None, listen: str | None) -> None:
    """Serve a database's site, without the daemon."""
    path = database_path(db)
    with open_for_reading(path) as database:
        say_mode(meta.mode(database))
    if is_in_older_format(path):
        say("This file is in an older format, so the site shows a copy, and no later changes.")
    asyncio.run(_serve(path, listen))


async def _serve(path: Path, listen: str | None) -> None:
    from cruxd.web.server import serving, stop_request  # slow to import

    stop = stop_request()
    async with serving(path, listen) as url:
        say(f"Serving {url} until Ctrl-C.")
        await stop.wait()
