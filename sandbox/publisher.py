"""A publisher on loopback: feeds, article pages and three search services, with faults to order."""

import asyncio
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from aiohttp import web
from aiohttp.typedefs import Handler

from cruxd.sandbox.feed_formats import FORMATS, http_date, page
from cruxd.sandbox.search_services import AskNewsServer, ExaServer, GdeltServer
from cruxd.state.records.times import Instant, Now
from cruxd.state.records.world import Article


@dataclass(frozen=True)
class Canned:
    """A reply to give in place of the true one: an error, a redirect or a damaged feed."""

    body: bytes = b""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class _Feed:
    items: deque[Article]  # newest first
    modified_at: Instant
    version: int = 0
    keeps: int | None = None  # seconds


class Publisher:
    """Serves /feeds/NAME.xml, .atom and .json, /articles/SLUG, and the search services.

    An article's slug is the last part of its URL. The search services' base URL is the server's.
    """

    def __init__(self, now: Now, feed_length: int = 50) -> None:
        self._now = now
        self._feed_length = feed_length
        self._feeds: dict[str, _Feed] = {}
        self._archive: list[Article] = []
        self._pages: dict[str, Article] = {}
        self.asknews = AskNewsServer(self._archive, now)
        self.exa = ExaServer(self._archive, now)
        self.gdelt = GdeltServer(self._archive, now)

        self.down = False  # every route answers 503
        self.stalled = False  # no route answers at all
        self.hangs_up = False  # every connection is dropped
        self.sends_etags = True
        self.canned: dict[str, Canned] = {}  # by path
        self.answered: Counter[tuple[str, int]] = Counter()  # by path and status

    def add_feed(self, name: str) -> None:
        if name not in self._feeds:
            self._feeds[name] = _Feed(deque(maxlen=self._feed_length), self._now())

    def forget_after(self, name: str, seconds: int) -> None:
        """Have a feed drop each item so long after its `seen_at`, and hold any number till then."""
        self.add_feed(name)
        feed = self._feeds[name]
        feed.items, feed.keeps = deque(feed.items), seconds

    def publish(self, feed: str, article: Article) -> None:
        self.add_feed(feed)
        held = self._feeds[feed]
        held.items.appendleft(article)
        held.version += 1
        held.modified_at = self._now()
        self._archive.append(article)
        self._pages[article.url.rpartition("/")[2]] = article

    def routes(self) -> Iterable[web.RouteDef]:
        handlers: dict[str, Handler] = {
            "/feeds/{feed}.{format:xml|atom|json}": self._feed,
            "/articles/{slug}": self._page,
            "/v1/news/search": self.asknews.search,
            "/api/v2/doc/doc": self.gdelt.search,
        }
        gets = [web.get(path, self._with_faults(handler)) for path, handler in handlers.items()]
        return [*gets, web.post("/search", self._with_faults(self.exa.search))]

    def _with_faults(self, handler: Handler) -> Handler:
        async def answer(request: web.Request) -> web.StreamResponse:
            if self.stalled:
                await asyncio.Event().wait()  # the client's leaving cancels this
            if self.hangs_up and request.transport:
                request.transport.abort()
            reply: web.StreamResponse
            if self.down:
                reply = web.Response(status=503, text="The publisher is down.")
            elif canned := self.canned.get(request.path):
                reply = web.Response(body=canned.body, status=canned.status, headers=canned.headers)
            else:
                reply = await handler(request)
            self.answered[request.path, reply.status] += 1
            return reply

        return answer

    async def _feed(self, request: web.Request) -> web.Response:
        name = request.match_info["feed"]
        if (feed := self._feeds.get(name)) is None:
            return web.Response(status=404)
        while feed.keeps and feed.items and feed.items[-1].seen_at < self._now() - feed.keeps:
            feed.items.pop()
            feed.version, feed.modified_at = feed.version + 1, self._now()
        headers = {"Last-Modified": http_date(feed.modified_at)}
        if self.sends_etags:
            headers["ETag"] = f'W/"{feed.modified_at}-{feed.version}"'
        if "If-None-Match" in request.headers:
            unchanged = request.headers["If-None-Match"] == headers.get("ETag")
        else:
            unchanged = request.headers.get("If-Modified-Since") == headers["Last-Modified"]
        if unchanged:
            return web.Response(status=304, headers=headers)
        content_type, write = FORMATS[request.match_info["format"]]
        return web.Response(
            text=write(name, feed.items), content_type=content_type, headers=headers
        )

    async def _page(self, request: web.Request) -> web.Response:
        if (article := self._pages.get(request.match_info["slug"])) is None:
            return web.Response(status=404)
        return web.Response(text=page(article), content_type="text/html")
