"""The options with which a published figure can be had again."""

import re
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from cruxd.cli.options import TIME
from cruxd.results.snapshot import Scope
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import Instant, format_time


class Head(click.ParamType[str]):
    name = "ledger_head"

    def __init__(self, fewest_digits: int = 8) -> None:
        self._fewest = fewest_digits

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        digits = str(value).strip().lower()
        if len(digits) < self._fewest or not re.fullmatch("[0-9a-f]{,64}", digits):
            self.fail(
                f"{value!r} is not a ledger head; give {self._fewest} to 64 of its hex digits.",
                param,
                ctx,
            )
        return digits


def scope_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `--from`, `--to` and `--as-of`, and passes them as one argument, `scope`."""

    @click.option("--from", "since", type=TIME, help="Only windows that opened at or after this.")
    @click.option("--to", "until", type=TIME, help="Only windows that opened before this.")
    @click.option("--as-of", type=Head(), help="As things stood at this head of the ledger.")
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
