"""Every setting, from the types and descriptions in daemon/config."""

import json
import re
from collections.abc import Iterator

from msgspec import NODEFAULT, inspect

from cruxd.daemon.config.load import bare, describe
from cruxd.daemon.config.settings import Config

_SHORTER = {
    "text in quotes": "text",
    "a list in [brackets], each item": "list of",
    "a whole number": "integer",
    "a number": "number",
    "an address starting with http:// or https://": "URL",
    "an address starting with ws:// or wss://": "URL",
    "a date, such as 2026-01-31": "date",
    "true or false": "boolean",
    "one of ": "",
}


def lines() -> Iterator[str]:
    top = inspect.type_info(Config)
    off = [f"`[{each.name}]`" for each in top.fields if table_in(each) and each.default is None]
    yield f"\nThese tables turn a feature on by being present: {', '.join(off)}."
    yield from _section("Top level", top, "", {})


def _section(
    title: str, table: inspect.StructType, prefix: str, first_in: dict[tuple[str, str], str]
) -> Iterator[str]:
    """A setting that several tables share is described in the first of them."""
    yield f"\n## {title}\n\n| Key | Default | Meaning |\n|---|---|---|"
    inner = {field.name: table_in(field) for field in table.fields}
    for field in table.fields:
        if inner[field.name] is None:
            meaning = f"{_meaning(field)} {_allowed(field)}".strip()
            if (first := first_in.setdefault((field.name, meaning), title)) != title:
                meaning = f"See {first}."
            cells = (f"`{field.name}`", _default(field), meaning)
            yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
    for field in table.fields:
        if (subtable := inner[field.name]) is not None:
            name, listed = prefix + field.name, bare(field.type) is not subtable
            title = f"`[[{name}]]`" if listed else f"`[{name}]`"
            yield from _section(title, subtable, f"{name}.", first_in)


def table_in(field: inspect.Field) -> inspect.StructType | None:
    kind = bare(field.type)
    kind = bare(kind.item_type) if isinstance(kind, inspect.VarTupleType) else kind
    return kind if isinstance(kind, inspect.StructType) else None


def _default(field: inspect.Field) -> str:
    if field.required:
        return "required"
    default = field.default_factory() if field.default is NODEFAULT else field.default
    return "unset" if default is None else f"`{json.dumps(default)}`"


def _allowed(field: inspect.Field) -> str:
    """The values that it takes, less the type where the default shows that."""
    words = describe(field.type)
    for long, short in _SHORTER.items():
        words = words.replace(long, short)
    words = re.sub(r"(integer|number) \((.*?)\)", r"\1, \2", words)
    words = words.replace(", at least 0", "")  # the page says that no number is negative
    if _default(field) not in ("required", "unset") and " or " not in words:
        words = re.sub(r"^(integer|number|boolean|URL|a table|(list of )?text)(, |$)", "", words)
    return f"[{words}]" if words not in ("", "text") else ""


def _meaning(field: inspect.Field) -> str:
    schema = getattr(field.type, "extra_json_schema", None) or {}
    if "description" not in schema:
        raise ValueError(f"the setting {field.name} needs a Meta(description=...)")
    return schema["description"]
