"""The web server, for the site alone or for the daemon."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from aiohttp import web

from cruxd.state.records.errors import UserError
from cruxd.web.settings import WebSettings
from cruxd.web.site import add_site


def parse_listen(listen: str | None) -> tuple[str, int]:
    try:
        settings = WebSettings() if listen is None else WebSettings(listen=listen)
        if address := settings.address():
            return address
    except ValueError:
        pass
    raise UserError(f"--listen must be HOST:PORT, such as {WebSettings().listen}, not {listen!r}")


@asynccontextmanager
async def serving(database: Path, listen: str | None) -> AsyncIterator[str]:
    """Yield the site's address. Port 0 takes any that is free."""
    host, port = parse_listen(listen)
    app = web.Application()
    add_site(app, database, alone=True)
    async with listening(app, host, port, "choose another address with --listen") as address:
        yield address


@asynccontextmanager
async def listening(app: web.Application, host: str, port: int, cure: str) -> AsyncIterator[str]:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, handler_cancellation=True)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except (OSError, UnicodeError) as error:
            number = getattr(error, "errno", 0) or 0
            cause = os.strerror(number).lower() if number > 0 else "no such host"
            raise UserError(f"cannot listen on {host}:{port}: {cause}; {cure}") from None
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}/"
    finally:
        await runner.cleanup()


def stop_request() -> asyncio.Event:
    """Set by Ctrl-C or SIGTERM, which from now on do nothing else."""
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop
