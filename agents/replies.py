"""Finding the JSON in what a model said, and giving a judge one chance to correct itself."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import msgspec

from cruxd.agents.llm.chat import Chat, Reply
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.text import storable

T = TypeVar("T")

_OBJECT_START = re.compile(r'\{\s*"')
# Some servers put the opening tag in the prompt, so that only the closing one comes back.
_LONE_THINK_END = re.compile(r"</think>[ \t]*\r?\n")
_DECODER = json.JSONDecoder(strict=False)  # models put real line breaks inside strings
# A false start can cost a scan of the whole text, so a fixed number keeps reading linear.
_FALSE_STARTS = 32


class UnusableReply(OutsideError):
    """A judge's reply failed our checks twice. It is the judge's failure, never the generator's."""


class FailedCheck(Exception):
    """A reply fails a check. The message says what was wrong, in words meant for the model."""


def json_objects(text: str) -> Iterator[dict[str, Any]]:
    """The outermost whole JSON objects in a reply, in order, whatever surrounds them."""
    text = _without_thinking(text)
    position = false_starts = 0
    while false_starts < _FALSE_STARTS and (start := _OBJECT_START.search(text, position)):
        try:
            value, position = _DECODER.raw_decode(text, start.start())
        except (ValueError, RecursionError):
            false_starts += 1
            position = start.start() + 1
        else:
            yield value


def read_object(reply: Reply, key: str, shape: type[T]) -> T:
    """The reply's last object that has `key`: a model may quote or draft others on its way."""
    found = [value for value in json_objects(reply.text) if key in value]
    if not found:
        cause = "was cut off before the end of" if reply.finish_reason == "length" else "lacks"
        raise FailedCheck(f'the reply {cause} a JSON object with the key "{key}"')
    try:
        return msgspec.convert(_tidied(found[-1]), shape, strict=False)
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


def _without_thinking(text: str) -> str:
    """Drafts made while thinking are not the answer, even if the thinking never ended."""
    if text.lstrip().startswith("<think>"):
        return text.partition("</think>")[2]
    end = _LONE_THINK_END.search(text)
    return text[end.end() :] if end else text


def _tidied(value: object) -> object:
    """Models write null or "" for a field that does not apply; both mean that it is absent."""
    if isinstance(value, dict):
        return {storable(k): _tidied(v) for k, v in value.items() if v is not None and v != ""}
    if isinstance(value, list):
        return [_tidied(item) for item in value]
    return storable(value) if isinstance(value, str) else value
