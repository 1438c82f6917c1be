"""GDELT's DOC 2.0 search: free, slow and headlines only."""

import json
import re
from typing import Any

from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import HOUR, Instant, Now, format_time
from cruxd.state.records.world import Article
from cruxd.streams.http import Http, excerpt
from cruxd.streams.news.parse import Item, text_field
from cruxd.streams.news.search import RateLimiter, read_results, within
from cruxd.streams.news.settings import GdeltSettings

_MAX_RECORDS = 250  # always asked for, since those past the end date are thrown away
_MAX_TERMS = 8  # every term must match, so a longer query finds nothing
_MAX_QUERY_CHARS = 200
_SHORTEST_TERM = 3
_FILLER = re.compile(
    r"about|after|and|any|are|been|before|between|but|did|does|for|from|had|has|have|how|into|"
    r"its|not|that|the|this|was|were|what|when|where|whether|which|who|will|with|would",
    re.IGNORECASE,
)
# A quoted phrase or a word, with any minus sign or operator that a model put before it.
_TERM = re.compile(r'(?P<unwanted>(?<!\S)-(?:"[^"]*"|\S+)|\w+:\S+)|"(?P<phrase>[^"]*)"|[^\W_]+')


class Gdelt:
    name = "gdelt"

    def __init__(self, http: Http, settings: GdeltSettings, now: Now) -> None:
        self._http = http
        self._url = f"{settings.url.rstrip('/')}/api/v2/doc/doc"
        self._now = now
        self._limiter = RateLimiter(self.name, settings.spacing_seconds, now)

    def dollars(self, since: Instant) -> float:
        return 0.0

    async def search(self, query: str, since: Instant, until: Instant, limit: int) -> list[Article]:
        """Articles that GDELT saw from `since` through `until`. A failure raises OutsideError."""
        terms = clean_query(query)
        if not terms:
            raise OutsideError(f"{self.name} needs a keyword of {_SHORTEST_TERM} letters or more")
        params: dict[str, str | int] = {
            "query": f"{terms} sourcelang:english",
            "mode": "artlist",
            "format": "json",
            "sort": "hybridrel",
            "maxrecords": _MAX_RECORDS,
            "startdatetime": _stamp(min(since, until - HOUR)),  # a shorter span is refused
            "enddatetime": _stamp(until),
        }
        async with self._limiter.turn():
            response = await self._http.request(self._url, params)
        reply = _decode(response.body)
        rows = reply.get("articles") if reply else []
        return within(read_results(self.name, rows, _item, self._now()), since, until, limit)


def clean_query(query: str) -> str:
    """Keep of a model's query what GDELT accepts: words, phrases and bracketed alternatives."""
    groups: list[list[str]] = []
    room = _MAX_QUERY_CHARS
    alternative = kept_last = False
    for match in _TERM.finditer(re.sub("[\u201c\u201d]", '"', query[:1000])):
        if match[0] == "OR":
            alternative = kept_last
            continue
        words = [] if match["unwanted"] else re.findall(r"[^\W_]+", match[0])
        bare = " ".join(words)
        term = f'"{bare}"' if len(words) > 1 else bare
        cost = len(term) + len("( OR )")
        kept = len(bare) >= _SHORTEST_TERM and not _FILLER.fullmatch(bare) and cost <= room
        if kept:
            room -= cost
            if alternative:
                groups[-1].append(term)
            else:
                groups.append([term])
        kept_last, alternative = kept or alternative, False
    return " ".join(
        f"({' OR '.join(group)})" if len(group) > 1 else group[0] for group in groups[:_MAX_TERMS]
    )


def _stamp(time: Instant) -> str:
    return re.sub(r"\D", "", format_time(time))


def _decode(body: bytes) -> dict[str, Any]:
    # Its JSON can hold raw control characters and stray backslashes.
    mended = re.sub(r'(\\["\\/bfnrt]|\\u[\da-fA-F]{4})|\\', r"\1", body.decode(errors="replace"))
    try:
        reply = json.loads(mended, strict=False)
    except (ValueError, RecursionError):
        reply = None
    if not isinstance(reply, dict):
        # A refused query comes as a sentence, with status 200.
        raise OutsideError(f"{Gdelt.name} refused the search: {excerpt(body) or 'an empty reply'}")
    return reply


def _item(row: dict[str, Any]) -> Item:
    # Its headlines have a space on each side of every punctuation mark.
    title = re.sub(r" (?=[,.:;?!%)])|(?<=[($]) ", "", text_field(row, "title"))
    return Item(title=title, link=text_field(row, "url"), date=text_field(row, "seendate"))
