"""Writes the pages of docs/reference that follow from the code: `python -m tools.reference`.

Each page keeps what was written above its mark.
"""

from pathlib import Path

from tools.reference import commands, configuration, logs, views

FOLDER = Path(__file__).parents[2] / "docs" / "reference"
MARK = "<!-- What follows is generated: python -m tools.reference -->\n"
PAGES = {
    "commands.md": lambda _: commands.lines(),
    "configuration.md": lambda _: configuration.lines(),
    "views.md": lambda _: views.lines(),
    "logs.md": logs.lines,
}


def page(name: str) -> str:
    written, _, old = (FOLDER / name).read_text("utf-8").partition(MARK)
    return written + MARK + "\n".join(PAGES[name](old)) + "\n"
