"""Has a model search the news and settle a crux, then checks what it claims."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Literal, TypeAlias

import msgspec
from msgspec import Struct

from cruxd.agents.evidence import cited_articles, event_stamp, in_period, read_stamp
from cruxd.agents.llm.chat import Model, Reply, Tool
from cruxd.agents.replies import FailedCheck, UnusableReply, correction, read_object
from cruxd.agents.search_tool import QUERY_CHARACTERS, SearchTool, run_calls
from cruxd.agents.templates import article_fields, builtin, crux_fields, fill, quoted, quoted_lines
from cruxd.state.records.benchmark import Citation, Crux, Failure, Precision, Verdict
from cruxd.state.records.text import storable
from cruxd.state.records.times import DAY, Instant, end_of_day, floor_day, format_time, parse_time
from cruxd.state.records.world import Article

Search: TypeAlias = Callable[[str, Instant, Instant], Awaitable[list[Article]]]

# Beyond one request a search: the answer, its correction, and two for calls that went nowhere.
SPARE_REQUESTS = 4

_ARTICLES_A_SEARCH = 20
_TEXT_CHARACTERS = 2_000
LOOK_BACK = 150 * DAY

_SEARCH_NEWS = Tool(
    "search_news",
    "Search the news. Returns the closest articles, one JSON object a line.",
    {
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": "A few words that a report would use."},
            "since": {"type": "string", "description": "YYYY-MM-DD; by default the start date."},
            "until": {"type": "string", "description": "YYYY-MM-DD, included; by default today."},
        },
        "required": ["query"],
    },
)


class _Query(Struct):
    query: str
    since: str | None = None
    until: str | None = None


class _Finding(Struct):
    decision: str
    time: str = ""
    precision: Precision | None = None
    failure: Failure | None = None
    citations: tuple[Citation, ...] = ()
    reason: str = ""


async def resolve(
    model: Model,
    crux: Crux,
    search: Search,
    *,
    now: Instant,
    closing: bool,
    leads: Sequence[Article] = (),
    max_searches: int = 10,
) -> Verdict | None:
    """The checked verdict, or None for "not yet", which a closing run never gives.

    Makes at most `max_searches + SPARE_REQUESTS` requests. Raises UnusableReply if the model
    fails a check twice or never answers. Errors of the model and of `search` pass through.
    """
    inquiry = _Inquiry(crux, search, now)
    tool = SearchTool(_SEARCH_NEWS, inquiry.read_query, inquiry.search, max_searches)
    template = builtin("resolver")
    instructions, message = fill(
        template,
        max_searches=str(max_searches),
        crux=quoted(crux_fields(crux)),
        now=format_time(now),
        run="closing" if closing else "interim",
        leads=inquiry.show(leads),
    )
    chat = model.chat(template, instructions, [_SEARCH_NEWS])
    reply = await chat.say(message)
    corrected = False
    for requests_left in reversed(range(max_searches + SPARE_REQUESTS)):
        if not reply.tool_calls:
            try:
                return _verdict(reply, inquiry, closing)
            except FailedCheck as objection:
                if corrected or not requests_left:
                    raise UnusableReply(f"the verdict was refused: {objection}") from None
                corrected = True
                reply = await chat.say(correction(objection))
        elif requests_left:
            reply = await chat.answer(await run_calls(reply, tool))
    raise UnusableReply("the resolver went on searching and gave no verdict")


class _Inquiry:
    """Runs one conversation's searches, and remembers what the model was shown."""

    def __init__(self, crux: Crux, search: Search, now: Instant) -> None:
        self.crux = crux
        self.now = now
        self.shown: dict[int, Article] = {}
        self.spans: list[tuple[Instant, Instant]] = []
        self._search = search

    def show(self, articles: Sequence[Article]) -> str:
        self.shown.update((article.id, article) for article in articles)
        return quoted_lines(map(_as_evidence, articles))

    async def search(self, query: tuple[str, Instant, Instant]) -> str:
        found = await self._search(*query)
        self.spans.append(query[1:])
        return self.show(found[:_ARTICLES_A_SEARCH])

    def searched_whole_period(self) -> bool:
        last = min(self.crux.deadline, self.now)
        return any(since <= self.crux.start and last <= until for since, until in self.spans)

    def read_query(self, arguments: str) -> tuple[str, Instant, Instant]:
        asked = msgspec.json.decode(storable(arguments), type=_Query)
        query = storable(asked.query).strip()[:QUERY_CHARACTERS]
        first_day = floor_day(self.crux.start)
        since = max(parse_time(asked.since), first_day - LOOK_BACK) if asked.since else first_day
        until = min(end_of_day(parse_time(asked.until)), self.now) if asked.until else self.now
        if not query:
            raise ValueError("the query is empty")
        if since > until:
            raise ValueError("since is after until, or in the future")
        return query, since, until


