"""The live daemon's life as a process: it starts, serves, reloads on SIGHUP and stops in time."""

import asyncio
import signal
import time
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from importlib.metadata import version
from pathlib import Path

import structlog
from aiohttp import web

from cruxd.daemon.app import live_daemon
from cruxd.daemon.config.settings import FEEDS_ONLY, Config
from cruxd.daemon.context import Context
from cruxd.daemon.ops import systemd
from cruxd.daemon.ops.monitor import Monitor
from cruxd.daemon.reload import reload
from cruxd.daemon.runtime.clock_guard import uptime
from cruxd.daemon.services.roster import Roster
from cruxd.state.database import Database, StorageError
from cruxd.state.files import SQLITE_VERSION
from cruxd.state.records.clock import system_time
from cruxd.web.server import listening
from cruxd.web.settings import WebSettings
from cruxd.web.site import add_site

log = structlog.get_logger()

STOP_SECONDS = 6  # of the ten that are promised; closing the file and exiting take the rest


async def run_until_stopped(
    db: Database, config: Config, roster: Roster, config_path: Path | None
) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    running = asyncio.create_task(_run(db, config, roster, config_path))
    running.add_done_callback(lambda _: stop.set())
    await stop.wait()
    systemd.notify(STOPPING=1)
    running.cancel()
    await asyncio.wait([running], timeout=STOP_SECONDS)
    if not running.done():
        log.warning("stop_forced", seconds=STOP_SECONDS)
    elif not running.cancelled():
        running.result()


async def _run(db: Database, config: Config, roster: Roster, config_path: Path | None) -> None:
    async with live_daemon(db, config, roster, system_time, stopwatch=uptime) as daemon:
        monitor = Monitor(daemon)
        async with _serving(monitor, db.path, config.web) as url, asyncio.TaskGroup() as tasks:
            loop = asyncio.get_running_loop()
            loop.add_signal_handler(signal.SIGHUP, _reload, daemon.ctx, config_path)
            log.info(
                "daemon_started",
                version=version("cruxd"),
                sqlite=SQLITE_VERSION,
                database=str(db.path),
                web=url,
            )
            if not daemon.ctx.search_services:
                log.warning("feeds_only", reason=FEEDS_ONLY)
            systemd.notify(READY=1)
            tasks.create_task(monitor.run())
            try:
                await daemon.service.run()
            finally:
                loop.add_signal_handler(signal.SIGHUP, lambda: None)
                with suppress(StorageError):
                    daemon.polymarket.flush()


def _reload(ctx: Context, config_path: Path | None) -> None:
    systemd.notify(RELOADING=1, MONOTONIC_USEC=time.monotonic_ns() // 1000)
    try:
        reload(ctx, config_path)
    finally:
        systemd.notify(READY=1)


def _serving(
    monitor: Monitor, database: Path, settings: WebSettings
) -> AbstractAsyncContextManager[str | None]:
    if not (address := settings.address()):
        return nullcontext()
    app = web.Application()
    app.add_routes(monitor.routes())
    add_site(app, database)
    return listening(app, *address, 'give listen under [web] another address, or "" for none')
