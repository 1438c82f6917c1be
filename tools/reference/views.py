"""Every view, from the comment above its SQL. state/sql/views/common.sql gives the form."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from importlib.resources import files

from cruxd.state import migrations


def lines() -> Iterator[str]:
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        migrations.migrate(db)
        columns = {
            view: [row[1] for row in db.execute(f"PRAGMA table_info({view})")]
            for view in migrations.view_names()
        }
    common = files("cruxd.state").joinpath("sql/views/common.sql").read_text("utf-8")
    return describe(migrations.view_definitions(), common, columns)


def describe(script: str, common: str, columns: dict[str, list[str]]) -> Iterator[str]:
    """Raises a ValueError unless the comments describe exactly the columns that exist."""
    found = re.findall(r"((?:^--.*\n)*)^CREATE VIEW (\w+) AS", script, re.MULTILINE)
    comments = {view: _read(comment) for comment, view in found}
    _, shared = _read(common)
    yield "\n## Shared columns\n"
    yield from map(_item, shared.items())
    for view, (about, items) in sorted(comments.items()):
        own, known = _named(items), _named(shared)
        if like := re.search(r" See `(\w+)` too\.", about):
            known |= _named(comments[like[1]][1])
            about = about.replace(like[0], "")
        if not about:
            raise ValueError(f"the view {view} needs a comment above it")
        if wrong := sorted(set(columns[view]) - own - known | own - set(columns[view])):
            raise ValueError(f"the comment above {view} differs from it in: {', '.join(wrong)}")
        yield f"\n## `{view}`\n\n{about}\n"
        explained = {names: meaning for names, meaning in items.items() if meaning}
        others = [column for column in columns[view] if column not in _named(explained)]
        if like and set(columns[like[1]]) <= set(others):
            yield f"- Every column of `{like[1]}`"
            others, like = [each for each in others if each not in columns[like[1]]], None
        borrowed = [each for each in others if like and each not in own | _named(shared)]
        if plain := [each for each in others if each not in borrowed]:
            yield f"- {_code(plain)}"
        if borrowed:
            yield f"- {_code(borrowed)}: See `{like[1]}`."
        yield from map(_item, explained.items())


def _read(comment: str) -> tuple[str, dict[str, str]]:
    text = re.sub(r"(?m)^--", "", comment)
    about, *items = (" ".join(part.split()) for part in re.split(r"(?m)^ \* ", text))
    return about, dict(item.partition(": ")[::2] for item in items)


def _named(items: dict[str, str]) -> set[str]:
    return {name for names in items for name in names.split(", ")}


def _item(item: tuple[str, str]) -> str:
    return f"- {_code(item[0].split(', '))}: {item[1]}"


def _code(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
