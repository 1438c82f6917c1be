"""A judge that is right about whatever it is shown, and knows nothing else.

It reads the real prompts, and its replies go through the real checks. It can tell a deciding
headline when it sees one, but has to be shown it: its one search is the crux's own question.
If it is shown none, it tries a No at the deadline and cites all that it saw, whatever the label,
so that only the checks stand between it and a wrong No.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from cruxd.agents.llm.chat import Chat, Meter, Reply, Tool, ToolCall
from cruxd.agents.llm.providers import ModelSettings
from cruxd.agents.templates import article_fields
from cruxd.offline.evaluation.cases import Case
from cruxd.offline.evaluation.shown_articles import Shown, shown_in
from cruxd.state.records.benchmark import Exchange, Template
from cruxd.state.records.times import format_time
from cruxd.state.records.world import Article

# Registered like any model, so that the pipeline has a resolver. No request goes to it.
REGISTRATION = ModelSettings(
    name="oracle",
    provider="ollama",
    model="oracle",
    roles=("resolver",),
    input_price=0,
    output_price=0,
)


class Oracle(Struct, frozen=True):
    """The judge of one case, for one run."""

    case: Case
    deciding: Sequence[Article]
    meter: Meter

    def chat(self, template: Template, instructions: str, tools: Sequence[Tool] = ()) -> Chat:
        return _Conversation(self, template)


def deciding_articles(cases: Iterable[Case], news: Sequence[Article]) -> dict[str, list[Article]]:
    """By case: its evidence, and any later headline that is the same, letter for letter."""
    versions, copies = defaultdict(list), defaultdict(list)
    for article in news:
        versions[article.url].append(article)
        copies[article.title].append(article)
    return {
        case.id: [
            copy
            for title in sorted(
                {title for url in case.evidence_urls for title in _titles(versions[url], case)}
            )
            for copy in copies[title]
            if copy.url in case.evidence_urls or copy.seen_at >= (case.first_seen_at or 0)
        ]
        for case in cases
    }


def _titles(versions: Sequence[Article], case: Case) -> set[str]:
    """All the headlines at an address, less those from before the rewrite that the case dates."""
    dated = [each.seen_at for each in versions if each.seen_at == case.first_seen_at]
    return {each.title for each in versions if not dated or each.seen_at >= dated[0]}


class _Conversation:
    def __init__(self, oracle: Oracle, template: Template) -> None:
        self._case = oracle.case
        self._deciding = oracle.deciding
        self._meter = oracle.meter
        self._template = template
        self._shown: list[Shown] = []
        self._closing = self._searched = False

    async def say(self, text: str) -> Reply:
        self._shown += shown_in(text)
        self._closing |= bool(re.search(r"^Run: closing$", text, re.MULTILINE))
        if self._searched:  # its finding was refused
            return await self.answer({})
        if self._template.name == "resolver":
            self._searched = True
            query = json.dumps({"query": self._case.question})
            return await self._metered(Reply("", (ToolCall("1", "search_news", query),)))
        answer = self._picks() if self._template.name == "screener" else self._rulings()
        return await self._metered(Reply(json.dumps(answer)))

    async def answer(self, results: Mapping[str, str]) -> Reply:
        self._shown += shown_in(*results.values())
        return await self._metered(Reply(json.dumps(self._finding())))

    async def _metered(self, reply: Reply) -> Reply:
        call_id = await self._meter.reserve(self._template, 0.0)
        await self._meter.settle(call_id, Exchange(request="", text=reply.text, dollars=0.0))
        return reply

    def _picks(self) -> dict[str, object]:
        titles = {article_fields(article)["title"] for article in self._deciding}
        return {"may_settle": [row["number"] for row in self._shown if row["title"] in titles]}

    def _finding(self) -> dict[str, object]:
        case = self._case
        reports = [
            (article.seen_at, row)
            for article in self._deciding
            for row in self._shown
            if (row["url"], row["title"]) == (article.url, article_fields(article)["title"])
        ]
        if reports:
            seen_at, first = min(reports, key=lambda report: report[0])
            return {
                "decision": "yes" if case.resolution == "Yes" else "no_irreversible",
                "time": format_time(min(seen_at, case.deadline)),
                "precision": "stated",
                "citations": [_citation(first)],
            }
        if not self._closing:
            return {"decision": "not_yet"}
        return {"decision": "no_deadline", "citations": [_citation(row) for row in self._shown]}

    def _rulings(self) -> dict[str, object]:
        """A case has a window to itself, so there is no other time to align its own with."""
        kept = ("number", "rule", "time", "precision")
        rulings = [{key: row[key] for key in kept} | {"event_group": "one"} for row in self._shown]
        return {"rulings": rulings}


def _citation(row: Shown) -> dict[str, object]:
    return {"article_id": row["article_id"], "quote": row["title"]}
