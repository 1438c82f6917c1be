"""A publisher, a client and a clock, shared by the news tests."""

from contextlib import asynccontextmanager

from cruxd.sandbox.publisher import Canned, Publisher
from cruxd.sandbox.server import serve
from cruxd.state.records.times import parse_time
from cruxd.state.records.world import Article, FeedState
from cruxd.streams.http import Http
from cruxd.streams.news.feeds import poll
from cruxd.streams.news.settings import FeedSettings

NOW = parse_time("2026-06-10T12:00:00Z")
PATH = "/feeds/world.xml"


def item(title="Dam opens on the river", link="https://paper.example/dam", **more):
    fields = {"title": title, "link": link} | more
    return "<item>" + "".join(f"<{k}>{v}</{k}>" for k, v in fields.items() if v) + "</item>"


def rss(*items, encoding="utf-8"):
    return (
        f'<?xml version="1.0" encoding="{encoding}"?>'
        f'<rss version="2.0"><channel><title>World</title>{"".join(items)}</channel></rss>'
    )


class NewsSetup:
    def __init__(self):
        self.time = NOW
        self.publisher = Publisher(self.now, feed_length=3)
        self.publisher.add_feed("world")
        self.known = set()

    def now(self):
        return self.time

    def subscribe(self, url, **settings):
        self.feed = FeedSettings(url=url, **settings)
        self.state = FeedState(url=self.feed.key)

    def publish(self, title, at=NOW, **fields):
        url = f"{self.url}/articles/{title.replace(' ', '-')}"
        story = Article(url=url, source="s", title=title, published_at=at, seen_at=at, **fields)
        self.publisher.publish("world", story)
        return story

    async def poll(self):
        result = await poll(self.http, self.feed, self.state, self.now)
        self.state = result.state
        return result

    async def fresh(self, body, content_type="application/rss+xml"):
        """Poll this body, and return the articles that share no fingerprint with an earlier one."""
        body = body.encode() if isinstance(body, str) else body
        self.publisher.canned[PATH] = Canned(body, headers={"Content-Type": content_type})
        new = []
        for article in (await self.poll()).articles:
            if self.known.isdisjoint(article.fingerprints):
                new.append(article)
            self.known.update(article.fingerprints)
        assert self.state.error is None
        return new


@asynccontextmanager
async def open_news_setup():
    news = NewsSetup()
    async with serve(news.publisher) as news.url, Http(news.now) as news.http:
        news.subscribe(news.url + PATH)
        yield news
