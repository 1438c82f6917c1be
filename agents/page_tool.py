"""The resolver's read_page tool, and the checks on what a page may prove."""

import asyncio
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import Protocol

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from cruxd.agents import named_pages, passages, terms
from cruxd.agents.evidence import cited_articles, evidence_fields
from cruxd.agents.llm.chat import Tool
from cruxd.agents.replies import FailedCheck
from cruxd.agents.search_tool import QUERY_CHARACTERS
from cruxd.agents.templates import quoted, quoted_lines
from cruxd.state.records.benchmark import Citation, Crux
from cruxd.state.records.pages import PageState
from cruxd.state.records.text import storable
from cruxd.state.records.times import HOUR, Instant, format_time
from cruxd.state.records.world import Article

_ARTICLE_CHARACTERS = 2_000
_PAGE_CHARACTERS = 5_000
_EARLIER_CHARACTERS = 600
_LINKS_SHOWN = 12
_FIRST_LOOK = HOUR  # the watch first reads a named page this soon after the seal

READ_PAGE = Tool(
    "read_page",
    "Read a web page, PDF, CSV or JSON file. Returns its versions, newest first.",
    {
        "type": "object",
        "properties": {
            "url": {"type": "string", "description": "From the crux or from a search result."},
            "look_for": {"type": "string", "description": "Words that the passage would hold."},
        },
        "required": ["url"],
    },
)


class Pages(Protocol):
    """The pages, as one crux reaches them."""

    max_reads: int  # 0 if none may be read
    named: Sequence[str]

    async def read(self, url: str, *, by_author: bool) -> PageState:
        """Store it if it has changed. `by_author` says that the crux led there, and no search."""

    def versions(self, url: str) -> list[Article]: ...

    def is_doubtful(self, article: Article) -> bool:
        """Whether a crux's author may have written it."""


class Unproven(FailedCheck):
    """The verdict rests on a page that cannot bear it, which no further run would mend."""


class _Request(Struct):
    url: str
    look_for: str | None = None


