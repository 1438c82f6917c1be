"""Reads the files that users write: CSV and JSON lines, gzipped or not.

However a spreadsheet or an editor saved it, a file reads like a clean one, or the error names the
file, the line and the cause.
"""

import csv
import gzip
import io
import json
import math
import os
import re
import unicodedata
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import msgspec

from cruxd.state.records.errors import UserError
from cruxd.state.records.text import storable_json
from cruxd.state.records.times import Ambiguous, Instant, date_order
from cruxd.streams.encoding import as_text
from cruxd.streams.spellings import decimal_mark, read_number, read_time

# Counted after decompression. Once read, a file's rows take up to seven times its size.
MAX_FILE_BYTES = min(2**30, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 8)
MAX_LINES = 20_000_000
MAX_LINE_CHARS = 2**20
_DELIMITERS = ",;\t|"
_LINES_BEFORE_HEADER = 20
_LINES_SAMPLED = 500  # for the decimal mark
_LINES_IN_A_CELL = 200
_NOTHING = frozenset({"", "null", "none", "nan", "na", "n/a", "#n/a"})

Line: TypeAlias = tuple[int, str]
Word = TypeVar("Word", bound=str)


class BadRow(UserError):
    """One row is wrong. The rest of its file can still be read."""

    def __init__(self, row: "Row", cause: str) -> None:
        super().__init__(f"{row.path}, line {row.line}: {cause}")
        self.cause = cause


class AmbiguousRow(BadRow):
    """A value has two readings, such as 01/02/2026."""


class Row:
    """One record. Every reader raises BadRow; the `optional_` ones give None for an empty field."""

    __slots__ = ("_decimal", "_fault", "_fields", "date_orders", "line", "path")

    def __init__(
        self, path: Path, line: int, fields: dict[str, Any], fault: str = "", decimal: str = "."
    ) -> None:
        self.path = path
        self.line = line
        self._fields = fields
        self._fault = fault  # raised on use, so that a bad line does not end the iteration
        self._decimal = decimal
        self.date_orders: dict[str, tuple[str, int]] = {}  # by column, with the line that showed it

    def __contains__(self, name: str) -> bool:
        return name in self._fields

    def error(self, cause: str) -> BadRow:
        return BadRow(self, cause)

    def text(self, name: str) -> str:
        if text := self.optional_text(name):
            return text
        raise self._missing(name)

    def optional_text(self, name: str) -> str | None:
        value = self._value(name)
        if isinstance(value, str):
            return unicodedata.normalize("NFC", value.replace("\0", "").strip()) or None
        if isinstance(value, bool | list | dict):
            raise self.error(f"{name} should be text, not {_shown(value)}")
        # A data frame with a gap in a column of ids writes 17 as 17.0.
        return None if value is None else str(value).removesuffix(".0")

    def time(self, name: str) -> Instant:
        if (time := self.optional_time(name)) is None:
            raise self._missing(name)
        return time

    def optional_time(self, name: str) -> Instant | None:
        if (text := self._spelling(name)) is None:
            return None
        try:
            time = read_time(text)
        except ValueError as error:
            raise self._unreadable(name, error) from None
        if order := date_order(text):
            earlier, line = self.date_orders.setdefault(name, (order, self.line))
            if order != earlier:  # not a BadRow, since no row of such a column can be trusted
                cause = f"{name} is {order}, but {earlier} on line {line}; write each as 2026-01-31"
                raise UserError(str(self.error(cause)))
        return time

    def number(self, name: str) -> float:
        if (number := self.optional_number(name)) is None:
            raise self._missing(name)
        return number

    def optional_number(self, name: str) -> float | None:
        if (text := self._spelling(name)) is None:
            return None
        try:
            return read_number(text, self._decimal)
        except ValueError as error:
            raise self._unreadable(name, error) from None

    def optional_choice(self, name: str, choices: Sequence[Word]) -> Word | None:
        """One of `choices`, in whatever case it was written."""
        if (text := self._spelling(name)) is None:
            return None
        for choice in choices:
            if text.lower() == choice.lower():
                return choice
        raise self.error(f"{name} is {_shown(text)}; use one of {', '.join(choices)}")

    def texts(self, name: str) -> tuple[str, ...]:
        """A list: a JSON array, or text divided by commas, semicolons or bars."""
        value = self._value(name)
        if isinstance(value, str):
            is_array = value.lstrip().startswith("[")
            value = _decode_json(value) if is_array else re.split(r"[,;|]", value)
        elif value is None:
            return ()
        if not isinstance(value, list) or any(type(item) not in (str, int) for item in value):
            raise self.error(f'{name} should be a list of text, such as ["a", "b"]')
        return tuple(text for item in value if (text := str(item).strip()))

    def numbers(self, name: str) -> dict[str, float]:
        """A JSON object whose values are numbers."""
        value = self.mapping(name)
        inner = Row(self.path, self.line, value)
        return {key: inner.number(key) for key in value}

    def mapping(self, name: str) -> dict[str, Any]:
        """A JSON object, as it was written."""
        value = self._value(name)
        if not isinstance(value, dict | None):
            raise self.error(f'{name} should be an object, such as {{"a": 1}}')
        return value or {}

    def optional_rows(self, name: str) -> list["Row"] | None:
        """A JSON array of objects."""
        if (value := self._value(name)) is None:
            return None
        if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
            raise self.error(f'{name} should be a list of objects, such as [{{"a": 1}}]')
        return [json_row(self.path, self.line, json.dumps(item)) for item in value]

    def exact_text(self, name: str) -> str:
        """Text with its spaces and accents as they were written, for a prompt to repeat."""
        value = self._value(name)
        return value.replace("\0", "") if isinstance(value, str) else self.optional_text(name) or ""

    def _value(self, name: str) -> Any:
        if self._fault:
            raise self.error(self._fault)
        return self._fields.get(name)

    def _spelling(self, name: str) -> str | None:
        value = self._value(name)
        if value is None:
            return None
        text = str(value).strip()
        return None if text.lower() in _NOTHING else text

    def _missing(self, name: str) -> BadRow:
        return self.error(f"{name} is {'empty' if name in self else 'missing'}; give it a value")

    def _unreadable(self, name: str, error: ValueError) -> BadRow:
        return (AmbiguousRow if isinstance(error, Ambiguous) else BadRow)(self, f"{name}: {error}")


