"""An official site on loopback: tables, files and robots.txt, with faults to order."""

import asyncio
import zlib
from collections.abc import Iterable, Sequence
from html import escape

from aiohttp import web

from cruxd.sandbox.publisher import Canned


class Website:
    """Serves every path of its server, so it is listed after any other part."""

    def __init__(self) -> None:
        self.pages: dict[str, Canned] = {}  # by path
        self.stalled: set[str] = set()  # these never answer
        self.cut_short: set[str] = set()  # these promise more bytes than they send
        self.answered: list[tuple[str, int]] = []  # each path and status, in order

    def put(self, path: str, body: str | bytes, content_type: str = "text/html") -> None:
        content = body.encode() if isinstance(body, str) else body
        headers = {"Content-Type": content_type, "ETag": f'"{zlib.crc32(content)}"'}
        self.pages[path] = Canned(content, headers=headers)

    def routes(self) -> Iterable[web.RouteDef]:
        return [web.get("/{path:.*}", self._answer)]

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        if request.path in self.stalled:
            await asyncio.Event().wait()  # the client's leaving cancels this
        page = self.pages.get(request.path, Canned(status=404))
        if request.headers.get("If-None-Match", "") == page.headers.get("ETag"):
            page = Canned(status=304)
        self.answered.append((request.path, page.status))
        if request.path not in self.cut_short:
            return web.Response(body=page.body, status=page.status, headers=page.headers)
        reply = web.StreamResponse(headers=page.headers)
        reply.content_length = len(page.body) + 100
        reply.force_close()
        await reply.prepare(request)
        await reply.write(page.body)
        return reply


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def row(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    return f"<table>{row('th', headings)}{''.join(row('td', cells) for cells in rows)}</table>"
