"""Has a model search the news and settle a crux, then checks what it claims."""

from collections.abc import Sequence
from typing import Any, Protocol

import msgspec
from msgspec import Struct

from cruxd.agents import silence, standing
from cruxd.agents.evidence import (
    cited_articles,
    event_stamp,
    read_stamp,
    state_stamp,
)
from cruxd.agents.llm.chat import Model, Reply, Tool
from cruxd.agents.page_tool import READ_PAGE, PageAccess, Pages, Unproven
from cruxd.agents.replies import FailedCheck, UnusableReply, correction, read_object
from cruxd.agents.search_tool import QUERY_CHARACTERS, SearchTool, run_calls
from cruxd.agents.templates import builtin, crux_fields, fill, quoted
from cruxd.state.records.benchmark import Basis, Citation, Crux, Failure, Precision, Rule, Verdict
from cruxd.state.records.text import storable
from cruxd.state.records.times import DAY, Instant, end_of_day, floor_day, format_time, parse_time
from cruxd.state.records.world import Article

# Beyond one request a tool call: the answer, its correction, and two for calls that went nowhere.
SPARE_REQUESTS = 4

_ARTICLES_A_SEARCH = 20
_REPORTS_OFFERED = 3
_LAST_REPORT = (
    "its last days or later, and quote how things then stood, with any figure that the crux turns "
    "on. If a final figure or an event ruled Yes out sooner, the decision is no_irreversible"
)
LOOK_BACK = 150 * DAY

# The decisions that cite what settled the crux, and those that rest on nothing having happened.
_REPORTED: dict[str, Rule] = {
    "yes": "yes_event",
    "yes_state": "yes_state",
    "no_irreversible": "no_irreversible",
}
_AT_DEADLINE: dict[str, Rule] = {"no_deadline": "no_deadline", "yes_deadline": "yes_deadline"}

_SEARCH_NEWS = Tool(
    "search_news",
    "Search the news. Returns related articles, if there are any, one JSON object a line.",
    {
        "type": "object",
        "properties": {
            "query": {
                "type": "string",
                "description": "A few words that a report would use, with names capitalised.",
            },
            "since": {"type": "string", "description": "YYYY-MM-DD; by default the start date."},
            "until": {"type": "string", "description": "YYYY-MM-DD, included; by default today."},
        },
        "required": ["query"],
    },
)


class Found(Struct, frozen=True):
    """The result of one search."""

    articles: Sequence[Article]
    unmentioned: Sequence[str] = ()  # the query's names that no stored article of the dates holds
    outside: bool = False  # whether the outside services answered
    failed: Sequence[str] = ()  # those of them that did not


class Sources(Protocol):
    """The news, as one run of the resolver reaches it."""

    async def __call__(self, query: str, since: Instant, until: Instant) -> Found: ...

    async def coverage(self, crux: Crux) -> list[Article]:
        """The stored reports of the crux's period on its own subject, best first."""


class _Citation(Struct):
    article_id: int
    quote: str
    supporting: bool | None = None


class _Query(Struct):
    query: str
    since: str | None = None
    until: str | None = None


class _Finding(Struct):
    decision: str
    time: str = ""
    precision: Precision | None = None
    failure: Failure | None = None
    citations: tuple[_Citation, ...] = ()
    reason: str = ""

    @property
    def cited(self) -> tuple[Citation, ...]:
        return tuple(Citation(each.article_id, each.quote) for each in self.citations)


