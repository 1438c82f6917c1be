"""Every log event, from the source.

Levels and fields are read from the calls to `log`. Meanings are kept from the table, so a new
event gets a row whose last cell is to be filled in there, or emptied if its name says it all.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

UNEXPLAINED = "WRITE ITS MEANING HERE"

_ROOT = Path(__file__).parents[2]
_FOLDERS = ("agents", "cli", "daemon", "offline", "results", "state", "streams", "web")
_LEVELS = {"info": "info", "warning": "warning", "error": "error", "exception": "error"}
_WORST_FIRST = ("error", "warning", "info")
_IDS = "market, window, model, crux"
# Fields that reach a call as an argument, where reading one function cannot find them.
_PASSED_IN = {"fields": ("market", "window", "model", "crux")}


@dataclass
class Event:
    levels: dict[str, None] = field(default_factory=dict)
    fields: dict[str, None] = field(default_factory=dict)


def lines(old: str) -> Iterator[str]:
    known = dict(re.findall(r"^\| `(\w+)` \|.*\| *(.*?) *\|$", old, re.MULTILINE))
    found = sorted(events(sources()).items())
    for level in _WORST_FIRST:
        yield f"\n## Level `{level}`\n\n| Event | Fields | Meaning |\n|---|---|---|"
        for name, event in found:
            if min(event.levels, key=_WORST_FIRST.index) == level:
                fields = ", ".join(event.fields).replace(_IDS, "*ids*")
                yield f"| `{name}` | {fields} | {known.get(name, UNEXPLAINED)} |"


def events(sources: dict[str, str]) -> dict[str, Event]:
    trees = {place: ast.parse(text) for place, text in sources.items()}
    functions = [
        (place, node)
        for place, tree in trees.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    ]
    found: dict[str, Event] = defaultdict(Event)
    for place, function in functions:
        for level, call in _log_calls(function):
            try:
                event = found[ast.literal_eval(call.args[0])]
                fields = list(_keywords(call, function, [node for _, node in functions]))
            except ValueError:
                raise ValueError(
                    f"{place}, line {call.lineno}: spell out the event's name and its fields"
                ) from None
            if level == "exception" or "exc_info" in fields:
                fields.append("exception")
            event.levels[_LEVELS[level]] = None
            event.fields |= dict.fromkeys(name for name in fields if name != "exc_info")
    return found


def sources() -> dict[str, str]:
    paths = (path for name in _FOLDERS for path in (_ROOT / name).rglob("*.py"))
    texts = {str(path): path.read_text("utf-8") for path in sorted(paths)}
    return {place: text for place, text in texts.items() if "log" in text}


def _log_calls(function: ast.AST) -> Iterator[tuple[str, ast.Call]]:
    for node in ast.walk(function):
        match node:
            case ast.Call(ast.Attribute(ast.Name("log"), level)) if level in _LEVELS:
                yield level, node


def _keywords(call: ast.Call, scope: ast.AST, functions: list) -> Iterator[str]:
    for keyword in call.keywords:
        yield from [keyword.arg] if keyword.arg else _keys(keyword.value, scope, functions)


def _keys(node: ast.expr, scope: ast.AST, functions: list) -> Iterator[str]:
    """The keys of a dictionary: written out, assigned to a name, or returned by a function."""
    match node:
        case ast.Dict(keys, values):
            for key, value in zip(keys, values, strict=True):
                yield from [ast.literal_eval(key)] if key else _keys(value, scope, functions)
        case ast.BinOp(left, ast.BitOr(), right):
            yield from (*_keys(left, scope, functions), *_keys(right, scope, functions))
        case ast.Name(name) if values := list(_assigned(name, scope)):
            for value in values:
                yield from _keys(value, scope, functions)
        case ast.Name(name) if name in _PASSED_IN:
            yield from _PASSED_IN[name]
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name)) if named := [
            function for function in functions if function.name == name
        ]:
            for function in named:
                yield from _keys(function.body[-1].value, function, functions)
        case _:
            raise ValueError


def _assigned(name: str, scope: ast.AST) -> Iterator[ast.expr]:
    for node in ast.walk(scope):
        match node:
            case ast.Assign([ast.Name(target)], value) | ast.AnnAssign(
                ast.Name(target), _, value
            ) if target == name and value:
                yield value
