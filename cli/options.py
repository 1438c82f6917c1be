"""Options that several commands share."""

import os
import re
import socket
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, get_args

import click
from msgspec.structs import replace

from cruxd.results.snapshot import Scope
from cruxd.state import cruxes
from cruxd.state.cruxes import StoredCrux
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Board
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import DAY, Instant, format_time, parse_time

FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
PATH = click.Path(path_type=Path)


class _Parsed(click.ParamType[Any]):
    """A value that `parse` reads, or refuses with a ValueError."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(f"{error}.", param, ctx)


def _row_id(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text):  # or SQLite could not hold it
        raise ValueError(f"{text!r} is not an id, which is a whole number")
    return int(text)


def ledger_head(fewest: int) -> _Parsed:
    def parse(text: str) -> str:
        digits = text.strip().lower()
        if len(digits) < fewest or not re.fullmatch("[0-9a-f]{,64}", digits):
            raise ValueError(
                f"{text!r} is not a ledger head; give {fewest} to 64 of its hex digits"
            )
        return digits

    return _Parsed("ledger_head", parse)


TIME = _Parsed("time", parse_time)
ROW_ID = _Parsed("id", _row_id)

db_option = click.option(
    "--db", type=FILE, help="Use this database, and not the configuration's or cruxd.db."
)
config_option = click.option(
    "--config", type=FILE, help="Read this file, and not cruxd.toml here or in /etc/cruxd."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
crux_argument = click.argument("crux_id", metavar="[CRUX]", type=ROW_ID, required=False)
market_option = click.option("--market", metavar="ID", help="Find the crux by its market.")
model_option = click.option("--model", metavar="NAME", help="Find the crux by its model.")
start_option = click.option(
    "--window-start", type=TIME, help="Find the crux by its window's start."
)
sample_option = click.option(
    "--sample", type=int, metavar="N", help="Find it by its sample, from 1."
)
board_option = click.option(
    "--board",
    type=click.Choice(get_args(Board)),
    help="Use this board, not the paper's.",
)
capability_option = click.option(
    "--capability",
    type=FILE,
    help="Read models' capability from this CSV of model and score.",
)
listen_option = click.option(
    "--listen", metavar="HOST:PORT", help="Serve the site here, and not at 127.0.0.1:8780."
)
csv_option = click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")


def _checked_name(_: click.Context, __: click.Parameter, name: str | None) -> str:
    if name is None:
        return re.sub(r"[^\w.-]", "-", f"{socket.gethostname()[:80]}-{os.getpid()}", flags=re.ASCII)
    if not re.fullmatch(r"[\w.@-]{1,100}", name, re.ASCII):
        raise click.BadParameter("use up to 100 letters, digits and . _ - @.")
    return name


name_option = click.option(
    "--name",
    callback=_checked_name,
    help="Name this process. The default is its host and process id.",
)


def out_option(kind: click.Path, about: str) -> Callable[[Callable[..., None]], Any]:
    return click.option("--out", type=kind, required=True, help=about)


def database_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `--db` and `--config`, and passes the database that they name as `path`."""

    @db_option
    @config_option
    @wraps(command)
    def located(db: Path | None, config: Path | None, **others: Any) -> None:
        command(path=database_path(db, config), **others)

    return located


def scope_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `--from`, `--to` and `--as-of`, and passes them as one argument, `scope`."""

    @click.option("--from", "since", type=TIME, help="Use windows that opened at or after this.")
    @click.option("--to", "until", type=TIME, help="Use windows that opened before this.")
    @click.option(
        "--as-of", type=ledger_head(8), help="Read the run as it stood at this head of the ledger."
    )
    @wraps(command)
    def scoped(
        *args: Any, since: Instant | None, until: Instant | None, as_of: str | None, **others: Any
    ) -> None:
        if since is not None and until is not None and until <= since:
            raise UserError(
                f"no window can open from {format_time(since)} and before {format_time(until)}; "
                "give a --to that is later than --from"
            )
        command(*args, scope=Scope(since, until, as_of), **others)

    return scoped


def models_option(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `--models` to the `scope` of `scope_options`, below which it goes."""

    @click.option(
        "--models",
        metavar="A,B",
        multiple=True,
        help="Use only these models, as if no other had run.",
    )
    @wraps(command)
    def narrowed(*args: Any, scope: Scope, models: tuple[str, ...], **others: Any) -> None:
        command(*args, scope=replace(scope, models=models), **others)

    return narrowed


def refuse_both(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise UserError("--json and --csv do not go together; give one")


def database_path(db: Path | None, config: Path | None = None) -> Path:
    if db:
        return db
    from cruxd.daemon.config.load import find_config, load_config  # slow to import

    return load_config(find_config(config)).database_path


def find_cruxes(
    db: Database,
    crux_id: int | None,
    market: str | None,
    model: str | None,
    window_start: Instant | None,
    sample: int | None,
) -> list[StoredCrux]:
    """Return the cruxes that match, or refuse. A bare date finds the window that opened on it."""
    found = cruxes.matching(db, crux_id=crux_id, market_id=market, model=model, since=window_start)
    found = [crux for crux in found if sample in (None, crux.sample)]
    if window_start is not None:
        found = [crux for crux in found if crux.start < window_start + DAY]
    if not found:
        raise UserError(
            f"{db.path} has no such crux; the crux_scores view lists each one's crux_id, "
            "market_id and model"
        )
    return found
