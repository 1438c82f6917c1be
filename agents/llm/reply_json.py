"""Finds the JSON objects that a model gave as its answer, whatever it wrote around them."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from msgspec import Struct

from cruxd.agents.llm import reasoning, repair

MENDED, UNWRAPPED = "mended the JSON", "took the answer out of a wrapper"
RESPELT = "respelt the keys"

_OBJECT_START = r"""\{\s*(?:(?://[^\n]{0,200}\n\s*)?["'\u201c\u2018]|[A-Za-z_]\w{0,40}"?[ \t]*:)"""
_MARK = re.compile(
    f"(?P<object>{_OBJECT_START})|(?P<closing>{reasoning.CLOSING.pattern})"
    f"|{reasoning.OPENING.pattern}",
    re.IGNORECASE,
)
_DECODER = json.JSONDecoder(strict=False)  # models put real line breaks inside strings
# What stands before an answer without being prose: brackets, a fence, a tag or a wrapper's key.
_NOT_PROSE = re.compile(r'```\w*|<[^<>\s]{1,30}>|"\w{1,40}"\s*:|\bHere\b[^\n.:]{0,60}:')
_KEY = re.compile(r"""(\w{1,40})["'\u201d]?\s*:""")
_WRAPPER = re.compile("answer|final|result|output|response|crux|question|verdict|forecast", re.I)
_NOT_THE_ANSWER = re.compile("think|thought|reason|analysis|draft|example|format|propert", re.I)
# Each false start or repair can cost a scan of the whole text, so fixed limits keep reading linear.
_FALSE_STARTS = 32
_REPAIR_CHARACTERS = 200_000
_OBJECTS = 1_000
_WRAPPER_DEPTH = 3


class FoundObject(Struct, frozen=True):
    value: dict[str, Any]  # if the object is beyond repair, its keys, each with None
    lead: str = ""  # the text between it and the object before
    repairs: tuple[str, ...] = ()


def json_objects(text: str, finish_reason: str | None = None) -> list[FoundObject]:
    """The outermost objects outside the model's reasoning, in order.

    A reply that was cut off counts only if it began with its answer and began no other, since
    reasoning that never reached its closing mark looks like any other prose.
    """
    if text.lstrip().startswith('"'):  # the whole answer may be JSON inside a JSON string
        with suppress(ValueError):
            inner = json_objects(_DECODER.decode(text), finish_reason)
            return [
                FoundObject(each.value, each.lead, (*each.repairs, UNWRAPPED)) for each in inner
            ]
    cut_off = finish_reason in ("length", "content_filter")
    found: list[FoundObject] = []
    position = lead_start = false_starts = 0
    allowance, reasoned = _REPAIR_CHARACTERS, False
    while mark := _MARK.search(text, position):
        if false_starts >= _FALSE_STARTS or len(found) >= _OBJECTS:
            break
        start, position = mark.span()
        if mark["closing"]:
            found, lead_start, reasoned = [], position, True
        elif not mark["object"]:
            if end := reasoning.end_of_reasoning(text, mark[0], position):
                position = lead_start = end
                reasoned = True
            elif cut_off or not text[text.rfind("\n", 0, start) + 1 : start].strip():
                break
            else:  # a tag that a sentence only mentions
                false_starts += 1
        else:
            lead = text[lead_start:start]
            try:
                value, position = _DECODER.raw_decode(text, start)
                found.append(FoundObject(value, lead))
            except (ValueError, RecursionError):
                false_starts += 1
                rest = text[start : start + allowance]
                source = repair.closed_object(rest)
                if not source and not cut_off and start + allowance >= len(text):
                    source = repair.with_last_brace(rest)
                allowance -= len(source) if source else len(rest) // 8
                if not source or reasoning.CLOSING.search(source):
                    if cut_off and is_prose(lead):
                        found = []
                    position = start + 1
                    continue
                value = repair.repaired(source) or dict.fromkeys(_KEY.findall(source))
                found.append(FoundObject(value, lead, (MENDED,)))
                position = start + len(source)
            lead_start = position
    return [] if cut_off and found and not reasoned and is_prose(found[0].lead) else found


def breaks_off(text: str) -> bool:
    """Whether the text begins an object or some reasoning, and holds no whole answer."""
    return bool(_MARK.search(text)) and not json_objects(text)


def is_prose(lead: str) -> bool:
    return any(map(str.isalpha, _NOT_PROSE.sub("", lead)))


def holders(
    found: FoundObject, keys: Collection[str], depth: int = _WRAPPER_DEPTH
) -> Iterator[FoundObject]:
    """The object if it has any of the keys, or else those that it wraps which do."""
    respelt = {re.sub(r"[\W_]", "", key).lower(): key for key in keys}
    value = {respelt.get(re.sub(r"[\W_]", "", k).lower(), k): v for k, v in found.value.items()}
    if any(key in value for key in keys):
        changed = value.keys() != found.value.keys()
        yield FoundObject(
            value, found.lead, (*found.repairs, RESPELT) if changed else found.repairs
        )
    elif depth:
        for inner in wrapped(found):
            yield from holders(inner, keys, depth - 1)


def wrapped(found: FoundObject) -> Iterator[FoundObject]:
    """The objects under a lone key, or under one that names an answer, also as JSON in a string."""
    for key, inside in found.value.items():
        if _NOT_THE_ANSWER.search(key) or not (len(found.value) == 1 or _WRAPPER.search(key)):
            continue
        if isinstance(inside, str):
            objects = json_objects(inside) if inside.lstrip().startswith(("{", "[", "```")) else []
        else:
            items = inside if isinstance(inside, list) else [inside]
            objects = [FoundObject(item) for item in items if isinstance(item, dict)]
        for inner in objects:
            repairs = dict.fromkeys((*found.repairs, *inner.repairs, UNWRAPPED))
            yield FoundObject(inner.value, found.lead, tuple(repairs))