class PageAccess:
    """What one run has been shown, and the pages that it may go on to read."""

    def __init__(self, crux: Crux, pages: Pages | None) -> None:
        self._crux = crux
        self._pages = pages
        self.shown: dict[int, Article] = {}
        self._named = named_pages.addresses(crux)
        self._by_author = dict.fromkeys(self._named, True)  # all that may be read
        # The versions that a reading in this run has confirmed, and whether the crux led to each.
        self._current: dict[int, bool] = {}

    def show(self, articles: Sequence[Article], query: str = "") -> str:
        return quoted_lines(self._fields(each, query, _ARTICLE_CHARACTERS) for each in articles)

    def _fields(
        self, article: Article, query: str, limit: int, text: str = ""
    ) -> dict[str, object]:
        self.shown[article.id] = article
        self._by_author.setdefault(named_pages.normal(article.url), False)
        fields = {"article_id": article.id, **evidence_fields(article)}
        if self.is_doubtful(article):
            fields["settles_nothing_alone"] = True
        if article.text:
            fields["text"] = passages.passages(text or article.text, self._crux, query, limit)
        return fields

    def read_request(self, arguments: str) -> tuple[str, str]:
        asked = msgspec.json.decode(storable(arguments), type=_Request)
        url = named_pages.normal(storable(asked.url).strip())
        if not url or url not in self._by_author:
            raise ValueError("the address is not in the crux, a search result or a list of links")
        return url, storable(asked.look_for or "")[:QUERY_CHARACTERS]

    async def read_named(self) -> str:
        named = self._pages.named if self._pages else ()
        readings = await asyncio.gather(*(self.read((url, "")) for url in named))
        return "\n".join(["Pages that the crux names:", *readings]) if readings else ""

    async def read(self, request: tuple[str, str]) -> str:
        assert self._pages
        url, query = request
        state = await self._pages.read(url, by_author=self._by_author[url])
        versions = self._pages.versions(state.target)
        if state.error:
            said = [f"Failed, and so no sign that there is no news: {quoted([url, state.error])}"]
        else:
            said = [f"Read at {format_time(state.tried_at)}: {quoted(url)}"]
            for version in versions[-1:]:
                self._current[version.id] = self._current.get(version.id) or self._by_author[url]
        said += [f"Unread from {format_time(a)} to {format_time(b)}." for a, b in state.unread]
        for version in versions[-1:]:
            said.append(quoted(self._fields(version, query, _PAGE_CHARACTERS)))
            await asyncio.sleep(0)
        for earlier, later in reversed(list(pairwise(versions))):
            kept = set(later.text.splitlines())
            lost = "\n".join(line for line in earlier.text.splitlines() if line not in kept)
            fields = self._fields(earlier, query, _EARLIER_CHARACTERS, lost or passages.GAP)
            said.append(quoted(fields | {"replaced": format_time(later.seen_at)}))
            await asyncio.sleep(0)
        wanted = passages.subject(self._crux) | terms.stems(query)
        closest = sorted(state.links.items(), key=lambda x: -len(wanted & terms.stems(" ".join(x))))
        for link, _ in closest[:_LINKS_SHOWN]:
            self._by_author.setdefault(named_pages.normal(link), self._by_author[url])
        return "\n".join(said + [f"Links: {quoted(closest[:_LINKS_SHOWN])}"] * bool(closest))

    def is_doubtful(self, article: Article) -> bool:
        return bool(self._pages and self._pages.is_doubtful(article))

    def independent(self, citations: Sequence[Citation]) -> tuple[Citation, ...]:
        """Less those that an author may have written, which must not even set the time."""
        return tuple(c for c in citations if not self.is_doubtful(self.shown[c.article_id]))

    def shows_silence(self, article: Article) -> bool:
        """Whether it is what a trusted page that the crux names said when this run read it."""
        hosts = [named_pages.host(url).removeprefix("www.") for url in self._named]
        is_named = self._current.get(article.id) or named_pages.is_on(article.url, hosts)
        return article.id in self._current and is_named and not self.is_doubtful(article)

    def proof(
        self, citations: Sequence[Citation], at: Instant, *, of_state: bool
    ) -> tuple[Citation, ...]:
        """The citations that can prove an event or a state at `at`. Raises Unproven for too few.

        A page that cannot stand alone needs another source, which is on the crux's subject.
        """
        if not of_state:
            citations = [self._first_seen(citation) for citation in citations]
        flaws = {c: self._flaw(self.shown[c.article_id], at, of_state) for c in citations}
        sound = tuple(citation for citation in citations if not flaws[citation])
        wanted = passages.subject(self._crux)
        said = (terms.stems(f"{c.quote} {self.shown[c.article_id].title}") for c in sound)
        if not any(len(wanted & stems) >= min(2, len(wanted)) for stems in said):
            for citation, flaw in flaws.items():
                if flaw:
                    raise Unproven(
                        f"article {citation.article_id} {flaw}, so it needs another source"
                    )
        return sound

    def _flaw(self, article: Article, at: Instant, of_state: bool) -> str:
        if self.is_doubtful(article):
            return "is on a site that a crux named and that the operator does not trust"
        if not self._pages or article.origin != "page":
            return ""
        crux, versions = self._crux, self._pages.versions(article.url)
        is_first = all(version.id >= article.id for version in versions)
        if of_state:
            later = [version.seen_at for version in versions if version.id > article.id]
            has_stood = min(later) > at if later else article.id in self._current
            is_known = has_stood or article.seen_at >= at
            return "" if is_known else "is not known to have stood so at that time"
        if article.seen_at > crux.deadline and not (is_first and _gives_day(article.text, at)):
            return "was first seen after the deadline, and does not date the event"
        if is_first and crux.sealed_at <= article.seen_at < crux.sealed_at + _FIRST_LOOK:
            return "already said so when it was first read, just after the crux was written"
        return ""

    def _first_seen(self, citation: Citation) -> Citation:
        """Cites a page in the version since which it has held the quoted words."""
        article = self.shown[citation.article_id]
        if not self._pages or article.origin != "page":
            return citation
        for version in reversed(self._pages.versions(article.url)):
            if version.id < article.id:
                try:
                    cited_articles([citation], {citation.article_id: version})
                except FailedCheck:
                    break
                citation = replace(citation, article_id=version.id)
                self.shown[version.id] = version
        return citation


def _gives_day(text: str, at: Instant) -> bool:
    day = datetime.fromtimestamp(at, UTC)
    number, month = rf"0?{day.day}(?:st|nd|rd|th)?", rf"{day:%b}[a-z]*\.?"
    spellings = rf"{day:%Y-%m-%d}|{month} {number}|{number} {month}|0?{day.month}/{number}/{day:%Y}"
    return bool(re.search(rf"\b(?:{spellings})(?!\d)", text, re.IGNORECASE))
