"""Reads the configuration file. Every mistake is reported with its file, line and cure."""

import difflib
import os
import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect
from msgspec.structs import replace

from cruxd.daemon.config.locate import Place, line_of
from cruxd.daemon.config.settings import Config
from cruxd.state.records.errors import UserError
from cruxd.streams.encoding import read_text
from cruxd.streams.news.settings import WIDER_FEEDS

DEFAULT_PATH = Path("cruxd.toml")

_KINDS = {
    inspect.IntType: "a whole number",
    inspect.FloatType: "a number",
    inspect.StrType: "text in quotes",
    inspect.BoolType: "true or false",
    inspect.DateType: "a date, such as 2026-01-31",
    inspect.StructType: "a table, with a heading in [brackets]",
    inspect.DictType: "a table",
}
# Names of variables are short words with underscores between them; keys are not.
_CAN_SEARCH = ("anthropic", "openai", "google", "openrouter")
_LOOKS_LIKE_A_KEY = re.compile(r"(?=[A-Za-z]*\d)[A-Za-z\d]{20,}|^sk-")
_CURLY_QUOTE = re.compile("[\u2018\u2019\u201c\u201d]")


class _Mistake(Exception):
    def __init__(self, place: Place, message: str) -> None:
        super().__init__(message)
        self.place = place


def find_config(path: Path | None, *, installed: bool = True) -> Path | None:
    """Returns the file given, or else this folder's, or else that of the installed service."""
    if path or DEFAULT_PATH.exists():
        return path or DEFAULT_PATH
    # A folder with a database of its own is another run, which needs no configuration.
    if not installed or Config().database_path.exists():
        return None
    system = Path(os.environ.get("CRUXD_CONFIG_DIR") or "/etc/cruxd", DEFAULT_PATH)
    return system if os.access(system, os.F_OK) else None


def load_config(path: Path | None) -> Config:
    if path is None:
        return Config()
    text = read_text(path)
    try:
        tables = _parse(path, text)
        _check(tables, inspect.type_info(Config), ())
        config = msgspec.convert(tables, Config)
        if config.news.wider_feeds and "feeds" not in tables:
            config = replace(config, feeds=WIDER_FEEDS)
        _check_together(config)
        return _anchor_paths(config, path.parent, "database" in tables)
    except RecursionError:
        raise UserError(f"{path} is nested too deeply to be a configuration") from None
    except _Mistake as mistake:
        number = line_of(text, mistake.place)
        raise UserError(f"{path}{f', line {number}' if number else ''}: {mistake}") from None


def _parse(path: Path, text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path}, {_syntax_mistake(text, error)}") from None
    except ValueError:  # Python refuses to convert a number of thousands of digits
        longest = max(re.finditer(r"[\d_]+", text), key=lambda digits: len(digits[0]))
        line = text.count("\n", 0, longest.start()) + 1
        raise UserError(f"{path}, line {line}: this number is too large; shorten it") from None


def _syntax_mistake(text: str, error: tomllib.TOMLDecodeError) -> str:
    cause, _, where = str(error).rpartition(" (at ")
    lines = text.rstrip().split("\n")
    number = min(int(found[1]) if (found := re.match(r"line (\d+)", where)) else 2**20, len(lines))
    line = lines[number - 1].partition("#")[0]
    cure = "mend it"
    if _CURLY_QUOTE.search(line):
        cure = 'use straight quotes, as in "text"'
    elif odd := re.search(r"[^\S \t]|[\u200b\ufeff]", line):
        cure = f"retype the line, which holds the invisible character U+{ord(odd[0]):04X}"
    elif re.match(r"\s*(last_day|knowledge_cutoff)\s*=", line) and "overwrite" not in cause:
        cure = "write a date that exists, as in 2026-01-31"
    elif re.search(r"=\s*(\$\d|\d+[, ]\d+\s*$)", line):
        cure = "write a plain number, as in 2000 or 0.5"
    elif line.startswith("```"):
        cure = "remove the lines of backticks"
    elif "\\" in line:
        cure = "put text with backslashes in 'single quotes'"
    elif cause == "Invalid value":
        cure = 'put text in "quotes", and write true and false in lower case'
    elif cause.startswith(("Cannot overwrite", "Cannot declare")):
        cure = "give each key once, and head each model or feed with [[double brackets]]"
    return f"line {number}: this is not TOML ({cause}); {cure}"


