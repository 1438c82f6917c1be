"""Opens a board for analysis and prints the result, for the commands that publish figures."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from cruxd.cli.options import database_path
from cruxd.results.analysis.catalogue import run
from cruxd.results.output.table_formats import (
    as_data,
    board_mark,
    print_caveats,
    print_prose,
    print_section,
)
from cruxd.results.output.terminal import print_json, say_mode
from cruxd.results.snapshot import Scope, open_snapshot, scope_note
from cruxd.state import meta
from cruxd.state.records.benchmark import Board

if TYPE_CHECKING:
    from cruxd.results.analysis.dataset import Dataset


@contextmanager
def open_dataset(
    db: Path | None,
    config: Path | None,
    board: Board | None,
    capability: Path | None,
    scope: Scope,
    live: Path | None = None,
) -> Iterator["Dataset"]:
    from cruxd.results.analysis.dataset import Dataset  # slow to import

    def embedding_model() -> str:
        from cruxd.daemon.config.load import find_config, load_config

        return load_config(find_config(config)).news.embedding_model

    with (
        open_snapshot(database_path(db, config), scope) as database,
        open_snapshot(live, Scope()) if live else nullcontext() as later,
    ):
        dataset = Dataset(database, board or "closed", scope, None, embedding_model, later)
        if capability:
            from cruxd.results.analysis.capability import read_capability

            dataset = replace(dataset, capability=read_capability(capability, dataset.models))
        yield dataset


def print_analysis(name: str, dataset: "Dataset", as_json: bool) -> None:
    section = run(name, dataset)
    if as_json:
        print_json(dataset.about() | as_data(section))
        return
    say_mode(meta.mode(dataset.db))
    print_caveats(dataset.caveats)
    print_prose(board_mark(dataset.board), "bold")
    print_section(section)
    for note in scope_note(dataset.db, dataset.scope).notes:
        print_prose(note, "dim")
