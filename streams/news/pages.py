"""Reads a page politely, within robots.txt, and only at an address that may be reached."""

import asyncio
import sys
import time
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Self

import msgspec
import structlog
from msgspec.structs import replace
from protego import Protego
from yarl import URL

from cruxd.state.records.errors import OutsideError, PageRefused
from cruxd.state.records.pages import Page
from cruxd.state.records.text import storable
from cruxd.state.records.times import DAY, Instant, Now
from cruxd.streams.http import Http, Response, without_secrets
from cruxd.streams.news.identity import is_web_address
from cruxd.streams.news.page_settings import PageSettings
from cruxd.streams.news.page_text import DOWN
from cruxd.streams.news.prediction_markets import is_prediction_market
from cruxd.streams.news.public_addresses import GuardedResolver

log = structlog.get_logger()

MAX_PAGE_BYTES = 4 * 2**20
_MAX_REDIRECTS = 5
_ROBOTS_BYTES = 500 * 2**10  # the least that RFC 9309 lets a reader parse
_AGENT = "cruxd"
_HOSTS_REMEMBERED = 200
_EXTRACTIONS_AT_ONCE = 2
_LONGEST_WAIT_SECONDS = 60  # for a turn at a host
_TIMEOUTS_A_DOWNLOAD = 3  # with its redirects and each host's robots.txt
_CONDITIONS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}
_BUSY = (408, 425, 429)


@dataclass
class _Host:
    robots: Protego | None = None
    robots_at: Instant = 0
    reading_robots: asyncio.Lock = field(default_factory=asyncio.Lock)
    crawl_delay: float = 0
    last_turn: float = float("-inf")  # on real time, like a socket's time-outs
    closed_until: float = 0  # by its Retry-After


