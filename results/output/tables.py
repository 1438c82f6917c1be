"""Tables, figures and sections, whether they go to a terminal, a page or a paper."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeAlias

from cruxd.results.output.terminal import plain
from cruxd.results.output.wording import NOTHING, formatted, significance

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Canvas

Record: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class Column:
    """`show` words the values of `keys` for people. CSV and JSON get the values themselves."""

    heading: str
    keys: tuple[str, ...]
    show: Callable[..., str]
    is_text: bool = False
    heads_rows: bool = False  # shown only where its value changes


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    columns: Sequence[Column]
    rows: Sequence[Record]
    note: str = ""
    shown: bool = True  # False for one too long to read, which is given only as data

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


def text(key: str, heading: str = "", labels: Mapping[str, str] | None = None) -> Column:
    def show(value: str | None) -> str:
        return NOTHING if value is None else (labels or {}).get(value, value)

    return Column(heading or key, (key,), show, is_text=True)


def number(key: str, heading: str = "", form: str = "z.4f") -> Column:
    return Column(heading or key, (key,), lambda value: formatted(value, form))


def count(key: str, heading: str = "") -> Column:
    return number(key, heading, ",")


def interval(low: str, high: str, heading: str, form: str = "z.4f", none: str = NOTHING) -> Column:
    return Column(
        heading, (low, high), lambda a, b: none if a is None else f"[{a:{form}}, {b:{form}}]"
    )


def p_value(key: str = "p_value", heading: str = "p") -> Column:
    return Column(heading, (key,), significance)
