"""The one way from a provider's library to the network: one request, bounded and recorded."""

import json
import re
import socket
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib.metadata import version
from types import SimpleNamespace
from typing import Any

import aiohttp
import httpx2

from cruxd.agents.llm.extra_body import merged
from cruxd.state.records.text import storable_json

MAX_REPLY_BYTES = 16 * 2**20  # counted after decompression

_CONNECT_SECONDS = 30
_KEEPALIVE_SECONDS = 60
# The libraries add headers from the environment and about this machine. Only these are sent.
_REQUEST_HEADERS = frozenset(
    {"accept", "content-type", "anthropic-version", "anthropic-beta", "x-server-timeout"}
)
_KEY_HEADERS = frozenset({"authorization", "x-api-key", "x-goog-api-key"})
_REPLY_HEADERS = ("content-type", "retry-after", "retry-after-ms")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")


@dataclass
class Attempt:
    """What crossed the wire for one request."""

    request: str = ""
    sent: bool = False  # so it may have been billed
    status: int | None = None
    headers: dict[str, str] = field(default_factory=dict)
    response: str | None = None  # set only once it has arrived whole
    fault: str | None = None  # why it did not
    on_sent: Callable[[], None] = lambda: None


# The libraries stand between the caller and the transport, and pass nothing of ours along.
current_attempt: ContextVar[Attempt] = ContextVar("current_attempt")


class Transport(httpx2.AsyncBaseTransport):
    """Sends with aiohttp, which is quicker and decompresses in bounded steps."""

    def __init__(self, api_key: str | None, extra_body: dict[str, Any]) -> None:
        self._extra_body = extra_body  # added here, since not every library can
        self._credentials = (api_key, f"Bearer {api_key}") if api_key else ()
        self._user_agent = f"cruxd/{version('cruxd')}"
        self._session: aiohttp.ClientSession | None = None

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        attempt = current_attempt.get()
        # A library that tries again gets the same outcome, without a second request.
        if attempt.status is None and attempt.fault is None:
            await self._send(request, attempt)
        if attempt.status is None or attempt.response is None:
            raise httpx2.TransportError(attempt.fault or "no reply")
        content = _without_lone_surrogates(attempt.response)
        return httpx2.Response(attempt.status, headers=attempt.headers, content=content)

    async def aclose(self) -> None:
        if self._session:
            await self._session.close()

    async def _send(self, request: httpx2.Request, attempt: Attempt) -> None:
        body = await request.aread()
        if self._extra_body:
            body = storable_json(merged(json.loads(body), self._extra_body)).encode()
        attempt.request = body.decode(errors="replace")
        headers = {
            name: value
            for name, value in request.headers.items()
            if name in _REQUEST_HEADERS or (name in _KEY_HEADERS and value in self._credentials)
        }
        self._session = self._session or open_session(self._user_agent)
        try:
            async with self._session.post(
                str(request.url),
                data=body,
                headers=headers,
                allow_redirects=False,  # the key is for this server alone
                trace_request_ctx={"attempt": attempt},
            ) as reply:
                await receive(reply, attempt)
        except (aiohttp.ClientError, OSError) as error:
            attempt.fault = describe(error)


def open_session(user_agent: str) -> aiohttp.ClientSession:
    trace = aiohttp.TraceConfig()
    trace.on_request_headers_sent.append(_note_sent)
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, socket_factory=_keepalive_socket),
        headers={"User-Agent": user_agent},
        timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        trace_configs=[trace],
        max_field_size=2**17,  # a gateway's security policy can outgrow aiohttp's own limit
        max_line_size=2**17,
    )


async def _note_sent(_session: object, context: SimpleNamespace, _details: object) -> None:
    attempt: Attempt = context.trace_request_ctx["attempt"]
    attempt.on_sent()
    attempt.sent = True


def _keepalive_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    # A model may think in silence for minutes, and routers forget silent connections.
    connection = socket.socket(*address[:3])
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    if hasattr(socket, "TCP_KEEPIDLE"):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEPALIVE_SECONDS)
    return connection


async def receive(reply: aiohttp.ClientResponse, attempt: Attempt) -> None:
    attempt.status = reply.status
    attempt.headers = {
        name.lower(): value
        for name, value in reply.headers.items()
        if name.lower() in _REPLY_HEADERS and value.isascii()
    }
    body = bytearray()
    async for chunk in reply.content.iter_chunked(2**16):
        body += chunk
        if len(body) > MAX_REPLY_BYTES:
            attempt.fault = f"sent more than the limit of {MAX_REPLY_BYTES:,} bytes"
            return
    attempt.response = body.decode(errors="replace")


def _without_lone_surrogates(body: str) -> bytes:
    """A reply cut off inside an emoji is still a reply, but strict parsers refuse it."""
    if _SURROGATE_ESCAPE.search(body):
        try:
            return storable_json(json.loads(body)).encode()
        except (ValueError, RecursionError):
            pass
    return body.encode()


def describe(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "cannot be reached: the host name does not resolve; check base_url and the network"
    if isinstance(error, aiohttp.ClientConnectorError):
        return f"cannot be reached: {error.os_error}; check base_url and that the server is up"
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return f"cannot be reached: no connection in {_CONNECT_SECONDS} s; check the network"
    return f"broke off before its reply was whole ({type(error).__name__})"
