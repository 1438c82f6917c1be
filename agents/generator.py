"""Asks a model for one crux, and reads its answer. Any completed reply is its one try."""

import json
from collections.abc import Sequence
from datetime import UTC
from typing import Any

from cruxd.agents.llm.chat import Model, Reply
from cruxd.agents.replies import json_objects
from cruxd.agents.templates import article_fields, fill, quoted, quoted_lines
from cruxd.state.records.benchmark import Answer, Template, Window
from cruxd.state.records.text import storable
from cruxd.state.records.times import Instant, end_of_day, format_day, parse_datetime
from cruxd.state.records.world import Article

# The judges read these again at each call, so one runaway answer must not run up their bill.
MAX_QUESTION_CHARACTERS = 2_000
MAX_CRITERIA_CHARACTERS = 20_000

_CRUX_KEYS = {"question", "resolution_criteria"}


async def generate(
    model: Model, template: Template, window: Window, brief: Sequence[Article]
) -> Reply:
    """Send the prompt. The reply is read later, by `read_answer`, from its stored call."""
    instructions, message = fill(
        template,
        question=quoted(window.question),
        description=quoted(window.description),
        planned_end="not set" if window.planned_end is None else format_day(window.planned_end),
        today=format_day(window.start),
        last_day=format_day(window.last_day),
        brief=quoted_lines(map(article_fields, brief)),
    )
    return await model.chat(template, instructions).say(message)


def read_answer(text: str, finish_reason: str | None, window: Window) -> Answer:
    """The first crux in a reply. Never raises: `invalid` says why an answer is unusable."""
    crux = _first_crux(text)
    if crux is None:
        return Answer(invalid=_why_no_crux(text, finish_reason))
    question, end_date = crux.get("question"), crux.get("end_date")
    question = _as_text(question) if isinstance(question, str) else ""
    criteria = _as_text(crux.get("resolution_criteria"))
    deadline = deadline_of(end_date if isinstance(end_date, str) else None, window)
    return Answer(
        question=question[:MAX_QUESTION_CHARACTERS],
        criteria=criteria[:MAX_CRITERIA_CHARACTERS],
        background=_as_text(crux.get("background_information")),
        rationale=_as_text(crux.get("rationale")),
        deadline=deadline,
        invalid=_text_fault(question, criteria) or deadline_fault(deadline, window),
    )


def deadline_of(end_date: str | None, window: Window) -> Instant:
    """23:59:59 UTC on the date as it was written, or on the last day if there is none to read."""
    try:
        written = parse_datetime(end_date or "")
    except ValueError:
        return end_of_day(window.last_day)
    return end_of_day(int(written.replace(tzinfo=UTC).timestamp()))


def deadline_fault(deadline: Instant, window: Window) -> str | None:
    if deadline > end_of_day(window.last_day):
        return (
            f"its deadline, {format_day(deadline)}, is after the window's last day, "
            f"{format_day(window.last_day)}"
        )
    if deadline < window.start:
        return (
            f"its deadline, {format_day(deadline)}, is before the window opened on "
            f"{format_day(window.start)}"
        )
    return None


def _first_crux(text: str) -> dict[str, Any] | None:
    # An array needs no case of its own: its first crux is the first object in the text.
    for value in json_objects(text):
        listed = value.get("subquestions")
        for candidate in listed if isinstance(listed, list) else [value]:
            if isinstance(candidate, dict) and _CRUX_KEYS & candidate.keys():
                return candidate
    return None


def _as_text(value: object) -> str:
    """Some models give the criteria as a list or a table of cases, which a judge can still read."""
    if not value:
        return ""
    try:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    except RecursionError:
        return ""
    return storable(text).strip()


def _text_fault(question: str, criteria: str) -> str | None:
    if not any(character.isalnum() for character in question):
        return "the crux has no question"
    if len(question) > MAX_QUESTION_CHARACTERS:
        return f"the question is over {MAX_QUESTION_CHARACTERS:,} characters"
    if len(criteria) > MAX_CRITERIA_CHARACTERS:
        return f"the criteria are over {MAX_CRITERIA_CHARACTERS:,} characters"
    return None


def _why_no_crux(text: str, finish_reason: str | None) -> str:
    if finish_reason == "content_filter":
        return "the reply was refused or filtered"
    if finish_reason == "length":
        return "the reply was cut off before a whole crux"
    return "the reply holds no crux as JSON" if text.strip() else "the reply was empty"
