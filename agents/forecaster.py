"""Asks a model for the probability of a question, and reads its answer strictly.

Any completed reply is the model's one try. A provider's failure is an OutsideError, which passes
through so that the caller can try again.
"""

import re
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeAlias

import msgspec
from msgspec import Struct

from cruxd.agents.llm.chat import Model, Reply, Tool
from cruxd.agents.replies import NEEDS_TOOL_PARSER, calls_tool_as_text, last_answer
from cruxd.agents.search_tool import QUERY_CHARACTERS, SearchTool, run_calls
from cruxd.agents.templates import article_fields, builtin, crux_fields, fill, quoted, quoted_lines
from cruxd.state.records.benchmark import Crux
from cruxd.state.records.text import one_line, storable
from cruxd.state.records.times import Instant, format_day
from cruxd.state.records.world import Article

Search: TypeAlias = Callable[[str, int], Awaitable[list[Article]]]  # by a query and a number

PROBABILITY = ("probability",)
GIVEN_CRUX = ("p_crux", "p_if_yes", "p_if_no")
# Beyond one request a search: the answer, and two for calls that went nowhere.
SPARE_REQUESTS = 3

_TEXT_CHARACTERS = 2_000
_BACKGROUND_CHARACTERS = 6_000
_DECIMAL = re.compile(r" *-?([0-9]{1,20}(\.[0-9]{0,20})?|\.[0-9]{1,20}) *")

_SEARCH_ARTICLES = Tool(
    "search_articles",
    "Search the news up to today. Returns the closest articles, one JSON object a line.",
    {
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": "A few words that a report would use."},
            "top_k": {"type": "integer", "description": "How many articles; by default 3."},
        },
        "required": ["query"],
    },
)


class _ForecasterQuery(Struct):
    query: str
    top_k: int | None = None


class Question(Struct, frozen=True, kw_only=True):
    """All that a forecaster is told of a market. It has no place for a price."""

    text: str
    description: str = ""
    planned_end: Instant | None = None
    today: Instant


class ForecastReply(Struct, frozen=True):
    """Every probability that was asked for, in order, or else why the reply is unusable."""

    values: tuple[float, ...] = ()
    failure: str | None = None

    @property
    def probability(self) -> float | None:
        return self.values[0] if self.values else None


async def forecast(model: Model, question: Question, articles: Sequence[Article] = ()) -> Reply:
    """One request. An article's `text` is shown too, so blank any that must not be seen."""
    template = builtin("forecaster")
    instructions, message = fill(template, **question_fields(question), articles=shown(articles))
    return await model.chat(template, instructions).say(message)


async def forecast_given_crux(
    model: Model, question: Question, brief: Sequence[Article], crux: Crux, background: str
) -> Reply:
    """One request, for the three probabilities of GIVEN_CRUX."""
    template = builtin("forecaster_crux")
    instructions, message = fill(
        template,
        **question_fields(question),
        articles=shown(brief),
        crux=quoted(crux_fields(crux) | {"background": background[:_BACKGROUND_CHARACTERS]}),
    )
    return await model.chat(template, instructions).say(message)


async def forecast_with_search(
    model: Model, question: Question, search: Search, max_searches: int
) -> Reply:
    """PROPHET's agentic RAG, in at most `max_searches + SPARE_REQUESTS` requests."""

    async def find(query: tuple[str, int]) -> str:
        return shown(await search(*query))

    tool = SearchTool(_SEARCH_ARTICLES, _read_query, find, max_searches)
    template = builtin("forecaster_search")
    fields = question_fields(question)
    instructions, message = fill(template, **fields, max_searches=str(max_searches))
    chat = model.chat(template, instructions, [_SEARCH_ARTICLES])
    reply = await chat.say(message)
    for _ in range(max_searches + SPARE_REQUESTS - 1):
        if reply.finish_reason != "tool_call":
            break
        reply = await chat.answer(await run_calls(reply, tool))
    return reply


def read_probabilities(reply: Reply, keys: Sequence[str] = PROBABILITY) -> ForecastReply:
    """From the reply's last object that has any of the keys. Never raises, and never guesses."""
    if reply.finish_reason == "tool_call":  # a number said along the way is not its answer
        return ForecastReply(failure="the model called a tool when it had to answer")
    found = last_answer(reply, keys)
    if found is None:
        return ForecastReply(failure=_why_none(reply))
    values = []
    for key in keys:
        given = found.value.get(key)
        if given is None:
            return ForecastReply(failure=f'the reply gives no "{key}"')
        number = float(given) if isinstance(given, str) and _DECIMAL.fullmatch(given) else given
        if isinstance(number, bool) or not isinstance(number, int | float):
            return ForecastReply(failure=f'"{key}" is not a number')
        if not 0 <= number <= 1:  # NaN too
            return ForecastReply(failure=one_line(f'"{key}" is outside 0 to 1: {number}'))
        values.append(float(number))
    return ForecastReply(tuple(values))


def question_fields(question: Question) -> dict[str, str]:
    end = question.planned_end
    return {
        "question": quoted(question.text),
        "description": quoted(question.description),
        "planned_end": "not set" if end is None else format_day(end),
        "today": format_day(question.today),
    }


def shown(articles: Sequence[Article]) -> str:
    return quoted_lines(
        article_fields(article)
        | ({"text": article.text[:_TEXT_CHARACTERS]} if article.text else {})
        for article in articles
    )


def _read_query(arguments: str) -> tuple[str, int]:
    asked = msgspec.json.decode(storable(arguments), type=_ForecasterQuery, strict=False)
    query = storable(asked.query).strip()[:QUERY_CHARACTERS]
    top_k = 3 if asked.top_k is None else asked.top_k
    if not query or top_k < 1:
        raise ValueError("give a query, and a top_k of 1 or more")
    return query, top_k


def _why_none(reply: Reply) -> str:
    if reply.finish_reason == "content_filter":
        return "the reply was refused or filtered"
    if reply.finish_reason == "length":
        return "the reply was cut off before a probability"
    if calls_tool_as_text(reply):
        return NEEDS_TOOL_PARSER
    return "the reply holds no probability as JSON" if reply.text.strip() else "the reply was empty"
