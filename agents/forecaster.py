"""Asks a model for the probability of a question, and reads its answer strictly.

Any completed reply is the model's one try. A provider's failure is an OutsideError, which passes
through so that the caller can try again.
"""

import re
from collections.abc import Sequence

from msgspec import Struct

from cruxd.agents.chat import Model, Reply
from cruxd.agents.model_text import one_line
from cruxd.agents.replies import json_objects
from cruxd.agents.templates import article_fields, builtin, fill, quoted, quoted_lines
from cruxd.state.records.times import Instant, format_day
from cruxd.state.records.world import Article

PROBABILITY = ("probability",)

_TEXT_CHARACTERS = 2_000
_DECIMAL = re.compile(r" *-?([0-9]{1,20}(\.[0-9]{0,20})?|\.[0-9]{1,20}) *")


class Question(Struct, frozen=True, kw_only=True):
    """All that a forecaster is told of a market. It has no place for a price."""

    text: str
    description: str = ""
    planned_end: Instant | None = None
    today: Instant


class Reading(Struct, frozen=True):
    """Every probability that was asked for, in order, or else why the reply is unusable."""

    values: tuple[float, ...] = ()
    failure: str | None = None

    @property
    def probability(self) -> float | None:
        return self.values[0] if self.values else None


async def forecast(model: Model, question: Question, articles: Sequence[Article] = ()) -> Reading:
    """One request. An article's `text` is shown too, so blank any that must not be seen."""
    template = builtin("forecaster")
    instructions, message = fill(template, **question_fields(question), articles=shown(articles))
    return read_probabilities(await model.chat(template, instructions).say(message))


def read_probabilities(reply: Reply, keys: Sequence[str] = PROBABILITY) -> Reading:
    """From the reply's last object that has any of the keys. Never raises, and never guesses."""
    found = [value for value in json_objects(reply.text) if any(key in value for key in keys)]
    if not found:
        return Reading(failure=_why_none(reply))
    values = []
    for key in keys:
        given = found[-1].get(key)
        if given is None:
            return Reading(failure=f'the reply gives no "{key}"')
        number = float(given) if isinstance(given, str) and _DECIMAL.fullmatch(given) else given
        if isinstance(number, bool) or not isinstance(number, int | float):
            return Reading(failure=f'"{key}" is not a number')
        if not 0 <= number <= 1:  # NaN too
            return Reading(failure=one_line(f'"{key}" is outside 0 to 1: {number}'))
        values.append(float(number))
    return Reading(tuple(values))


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


def _why_none(reply: Reply) -> str:
    if reply.finish_reason == "content_filter":
        return "the reply was refused or filtered"
    if reply.finish_reason == "length":
        return "the reply was cut off before a probability"
    return "the reply holds no probability as JSON" if reply.text.strip() else "the reply was empty"