async def resolve(
    model: Model,
    crux: Crux,
    search: Sources,
    *,
    now: Instant,
    closing: bool,
    leads: Sequence[Article] = (),
    max_searches: int = 10,
    pages: Pages | None = None,
) -> Verdict | None:
    """The checked verdict, or None for "not yet", which a closing run never gives.

    Makes at most SPARE_REQUESTS requests beyond its searches and readings. Raises UnusableReply if
    the model fails a check twice or never answers. Errors of the model and `search` pass through.
    """
    reading = PageAccess(crux, pages)
    inquiry = _Inquiry(crux, search, reading, now)
    tools: list[SearchTool[Any]] = [
        SearchTool(_SEARCH_NEWS, inquiry.read_query, inquiry.search, max_searches)
    ]
    max_reads, about_pages = pages.max_reads if pages else 0, ""
    if max_reads:
        nouns = "reading", "readings"
        tools.append(SearchTool(READ_PAGE, reading.read_request, reading.read, max_reads, nouns))
        about_pages = f"\n{fill(builtin('resolver_pages'), max_reads=str(max_reads))[1]}\n"
    template = builtin("resolver")
    instructions, message = fill(
        template,
        max_searches=str(max_searches),
        crux=quoted(crux_fields(crux)),
        now=format_time(now),
        run="closing" if closing else "interim",
        leads=reading.show(leads),
        pages=about_pages,
        named_pages=await reading.read_named(),
    )
    chat = model.chat(template, instructions, [tool.definition for tool in tools])
    reply = await chat.say(message)
    corrected = False
    for requests_left in reversed(range(max_searches + max_reads + SPARE_REQUESTS)):
        if not reply.tool_calls:
            last_try = corrected or not requests_left
            try:
                return await _verdict(reply, inquiry, closing, last_try)
            except FailedCheck as objection:
                if last_try and isinstance(objection, Unproven):
                    reason = f"The resolver's verdict was not accepted: {objection}."
                    unproven = Verdict(resolution=None, failure="observability", reason=reason)
                    return unproven if closing else None
                if last_try:
                    raise UnusableReply(f"the verdict was refused: {objection}") from None
                corrected = True
                reply = await chat.say(correction(objection))
        elif requests_left:
            reply = await chat.answer(await run_calls(reply, *tools))
    raise UnusableReply("the resolver went on searching and gave no verdict")


class _Inquiry:
    """Runs one conversation's searches, and remembers what the model was shown."""

    def __init__(self, crux: Crux, search: Sources, reading: PageAccess, now: Instant) -> None:
        self.crux = crux
        self.now = now
        self.reading = reading
        self.spans: list[tuple[Instant, Instant]] = []
        self.outside_queries: list[str] = []  # of the whole period, and answered by a service
        self.sources = search

    async def search(self, query: tuple[str, Instant, Instant]) -> str:
        words, since, until = query
        found = await self.sources(words, since, until)
        self.spans.append((since, until))
        if found.outside and self._is_whole_period(since, until):
            self.outside_queries.append(words)
        result = self.reading.show(found.articles[:_ARTICLES_A_SEARCH], words)
        if found.unmentioned:
            result += f"\nNo article of those dates mentions: {quoted(found.unmentioned)}"
        if found.failed:
            result += f"\nFailed, and so no sign that there is no news: {quoted(found.failed)}"
        return f"{result}\nAn outside search answered." if found.outside else result

    def searched_whole_period(self) -> bool:
        return any(self._is_whole_period(*span) for span in self.spans)

    def _is_whole_period(self, since: Instant, until: Instant) -> bool:
        return since <= self.crux.start and min(self.crux.deadline, self.now) <= until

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


async def _verdict(
    reply: Reply, inquiry: _Inquiry, closing: bool, last_try: bool
) -> Verdict | None:
    finding = read_object(reply, "decision", _Finding)
    decision = finding.decision.strip().lower()
    if not closing and decision in ("not_yet", "unresolvable", *_AT_DEADLINE):
        return None
    if decision not in ("unresolvable", *_REPORTED, *_AT_DEADLINE):
        allowed = [*_REPORTED, *([*_AT_DEADLINE, "unresolvable"] if closing else ["not_yet"])]
        raise FailedCheck(f"in this run the decision must be one of {', '.join(allowed)}")
    if not inquiry.spans:
        raise FailedCheck(f"you made no search; call {_SEARCH_NEWS.name} before you decide")
    if decision in _REPORTED:
        return _reported(finding, inquiry, _REPORTED[decision])
    if not inquiry.searched_whole_period():
        raise FailedCheck("no search covered the whole period; make one without since or until")
    if decision in _AT_DEADLINE:
        return await _at_deadline(finding, inquiry, _AT_DEADLINE[decision], last_try)
    if finding.failure is None:
        raise FailedCheck("an unresolvable crux needs its kind of failure")
    return Verdict(resolution=None, failure=finding.failure, reason=finding.reason)


