"""A table as terminal text, CSV, JSON, Markdown or LaTeX. Names stay text in each."""

import csv
import io
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TextIO

from cruxd.results.caveats import Caveat
from cruxd.results.output.column_order import released_first
from cruxd.results.output.tables import Section, Table
from cruxd.results.output.terminal import console, plain, say, say_table
from cruxd.state.records.text import printable

_PROSE_WIDTH = 100
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")  # some locales run the full-width ones
# With what GitHub and Pandoc would make into links, mentions, emoji or mathematics.
_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~$@#!^]|:(?=\S)|(?<=www)\.")
_LATEX = str.maketrans(
    {
        **{special: f"\\{special}" for special in "&%$#_{}"},
        **{opener: f"{{{opener}}}" for opener in "[]*"},  # after \\ these would be its arguments
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
    }
)


def print_section(section: Section) -> None:
    say(section.title, "bold underline")
    for paragraph in section.text:
        print_prose(paragraph)
    for point in section.points:
        print_prose(point, bullet="- ")
    for table in section.tables:
        if table.shown:
            say()
            print_table(table)


def print_table(table: Table) -> None:
    say(table.caption, "bold")
    left = sum(column.is_text for column in table.columns)
    say_table([column.heading for column in table.columns], table.cells(), left)
    print_prose(table.note, "dim")


def print_prose(prose: str, style: str | None = None, bullet: str = "") -> None:
    width, indent = min(console().width, _PROSE_WIDTH), " " * len(bullet)
    for line in textwrap.wrap(
        plain(prose), width, initial_indent=bullet, subsequent_indent=indent, break_on_hyphens=False
    ):
        say(line, style)


def print_caveats(found: Iterable[Caveat]) -> None:
    for caveat in found:
        print_prose(caveat.text, "bold yellow")


def as_data(section: Section) -> dict[str, Any]:
    tables = {table.name: table.records() for table in section.tables}
    return {"title": section.title, "notes": [*section.text, *section.points], "tables": tables}


def write_csv(file: TextIO, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write CSV that a spreadsheet opens safely."""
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


def as_csv(records: Sequence[Mapping[str, Any]], fields: Sequence[str]) -> str:
    out = io.StringIO()
    rows = ([_flat(record[key]) for key in fields] for record in records)
    # It is printed, so no cell may command the terminal.
    shown = ([printable(c) if isinstance(c, str) else c for c in row] for row in rows)
    write_csv(out, [*map(printable, fields)], shown)
    return out.getvalue()


def table_as_csv(table: Table, mode: str, board: str, caveats: str = "") -> str:
    """The mode, board and caveats are further columns, since they have nowhere else to go."""
    other = {} if board == "closed" or "board" in table.fields else {"board": board}
    about = {"mode": mode, **other, "caveats": caveats}
    fields = released_first(table.name, [*table.fields, *about])
    return as_csv([record | about for record in table.records()], fields)


def board_mark(board: str) -> str:
    return "" if board == "closed" else f"On the {board} board."


def as_markdown(table: Table, footer: str) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(cells)} |"

    lines = [
        f"**{_markdown(table.caption)}**",
        "",
        line([_markdown(column.heading) for column in table.columns]),
        line([":--" if column.is_text else "--:" for column in table.columns]),
        *(line([_markdown(cell) for cell in row]) for row in table.cells()),
        "",
        _markdown(f"{table.note} {footer}"),
    ]
    return "\n".join(lines) + "\n"


def as_latex(table: Table, mark: str, citation: str) -> str:
    """A float for `\\input`, which needs the booktabs package."""

    def line(cells: Sequence[str]) -> str:
        return f"    {' & '.join(cells)} \\\\"

    def cell(value: str, is_text: bool) -> str:
        return _latex(value) if is_text else re.sub(r"(?<!\d)-(?=\d)", "$-$", _latex(value))

    kinds = [column.is_text for column in table.columns]
    lines = [
        f"% {plain(citation)}",
        r"\begin{table}[htbp]",
        r"  \centering\footnotesize\setlength{\tabcolsep}{4pt}",
        rf"  \caption{{{_latex(f'{table.caption}. {table.note} {mark}')}}}",
        rf"  \label{{tab:{table.name.replace('_', '-')}}}",
        rf"  \begin{{tabular}}{{{''.join('l' if is_text else 'r' for is_text in kinds)}}}",
        r"    \toprule",
        line([_latex(column.heading) for column in table.columns]),
        r"    \midrule",
        *(line(list(map(cell, row, kinds))) for row in table.cells()),
        r"    \bottomrule",
        r"  \end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _flat(value: object) -> object:
    return "; ".join(value) if isinstance(value, tuple) else value


def _markdown(value: str) -> str:
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", plain(value))


def _latex(value: str) -> str:
    return re.sub("-(?=-)", "-{}", plain(value).translate(_LATEX))
