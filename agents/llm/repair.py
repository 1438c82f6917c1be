"""Mends a slip in a model's JSON with json-repair, and refuses a repair that changes its words.

The library makes something of any text: it closes a sentence that was cut off, and reads `1%` as
1. So it is given only an object that the model finished, and its result is checked.
"""

import json
import re
from contextlib import suppress
from typing import Any

_BRACE = re.compile(r"[{}]")
_WORD = re.compile(r"""[^\s{}\[\]:,"'\u201c\u201d\u2018\u2019\\]+""")
_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\[bfnrt]")
_COMMENT = re.compile(r"(?<=[\s,])(?://|# )[^\n]*|/\*[^*]*\*/")
_KEY_IN_STRING = re.compile(r"""["'\u201d][\s,]+["'\u201c]\w+["'\u201d]\s*:""")
# A string that runs to the next key or the object's end, whatever quotes it holds.
_STRING = re.compile(r'("\w+"\s*:\s*")(.*?)(?="\s*(?:,\s*"\w+"\s*:|,?\s*\}\s*\Z)|\Z)', re.DOTALL)
_LAST_VALUE = re.compile(r'["\]}](?=[\s,\]`]*\Z)')


def closed_object(text: str) -> str | None:
    """The text up to the brace that closes its first. Quotes are ignored: they may be the slip."""
    depth = 0
    for brace in _BRACE.finditer(text):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return text[: brace.end()]
    return None


def with_last_brace(text: str) -> str | None:
    """An object that lacks nothing but its closing brace, with that added."""
    quotes = text.count('"') - text.count('\\"')
    end = _LAST_VALUE.search(text, max(0, len(text) - 40))
    if end and quotes % 2 == 0 and text.count("{") == text.count("}") + 1:
        return text[: end.end()] + "}"
    return None


def repaired(source: str) -> dict[str, Any] | None:
    """The object, if mending its punctuation alone makes it JSON."""
    # The library takes the end of reported speech, as in `"so," he said`, for the string's end.
    return _checked_repair(source) or _checked_repair(_STRING.sub(_with_quotes_escaped, source))


def _with_quotes_escaped(string: re.Match[str]) -> str:
    return string[1] + re.sub(r'(?<!\\)"', r'\\"', string[2])


def _checked_repair(source: str) -> dict[str, Any] | None:
    import json_repair  # most replies need none

    try:
        value = json_repair.loads(source, skip_json_loads=True)
        written = json.dumps(value, ensure_ascii=False)
    except (ValueError, RecursionError):
        return None
    if not isinstance(value, dict) or not all(re.fullmatch(r"[\w -]{1,40}", key) for key in value):
        return None
    if any(isinstance(item, str) and _KEY_IN_STRING.search(item) for item in value.values()):
        return None
    return value if _words(written) in (_words(source), _words(_COMMENT.sub("", source))) else None


def _words(text: str) -> list[str | float]:
    """All that a piece of JSON says, apart from its punctuation and its spelling of values."""
    words: list[str | float] = []
    for word in _WORD.findall(_ESCAPE.sub(lambda found: json.loads(f'"{found[0]}"'), text)):
        words.append(word.lower().replace("none", "null"))
        if not word.isalpha():
            with suppress(ValueError):
                words[-1] = float(word)
    return words
