"""GDELT's DOC 2.0 search: free, slow and headlines only."""

import json
import re
from typing import Any

from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import HOUR, Instant, Now, format_time
from cruxd.state.records.world import Article
from cruxd.streams.http import Http, excerpt
from cruxd.streams.news.parse import Item, text_field
from cruxd.streams.news.search import RateLimiter, Receipt, read_results, within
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
# A quoted phrase, a name such as F-16 or a word. Negated terms and operators are not wanted, nor
# are times of day and numbers such as 7,000, which would be searched for in pieces.
_TERM = re.compile(
    r'(?P<unwanted>(?<!\S)-(?:"[^"]*"|\S+)|\w+:\S+|\d+(?:[.,]\d+)+\w*|\b\d\d? ?(?i:pm)\b)|'
    r'"[^"]*"|(?P<name>\b(?:[A-Z]{1,2}&[A-Z]{1,2}|[A-Z]-\d{1,3}[A-Z]?)\b)|[^\W_]+'
)
# GDELT refuses words this short, and without them a query loses its subject.
_SHORT_NAMES = {
    "US": ('"United States"', "American"),
    "UK": ('"United Kingdom"', "Britain", "British"),
    "EU": ('"European Union"',),
    "UN": ('"United Nations"',),
    "AI": ('"artificial intelligence"',),
    "PM": ('"prime minister"',),
    "VP": ('"vice president"',),
    "FM": ('"foreign minister"',),
    "AG": ('"attorney general"',),
    "EV": ('"electric vehicle"',),
    "G7": ('"Group of Seven"',),
    "F1": ('"Formula One"',),
    "HK": ('"Hong Kong"',),
    "NZ": ('"New Zealand"',),
    "NY": ('"New York"',),
    "NK": ('"North Korea"',),
    "Xi": ("Jinping",),
}
# Its headlines have a space on each side of every punctuation mark. These put them back.
_SPACED = (
    r"(?<!\b(?:19|20)\d\d)(?<=\d) (\.) (?=\d)",  # after a year it ends a sentence
    r"(?<!\d{4})(?<=\d) (,) (?=\d{3}(?!\d)|\d\d , \d{3})",
    r"(?<!\d{3})(?<=\d) (:) (?=\d\d(?!\d))",
    r"(?<=\d) ([/-]) (?=\d)",
    r"(?<=\b[A-Za-z]) (\.) (?=[A-Za-z] \.)",
    r"(?:(?<=\b[A-Z])|(?<=\b[A-Z]{2})) (&) (?=[A-Z]\b)",
    r" ([,.:;?!%)\]])",
    r"([(\[$£€¥#]) ",
)


class Gdelt:
    name = "gdelt"
    matches_every_word = True

    def __init__(self, http: Http, settings: GdeltSettings, now: Now) -> None:
        self.searches_per_crux = settings.searches_per_crux
        self._http = http
        self._url = f"{settings.url.rstrip('/')}/api/v2/doc/doc"
        self._now = now
        self._limiter = RateLimiter(self.name, settings.spacing_seconds, now)

    def dollars(self, since: Instant) -> float:
        return 0.0

    async def search(
        self, query: str, since: Instant, until: Instant, limit: int, receipt: Receipt | None = None
    ) -> list[Article]:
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
    query = re.sub("[\u201c\u201d]", '"', query[:1000])
    query = re.sub(r"\b([A-Za-z])\.([A-Za-z])\b(?!\.\w)\.?", r"\1\2", query)  # U.S. is US
    for match in _TERM.finditer(_with_initials_in_a_phrase(query)):
        if match[0] == "OR":
            alternative = kept_last
            continue
        terms = _spellings(match, query.islower())
        cost = sum(len(term) + len("( OR )") for term in terms)
        if kept := 0 < cost <= room:
            room -= cost
            if alternative:
                groups[-1] += terms
            else:
                groups.append(terms)
        kept_last, alternative = kept or alternative, False
    return " ".join(
        f"({' OR '.join(group)})" if len(group) > 1 else group[0] for group in groups[:_MAX_TERMS]
    )


def _spellings(match: re.Match[str], is_lower_case: bool) -> list[str]:
    """Returns the ways to ask for one term, any of which will do."""
    if match["unwanted"]:
        return []
    if match["name"]:
        return [f'"{match[0]}"']
    bare = " ".join(re.findall(r"[^\W_]+(?:[.,&][^\W_]+)*", match[0]))
    if len(bare) >= _SHORTEST_TERM:
        return [] if _FILLER.fullmatch(bare) else [bare if bare.isalnum() else f'"{bare}"']
    if is_lower_case and bare != "un":  # as in "kim jong un"
        bare = "Xi" if bare == "xi" else bare.upper()
    return list(_SHORT_NAMES.get(bare, ()))


def _with_initials_in_a_phrase(query: str) -> str:
    """In "BP profit" the initials are the subject, and only a phrase can hold them."""
    words = query.split()
    for place, word in enumerate(words if len(words) <= 3 and '"' not in query else ()):
        if re.fullmatch(r"[A-Z][A-Z\d]|\d[A-Z]", word) and word not in (*_SHORT_NAMES, "OR"):
            first = max(min(place, len(words) - 2), 0)
            pair = words[first : first + 2]
            if "OR" not in pair and all(each.isalnum() for each in pair):
                return " ".join([*words[:first], f'"{" ".join(pair)}"', *words[first + 2 :]])
    return query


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
    title = text_field(row, "title")
    for spaced in _SPACED:
        title = re.sub(spaced, r"\1", title)
    return Item(title=title, link=text_field(row, "url"), date=text_field(row, "seendate"))
