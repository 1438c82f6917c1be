"""The site's routes. They share an application with others, so they use no middleware."""

import asyncio
import ipaddress
import re
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeAlias

import structlog
from aiohttp import web

from cruxd.state.database import DamagedDatabase, Database
from cruxd.state.records.errors import UserError
from cruxd.web.events import Events
from cruxd.web.page import Address, PageError, SitePage
from cruxd.web.pages import PAGES
from cruxd.web.reader import Reader
from cruxd.web.renderer import POLICY, Document, Renderer, assets
from cruxd.web.summaries import Pending

log = structlog.get_logger()

Handler: TypeAlias = Callable[[web.Request], Awaitable[web.StreamResponse]]

_SHARE_BESIDE_DAEMON = 0.2
_PREPARE_SECONDS = 0.25
_SUMMARISE_SECONDS = 10
_HEADERS = {
    "Content-Security-Policy": f"{POLICY}; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def add_site(app: web.Application, database: Path, *, alone: bool = False) -> None:
    """Add the site's routes. If `alone`, with no daemon, pages may take all of the time."""
    site = _Site(database, 1.0 if alone else _SHARE_BESIDE_DAEMON)
    routes: dict[str, Handler] = {"/api/events": site.events}
    for page in PAGES:
        routes[f"/{page.path}"] = partial(site.page, page, False)
        if page.api:
            routes[f"/api/{page.api}"] = partial(site.page, page, True)
    routes["/{path:.*}"] = site.asset
    for path, handler in routes.items():
        app.router.add_get(path, partial(site.answer, handler), allow_head=path != "/api/events")
    if alone:  # a daemon's start must not wait for it
        app.on_startup.append(site.prepare)
    app.cleanup_ctx.append(site.preparing)
    app.on_shutdown.append(site.end_streams)
    app.on_cleanup.append(site.close)


class _Site:
    def __init__(self, database: Path, share: float) -> None:
        self._renderer = Renderer()
        self._assets = assets()
        self._reader = Reader(database, share)
        self._slow = Reader(database, share)  # for what may not lag, so that no other page waits
        self._loading: dict[SitePage, asyncio.Task[None]] = {}
        self._summariser = Reader(database, share / 4)
        self._watcher = Reader(database)  # its own, so that no page delays an event
        self._events = Events(self._watcher)

    async def answer(self, handler: Handler, request: web.Request) -> web.StreamResponse:
        try:
            _check_host(request)
            return await handler(request)
        except PageError as error:
            refusal = error
        except (DamagedDatabase, UserError) as error:
            log.warning("site_failed", error=str(error))
            refusal = PageError(503, "The database cannot be read just now. The log says why.")
        except Exception as error:
            log.exception("site_failed", path=request.path, error=repr(error))
            refusal = PageError(500, "This page could not be made. The log says why.")
        document = self._renderer.refusal(refusal, request.rel_url.raw_path)
        return _response(request, document, refusal.status)

    async def page(self, page: SitePage, as_json: bool, request: web.Request) -> web.Response:
        address = _address(page, request, as_json)
        renderer = self._renderer
        with suppress(Pending):
            document = await self._reader.run(
                lambda db: renderer.cached(db, page, address, as_json)
            )
            return _response(request, document)
        load = partial(renderer.load, page=page, address=address)
        if as_json:  # a script would take old figures for new
            return _response(request, await self._slow.run(lambda db: renderer.json(load(db))))
        document = await self._reader.run(lambda _: renderer.meanwhile(page, address))
        # So that the page moves on even if results change faster than they can be summarised.
        if page not in self._loading or self._loading[page].done():
            self._loading[page] = asyncio.create_task(_attempt(self._slow, load))
        return _response(request, document, 202)

    async def asset(self, request: web.Request) -> web.Response:
        path = request.match_info["path"]
        if path in self._assets:
            return _response(request, self._assets[path])
        url = request.rel_url
        if path.endswith("/") and (bare := url.raw_path.rstrip("/")):
            up = "../" * (len(url.raw_path) - len(bare))  # relative, as every link is
            query = url.raw_query_string and f"?{url.raw_query_string}"
            location = up + bare.rpartition("/")[2] + query
            return web.Response(status=308, headers={**_HEADERS, "Location": location})
        raise PageError(404, "There is nothing at this address.")

    async def events(self, request: web.Request) -> web.StreamResponse:
        # The last header stops nginx from holding events back.
        headers = {**_HEADERS, "Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
        response = web.StreamResponse(headers=headers)
        await self._events.stream(request, response)
        return response

    async def prepare(self, _: web.Application) -> None:
        await _attempt(self._slow, self._renderer.prepare)
        await _attempt(self._summariser, self._renderer.summarise)

    async def preparing(self, _: web.Application) -> AsyncIterator[None]:
        async def repeat(reader: Reader, work: Callable[[Database], None], seconds: float) -> None:
            while True:
                await _attempt(reader, work)
                await asyncio.sleep(seconds)

        async def summarise() -> None:
            await _attempt(self._slow, self._renderer.prepare)  # the front page comes first
            await repeat(self._summariser, self._renderer.summarise, _SUMMARISE_SECONDS)

        loops = repeat(self._slow, self._renderer.prepare, _PREPARE_SECONDS), summarise()
        tasks = [asyncio.create_task(loop, name="site_preparing") for loop in loops]
        yield
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)

    async def end_streams(self, _: web.Application) -> None:
        await self._events.aclose()

    async def close(self, _: web.Application) -> None:
        for reader in (self._reader, self._slow, self._summariser, self._watcher):
            await reader.aclose()
        await asyncio.gather(*self._loading.values())


async def _attempt(reader: Reader, work: Callable[[Database], object]) -> None:
    with suppress(Exception):  # a request meets the same fault, and logs it
        await reader.run(work)


def _address(page: SitePage, request: web.Request, as_json: bool) -> Address:
    """A page ignores unknown parameters, which links collect. The API takes them for mistakes."""
    query = {name: text for name, text in request.query.items() if name in page.parameters}
    for name in request.query:
        if name in query and len(request.query.getall(name)) > 1:
            raise PageError(400, f"Give {name} only once.")
        if name not in query and as_json:
            known = ", ".join(page.parameters) or "none"
            raise PageError(
                400, f"There is no parameter {name[:40]!r}. This address takes {known}."
            )
    number = request.match_info.get("id", "0")
    if not re.fullmatch("[0-9]{1,15}", number):
        raise PageError(404, "There is nothing at this address: an id is a whole number.")
    return Address(int(number), {name: text for name, text in query.items() if text})


def _check_host(request: web.Request) -> None:
    """Refuse other host names, since a page elsewhere can point its own at 127.0.0.1."""
    local = request.get_extra_info("sockname")
    if not isinstance(local, tuple) or not ipaddress.ip_address(local[0]).is_loopback:
        return
    name = re.sub(r":\d*$", "", request.headers.get("Host", "localhost")).strip("[]").lower()
    if name in ("localhost", socket.gethostname().lower()) or name.endswith(".localhost"):
        return
    try:
        ipaddress.ip_address(name)
    except ValueError:
        raise PageError(
            403,
            "On loopback this site answers only to localhost or an IP address. "
            "A proxy in front of it must send one of those as the Host header.",
        ) from None


def _response(request: web.Request, document: Document, status: int = 200) -> web.Response:
    headers = {**_HEADERS, "Content-Type": document.content_type}
    if status == 200:
        headers["ETag"] = f'"{document.tag}"'
        if any(tag.value == document.tag for tag in request.if_none_match or ()):
            return web.Response(status=304, headers=headers)
    return web.Response(status=status, body=document.body, headers=headers)
