"""The options with which a published figure can be had again."""

import re
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from cruxd.daemon.citing import Scope
from cruxd.daemon.commands.options import TIME
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import Instant, format_time


class _Head(click.ParamType[str]):
    name = "ledger_head"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        digits = str(value).strip().lower()
        if not re.fullmatch("[0-9a-f]{8,64}", digits):
            self.fail(
                f"{value!r} is not a ledger head; give 8 to 64 of its hex digits.", param, ctx
            )
        return digits


HEAD = _Head()


def citing_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `--from`, `--to` and `--as-of`, and passes them as one argument, `scope`."""

    @click.option("--from", "since", type=TIME, help="Only windows that opened at or after this.")
    @click.option("--to", "until", type=TIME, help="Only windows that opened before this.")
    @click.option("--as-of", type=HEAD, help="As things stood at this head of the ledger.")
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
