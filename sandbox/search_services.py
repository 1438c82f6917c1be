"""The search routes of AskNews, Exa and GDELT, with the habits that their users report."""

import json
import re
import uuid
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

from aiohttp import web

from cruxd.state.records.times import DAY, HOUR, Instant, Now, format_time, parse_time
from cruxd.state.records.world import Article

_RECENT = 48 * HOUR
_GDELT_LEAK = 23 * HOUR
_GDELT_OPERATOR = re.compile(r"\b(?:sourcelang|sourcecountry|domainis):\S+")


class AskNewsServer:
    """Any word may match, and more words rank higher. An article was crawled at its `seen_at`."""

    def __init__(self, archive: Sequence[Article], now: Now) -> None:
        self._archive = archive
        self._now = now
        self.api_key = "sandbox-key"
        self.throttled = False
        self.ignores_dates = False
        self.credits = 0  # spent so far

    async def search(self, request: web.Request) -> web.Response:
        if request.headers.get("Authorization") != f"Bearer {self.api_key}":
            return _asknews_error(401000, "Unauthorized")
        if self.throttled:
            return _asknews_error(429000, "Rate limit exceeded", {"Retry-After": "30"})
        query, now = request.query, self._now()
        historical = query.get("historical") == "true"
        try:
            since = int(query.get("start_timestamp", now - int(query.get("hours_back", 24)) * HOUR))
            until = int(query.get("end_timestamp", now))
            limit = int(query.get("n_articles", 10))
        except ValueError:
            return _asknews_error(422000, "Validation error")
        if self.ignores_dates:
            since, until = 0, now
        if not historical:
            since = max(since, now - _RECENT)

        by_claim = query.get("time_filter") == "pub_date"
        wanted = _words(query.get("query", ""))
        matches = [
            (shared, article)
            for article in self._archive
            if since <= (article.public_at if by_claim else article.seen_at) <= until
            and (shared := len(wanted & _words(f"{article.title} {article.summary}")))
        ]
        matches.sort(key=lambda match: -match[0])
        found = [article for _, article in matches[:limit]]
        cost = 5 if historical else 1
        self.credits += cost
        as_dicts = query.get("return_type") in ("dicts", "both")
        return web.json_response(
            {
                "as_dicts": [_asknews_row(hit) for hit in found] if as_dicts and found else None,
                "as_string": None if as_dicts else "\n".join(hit.title for hit in found),
                "offset": 0,
                "usage": {"credits": cost},
            }
        )


class ExaServer:
    """Any word may match. A page with no `published_at` has no date, and passes any filter."""

    def __init__(self, archive: Sequence[Article], now: Now) -> None:
        self._archive = archive
        self._now = now
        self.api_key = "sandbox-key"
        self.price = 0.007
        self.dollars = 0.0  # billed so far
        self.requests: list[dict[str, Any]] = []

    async def search(self, request: web.Request) -> web.Response:
        bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if request.headers.get("x-api-key", bearer) != self.api_key:
            return web.json_response({"error": "Invalid API key"}, status=401)
        try:
            body = await request.json()
            wanted, limit = _words(body["query"]), int(body.get("numResults", 10))
            since = parse_time(body.get("startPublishedDate", "1971-01-01"))
            until = parse_time(body.get("endPublishedDate", format_time(self._now())))
        except (ValueError, LookupError, TypeError):
            return web.json_response({"error": "Invalid request body"}, status=400)
        self.requests.append(body)
        matches = [
            (shared, article)
            for article in self._archive
            if article.seen_at <= self._now()
            and since <= (article.published_at or since) <= until
            and urlsplit(article.url).hostname not in body.get("excludeDomains", ())
            and (shared := len(wanted & _words(f"{article.title} {article.summary}")))
        ]
        matches.sort(key=lambda match: -match[0])
        passages = bool(body.get("contents", {}).get("highlights"))
        self.dollars += self.price
        return web.json_response(
            {
                "results": [_exa_row(article, passages) for _, article in matches[:limit]],
                "costDollars": {"total": self.price},
            }
        )