def bare(kind: inspect.Type) -> inspect.Type:
    """Without its description, and without the None that stands for a key left out."""
    if isinstance(kind, inspect.Metadata):
        return bare(kind.type)
    if isinstance(kind, inspect.UnionType):
        others = [each for each in kind.types if not isinstance(each, inspect.NoneType)]
        return bare(others[0]) if len(others) == 1 else kind
    return kind


def describe(kind: inspect.Type) -> str:
    kind = bare(kind)
    if isinstance(kind, inspect.UnionType):
        return " or ".join(map(describe, kind.types))
    if isinstance(kind, inspect.LiteralType):
        choices = ", ".join(f'"{value}"' for value in kind.values)
        return f"one of {choices}" if len(kind.values) > 1 else choices
    if isinstance(kind, inspect.VarTupleType):
        if isinstance(kind.item_type, inspect.StructType):
            return "a list of tables, each with a heading in [[double brackets]]"
        return f"a list in [brackets], each item {describe(kind.item_type)}"
    words = _KINDS.get(type(kind), "of another kind")
    if isinstance(kind, inspect.IntType | inspect.FloatType):
        bounds = (("above", kind.gt), ("at least", kind.ge), ("at most", kind.le))
        limits = " and ".join(
            f"{word} {bound:,.15g}" for word, bound in bounds if bound is not None
        )
        if kind.ge is not None and kind.le is not None:
            limits = f"{kind.ge:,.15g} to {kind.le:,.15g}"
        return f"{words} ({limits})" if limits else words
    if isinstance(kind, inspect.StrType) and (kind.pattern or "").startswith(("^http", "^ws")):
        scheme = "ws" if "ws" in str(kind.pattern) else "http"
        return f"an address starting with {scheme}:// or {scheme}s://"
    return words


def _check(value: Any, kind: inspect.Type, place: Place) -> None:
    """Tables are checked innermost first, so that a mistake is pinned to its own key."""
    kind = bare(kind)
    if isinstance(kind, inspect.VarTupleType) and isinstance(value, list):
        for index, item in enumerate(value):
            _check(item, kind.item_type, (*place, index))
    if not (isinstance(kind, inspect.StructType) and isinstance(value, dict)):
        return
    fields = {field.name: field for field in kind.fields}
    for key, item in value.items():
        if key not in fields:
            raise _Mistake((*place, key), _unknown(key, place, list(fields)))
        # A setting with no upper bound must still fit the database's integers.
        if isinstance(item, int) and abs(item) > (2**256 if key == "seed" else 10**15):
            raise _Mistake((*place, key), f"{_name((*place, key))} is too large; lower it")
        if key.endswith("_env") and isinstance(item, str) and _LOOKS_LIKE_A_KEY.search(item):
            message = f"{key} must be the name of a variable, not the key itself"
            raise _Mistake((*place, key), message)
        _check(item, fields[key].type, (*place, key))
    for field in msgspec.structs.fields(kind.cls):
        inner = (*place, field.name)
        try:
            if field.name in value:
                msgspec.convert(value[field.name], field.type)
        except msgspec.ValidationError:
            # The value is not repeated, since it could be a key pasted in the wrong place.
            message = f"{_name(inner)} must be {describe(fields[field.name].type)}"
            raise _Mistake(inner, message) from None
        if field.required and field.name not in value:
            heading = f"[[{_name(place)}]]" if isinstance(place[-1], int) else f"[{_name(place)}]"
            raise _Mistake(place, f"this {heading} has no {field.name}; add one")
    try:
        msgspec.convert(value, kind.cls)
    except msgspec.ValidationError as error:
        named = next((word for word in re.findall(r"\w+", str(error)) if word in value), "")
        raise _Mistake((*place, named), str(error)) from None


def _name(place: Place) -> str:
    return ".".join(part for part in place if isinstance(part, str))


