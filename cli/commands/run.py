"""`cruxd run`: the live daemon."""

import asyncio
import gc
import os
import signal
from pathlib import Path

import click
import structlog

from cruxd.cli.options import config_option
from cruxd.daemon.config.load import find_config, load_config
from cruxd.daemon.config.secrets import require_secret
from cruxd.daemon.services.roster import Roster
from cruxd.state.files import open_for_writing

log = structlog.get_logger()


@click.command()
@config_option
def run(config: Path | None) -> None:
    """Run the daemon until it is stopped.

    SIGTERM or Ctrl-C stops it, and SIGHUP makes it read the configuration again.
    """
    from cruxd.daemon.ops.webhook import Webhook
    from cruxd.daemon.process import run_until_stopped  # slow to import, and --help is not

    path = find_config(config, installed=False)  # that one is for the service to run
    settings = load_config(path)
    roster = Roster(settings, has_workers=True)
    Webhook.of(settings)
    if settings.mqtt.url and settings.mqtt.user:
        require_secret(settings.mqtt.password_env, "[mqtt]")
    for table in settings.searches().values():
        table.key()
    if settings.nats:
        from cruxd.daemon.cluster.process import link_for

        link_for(settings, "daemon")  # a missing password shows before anything is written
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is something to reload
    gc.freeze()  # what is imported stays, so no collection need walk it
    # Not asyncio.run, which would wait without limit for every task and thread to end.
    loop = asyncio.new_event_loop()
    with open_for_writing(settings.database_path, "live") as db:
        loop.run_until_complete(run_until_stopped(db, settings, roster, path))
    log.info("daemon_stopped")
    # The file is closed. Python would wait for threads that cannot be interrupted, as in DNS.
    os._exit(0)
