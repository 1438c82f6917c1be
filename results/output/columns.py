"""A table's columns, and the kinds that most tables are made of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from cruxd.results.output.wording import NOTHING, formatted, significance


@dataclass(frozen=True)
class Column:
    """`show` words the values of `keys` for people. CSV and JSON get the values themselves."""

    heading: str
    keys: tuple[str, ...]
    show: Callable[..., str]
    is_text: bool = False
    heads_rows: bool = False  # shown only where its value changes


def text(key: str, heading: str = "", labels: Mapping[str, str] | None = None) -> Column:
    def show(value: str | None) -> str:
        return NOTHING if value is None else (labels or {}).get(value, value)

    return Column(heading or key, (key,), show, is_text=True)


def number(key: str, heading: str = "", form: str = "z.4f") -> Column:
    return Column(heading or key, (key,), lambda value: formatted(value, form))


def count(key: str, heading: str = "") -> Column:
    return number(key, heading, ",")


def times_100(key: str, heading: str) -> Column:
    return Column(heading, (key,), lambda v: NOTHING if v is None else f"{100 * v:z.2f}")


def interval(low: str, high: str, heading: str, form: str = "z.4f", none: str = NOTHING) -> Column:
    return Column(
        heading, (low, high), lambda a, b: none if a is None else f"[{a:{form}}, {b:{form}}]"
    )


def p_value(key: str = "p_value", heading: str = "p") -> Column:
    return Column(heading, (key,), significance)
