"""Reads a judge's or a forecaster's answer, and gives a judge one chance to correct itself."""

import re
from collections.abc import Callable, Collection
from functools import cache
from importlib.resources import files
from typing import TypeVar

import msgspec

from cruxd.agents.llm.chat import Chat, Reply
from cruxd.agents.llm.reply_json import FoundObject, holders, json_objects
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.text import storable

T = TypeVar("T")

# The keys by which each prompt's answer is known, but for the generator's.
_ANSWER_KEYS = (
    *("decision", "may_settle", "rulings", "probability", "p_crux"),
    *("entities", "rating", "summary", "events"),
)
_TOOL_CALL_AS_TEXT = re.compile(
    r"<[^<>\s]{0,12}(tool|function)[_\u2581]?call|\[TOOL_CALLS]|<function=|<invoke |python_tag\|>"
    r'|to=functions\.|```tool_|"name"\s*:\s*"[\w.]+"\s*,\s*"(arguments|parameters|args|input)"'
    r"|\b(search|read)_[a-z]+\("
)
NEEDS_TOOL_PARSER = (
    "the reply writes a tool call as text, so no tool ran; the model's server needs a tool-call "
    "parser (vLLM: --enable-auto-tool-choice and --tool-call-parser; llama.cpp: --jinja)"
)


class UnusableReply(OutsideError):
    """A judge's reply failed our checks twice. It is the judge's failure, never the generator's."""


class FailedCheck(Exception):
    """A reply fails a check. The message says what was wrong, in words meant for the model."""


def last_answer(reply: Reply, keys: Collection[str]) -> FoundObject | None:
    """The reply's last object with any of the keys: a model may quote or draft on its way."""
    answers: list[FoundObject] = []
    for outer in json_objects(reply.text, reply.finish_reason):
        inner = list(holders(outer, keys))
        if outer.lead.strip(" `") == "or":  # two forms, as a prompt offers them, are no answer
            del answers[-1:]
        elif len(inner) == 1 and not is_placeholder([inner[0].value.get(key) for key in keys]):
            answers += inner
    return answers[-1] if answers else None


def repair_of(reply: Reply) -> str | None:
    """What had to be done to read the answer of any role but the generator, if anything."""
    found = last_answer(reply, _ANSWER_KEYS)
    return ", ".join(found.repairs) or None if found else None


def is_placeholder(value: object) -> bool:
    """Whether it has text, and all of that is dots, a <description> or a prompt's own words."""
    texts, pending = [], [value]
    while pending:
        item = pending.pop()
        if isinstance(item, dict | list):
            pending += item.values() if isinstance(item, dict) else item
        elif isinstance(item, str) and item:
            texts.append(item)
    return bool(texts) and all(
        re.fullmatch(r"[.\u2026 ]+|<[^<>]*>", text) or (text.count(" ") > 2 and text in _prompts())
        for text in texts
    )


def calls_tool_as_text(reply: Reply) -> bool:
    return bool(_TOOL_CALL_AS_TEXT.search(reply.text))


def read_object(reply: Reply, key: str, shape: type[T]) -> T:
    found = last_answer(reply, [key])
    if found is None:
        if calls_tool_as_text(reply):
            raise FailedCheck(NEEDS_TOOL_PARSER)
        cause = "was cut off before the end of" if reply.finish_reason == "length" else "lacks"
        raise FailedCheck(f'the reply {cause} a JSON object with the key "{key}"')
    if found.repairs and all(value is None for value in found.value.values()):
        raise FailedCheck("the JSON is not valid")
    try:
        return msgspec.convert(_tidied(found.value), shape, strict=False)
    except (msgspec.ValidationError, RecursionError) as error:
        raise FailedCheck(f"the JSON is not in the form asked for: {str(error)[:200]}") from None


def correction(objection: FailedCheck) -> str:
    return f"That reply was refused: {objection}. Mend it, and send the whole JSON object again."


async def ask(chat: Chat, message: str, read: Callable[[Reply], T]) -> T:
    """Ask and read the reply. If `read` objects, say why and ask once more."""
    try:
        return read(await chat.say(message))
    except FailedCheck as objection:
        reply = await chat.say(correction(objection))
    try:
        return read(reply)
    except FailedCheck as objection:
        raise UnusableReply(f"refused twice: {objection}") from None


@cache
def _prompts() -> str:
    folder = files("cruxd.agents").joinpath("prompts")
    return "\n".join(each.read_text("utf-8") for each in folder.iterdir())


def _tidied(value: object) -> object:
    """Models write null or "" for a field that does not apply; both mean that it is absent."""
    if isinstance(value, dict):
        return {storable(k): _tidied(v) for k, v in value.items() if v is not None and v != ""}
    if isinstance(value, list):
        return [_tidied(item) for item in value]
    return storable(value) if isinstance(value, str) else value