def _as_evidence(article: Article) -> dict[str, object]:
    fields = {"article_id": article.id, **article_fields(article)}
    return fields | {"text": article.text[:_TEXT_CHARACTERS]} if article.text else fields


def _verdict(reply: Reply, inquiry: _Inquiry, closing: bool) -> Verdict | None:
    finding = read_object(reply, "decision", _Finding)
    decision = finding.decision.strip().lower()
    if not closing and decision in ("not_yet", "no_deadline", "unresolvable"):
        return None
    if decision not in ("yes", "no_irreversible", "no_deadline", "unresolvable"):
        others = "no_deadline or unresolvable" if closing else "or not_yet"
        raise FailedCheck(f"in this run the decision must be yes, no_irreversible, {others}")
    if not inquiry.spans:
        raise FailedCheck(f"you made no search; call {_SEARCH_NEWS.name} before you decide")
    if decision == "yes":
        return _event(finding, inquiry, "yes_event")
    if decision == "no_irreversible":
        return _event(finding, inquiry, "no_irreversible")
    if not inquiry.searched_whole_period():
        raise FailedCheck("no search covered the whole period; make one without since or until")
    if decision == "no_deadline":
        return _deadline_no(finding, inquiry)
    if finding.failure is None:
        raise FailedCheck("an unresolvable crux needs its kind of failure")
    return Verdict(resolution=None, failure=finding.failure, reason=finding.reason)


def _event(
    finding: _Finding, inquiry: _Inquiry, rule: Literal["yes_event", "no_irreversible"]
) -> Verdict:
    evidence = cited_articles(finding.citations, inquiry.shown)
    if not evidence:
        raise FailedCheck("cite and quote at least one article that reports the event")
    claim = read_stamp(finding.time, finding.precision)
    if claim.at > inquiry.now:
        raise FailedCheck(f"{format_time(claim.at)} is in the future")
    stamp = event_stamp(claim, evidence, inquiry.crux)
    return Verdict(
        resolution="Yes" if rule == "yes_event" else "No",
        # An outside search stores its finds after `now`, so their time can run past it.
        resolved_at=min(stamp.at, inquiry.now),
        rule=rule,
        precision=stamp.precision,
        reason=finding.reason,
        citations=finding.citations,
    )


def _deadline_no(finding: _Finding, inquiry: _Inquiry) -> Verdict:
    """Silence shows that nothing happened only where our sources would have spoken."""
    crux = inquiry.crux
    if crux.deadline > inquiry.now:
        raise FailedCheck("the deadline has not passed")
    if not any(in_period(article, crux) for article in inquiry.shown.values()):
        reason = "No search found an article from the crux's period."
        return Verdict(resolution=None, failure="no_coverage", reason=reason)
    if not any(in_period(a, crux) for a in cited_articles(finding.citations, inquiry.shown)):
        raise FailedCheck(
            "no_deadline must cite an article on the crux's subject from between its dates; "
            "if there is none, the decision is unresolvable, with the failure no_coverage"
        )
    return Verdict(
        resolution="No",
        resolved_at=crux.deadline,
        rule="no_deadline",
        precision="deadline",
        reason=finding.reason,
        citations=finding.citations,
    )
