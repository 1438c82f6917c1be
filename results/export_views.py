"""Writes a view as CSV, JSON lines or Parquet, a little at a time."""

import base64
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeAlias

import msgspec

from cruxd.results.caveats import caveats, labels
from cruxd.results.output.column_order import released_first
from cruxd.results.output.table_formats import write_csv
from cruxd.state import exports, meta
from cruxd.state.database import Database
from cruxd.state.records.errors import UserError

Cells: TypeAlias = tuple[Any, ...]

_ROW_GROUP_ROWS = 100_000
_ROW_GROUP_CHARACTERS = 2**25  # one stored prompt can be as long as a thousand other rows


class _View:
    """A view's rows, each with the file's mode and caveats, so that a figure keeps its warning."""

    def __init__(self, db: Database, name: str) -> None:
        self._db, self._name = db, name
        own = exports.columns(db, name)
        about = {"mode": meta.mode(db), "caveats": labels(caveats(db, provisional=True))}
        self._extra = {key: value for key, value in about.items() if key not in own}
        as_read = [*own, *self._extra]
        self.columns = released_first(name, as_read)
        self._in_order = itemgetter(*map(as_read.index, self.columns))
        self.rows_read = 0

    def types(self) -> dict[str, type]:
        types = exports.column_types(self._db, self._name) | dict.fromkeys(self._extra, str)
        return {column: types[column] for column in self.columns}

    def __iter__(self) -> Iterator[Cells]:
        extra = tuple(self._extra.values())
        for row in exports.rows(self._db, self._name):
            self.rows_read += 1
            yield self._in_order(row + extra)


def write_view(db: Database, name: str, file_format: str, path: Path) -> int:
    """Write the view to `path`, and return its number of rows."""
    view = _View(db, name)
    WRITERS[file_format](view, path)
    return view.rows_read


def _write_csv(view: _View, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        write_csv(file, view.columns, ([_spelled(cell) for cell in row] for row in view))


def _spelled(cell: object) -> object:
    """Bytes become base64, as they do in JSON."""
    return base64.b64encode(cell).decode() if isinstance(cell, bytes) else cell


def _write_jsonl(view: _View, path: Path) -> None:
    with path.open("wb") as file:
        for row in view:
            file.write(msgspec.json.encode(dict(zip(view.columns, row, strict=True))) + b"\n")


def _write_parquet(view: _View, path: Path) -> None:
    if not find_spec("pyarrow"):
        raise UserError("Parquet needs pyarrow; install it with `pip install pyarrow`")
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    types = view.types()
    arrow = {str: pa.string(), int: pa.int64(), float: pa.float64(), bytes: pa.binary()}
    schema = pa.schema([(name, arrow[kind]) for name, kind in types.items()])
    with ParquetWriter(path, schema, compression="zstd") as writer:
        for group in _row_groups(view):
            arrays = [
                [None if cell is None else kind(cell) for cell in cells]
                for kind, cells in zip(types.values(), zip(*group, strict=True), strict=True)
            ]
            writer.write_table(pa.table(arrays, schema=schema))


def _row_groups(view: _View) -> Iterator[list[Cells]]:
    group, characters = [], 0
    for row in view:
        group.append(row)
        characters += sum(len(cell) for cell in row if isinstance(cell, str))
        if len(group) >= _ROW_GROUP_ROWS or characters >= _ROW_GROUP_CHARACTERS:
            yield group
            group, characters = [], 0
    if group:
        yield group


WRITERS: dict[str, Callable[[_View, Path], None]] = {
    "csv": _write_csv,
    "jsonl": _write_jsonl,
    "parquet": _write_parquet,
}
