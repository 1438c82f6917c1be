"""Turns a publisher's markup into plain text."""

import html
import re

_HIDDEN = re.compile(r"<(script|style)\b.*?(?:</\1\s*>|\Z)|<!--.*?(?:-->|\Z)", re.I | re.DOTALL)
_INLINE_TAG = re.compile(r"</?(?:a|abbr|b|code|em|font|i|span|strong|su[bp]|u)\b[^<>]*>", re.I)
_TAG = re.compile(r"</?[a-zA-Z][^<>]*(?:>|\Z)")
_ENTITY = re.compile(r"&#?\w{1,32};")
_MAX_MARKUP_CHARS = 100_000


def strip_markup(markup: str) -> str:
    visible = _HIDDEN.sub(" ", markup[:_MAX_MARKUP_CHARS])
    return unescape(_TAG.sub(" ", _INLINE_TAG.sub("", visible)))


def unescape(text: str) -> str:
    # Only whole entities: `html.unescape` alone also rewrites the "&not" in "Q&notes".
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
