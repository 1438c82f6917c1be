"""Asks a model for one crux, and reads its answer. Any completed reply is its one try."""

import json
import re
from collections.abc import Iterator, Sequence
from datetime import UTC

from msgspec.structs import replace

from cruxd.agents.llm.chat import Model, Reply
from cruxd.agents.llm.reply_json import MENDED, FoundObject, holders, json_objects, wrapped
from cruxd.agents.templates import article_fields, fill, quoted, quoted_lines
from cruxd.state.records.benchmark import Answer, Template, Window
from cruxd.state.records.text import storable
from cruxd.state.records.times import Instant, end_of_day, format_day, parse_datetime
from cruxd.state.records.world import Article

# The judges read these again at each call, so one runaway answer must not run up their bill.
MAX_QUESTION_CHARACTERS = 2_000
MAX_CRITERIA_CHARACTERS = 20_000

_NEEDED = ("question", "resolution_criteria", "end_date")
_KEYS = (*_NEEDED, "background_information", "rationale")
_PLACEHOLDER = re.compile(
    r"\W*(<[^<>]*>|\[[^\[\]]*]|((the|your|a) )?(\w+ )?(crux|question|string|str|text|tbd)"
    r"( (text|here|goes here))?)\W*",
    re.IGNORECASE,
)
_CORRECTION = re.compile(
    r"\b(wait|oops|sorry|actually|instead|correct|revis|fix|final|better|too \w+)", re.IGNORECASE
)
_DRAFT = re.compile(r"\b(try|draft|think|thought|reasoning|maybe|perhaps)", re.IGNORECASE)
_SPARE = re.compile(r"\b(alternat|another|also|second|backup)", re.IGNORECASE)
_TOOK_LATER = "passed over an earlier draft or template"


async def generate(
    model: Model, template: Template, window: Window, brief: Sequence[Article]
) -> Reply:
    """Send the prompt. The reply is read later, by `read_answer`, from its stored call."""
    instructions, message = prompt(template, window, brief)
    return await model.chat(template, instructions).say(message)


def prompt(template: Template, window: Window, brief: Sequence[Article]) -> tuple[str, str]:
    """The instructions and the message."""
    return fill(
        template,
        question=quoted(window.question),
        description=quoted(window.description),
        planned_end="not set" if window.planned_end is None else format_day(window.planned_end),
        today=format_day(window.start),
        last_day=format_day(window.last_day),
        brief=quoted_lines(map(article_fields, brief)),
    )


def read_answer(
    text: str, finish_reason: str | None, window: Window, template: Template | None = None
) -> Answer:
    """The first crux that a reply stands by. Never raises: `invalid` says why it is unusable.

    A later one takes its place if it mends a fault, fills in a draft or is called a correction.
    """
    chosen, chosen_keys, drafting = None, 0, False
    for found in _cruxes(text, finish_reason):
        answer = _answer(found, window)
        if _is_echo(answer.question, template):
            answer, keys = Answer(invalid="the reply only repeats the template"), 0
        else:
            keys = sum(bool(found.value.get(key)) for key in _KEYS)
        corrects = _CORRECTION.search(found.lead) or (drafting and not _SPARE.search(found.lead))
        if chosen is None:
            chosen, chosen_keys, drafting = answer, keys, bool(_DRAFT.search(found.lead))
        elif (
            keys
            and not answer.invalid
            and (chosen.invalid or keys > chosen_keys or (keys == chosen_keys and corrects))
        ):
            repair = ", ".join((*found.repairs, _TOOK_LATER))
            chosen, chosen_keys = replace(answer, repair=repair), keys
        elif keys and not chosen_keys:  # its own fault says more than the template's
            chosen, chosen_keys = answer, keys
    return chosen or Answer(invalid=_why_no_crux(text, finish_reason))


def _answer(found: FoundObject, window: Window) -> Answer:
    crux = found.value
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
        repair=", ".join(found.repairs) or None,
    )


def deadline_of(end_date: str | None, window: Window) -> Instant:
    """23:59:59 UTC on the date as it was written, or on the last day if there is none to read.

    Of the two readings of 05/11/2025, the one in the window is meant; the later, if both are.
    """
    try:
        readings = [parse_datetime(end_date or "", day_first) for day_first in (True, False)]
    except ValueError:
        return end_of_day(window.last_day)
    deadlines = (end_of_day(int(each.replace(tzinfo=UTC).timestamp())) for each in readings)
    return max(deadlines, key=lambda deadline: (not deadline_fault(deadline, window), deadline))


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


def _cruxes(text: str, finish_reason: str | None) -> Iterator[FoundObject]:
    """The first crux of each array or lone object. The rest of an array are spares."""
    in_array = False
    for outer in json_objects(text, finish_reason):
        in_array = in_array and outer.lead.strip() == ","
        # A wrapper may repeat the main question beside the crux.
        sources = [*wrapped(outer), outer]
        if outer.value.get("resolution_criteria"):
            sources = [outer]
        elif "subquestions" in outer.value:
            sources.pop()
        found = (crux for source in sources for crux in holders(source, _KEYS))
        crux = next((each for each in found if each.value.keys() & _NEEDED[:2]), None)
        if crux and not in_array:
            in_array = True
            # Broken JSON that lacks a part may have lost it, so no default stands in for that.
            if MENDED not in crux.repairs or all(map(crux.value.get, _NEEDED)):
                yield crux


def _is_echo(question: str, template: Template | None) -> bool:
    """Whether the question is a placeholder, or an example that the template gives."""
    example = template and question.count(" ") > 1 and question in template.text
    return bool(example or _PLACEHOLDER.fullmatch(question))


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
