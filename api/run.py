"""A database as a program sees it."""

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any, Self, get_args

import structlog
from anyio.from_thread import BlockingPortal, start_blocking_portal
from msgspec import json

from cruxd.api import scorer
from cruxd.api.records import Error, Score, Task
from cruxd.daemon.config.load import find_config, load_config
from cruxd.daemon.config.settings import Config
from cruxd.daemon.context import Context
from cruxd.daemon.runtime import logs
from cruxd.offline.backtest import replies
from cruxd.results.analysis import catalogue
from cruxd.results.analysis.dataset import Dataset
from cruxd.results.output.table_formats import as_data
from cruxd.results.snapshot import Scope, open_snapshot
from cruxd.state import backtests, models, windows
from cruxd.state.database import DamagedDatabase, StorageError
from cruxd.state.records.benchmark import Board
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import floor_day, parse_time


def open_database(
    path: str | os.PathLike[str], config: str | os.PathLike[str] | None = None
) -> "Run":
    """The file is never changed, and its daemon may be running.

    `config` names the resolver for `score`. By default it is cruxd.toml, as for the commands.
    """
    run = Run(Path(path).absolute(), None if config is None else Path(config).absolute())
    with run._dataset():  # so that a wrong path shows at once
        return run


class Run:
    """What `open_database` returns. Any thread may use it, and `with` closes it."""

    def __init__(self, path: Path, config: Path | None) -> None:
        self._path, self._config_path = path, config
        self._scoring: tuple[BlockingPortal, Context] | None = None
        self._lock, self._stack = threading.Lock(), ExitStack()
        weakref.finalize(self, self._stack.close)

    def board(self, board: Board = "closed") -> dict[str, Any]:
        """What `cruxd scoreboard --json` prints."""
        with self._dataset(board) as dataset:
            return _plain(dataset.scoreboard())

    def analysis(self, name: str, board: Board = "closed") -> dict[str, Any]:
        """What `cruxd analyse NAME --json` prints."""
        if name not in catalogue.ANALYSES:
            raise Error(
                f"no analysis is named {name!r}; choose from: {', '.join(catalogue.ANALYSES)}"
            )
        with self._dataset(board) as dataset:
            return _plain(dataset.about() | as_data(catalogue.run(name, dataset)))

    def tasks(
        self, knowledge_cutoff: date | str | None = None, prompt_of: str | None = None
    ) -> list[Task]:
        """The final windows that opened on a later day than the cutoff, the oldest first.

        Each has the prompt that the named generator was sent, or by default the first generator.
        """
        try:
            cutoff = 0 if knowledge_cutoff is None else floor_day(parse_time(str(knowledge_cutoff)))
        except ValueError as error:
            raise Error(f"knowledge_cutoff: {error}") from None
        with self._dataset() as dataset:
            db, tasks = dataset.db, []
            model = prompt_of or next(iter(models.prompts(db)), None)
            template = scorer.template(db, model)
            for window in map(partial(windows.get, db), backtests.windows_after(db, cutoff)):
                instructions, message = replies.prompt_of(db, window, template)
                task = Task(
                    window_id=window.id,
                    market_id=window.market_id,
                    event_id=window.event_id,
                    question=window.question,
                    start=scorer.utc(window.start),
                    end=scorer.utc(window.end),
                    instructions=instructions,
                    message=message,
                    prompt_of=model,
                )
                tasks.append(task)
        return tasks

    def score(self, task: Task, reply: str) -> Score:
        """Settle a model's reply by a closing run, which is paid for, and score it.

        The first call copies the database to the temporary folder. Raises `Undecided` if the
        resolver fails or `[budget]` is spent. In async code, call it with `asyncio.to_thread`.
        """
        if not isinstance(reply, str):
            raise Error(f"the reply must be the model's text, not a {type(reply).__name__}")
        with _as_error():
            portal, ctx = self._scorer()
            return portal.call(scorer.score, ctx, task, reply)

    def close(self) -> None:
        """Delete the copy that `score` made."""
        with self._lock:
            self._scoring = None
            self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _scorer(self) -> tuple[BlockingPortal, Context]:
        """An event loop in a thread of its own, since a notebook's thread already runs one."""
        with self._lock, ExitStack() as stack:
            if self._scoring is None:
                portal = stack.enter_context(start_blocking_portal())
                copy = scorer.open_scratch_copy(self._path, self._config())
                self._scoring = portal, stack.enter_context(portal.wrap_async_context_manager(copy))
                self._stack.push(stack.pop_all())
            return self._scoring

    def _config(self) -> Config:
        return load_config(find_config(self._config_path))

    @contextmanager
    def _dataset(self, board: Board = "closed") -> Iterator[Dataset]:
        if board not in get_args(Board):
            raise Error(f"no board is named {board!r}; choose from: {', '.join(get_args(Board))}")
        if not self._path.exists():  # the commands' message names a flag
            raise Error(f"there is no database at {self._path}")
        with _as_error(), open_snapshot(self._path, Scope()) as db:
            yield Dataset(db, board, embedding_model=lambda: self._config().news.embedding_model)


@contextmanager
def _as_error() -> Iterator[None]:
    if not structlog.is_configured():  # or every event would be printed among the results
        logs.send_to_standard_logging()
    try:
        yield
    except (UserError, DamagedDatabase, StorageError) as error:
        raise Error(str(error)) from None


def _plain(data: dict[str, Any]) -> dict[str, Any]:
    plain: dict[str, Any] = json.decode(json.encode(data))
    return plain
