"""Tables, figures and sections, whether they go to a terminal, a page or a paper."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeAlias

from cruxd.results.output.columns import Column
from cruxd.results.output.terminal import plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas

Record: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    columns: Sequence[Column]
    rows: Sequence[Record] = ()
    note: str = ""
    shown: bool = True  # False for one too long to read, which is given only as data

    def of(self, rows: Iterable[Record]) -> "Table":
        return replace(self, rows=list(rows))

    @property
    def fields(self) -> list[str]:
        return list(dict.fromkeys(key for column in self.columns for key in column.keys))

    def records(self) -> list[dict[str, Any]]:
        fields = self.fields
        return [{key: row.get(key) for key in fields} for row in self.rows]

    def cells(self) -> list[list[str]]:
        worded = [
            [plain(column.show(*map(row.get, column.keys))) for column in self.columns]
            for row in self.rows
        ]
        for place in (n for n, column in enumerate(self.columns) if column.heads_rows):
            for row, above in pairwise(reversed(worded)):
                if row[place] == above[place]:
                    row[place] = ""
        return worded


@dataclass(frozen=True)
class Figure:
    name: str
    caption: str
    draw: Callable[["Canvas"], None]
    height: float = 2.8  # inches


@dataclass(frozen=True)
class Section:
    """With nothing to show, `text` says why."""

    title: str
    text: Sequence[str]
    tables: Sequence[Table] = ()
    figures: Sequence[Figure] = ()
    points: Sequence[str] = ()
