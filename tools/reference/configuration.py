"""Every setting, from the types and descriptions in daemon/config."""

import json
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
    return _section("Top level", inspect.type_info(Config), "")


def _section(title: str, table: inspect.StructType, prefix: str, note: str = "") -> Iterator[str]:
    yield f"\n## {title}\n"
    if note:
        yield f"{note}\n"
    yield "| Key | Default | Value | Meaning |\n|---|---|---|---|"
    inner = {field.name: table_in(field) for field in table.fields}
    for field in table.fields:
        if inner[field.name] is None:
            cells = (f"`{field.name}`", _default(field), _value(field), _meaning(field))
            yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
    for field in table.fields:
        if (subtable := inner[field.name]) is not None:
            name, listed = prefix + field.name, bare(field.type) is not subtable
            title = f"`[[{name}]]`" if listed else f"`[{name}]`"
            note = "Off unless this table is present, even empty." if field.default is None else ""
            if any(each.required for each in subtable.fields):
                note = note.replace(", even empty", "")
            yield from _section(title, subtable, f"{name}.", note)


def table_in(field: inspect.Field) -> inspect.StructType | None:
    kind = bare(field.type)
    kind = bare(kind.item_type) if isinstance(kind, inspect.VarTupleType) else kind
    return kind if isinstance(kind, inspect.StructType) else None


def _default(field: inspect.Field) -> str:
    if field.required:
        return "required"
    default = field.default_factory() if field.default is NODEFAULT else field.default
    return "unset" if default is None else f"`{json.dumps(default)}`"


def _value(field: inspect.Field) -> str:
    words = describe(field.type)
    for long, short in _SHORTER.items():
        words = words.replace(long, short)
    return words


def _meaning(field: inspect.Field) -> str:
    schema = getattr(field.type, "extra_json_schema", None) or {}
    if "description" not in schema:
        raise ValueError(f"the setting {field.name} needs a Meta(description=...)")
    return schema["description"]