def read_rows(path: Path, columns: Sequence[str] = ()) -> Iterator[Row]:
    """Yield the rows that are not empty. A fault of the whole file raises UserError.

    Names are matched in snake case, so "Market ID" is `market_id`. A CSV file's header is the
    first line that has all of `columns`.
    """
    lines = _lines(path)
    head = list(islice(lines, _LINES_SAMPLED))
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    opening = "".join(text for _, text in head[:_LINES_BEFORE_HEADER]).lstrip()
    if suffix in (".jsonl", ".ndjson", ".json") or opening.startswith("{"):
        if opening.startswith("[") or opening.partition("\n")[0].strip() == "{":
            raise UserError(
                f"{path}, line 1: this is not JSON lines; write one object on each line"
            )
        rows = _json_rows(path, chain(head, lines))
    else:
        rows = _csv_rows(path, head, lines, columns)
    date_orders: dict[str, tuple[str, int]] = {}
    for row in rows:
        row.date_orders = date_orders
        yield row


def _lines(path: Path) -> Iterator[Line]:
    try:
        text = as_text(_content(path))
        if text.count("\n") > MAX_LINES:
            raise UserError(f"{path} is over the limit of {MAX_LINES:,} lines; split it")
        for number, match in enumerate(re.finditer(".*\n|.+", text), 1):
            if len(line := match[0]) > MAX_LINE_CHARS:
                raise UserError(
                    f"{path}, line {number}: over the limit of {MAX_LINE_CHARS:,} "
                    "characters; write one record on each line"
                )
            # Joined files have byte-order marks within; DOS ended a file with Ctrl-Z.
            yield number, line.lstrip("\ufeff\x1a")
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise UserError(f"{path} is cut short or damaged; copy it again") from None
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}; check the path") from None


def _content(path: Path) -> bytes:
    """Reads the whole file, since its last byte may be the one that shows its encoding."""
    content = io.BytesIO()
    with path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        start = stream.peek(4)[:4]
        if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            raise UserError(f"{path} is a workbook or an archive; save it as plain text")
        if re.fullmatch(rb"([^\0]\0){2}|(\0[^\0]){2}", start):
            raise UserError(f"{path} is UTF-16 with no byte-order mark; save it as UTF-8")
        while content.write(stream.read(2**20)):
            if content.tell() > MAX_FILE_BYTES:
                raise UserError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes; split it")
    return content.getvalue()


