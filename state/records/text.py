"""Makes outside text safe to store, to print, or to show on one line."""

import json
import re

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_INVISIBLE = re.compile(
    "[\0-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\u200b\u202a-\u202e\u2066-\u2069"
    "\ud800-\udfff\ufeff\ufffe\uffff\U000e0000-\U000e007f]"
)


def storable(text: str) -> str:
    """Marks NULs, at which SQLite's tools stop, and lone surrogates, which UTF-8 cannot hold."""
    return text if text.isascii() and "\0" not in text else _UNSTORABLE.sub("\ufffd", text)


def storable_json(value: object) -> str:
    """Writes JSON that a strict parser accepts, even if a string was cut inside an emoji."""
    return storable(json.dumps(value, ensure_ascii=False))


def printable(text: str) -> str:
    """Marks whatever could command a terminal or reorder a line. Tabs and newlines stay."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


def one_line(text: str, limit: int = 200) -> str:
    """Keeps the visible text, with single spaces, cut to `limit` characters."""
    line = " ".join(_INVISIBLE.sub("", text).split())
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"
