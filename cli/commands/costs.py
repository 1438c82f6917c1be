"""`cruxd costs`: what has been spent, what is promised to open windows, and what is left."""

import math
from collections.abc import Callable
from pathlib import Path

import click
from msgspec import Struct

from cruxd.cli.options import TIME, config_option, database_path, db_option, json_option
from cruxd.daemon.config.load import load_config
from cruxd.daemon.config.settings import BudgetSettings
from cruxd.daemon.services import budget
from cruxd.results.output.terminal import print_json, say, say_fields, say_mode, say_table
from cruxd.results.output.wording import counted, money, money_and_calls
from cruxd.state import heartbeat, meta, spending, windows
from cruxd.state.database import Database
from cruxd.state.files import open_for_reading
from cruxd.state.records.times import Instant, format_day, format_time
from cruxd.state.spending import Bill, Cost


class _Period(Struct, frozen=True):
    """The budget's rolling period. A limit that is not set, and what is left of it, is None."""

    days: int
    since: str
    dollars: float | None
    calls: int | None
    charged: Cost
    dollars_left: float | None
    calls_left: float | None


class _Costs(Struct, frozen=True):
    mode: meta.Mode
    as_of: str
    spent: Cost
    unpriced_calls: int
    committed: Cost
    unfinished_windows: int
    budget: _Period
    bills: list[Bill]


@click.command()
@db_option
@config_option
@click.option("--since", type=TIME, help="Count only the calls made from this time on.")
@json_option
def costs(db: Path | None, config: Path | None, since: Instant | None, as_json: bool) -> None:
    """Show spending, commitments and the budget."""
    with open_for_reading(database_path(db, config)) as database, database.transaction():
        limits = load_config(config).budget if config else _last_limits(database)
        found = _gather(database, limits, since or 0)
    if as_json:
        print_json(found)
    else:
        _print(found, since)


def _last_limits(db: Database) -> BudgetSettings:
    """Return the limits that the daemon last ran under, which an edited file may no longer show."""
    beat = heartbeat.last(db)
    if beat is None:
        return BudgetSettings()
    return BudgetSettings(
        dollars=beat.budget_dollars, calls=beat.budget_calls, days=beat.budget_days
    )


def _gather(db: Database, limits: BudgetSettings, since: Instant) -> _Costs:
    now = meta.now(db)
    bills = spending.bills(db, since)
    start, left = budget.period_start(limits, now), budget.remaining(db, limits, now)
    return _Costs(
        mode=meta.mode(db),
        as_of=format_time(now),
        spent=Cost(sum(bill.dollars for bill in bills), sum(bill.calls for bill in bills)),
        unpriced_calls=sum(bill.unpriced for bill in bills),
        committed=spending.committed(db),
        unfinished_windows=len(windows.unfinished(db)),
        budget=_Period(
            days=limits.days,
            since=format_day(max(start, 0)),
            dollars=limits.dollars,
            calls=limits.calls,
            charged=spending.charged(db, start),
            dollars_left=left.dollars if math.isfinite(left.dollars) else None,
            calls_left=left.calls if math.isfinite(left.calls) else None,
        ),
        bills=bills,
    )


def _print(found: _Costs, since: Instant | None) -> None:
    say_mode(found.mode)
    if found.bills:
        say_table(
            ("model or service", "purpose", "calls", "failed", "tokens in", "tokens out", "cost"),
            map(_row, found.bills),
            left=2,
        )
        say()
    period = found.budget
    held_for = counted(found.unfinished_windows, "unfinished window")
    limits = []
    if period.dollars is not None:
        limits.append(_used(money(period.dollars), period.dollars_left, money))
    if period.calls is not None:
        limits.append(_used(counted(period.calls, "call"), period.calls_left, "{:,.0f}".format))
    spent, committed, charged = map(money_and_calls, (found.spent, found.committed, period.charged))
    say_fields(
        (
            ("Spent", spent + (f", since {format_time(since)}" if since else "")),
            ("Committed", f"{committed} more, reserved for {held_for}"),
            ("Charged", f"{charged} to the {period.days} days from {period.since}"),
            ("Budget", "; ".join(limits) or "none; set one under [budget]"),
        )
    )
    if unpriced := sorted({bill.name for bill in found.bills if bill.unpriced}):
        say(
            f"The dollars leave out {counted(found.unpriced_calls, 'call')} of unknown price; "
            f"set input_price and output_price for {', '.join(unpriced)}.",
            "yellow",
        )


def _row(bill: Bill) -> tuple[str, ...]:
    cost = money(bill.dollars)
    if bill.unpriced:
        cost = f"{cost} + unknown" if bill.dollars else "unknown"
    counts = bill.calls, bill.failed, bill.input_tokens, bill.output_tokens
    return bill.name, bill.purpose, *(f"{count:,}" for count in counts), cost


def _used(limit: str, left: float | None, word: Callable[[float], str]) -> str:
    amount = word(abs(left or 0))
    return f"{limit}, overrun by {amount}" if (left or 0) < 0 else f"{limit}, with {amount} left"
