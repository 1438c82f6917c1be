"""Server-sent events that name what has changed. One watcher serves every stream."""

import asyncio
from contextlib import suppress
from itertools import count

import msgspec
import structlog
from aiohttp import web

from cruxd.state.database import DamagedDatabase
from cruxd.state.records.errors import UserError
from cruxd.web.changes import Changes, Stamps
from cruxd.web.page import PageError
from cruxd.web.reader import Reader

log = structlog.get_logger()

MOST_STREAMS = 256  # each holds a file descriptor, and the daemon needs its own

_POLL_SECONDS = 1
_QUIET_POLLS = 15  # then write anyway, since proxies close a silent stream


class Events:
    """Tells browsers what changed. One that falls behind is told once of all that it missed."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._changes = Changes()
        self._stamps: Stamps = {}
        self._streams: dict[asyncio.Event, web.Request] = {}
        self._watcher: asyncio.Task[None] | None = None
        self._closed = False

    async def stream(self, request: web.Request, response: web.StreamResponse) -> None:
        if len(self._streams) >= MOST_STREAMS or self._closed:
            raise PageError(503, "Too many event streams are open. Try again later.")
        woken = asyncio.Event()
        self._streams[woken] = request
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch(), name="site_events")
        try:
            with suppress(ConnectionError):
                await response.prepare(request)
                await self._tell(response, woken)
        finally:
            del self._streams[woken]

    async def aclose(self) -> None:
        self._closed = True
        for woken, request in self._streams.items():
            woken.set()
            if request.transport:
                request.transport.abort()  # a reader that has stopped reading would hold us up
        if self._watcher:
            self._watcher.cancel()
            await asyncio.wait([self._watcher])

    async def _tell(self, response: web.StreamResponse, woken: asyncio.Event) -> None:
        told: Stamps = {}
        while not self._closed:
            woken.clear()
            topics = [t for t, stamp in self._stamps.items() if t not in told or told[t] != stamp]
            told = self._stamps
            event = b"event: change\ndata: %s\n\n" % msgspec.json.encode({"topics": topics})
            await response.write(event if topics else b":\n\n")
            await woken.wait()

    async def _watch(self) -> None:
        for poll in count(1):
            if not self._streams:
                return
            before = self._stamps
            try:
                self._stamps = await self._reader.run(self._changes.stamps)
            except (DamagedDatabase, UserError) as error:
                log.warning("site_failed", error=str(error))
            if self._stamps != before or poll % _QUIET_POLLS == 0:
                for woken in self._streams:
                    woken.set()
            await asyncio.sleep(_POLL_SECONDS)