class GdeltServer:
    """Every word must match. Rows leak past `enddatetime`, and a bad query still gets a 200."""

    def __init__(self, archive: Sequence[Article], now: Now) -> None:
        self._archive = archive
        self._now = now
        self.throttled = False
        self.illegal_json = False

    async def search(self, request: web.Request) -> web.Response:
        if self.throttled:
            return web.Response(status=429, text="Leave five seconds between requests.")
        query = request.query
        terms = _GDELT_OPERATOR.sub("", query.get("query", "")).strip()
        if complaint := gdelt_complaint(terms):
            return web.Response(text=complaint, content_type="text/html")
        try:
            since = _gdelt_time(query.get("startdatetime")) or self._now() - 90 * DAY
            until = _gdelt_time(query.get("enddatetime")) or self._now()
            limit = int(query.get("maxrecords", 75))
        except ValueError:
            return web.Response(text="Invalid date or count.", content_type="text/html")
        if until - since < HOUR or limit > 250:
            return web.Response(text="The span or count is out of range.", content_type="text/html")

        groups = [_words(group) - {"or"} for group in re.findall(r"\((.*?)\)", terms)]
        required = _words(re.sub(r"\(.*?\)", "", terms))

        def matches(article: Article) -> bool:
            words = _words(f"{article.title} {article.summary} {article.text}")
            return required <= words and all(group & words for group in groups)

        rows = [
            _gdelt_row(article)
            for article in reversed(self._archive)
            if since <= article.seen_at <= until + _GDELT_LEAK and matches(article)
        ]
        body = json.dumps({"articles": rows[:limit]} if rows else {})
        if self.illegal_json:
            body = body.replace('"title": "', '"title": "\x02\\\'')
        return web.json_response(text=body)


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def _asknews_error(code: int, detail: str, headers: dict[str, str] | None = None) -> web.Response:
    return web.json_response({"code": code, "detail": detail}, status=code // 1000, headers=headers)


def _asknews_row(article: Article) -> dict[str, str | Iterable[str]]:
    return {
        "article_id": str(uuid.uuid5(uuid.NAMESPACE_URL, article.url)),
        "article_url": article.url,
        "title": article.title,
        "eng_title": article.title,
        "pub_date": format_time(article.published_at or article.seen_at),
        "crawl_date": format_time(article.seen_at),
        "summary": article.summary,
        "key_points": [article.summary] if article.summary else [],
        "source_id": article.source,
        "language": "en",
        "content_type": "news",
    }


def _exa_row(article: Article, passages: bool) -> dict[str, object]:
    row: dict[str, object] = {"id": article.url, "url": article.url, "title": article.title}
    if article.published_at:
        row["publishedDate"] = format_time(article.published_at).replace("Z", ".000Z")
    if passages:
        row["highlights"] = [part for part in (article.summary, article.text) if part]
    return row


def gdelt_complaint(terms: str) -> str | None:
    unquoted = re.sub(r'"[^"]*"', "", terms)
    if not terms or len(terms) > 250:
        return "The query is too short or too long."
    if re.search(r"\bOR\b", re.sub(r"\(.*?\)", "", unquoted)):
        return "An OR must be inside parentheses."
    if re.search(r"[^\w\s()]", unquoted):
        return "A keyword holds an illegal character."
    keywords = [word for word in re.findall(r"\w+", unquoted) if word != "OR"]
    if any(len(term) < 3 for term in keywords + re.findall(r'"([^"]*)"', terms)):
        return "A keyword or phrase is too short."
    return None


def _gdelt_time(text: str | None) -> Instant | None:
    if text is None:
        return None
    return int(datetime.strptime(text, "%Y%m%d%H%M%S").replace(tzinfo=UTC).timestamp())


def _gdelt_row(article: Article) -> dict[str, str]:
    return {
        "url": article.url,
        "title": " ".join(re.sub(r"([^\w\s])", r" \1 ", article.title).split()),
        "seendate": re.sub(r"[-:]", "", format_time(article.seen_at)),
        "domain": article.source,
        "language": "English",
    }
