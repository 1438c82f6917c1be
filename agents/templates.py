"""Prompt templates, and the one way in which outside text enters them.

A template is the standing instructions, a line of `=== message ===`, and then the message.
Without that line it is all message. Placeholders look like `{{question}}`, so that JSON braces
and dollar signs mean nothing.
"""

import json
import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files

from cruxd.state.records.benchmark import Crux, Template
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import format_day, format_time
from cruxd.state.records.world import Article

_PLACEHOLDER = re.compile(r"\{\{ *([A-Za-z_][\w-]*) *\}\}")
_DIVIDER = re.compile(r"^=== message ===\s*$", re.MULTILINE)
# What JSON leaves alone, but a model may read as a new line or as a chat-format token.
_STRUCTURAL = re.compile(r"[\x85\u2028\u2029\ud800-\udfff]|<(?=[|/A-Za-z\uff5c])|\[(?=/?INST\])")

_TITLE_CHARACTERS = 400
_SUMMARY_CHARACTERS = 1200


@cache
def builtin(name: str) -> Template:
    """The shipped template of a role, such as "generator"."""
    return Template(name, files("cruxd.agents").joinpath(f"prompts/{name}.txt").read_text("utf-8"))


def custom(name: str, text: str) -> Template:
    """An operator's generator template. It must show a model all that the shipped one does."""
    needed = set(_PLACEHOLDER.findall(builtin("generator").text))
    used = set(_PLACEHOLDER.findall(text))
    faults = []
    if unknown := used - needed:
        faults.append(f"has unknown placeholders {_listed(unknown)}")
    if missing := needed - used:
        faults.append(f"lacks {_listed(missing)}")
    if faults:
        raise UserError(
            f"Template {name} {' and '.join(faults)}; use each of {_listed(needed)} and no others."
        )
    if not _split(text)[1].strip():
        raise UserError(f"Template {name} has no message; put some text after '=== message ==='.")
    return Template(name, text)


def fill(template: Template, **values: str) -> tuple[str, str]:
    """The instructions and the message. One pass, so a placeholder inside a value stays text."""
    instructions, message = (
        _PLACEHOLDER.sub(lambda found: values[found[1]], part).strip()
        for part in _split(template.text)
    )
    return instructions, message


def quoted(value: object) -> str:
    """One line of JSON, which no text inside it can end or escape from."""
    line = json.dumps(value, ensure_ascii=False)
    return _STRUCTURAL.sub(lambda found: f"\\u{ord(found[0]):04x}", line)


def quoted_lines(values: Iterable[object]) -> str:
    return "\n".join(map(quoted, values)) or "(none)"


def crux_fields(crux: Crux) -> dict[str, str]:
    return {
        "question": crux.question,
        "criteria": crux.criteria,
        "start_date": format_day(crux.start),
        "deadline": format_time(crux.deadline),
    }


def article_fields(article: Article) -> dict[str, str]:
    return {
        "title": article.title[:_TITLE_CHARACTERS],
        "summary": article.summary[:_SUMMARY_CHARACTERS],
        "source": article.source,
        "published": format_time(article.public_at),
        "url": article.url,
    }


def _split(text: str) -> tuple[str, str]:
    parts = _DIVIDER.split(text, maxsplit=1)
    return (parts[0], parts[1]) if len(parts) == 2 else ("", text)


def _listed(names: Iterable[str]) -> str:
    return ", ".join("{{" + name + "}}" for name in sorted(names))
