"""Fetches an article's text. A feed chooses these addresses, so only public ones are reached."""

import asyncio
import socket
from collections.abc import Callable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Self

import structlog
from aiohttp import ThreadedResolver
from aiohttp.abc import ResolveResult
from yarl import URL

from cruxd.state.records.errors import OutsideError
from cruxd.state.records.text import one_line
from cruxd.state.records.times import Now
from cruxd.streams.http import Http, Response, without_secrets
from cruxd.streams.news.identity import is_web_address

log = structlog.get_logger()

MAX_PAGE_BYTES = 4 * 2**20
MAX_TEXT_CHARS = 20_000
_MIN_TEXT_CHARS = 400  # less is a paywall, or a plea to turn on JavaScript
_MAX_REDIRECTS = 5
_IPV6_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")


def is_public(address: str) -> bool:
    try:
        ip = ip_address(address)
    except ValueError:
        return False
    if isinstance(ip, IPv6Address):
        # Several kinds of IPv6 address deliver to an IPv4 address held inside them.
        inner = IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip.ipv4_mapped or ip.sixtofour
        return is_public(str(inner)) if inner else ip in _IPV6_UNICAST and ip.is_global
    return ip.is_global and not ip.is_multicast


class _GuardedResolver(ThreadedResolver):
    """The addresses that are checked are the ones connected to, so a name cannot change between."""

    def __init__(self, check: Callable[[str], None]) -> None:
        super().__init__()
        self._check = check

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        found = await super().resolve(host, port, family)
        for result in found:
            self._check(result["host"])
        return found


class FullText:
    """Use as an async context manager. `allowed` says which IP addresses may be reached."""

    def __init__(
        self, now: Now, contact: str = "", *, allowed: Callable[[str], bool] = is_public
    ) -> None:
        self._allowed = allowed
        self._http = Http(now, contact=contact, resolver=_GuardedResolver(self._check))

    async def __aenter__(self) -> Self:
        await self._http.__aenter__()
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._http.__aexit__(*error)

    async def fetch(self, url: str) -> str | None:
        """The article's paragraphs, one on each line, or None with the reason logged."""
        try:
            return await asyncio.to_thread(_extract, await self._download(url))
        except OutsideError as error:
            log.info("full_text_unavailable", url=without_secrets(url), error=str(error))
            return None

    async def _download(self, url: str) -> Response:
        base = URL()
        for _ in range(_MAX_REDIRECTS + 1):
            base = self._checked(base, url)
            response = await self._http.request(
                str(base), max_bytes=MAX_PAGE_BYTES, follow_redirects=False
            )
            if response.status < 300 or "Location" not in response.headers:
                return response
            url = response.headers["Location"]
        raise OutsideError(f"more than {_MAX_REDIRECTS} redirects")

    def _checked(self, base: URL, link: str) -> URL:
        try:
            target = base.join(URL(link)).with_user(None)
        except ValueError:
            target = URL()
        if not is_web_address(str(target)):
            raise OutsideError("it is not a web address")
        # aiohttp connects to whatever looks like an IP address without asking the resolver.
        host = target.raw_host or ""
        if ":" in host or host.replace(".", "").isdigit():
            self._check(host)
        return target

    def _check(self, address: str) -> None:
        if not self._allowed(address):
            raise OutsideError(f"{address} is not a public address")


def _extract(response: Response) -> str:
    import trafilatura  # slow to import, and most daemons never need it

    if "html" not in response.headers.get("Content-Type", "text/html").lower():
        raise OutsideError("it is not a web page")
    try:
        found = trafilatura.extract(response.body, include_comments=False)
    except Exception as error:  # arbitrary pages reach several parsers, each with its own errors
        raise OutsideError(f"the page cannot be read: {type(error).__name__}") from None
    lines = (one_line(line, MAX_TEXT_CHARS) for line in (found or "").splitlines())
    text = "\n".join(line for line in lines if line)
    if len(text) < _MIN_TEXT_CHARS:
        raise OutsideError("the page holds no article")
    return text[:MAX_TEXT_CHARS]