def _unknown(key: str, place: Place, known: list[str]) -> str:
    message = f"unknown key {_name((*place, key))!r}"
    # A key under the wrong heading is a common slip, so look for the tables that have it.
    homes = [""] if key == "database" else []
    for table in msgspec.structs.fields(Config):
        kind = bare(inspect.type_info(table.type))
        if isinstance(kind, inspect.StructType) and key in kind.cls.__struct_fields__:
            homes.append(table.name)
    # A key that several tables have is likelier a slip of spelling, if one here is like it.
    misspelt = len(homes) > 1 and difflib.get_close_matches(key, known, cutoff=0.7)
    if len(homes) in (1, 2) and not misspelt and key not in ("key", "api_key"):
        where = " or ".join(f"under [{h}]" if h else "above the first [table]" for h in homes)
        return f"{message}; did you mean to put {key} {where}?"
    nearest = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0)[0]
    return f"{message}; the nearest known one is {_name((*place, nearest))!r}"


def _check_together(config: Config) -> None:
    if config.windows.min_history_hours > config.scoring.lead_hours:
        message = "min_history_hours is more than scoring.lead_hours, which is all that is fetched"
        raise _Mistake(("windows", "min_history_hours"), message)
    if config.forecasts and not config.forecasters():
        message = 'no model would make the forecasts; add "forecaster" to the roles of one'
        raise _Mistake(("forecasts",), message)
    for key, name in zip(("model", "reader"), config.assessors(), strict=False):
        if name not in (model.name for model in config.models if not model.is_entrant):
            cause = f"no language model is named {name}" if name else "no model is a forecaster"
            message = f"{cause}; set {key} to the name of one under [[models]]"
            raise _Mistake(("inferability", key) if name else ("inferability",), message)
    searchers = (m.name for m in config.models if m.provider in _CAN_SEARCH and not m.remote)
    if config.web_search and config.web_search.model not in searchers:
        raise _Mistake(
            ("web_search", "model") if config.web_search.model else ("web_search",),
            "web_search.model must name a model under [[models]] that is not remote, "
            f"and whose provider is one of {', '.join(_CAN_SEARCH)}",
        )
    for table, key in (("models", "name"), ("feeds", "url")):
        values = [getattr(entry, key) for entry in getattr(config, table)]
        for index, value in enumerate(values):
            if value in values[:index]:
                message = f"an earlier [[{table}]] has the same {key}; change or remove one"
                raise _Mistake((table, index, key), message)
    generators = {base_model(m.model): m for m in config.models_in("generator")}
    for index, model in enumerate(config.models):
        if model.remote and not config.nats:
            message = f"{model.name} is remote, but no broker leads to its workers; add [nats]"
            raise _Mistake(("models", index, "remote"), message)
        twin = generators.get(base_model(model.model))
        if twin and "resolver" in model.roles and not config.resolver.allow_generator:
            raise _Mistake(
                ("models", index, "roles"),
                f"the resolver {model.name} is the same model as the generator {twin.name}; "
                "choose another, or set allow_generator = true under [resolver]",
            )


def base_model(model: str) -> str:
    """A model's name without the maker's, which routers put in front. Equal names are one model."""
    return model.rpartition("/")[2].lower()


def _anchor_paths(config: Config, folder: Path, names_database: bool) -> Config:
    """A path in the file is relative to the file, wherever cruxd is started."""

    def anchored(path: str, *place: str | int) -> str:
        with suppress(RuntimeError):  # from ~ before the name of no user
            if path.isprintable():
                return str(folder.absolute() / Path(path).expanduser())
        raise _Mistake(place, f"{_name(place)} is not a usable path; write it out in full")

    if names_database:
        config = replace(config, database=anchored(config.database, "database"))
    for name in ("news", "mqtt", "forecasts", "nats"):
        key = "ca_file" if name in ("mqtt", "nats") else "embedding_model"
        path = getattr(table := getattr(config, name), key, None)
        if path and (key == "ca_file" or path.startswith(".")):  # or else it is a model's name
            config = replace(config, **{name: replace(table, **{key: anchored(path, name, key)})})
    models = (
        replace(model, prompt=model.prompt and anchored(model.prompt, "models", index, "prompt"))
        for index, model in enumerate(config.models)
    )
    return replace(config, models=tuple(models))
