"""A model that says what a test tells it to, and the records that the agents' tests share."""

import json

from cruxd.agents.llm.chat import Reply, ToolCall
from cruxd.state.records.benchmark import Crux, Window
from cruxd.state.records.times import parse_time as at
from cruxd.state.records.world import Article

WINDOW = Window(
    market_id="1",
    start=at("2026-03-01T09:00Z"),
    end=at("2026-03-31"),
    question="Will Veltonia adopt the euro by 2027?",
    description="Resolves Yes on adoption.",
    planned_end=at("2026-12-31"),
)
CRUX = Crux(
    id=7,
    question="Will Veltonia's Senate pass the bank bill by 20 March?",
    criteria="Yes if the Senate passes it.",
    start=WINDOW.start,
    sealed_at=at("2026-03-01T09:05Z"),
    deadline=at("2026-03-20T23:59:59Z"),
)


def article(number, title, seen, published=None, **fields):
    return Article(
        id=number,
        url=f"https://news.example/{number}",
        source="news.example",
        title=title,
        seen_at=at(seen),
        published_at=published and at(published),
        **fields,
    )


def searching(query="bank bill", **dates):
    return Reply("", (ToolCall("c", "search_news", json.dumps({"query": query, **dates})),))


class ScriptedModel:
    """Both a Model and its one Chat. Each reply is a Reply, some text, or a value sent as JSON."""

    def __init__(self, *replies):
        self.replies = list(replies)
        self.said = []
        self.results = []
        self.requests = 0

    def chat(self, template, instructions, tools=()):
        self.template, self.instructions, self.tools = template, instructions, tools
        return self

    async def say(self, text):
        self.said.append(text)
        return self._next()

    async def answer(self, results):
        self.results.extend(results.values())
        return self._next()

    def _next(self):
        self.requests += 1
        reply = self.replies.pop(0)
        if isinstance(reply, Reply):
            return reply
        return Reply(reply if isinstance(reply, str) else json.dumps(reply))