class PageReader:
    """Use as an async context manager. `on_redirect` is told each address and where it led."""

    def __init__(
        self,
        now: Now,
        settings: PageSettings,
        contact: str = "",
        on_redirect: Callable[[str, str], None] = lambda url, target: None,
    ) -> None:
        self._now = now
        self._settings = settings
        self._on_redirect = on_redirect
        self._guard = GuardedResolver(settings.private_hosts)
        self._http = Http(
            now, contact=contact, timeout_seconds=settings.timeout_seconds, resolver=self._guard
        )
        self._hosts: OrderedDict[URL, _Host] = OrderedDict()
        self._extracting = asyncio.Semaphore(_EXTRACTIONS_AT_ONCE)

    async def __aenter__(self) -> Self:
        await self._http.__aenter__()
        return self

    async def __aexit__(self, *error: object) -> None:
        await self._http.__aexit__(*error)

    async def fetch(self, url: str) -> str | None:
        """An article's paragraphs, one on each line, or None with the reason logged."""
        try:
            return (await self._extract(await self._download(url), "article")).text
        except OutsideError as error:
            log.info("full_text_unavailable", url=without_secrets(url), error=str(error))
            return None

    async def read(self, url: str) -> Page:
        """All that a page says. Raises OutsideError, or PageRefused if a retry cannot help."""
        return await self._extract(await self._download(url), "page")

    async def read_if_changed(self, url: str, conditions: Mapping[str, str]) -> Page | None:
        """None if the host says that nothing has changed since the page with those conditions."""
        response = await self._download(url, conditions)
        if conditions and response.status == 304:
            return None
        return await self._extract(response, "page")

    async def _download(self, url: str, conditions: Mapping[str, str] | None = None) -> Response:
        seconds = _TIMEOUTS_A_DOWNLOAD * self._settings.timeout_seconds + _LONGEST_WAIT_SECONDS
        try:
            async with asyncio.timeout(seconds):
                return await self._follow(url, conditions)
        except TimeoutError:
            raise OutsideError(f"it did not arrive in {seconds:g} s") from None

    async def _follow(
        self, url: str, headers: Mapping[str, str] | None = None, *, is_robots: bool = False
    ) -> Response:
        target = self._checked(URL(), url)
        for _ in range(_MAX_REDIRECTS + 1):
            if not is_robots:
                await self._obey_robots(target)
            response = await self._request(target, headers)
            if response.status < 300 or response.status == 304:
                return response
            target = self._checked(target, response.headers.get("Location", ""))
            if not is_robots:
                self._on_redirect(url, str(target))
        raise PageRefused(f"more than {_MAX_REDIRECTS} redirects")

    def _checked(self, base: URL, link: str) -> URL:
        try:
            target = base.join(URL(link)).with_user(None).with_fragment(None)
        except ValueError:
            target = URL()
        if not link or not is_web_address(str(target)):
            raise PageRefused("it is not a web address")
        if is_prediction_market(str(target)):
            raise PageRefused("a prediction market's pages are never read")
        self._guard.check_literal(target.raw_host or "")
        return target

    def _host(self, url: URL) -> _Host:
        host = self._hosts.setdefault(url.origin(), _Host())
        self._hosts.move_to_end(url.origin())
        if len(self._hosts) > _HOSTS_REMEMBERED:
            self._hosts.popitem(last=False)
        return host

    async def _obey_robots(self, url: URL) -> None:
        host = self._host(url)
        async with host.reading_robots:
            if host.robots is None or self._now() >= host.robots_at + DAY:
                rules = await self._robots_text(url)
                host.robots = await asyncio.to_thread(Protego.parse, rules)
                host.robots_at = self._now()
                host.crawl_delay = min(host.robots.crawl_delay(_AGENT) or 0, DAY)
        if not await asyncio.to_thread(host.robots.can_fetch, str(url), _AGENT):
            raise PageRefused("the site's robots.txt forbids reading it")

    async def _robots_text(self, url: URL) -> str:
        """As RFC 9309 has it, a missing file forbids nothing, and an unreachable one everything."""
        try:
            response = await self._follow(str(url.with_path("/robots.txt")), is_robots=True)
        except OutsideError as error:
            if isinstance(error, PageRefused) and error.status:
                return ""
            raise
        return response.body[:_ROBOTS_BYTES].decode("utf-8-sig", errors="replace")

    async def _request(self, url: URL, headers: Mapping[str, str] | None) -> Response:
        host = self._host(url)
        await self._await_turn(host)
        try:
            return await self._http.request(
                str(url), headers=headers, max_bytes=MAX_PAGE_BYTES, follow_redirects=False
            )
        except OutsideError as error:
            if error.retry_after:
                host.closed_until = self._now() + error.retry_after
            elif error.status and error.status < 500 and error.status not in _BUSY:
                raise PageRefused(str(error), status=error.status) from None
            raise

    async def _await_turn(self, host: _Host) -> None:
        """Only the starts are spaced, so a page that hangs holds up no other."""
        spacing = max(self._settings.spacing_seconds, host.crawl_delay)
        wait = max(host.last_turn + spacing - time.monotonic(), 0)
        closed = max(host.closed_until - self._now(), 0)
        if closed or wait > _LONGEST_WAIT_SECONDS:
            raise OutsideError("the site has asked us to wait", retry_after=max(closed, wait))
        host.last_turn = time.monotonic() + wait
        await asyncio.sleep(wait)

    async def _extract(self, response: Response, wanted: str) -> Page:
        """The parsers run in a process of their own, which can be bounded and killed."""
        content_type = response.headers.get("Content-Type", "")
        request = msgspec.msgpack.encode(
            [wanted, response.url, storable(content_type), response.body]
        )
        seconds = max(self._settings.timeout_seconds, 10)  # the process must have time to start
        async with self._extracting:
            try:
                answer = await _run("cruxd.streams.news.page_text", request, seconds)
            except OSError as error:  # a time-out is one too
                raise OutsideError(f"its text was not found: {type(error).__name__}") from None
        try:
            page: Page | str = msgspec.msgpack.decode(answer, type=Page | str)
        except msgspec.DecodeError:  # as when the daemon's stop kills it, so a retry can help
            raise OutsideError("the page cannot be read: its parser stopped") from None
        if isinstance(page, str):
            raise OutsideError(page) if page == DOWN else PageRefused(page)
        given = {asked: response.headers.get(name, "") for name, asked in _CONDITIONS.items()}
        usable = {k: v for k, v in given.items() if 0 < len(v) < 500 and v.isprintable()}
        return replace(page, conditions=usable)


async def _run(module: str, request: bytes, seconds: float) -> bytes:
    pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", module, stdin=pipe, stdout=pipe, stderr=nowhere
    )
    try:
        return (await asyncio.wait_for(process.communicate(request), seconds))[0]
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
