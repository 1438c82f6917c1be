"""Writes articles as RSS, Atom, JSON Feed and web pages."""

import json
from collections.abc import Callable, Sequence
from email.utils import formatdate
from functools import partial
from html import escape

from cruxd.state.records.times import Instant, format_time
from cruxd.state.records.world import Article

http_date = partial(formatdate, usegmt=True)


def rss(name: str, articles: Sequence[Article]) -> str:
    items = "".join(
        f"<item><title>{escape(article.title)}</title><link>{escape(article.url)}</link>"
        f"<guid>{escape(article.url)}</guid>"
        # A description is HTML inside XML, so its text is escaped twice.
        f"<description>{escape(escape(article.summary))}</description>"
        f"{_dated('pubDate', article, http_date)}</item>\n"
        for article in articles
    )
    return (
        '<?xml version="1.0" encoding="utf-8"?>\n'
        f'<rss version="2.0"><channel><title>{escape(name)}</title>\n{items}</channel></rss>'
    )


def atom(name: str, articles: Sequence[Article]) -> str:
    entries = "".join(
        f'<entry><title>{escape(article.title)}</title><link href="{escape(article.url)}"/>'
        f"<id>{escape(article.url)}</id><summary>{escape(article.summary)}</summary>"
        f"{_dated('published', article, format_time)}</entry>\n"
        for article in articles
    )
    return (
        '<?xml version="1.0" encoding="utf-8"?>\n'
        f'<feed xmlns="http://www.w3.org/2005/Atom"><title>{escape(name)}</title>\n{entries}</feed>'
    )


def json_feed(name: str, articles: Sequence[Article]) -> str:
    items = [
        {"id": article.url, "url": article.url, "title": article.title, "summary": article.summary}
        | ({"date_published": format_time(article.published_at)} if article.published_at else {})
        for article in articles
    ]
    return json.dumps(
        {"version": "https://jsonfeed.org/version/1.1", "title": name, "items": items}
    )


def page(article: Article) -> str:
    lines = (article.text or article.summary).splitlines()
    return (
        f"<!doctype html><html><head><title>{escape(article.title)}</title></head><body>"
        '<nav><a href="/">Front page</a> <a href="/subscribe">Subscribe</a></nav>'
        f"<article><h1>{escape(article.title)}</h1>"
        f"{''.join(f'<p>{escape(line)}</p>' for line in lines)}</article>"
        "<footer>All rights reserved</footer></body></html>"
    )


def _dated(tag: str, article: Article, spell: Callable[[Instant], str]) -> str:
    return f"<{tag}>{spell(article.published_at)}</{tag}>" if article.published_at else ""


FORMATS = {
    "xml": ("application/rss+xml", rss),
    "atom": ("application/atom+xml", atom),
    "json": ("application/feed+json", json_feed),
}