def _reported(finding: _Finding, inquiry: _Inquiry, rule: Rule) -> Verdict | None:
    """None for a state whose moment has yet to come, since it could still change."""
    reading = inquiry.reading
    cited_articles(finding.cited, reading.shown)
    main = [
        c for c, given in zip(finding.cited, finding.citations, strict=True) if not given.supporting
    ]
    if not main:
        raise FailedCheck("cite and quote at least one article that reports the event itself")
    claim = read_stamp(finding.time, finding.precision)
    if claim.at > inquiry.now:
        raise FailedCheck(f"{format_time(claim.at)} is in the future")
    supporting = [citation for citation in finding.cited if citation not in main]
    proof = reading.proof(main, claim.at, of_state=rule == "yes_state")
    evidence = cited_articles(proof, reading.shown)
    citations = (*reading.independent(supporting), *proof)
    if rule == "yes_state":
        stamp = state_stamp(claim, evidence, inquiry.crux)
        if stamp.at > inquiry.now:
            return None
    else:
        stamp = event_stamp(claim, evidence, citations, inquiry.crux)
    return Verdict(
        resolution="No" if rule == "no_irreversible" else "Yes",
        # An outside search stores its finds after `now`, so their time can run past it.
        resolved_at=min(stamp.at, inquiry.now),
        rule=rule,
        precision=stamp.precision,
        reason=finding.reason,
        citations=citations,
    )


async def _at_deadline(finding: _Finding, inquiry: _Inquiry, rule: Rule, last_try: bool) -> Verdict:
    """A verdict that nothing happened, or `no_coverage` if we might not have heard of it."""
    crux = inquiry.crux
    if crux.deadline > inquiry.now:
        raise FailedCheck("the deadline has not passed")
    reading = inquiry.reading
    cited = cited_articles(finding.cited, reading.shown)
    reports = [r for r in await inquiry.sources.coverage(crux) if not reading.is_doubtful(r)]
    followed = silence.follow_the_subject(reports, crux)
    searched = any(silence.asks_about(query, crux) for query in inquiry.outside_queries)
    needs_last = standing.needs_a_last_report(crux, rule)
    subject = {report.id for report in reports}
    on_subject = any(
        each.article_id in subject
        and standing.can_show(rule, crux, reading.shown[each.article_id], each.quote)
        for each in finding.cited
    )
    basis: Basis
    if any(map(reading.shows_silence, cited)):
        basis = "page"
    elif followed and on_subject:
        basis = "report"
    elif searched and (on_subject or not (cited or needs_last)):
        basis = "search"
    elif (followed or (searched and needs_last)) and not last_try:
        fit = [r for r in reports if standing.can_show(rule, crux, r, f"{r.title} {r.summary}")]
        raise FailedCheck(
            f"{rule} must cite a report on the crux's own subject from "
            f"{_LAST_REPORT if needs_last else 'between its dates'}. "
            f"Read these, and decide again:\n{reading.show(fit[:_REPORTS_OFFERED])}\n"
        )
    elif not followed:
        return silence.no_coverage("The sources did not keep reporting on the crux's subject")
    else:
        lacking = "how things stood at the end" if needs_last else "the crux's subject"
        return silence.no_coverage(f"The resolver cited no report on {lacking}")
    return Verdict(
        resolution="No" if rule == "no_deadline" else "Yes",
        resolved_at=crux.deadline,
        rule=rule,
        precision="deadline",
        reason=finding.reason,
        citations=reading.independent(finding.cited),
        basis=basis,
    )
