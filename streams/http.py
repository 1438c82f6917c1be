"""The one HTTP client: bounded in time and size, with failures that say what went wrong."""

from collections.abc import Mapping, Sequence
from email.utils import parsedate_to_datetime
from importlib.metadata import version
from typing import Any, Self, TypeAlias

import aiohttp
import msgspec
import structlog
from aiohttp.abc import AbstractResolver
from multidict import CIMultiDictProxy
from yarl import URL

from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import DAY, Now
from cruxd.streams.news.identity import feed_key

log = structlog.get_logger()

Params: TypeAlias = Mapping[str, str | int] | Sequence[tuple[str, str | int]]

MAX_BODY_BYTES = 16 * 2**20  # counted after decompression
_MAX_HEADER_BYTES = 2**17  # a news site's security policy can outgrow aiohttp's own limit
_USER_AGENT = f"cruxd/{version('cruxd')}"  # read once: an upgrade removes the record for a moment
_ADVICE = {
    403: "access is refused, perhaps by a firewall in front of the service",
    410: "this address has been retired",
    451: "the service is not offered in this country",
}


class Response(msgspec.Struct, frozen=True):
    status: int
    headers: CIMultiDictProxy[str]
    body: bytes
    url: str  # after redirects
    moved: bool  # it was redirected, and permanently at every step


class Http:
    """Use as an async context manager. Every failure is an OutsideError."""

    def __init__(
        self,
        now: Now,
        *,
        contact: str = "",
        timeout_seconds: float = 30,
        resolver: AbstractResolver | None = None,
    ) -> None:
        self._now = now
        self._timeout_seconds = timeout_seconds
        self._deprecated: set[str] = set()
        agent = _USER_AGENT + (f" ({contact})" if contact else "")
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(resolver=resolver),
            headers={"User-Agent": agent},
            timeout=aiohttp.ClientTimeout(total=timeout_seconds),
            cookie_jar=aiohttp.DummyCookieJar(),
            max_line_size=_MAX_HEADER_BYTES,
            max_field_size=_MAX_HEADER_BYTES,
            max_headers=256,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def request(
        self,
        url: str,
        params: Params | None = None,
        *,
        headers: Mapping[str, str] | None = None,
        json: object = None,
        data: bytes | None = None,
        max_bytes: int = MAX_BODY_BYTES,
        follow_redirects: bool = True,
    ) -> Response:
        """GET, or POST if `json` or `data` is given. A status of 400 or more is a failure."""
        place = without_secrets(url)
        try:
            async with self._session.request(
                "GET" if json is None and data is None else "POST",
                url,
                params=params,
                headers=headers,
                json=json,
                data=data,
                allow_redirects=follow_redirects,
            ) as reply:
                body = await _read_at_most(reply, max_bytes, place)
        except TimeoutError:
            raise OutsideError(f"{place} did not answer in {self._timeout_seconds:g} s") from None
        except (aiohttp.ClientError, ValueError) as error:
            raise OutsideError(f"cannot reach {place}: {_cause(error)}") from None
        self._note_deprecation(place, reply.headers)
        if reply.status >= 400:
            detail = _ADVICE.get(reply.status) or reply.reason
            raise OutsideError(
                f"{place} answered {reply.status}, {detail}: {excerpt(body)}".removesuffix(": "),
                status=reply.status,
                retry_after=self._retry_after(reply.headers.get("Retry-After")),
            )
        moved = bool(reply.history) and all(step.status in (301, 308) for step in reply.history)
        return Response(reply.status, reply.headers, body, str(reply.url), moved)

    async def json(
        self,
        url: str,
        params: Params | None = None,
        *,
        headers: Mapping[str, str] | None = None,
        json: object = None,
    ) -> Any:
        body = (await self.request(url, params, headers=headers, json=json)).body
        try:
            return msgspec.json.decode(body)
        except (ValueError, RecursionError):
            raise OutsideError(f"{without_secrets(url)} sent no JSON: {excerpt(body)}") from None

    def _retry_after(self, header: str | None) -> float | None:
        if not header:
            return None
        try:
            if header.strip().isdigit():
                seconds = float(header)
            else:
                seconds = parsedate_to_datetime(header).timestamp() - self._now()
        except (ValueError, OverflowError):
            return None
        return min(max(seconds, 0), DAY)

    def _note_deprecation(self, place: str, headers: CIMultiDictProxy[str]) -> None:
        if place not in self._deprecated and ("Deprecation" in headers or "Sunset" in headers):
            self._deprecated.add(place)
            # A feed's path may hold its key.
            log.warning("route_deprecated", url=feed_key(place), sunset=headers.get("Sunset"))


def without_secrets(url: str) -> str:
    """A URL that is safe to log: passwords and query strings are where keys hide."""
    try:
        return str(URL(url).with_user(None).with_query(None).with_fragment(None))
    except ValueError:
        return "an invalid URL"


def excerpt(body: bytes) -> str:
    return " ".join(body[:400].decode(errors="replace").split())[:160]


async def _read_at_most(reply: aiohttp.ClientResponse, max_bytes: int, place: str) -> bytes:
    too_large = OutsideError(f"{place} sent more than the limit of {max_bytes:,} bytes")
    if (reply.content_length or 0) > max_bytes:
        raise too_large
    body = bytearray()
    async for chunk in reply.content.iter_chunked(2**16):
        body += chunk
        if len(body) > max_bytes:
            raise too_large
    return bytes(body)


def _cause(error: Exception) -> str:
    # Most of aiohttp's own messages repeat the whole URL, secrets included.
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "the host name does not resolve"
    if isinstance(error, aiohttp.ClientConnectorError):
        return str(error.os_error)
    if type(error) is aiohttp.ClientResponseError:
        return "its reply is not HTTP, or its headers are over the limit"
    return type(error).__name__
