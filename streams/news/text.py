"""Turns a publisher's bytes and markup into plain text that is safe to store and to show."""

import codecs
import html
import json
import re

_CHARSET = re.compile(r"""(?:charset|encoding)\s*=\s*["']?([\w.:-]{1,40})""", re.IGNORECASE)
# Publishers name the narrow standard and send its Windows superset.
_SUPERSETS = {"iso8859-1": "cp1252", "gb2312": "gb18030", "gbk": "gb18030", "shift_jis": "cp932"}

_HIDDEN = re.compile(r"<(script|style)\b.*?(?:</\1\s*>|\Z)|<!--.*?(?:-->|\Z)", re.I | re.DOTALL)
_INLINE_TAG = re.compile(r"</?(?:a|abbr|b|code|em|font|i|span|strong|su[bp]|u)\b[^<>]*>", re.I)
_TAG = re.compile(r"</?[a-zA-Z][^<>]*(?:>|\Z)")
_ENTITY = re.compile(r"&#?\w{1,32};")
# Controls, surrogates, direction overrides and invisible tags. Whitespace is folded separately.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\u200b\u202a-\u202e\u2066-\u2069"
    "\ud800-\udfff\ufeff\ufffe\uffff\U000e0000-\U000e007f]"
)
_MAX_MARKUP_CHARS = 100_000


def decode(body: bytes, content_type: str) -> str:
    """Believe the bytes first, then the document's declaration, then the server's header."""
    marked = json.detect_encoding(body)  # by a byte-order mark, or by where the zeros fall
    if marked != "utf-8":
        return body.decode(marked, "replace")
    as_utf8 = body.decode(errors="replace")
    # Text in another encoding is almost never valid UTF-8, so a few bad bytes are only damage.
    damaged = as_utf8.count("\ufffd")
    if damaged * 5 <= len(as_utf8) - len(as_utf8.encode("ascii", "ignore")):
        return as_utf8
    for label in _CHARSET.findall(as_utf8[:1024])[:1] + _CHARSET.findall(content_type):
        try:
            name = codecs.lookup(label).name
            if not name.startswith("utf"):
                return body.decode(_SUPERSETS.get(name, name))
        except (LookupError, ValueError):
            continue
    return body.decode("cp1252", "replace")


def strip_markup(markup: str) -> str:
    visible = _HIDDEN.sub(" ", markup[:_MAX_MARKUP_CHARS])
    return unescape(_TAG.sub(" ", _INLINE_TAG.sub("", visible)))


def unescape(text: str) -> str:
    # Only whole entities: `html.unescape` alone also rewrites the "&not" in "Q&notes".
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)


def one_line(text: str, limit: int) -> str:
    """Printable text with single spaces, cut to `limit` characters."""
    line = " ".join(_UNPRINTABLE.sub("", text).split())
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"