def _json_rows(path: Path, lines: Iterator[Line]) -> Iterator[Row]:
    return (json_row(path, number, line) for number, line in lines if line.strip())


def json_row(path: Path, number: int, line: str | bytes, where: str = "on each line") -> Row:
    record = _decode_json(line)
    if not isinstance(record, dict):
        fault = f"{_shown(line.strip())} is not a JSON object; write one {where}"
        return Row(path, number, {}, fault)
    keys = tuple(record)
    if (names := _names(keys)) != keys:
        record = dict(zip(names, record.values(), strict=True))
    fault = "" if len(record) == len(keys) else "two keys have the same name; remove one"
    return Row(path, number, record, fault)


def _decode_json(text: str | bytes) -> Any:
    """None if it is not JSON."""
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        pass
    try:
        # Python's own writer emits NaN for a gap, and half an emoji where text was cut.
        lenient = json.loads(text, parse_constant=lambda word: None if word == "NaN" else math.inf)
        return json.loads(storable_json(lenient))
    except (ValueError, RecursionError):
        return None


def _csv_rows(
    path: Path, head: list[Line], rest: Iterator[Line], columns: Sequence[str]
) -> Iterator[Row]:
    header_line, delimiter, names = _find_header(path, head, columns)
    body = head[header_line:]
    sample = (cell for _, cells in _records(iter(body), delimiter) for cell in cells or ())
    # Other delimiters are what spreadsheets use where the decimal mark is a comma.
    decimal = decimal_mark(sample) or ("." if delimiter == "," else "")
    width = len(names)
    header = _split(head[header_line - 1][1], delimiter)
    for number, cells in _records(chain(body, rest), delimiter):
        if cells is None:
            yield Row(path, number, {}, "a quotation mark is out of place; close or double it")
        elif cells == header or not "".join(cells).strip():
            continue
        elif len(cells) < width or "".join(cells[width:]).strip():
            yield Row(path, number, {}, f"expected {width} cells, found {len(cells)}")
        else:
            yield Row(path, number, dict(zip(names, cells, strict=False)), "", decimal)


def _find_header(
    path: Path, head: list[Line], columns: Sequence[str]
) -> tuple[int, str, list[str]]:
    candidates = [
        (number, delimiter, list(_names(tuple(_split(line, delimiter) or ()))))
        for number, line in head[:_LINES_BEFORE_HEADER]
        if line.strip()
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True)
    ]
    if not candidates:
        raise UserError(f"{path} is empty; it needs the header {','.join(columns)}")
    number, delimiter, names = max(candidates, key=lambda found: len({*found[2]} & {*columns}))
    if missing := [column for column in columns if column not in names]:
        raise UserError(
            f"{path}, line {number}: no column is named {' or '.join(missing)}; "
            f"the header needs {','.join(columns)}"
        )
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise UserError(f"{path}, line {number}: two columns are named {twice[0]}; remove one")
    while names and not names[-1]:
        names.pop()
    return number, delimiter, names


def _records(lines: Iterator[Line], delimiter: str) -> Iterator[tuple[int, list[str] | None]]:
    """A quoted cell may span lines, but a stray quotation mark spoils only its own."""
    ahead: deque[Line] = deque()
    while first := (ahead.popleft() if ahead else next(lines, None)):
        number, line = first
        cells = _split(line, delimiter)
        if cells is None:
            ahead.extend(islice(lines, _LINES_IN_A_CELL - len(ahead)))
            texts = chain([line], (text for _, text in ahead))
            reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True, strict=True)
            try:
                cells = next(reader)
            except csv.Error:
                pass
            else:
                for _ in range(reader.line_num - 1):
                    ahead.popleft()
        yield number, cells


def _split(line: str, delimiter: str) -> list[str] | None:
    if '"' not in line:
        return line.rstrip("\n").split(delimiter)
    try:
        return next(
            csv.reader(
                [line.rstrip(" \n")], delimiter=delimiter, skipinitialspace=True, strict=True
            )
        )
    except csv.Error:
        return None


@lru_cache(maxsize=64)
def _names(written: tuple[str, ...]) -> tuple[str, ...]:
    spaced = (re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name) for name in written)
    return tuple("_".join(re.findall(r"[^\W_]+", name.lower())) for name in spaced)


def _shown(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."
