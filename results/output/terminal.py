"""Printing for people. Text from markets, news and models is never markup or a control code."""

import json
import sys
from collections.abc import Iterable, Sequence

from msgspec import to_builtins
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from cruxd.results.output.wording import NOTHING
from cruxd.state.meta import Mode
from cruxd.state.records.text import printable

MODE_LABELS: dict[Mode, str] = {
    "live": "Live run.",
    "demo": "SIMULATED: a made-up world with stand-in models. It says nothing of any real model.",
    "replay": "REPLAY of a recorded tape. It proves nothing about contamination.",
    "backtest": "BACK-TEST: asked after the events, so it rests on a stated knowledge cutoff.",
}

_PIPE_WIDTH = 200  # so that a table in a file or a pipe is never folded


def plain(text: str) -> str:
    """Put the text on one line, with no control codes."""
    return printable(" ".join(text.split()))


def console(*, stderr: bool = False) -> Console:
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else _PIPE_WIDTH
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def say(text: str = "", style: str | None = None) -> None:
    console().print(printable(text), style=style, soft_wrap=True)


def print_json(data: object) -> None:
    print(json.dumps(data, indent=2, default=to_builtins))


def say_mode(mode: Mode) -> None:
    if mode != "live":
        say(MODE_LABELS[mode], "bold yellow")


def say_heading(text: str) -> None:
    say(f"\n{plain(text)}", "bold")


def say_quoted(text: str) -> None:
    """Print outside text with each line marked, so that none of it can pass for our own."""
    say("\n".join(f"  > {line}".rstrip() for line in text.splitlines() or [""]))


def say_fields(fields: Iterable[tuple[str, object]]) -> None:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, value in fields:
        if value not in (None, ""):
            grid.add_row(Text(plain(label)), Text(printable(str(value))))
    _print_trimmed(grid)


def say_table(headings: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """Print a table whose first `left` columns hold text, and the rest figures."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column, heading in enumerate(headings):
        table.add_column(heading, justify="left" if column < left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(NOTHING if cell is None else plain(str(cell))) for cell in row))
    _print_trimmed(table)


def _print_trimmed(table: Table) -> None:
    out = console()
    with out.capture() as captured:
        out.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))
