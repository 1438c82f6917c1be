"""CSV that a spreadsheet opens safely."""

import csv
from collections.abc import Iterable, Sequence
from typing import TextIO

_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # some locales run the full-width ones


def write_csv(file: TextIO, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(file)
    writer.writerow(map(_as_text, columns))
    writer.writerows(map(_as_text, row) for row in rows)


def _as_text(cell: object) -> object:
    """Put an apostrophe before a formula, so that a spreadsheet shows it and does not run it."""
    if isinstance(cell, str) and (
        cell.lstrip().startswith(_FORMULA_STARTS) or cell.startswith(("\t", "\r"))
    ):
        return f"'{cell}"
    return cell
