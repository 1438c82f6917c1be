"""Every analysis of one board: a page that needs no other file, and the parts for a paper."""

import base64
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any, get_args

from jinja2 import Environment, StrictUndefined

from cruxd.results.analysis import plots
from cruxd.results.analysis.catalogue import ANALYSES, run
from cruxd.results.analysis.dataset import Dataset
from cruxd.results.caveats import caveats, labels
from cruxd.results.output import table_formats
from cruxd.results.output.tables import Section
from cruxd.results.output.terminal import MODE_LABELS
from cruxd.results.snapshot import scope_note
from cruxd.scoring.means import MIN_WINDOWS
from cruxd.state import analysis, meta, studies
from cruxd.state.records.benchmark import Board
from cruxd.state.records.errors import UserError
from cruxd.state.records.text import printable

PAGE = "report.html"

_DATA = "report.json"
_EXTRA_BOARDS: dict[str, Board] = {f"scoreboard-{board}": board for board in get_args(Board)}
_OUR_FILE = re.compile(r"tables/\w+\.(?:csv|md|tex)|figures/\w+\.pdf")


def build(dataset: Dataset) -> dict[str, bytes]:
    """Each file by its path. The same windows and options make the same bytes."""
    about, citation = dataset.about(), scope_note(dataset.db, dataset.scope)
    mark = "" if about["mode"] == "live" else MODE_LABELS[meta.mode(dataset.db)]
    board = "" if dataset.board == "closed" else f"--board {dataset.board} "
    command = f"cruxd report --db FILE --out DIR {board}{citation.options}".strip()
    if dataset.capability is not None:
        command += " --capability CSV"
    if dataset.review is not None:
        command += " --review FILE"
    source = f"Made by cruxd {version('cruxd')} with: {command}"

    sections, images = _sections(dataset), {}
    made: dict[str, bytes] = {}
    for name, section in sections.items():
        # The test of the estimators is a simulation, whatever the database holds.
        own_mark, mode = ("", "simulation") if name == "monte-carlo" else (mark, about["mode"])
        # A table or a figure is read apart from its page, so it names any board but the paper's.
        own_board = "closed" if name == "monte-carlo" else _EXTRA_BOARDS.get(name, dataset.board)
        marked = "" if name == "monte-carlo" else labels(caveats(dataset.db, own_board))
        marks = table_formats.board_mark(own_board), marked and f"{marked.capitalize()}.", own_mark
        own_mark = " ".join(filter(None, marks))
        for table in section.tables:
            texts = {"csv": table_formats.table_as_csv(table, mode, own_board, marked)}
            if table.shown:
                texts["md"] = table_formats.as_markdown(table, f"{own_mark} {source}")
                texts["tex"] = table_formats.as_latex(table, own_mark, source)
            made |= {f"tables/{table.name}.{kind}": _bytes(text) for kind, text in texts.items()}
        for figure in section.figures:
            svg, made[f"figures/{figure.name}.pdf"] = plots.render(figure, own_mark)
            images[figure.name] = base64.b64encode(svg).decode()

    data = {name: table_formats.as_data(section) for name, section in sections.items()}
    made[_DATA] = _bytes(json.dumps(about | {"files": sorted(made), "analyses": data}, indent=1))
    made[PAGE] = _page(
        sections=sections,
        images=images,
        about=about,
        mark=mark,
        command=command,
        scope_notes=citation.notes,
        version=version("cruxd"),
        windows=len({cell.window_id for cell in dataset.cells}),
        enough_windows=MIN_WINDOWS,
        models=len(dataset.models),
    )
    return made


def write(made: Mapping[str, bytes], folder: Path) -> None:
    """Write the files, and remove an earlier report's, lest they pass for this one's."""
    try:
        for name in _earlier_files(folder) - set(made):
            (folder / name).unlink(missing_ok=True)
        for name, content in made.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
    except OSError as error:
        raise UserError(
            f"cannot write {error.filename or folder}: {error.strerror}; give another --out"
        ) from None


def _sections(dataset: Dataset) -> dict[str, Section]:
    sections = {name: run(name, dataset) for name in ANALYSES}
    if not studies.names(dataset.db):
        del sections["study"]
    if dataset.board == "closed":
        for board in analysis.boards_in_use(dataset.db):
            if board != "closed":
                section = run("scoreboard", other := replace(dataset, board=board))
                text = [*section.text, *(caveat.text for caveat in other.caveats)]
                sections[f"scoreboard-{board}"] = replace(section, text=text)
    return sections


def _page(**values: Any) -> bytes:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = (files(__package__) / "report.html").read_text(encoding="utf-8")
    return _bytes(printable(environment.from_string(template).render(values)))


def _earlier_files(folder: Path) -> set[str]:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return set(filter(_OUR_FILE.fullmatch, json.loads((folder / _DATA).read_bytes())["files"]))
    return set()


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")
