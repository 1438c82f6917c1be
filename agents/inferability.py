"""What a model is asked in judging whether the news could have told a question's answer.

Each function makes one request, and raises Objection if the reply is unusable. None is given the
question's outcome, so no reply depends on it.
"""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from cruxd.agents.forecaster import ForecastReply, Question, question_fields, read_probabilities
from cruxd.agents.llm.chat import Model, Reply
from cruxd.agents.replies import FailedCheck, read_object
from cruxd.agents.templates import article_fields, builtin, fill, quoted, quoted_lines
from cruxd.state.records.times import Instant, format_day
from cruxd.state.records.world import Article

IRRELEVANT, GIVES_THE_ANSWER = 1, 6
QUERIES_OF_A_KIND = 3
GROUP_SIZE = 10
TEXT_CHARACTERS = 8_000  # of an article; its rating and its summary must rest on the same words

_EVENTS_OF_A_GROUP = 5
_QUERY_CHARACTERS = 200
_EVENT_CHARACTERS = 800


class ReportedEvent(Struct, frozen=True):
    """What one article reports."""

    text: str
    at: Instant


class _Queries(Struct):
    entities: list[str] = []
    steps: list[str] = []
    precedents: list[str] = []


class _Rating(Struct):
    rating: Annotated[int, Meta(ge=IRRELEVANT, le=GIVES_THE_ANSWER)]


class _Summary(Struct):
    summary: Annotated[str, Meta(pattern=r"\S")]


class _Events(Struct):
    events: list[str]


async def queries(model: Model, question: Question) -> list[str]:
    """PROPHET's three kinds: the question's entities, the steps to its answer, and precedents."""
    reply = await _say(model, "queries", **question_fields(question), most=str(QUERIES_OF_A_KIND))
    found = read_object(reply, "entities", _Queries)
    return [
        query
        for kind in (found.entities, found.steps, found.precedents)
        for query in _trimmed(kind, _QUERY_CHARACTERS)[:QUERIES_OF_A_KIND]
    ]


async def rate(model: Model, question: Question, article: Article) -> int:
    reply = await _say(model, "rating", **question_fields(question), article=_whole(article))
    return read_object(reply, "rating", _Rating).rating


async def summarise(model: Model, article: Article) -> str:
    return _summary(await _say(model, "summary", article=_whole(article)))


def as_it_stands(article: Article) -> str:
    """An article with no full text is a summary already."""
    return " \N{EM DASH} ".join(filter(None, (article.title, article.summary)))[:_EVENT_CHARACTERS]


async def extract(model: Model, event: ReportedEvent, group: Sequence[ReportedEvent]) -> list[str]:
    """What, in a group of earlier reports, bears on the event."""
    most = min(len(group), _EVENTS_OF_A_GROUP)
    reports = quoted_lines(map(_dated, group))
    reply = await _say(
        model, "extract", event=quoted(_dated(event)), reports=reports, most=str(most)
    )
    return _trimmed(read_object(reply, "events", _Events).events, _EVENT_CHARACTERS)[:most]


async def merge(model: Model, statements: Sequence[str]) -> str:
    lines = quoted_lines({"event": statement} for statement in statements)
    return _summary(await _say(model, "merge", statements=lines))


async def joint(
    model: Model, earlier: Sequence[str], scenario: Sequence[bool], since: Instant, until: Instant
) -> float:
    """P(scenario). The later event is not shown, or this would be conditional on it."""
    reply = await _say(
        model,
        "joint",
        scenario=_scenario(earlier, scenario),
        since=format_day(since),
        until=format_day(until),
    )
    return usable(read_probabilities(reply))


async def conditional(
    model: Model,
    question: Question,
    earlier: Sequence[str],
    scenario: Sequence[bool],
    event: ReportedEvent,
    happened: bool,
) -> float:
    """P(Yes | scenario, event)."""
    reply = await _say(
        model,
        "conditional",
        **question_fields(question),
        scenario=_scenario(earlier, scenario),
        event=quoted(_dated(event) | {"happened": happened}),
    )
    return usable(read_probabilities(reply))


def usable(reading: ForecastReply) -> float:
    if reading.probability is None:
        raise FailedCheck(reading.failure)
    return reading.probability


async def _say(model: Model, step: str, **values: str) -> Reply:
    template = builtin(f"inferability_{step}")
    instructions, message = fill(template, **values)
    return await model.chat(template, instructions).say(message)


def _whole(article: Article) -> str:
    text = {"text": article.text[:TEXT_CHARACTERS]} if article.text else {}
    return quoted(article_fields(article) | text)


def _dated(event: ReportedEvent) -> dict[str, object]:
    return {"event": event.text, "date": format_day(event.at)}


def _scenario(earlier: Sequence[str], scenario: Sequence[bool]) -> str:
    pairs = zip(earlier, scenario, strict=True)
    return quoted_lines({"event": text, "happened": happened} for text, happened in pairs)


def _summary(reply: Reply) -> str:
    return read_object(reply, "summary", _Summary).summary.strip()[:_EVENT_CHARACTERS]


def _trimmed(texts: Sequence[str], characters: int) -> list[str]:
    return list(dict.fromkeys(text.strip()[:characters] for text in texts if text.strip()))
