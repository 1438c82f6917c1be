"""An operator's own request fields. They are stored and published, and must not change the task."""

import json
import re
from typing import Any

_MAX_CHARACTERS = 2_000
# Names are compared in lower case, without their punctuation.
_OURS = re.compile(
    "models?|fallbacks?|preset|messages|input|contents|prompt|system(instruction|prompt)?"
    "|instructions|documents|cachedcontent|conversation|previousresponseid|chattemplate|store"
    "|background|stream|n|bestof|candidatecount|temperature|max(output|completion|new)?tokens"
    "|npredict"
)
_SEARCH = re.compile(
    "search|web|online|internet|brows|ground|retriev|urlcontext|plugin|connector|mcp|datasource"
    "|^tools$|^toolchoice$"
)
_SECRET_NAME = re.compile(
    "(key|(access|api|auth|bearer|session|hf)token|^token|^auth|headers?)$"
    "|secret|passw|credential|authorization|cookie|signature"
)
_SECRET_TEXT = re.compile(
    r"(?=[A-Za-z]*\d)[A-Za-z\d]{20}|[A-Za-z]{32}|^(sk|pk|hf|gsk|xai|tgp)[-_]|^AIza|(?i:bearer )"
    r"|://|[\da-f]{8}(-[\da-f]{4}){3}"
)


def check_extra_body(fields: dict[str, Any]) -> None:
    """Raises ValueError, in words that repeat no value, since one may be a key."""
    try:
        size = len(json.dumps(fields, allow_nan=False))
    except (TypeError, ValueError):
        raise ValueError("extra_body holds a date or a number that JSON has no form for") from None
    if size > _MAX_CHARACTERS:
        raise ValueError(f"extra_body is over {_MAX_CHARACTERS:,} characters; shorten it")
    for name, value in fields.items():
        _check(name, value, "")


def fixes_reply(fields: dict[str, Any]) -> str | None:
    """The name of a field that makes one request always get one reply."""
    for name, value in fields.items():
        plain = _plain(name)
        if plain in ("seed", "randomseed") and value != -1:  # which asks for a random one
            return name
        if (plain, value) in (("topk", 1), ("topp", 0), ("dosample", False)):
            return name
        if isinstance(value, dict) and (inner := fixes_reply(value)):
            return inner
    return None


def merged(body: dict[str, Any], extra: dict[str, Any]) -> dict[str, Any]:
    """The body with the extra fields. Tables of one name are joined."""
    return body | {
        name: merged(body[name], value)
        if isinstance(value, dict) and isinstance(body.get(name), dict)
        else value
        for name, value in extra.items()
    }


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def _check(name: str, value: object, parent: str) -> None:
    plain, text = _plain(name), value if isinstance(value, str) else ""
    named_secret = _SECRET_NAME.search(plain) and plain != "promptcachekey"
    if named_secret or _SECRET_TEXT.search(name) or _SECRET_TEXT.search(text):
        raise ValueError(
            "extra_body seems to hold a secret or an address, and is stored with the registration; "
            "give keys by api_key_env"
        )
    turned_off = value is plain.startswith(("disable", "no"))
    if (_SEARCH.search(plain) and not turned_off) or _SEARCH.search(text.lower()):
        raise ValueError(f"{name} in extra_body could turn on a web search or a tool; remove it")
    if _OURS.fullmatch(plain) and parent not in ("reasoning", "maxprice"):
        raise ValueError(f"cruxd sets {name} itself; remove it from extra_body")
    for item in value if isinstance(value, list) else ():
        _check(name, item, parent)
    for inner, item in value.items() if isinstance(value, dict) else ():
        _check(inner, item, plain)
