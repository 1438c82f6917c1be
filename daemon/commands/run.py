"""`cruxd run`: the live daemon."""

import asyncio
import signal
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import click
import structlog

from cruxd.daemon.clock import system_time
from cruxd.daemon.commands.options import config_option
from cruxd.daemon.config.load import find_config, load_config
from cruxd.daemon.config.secrets import require_secret
from cruxd.daemon.config.settings import Config
from cruxd.daemon.live import live_daemon
from cruxd.daemon.roster import Roster
from cruxd.state.database import Database
from cruxd.state.files import open_for_writing

log = structlog.get_logger()


@click.command()
@config_option
def run(config: Path | None) -> None:
    """Run the daemon until it is stopped."""
    settings = load_config(find_config(config))
    roster = Roster(settings)
    if settings.asknews:
        require_secret(settings.asknews.api_key_env, "[asknews]")
    with open_for_writing(settings.database_path, "live") as db:
        asyncio.run(_run(db, settings, roster))
    log.info("daemon_stopped")


async def _run(db: Database, config: Config, roster: Roster) -> None:
    async with live_daemon(db, config, roster, system_time) as daemon:
        running = asyncio.create_task(daemon.service.run())
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, running.cancel)
        log.info("daemon_started", version=version("cruxd"), database=str(db.path))
        with suppress(asyncio.CancelledError):
            await running
