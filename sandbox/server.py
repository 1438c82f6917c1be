"""Serves the sandbox's parts from one loopback port."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Protocol

from aiohttp import web


class Part(Protocol):
    def routes(self) -> Iterable[web.RouteDef]: ...


@asynccontextmanager
async def serve(*parts: Part, port: int = 0) -> AsyncIterator[str]:
    """Yield the base URL, such as `http://127.0.0.1:41234`."""
    app = web.Application(client_max_size=16 * 2**20)
    for part in parts:
        app.add_routes(part.routes())
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1, handler_cancellation=True)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port).start()
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
