"""`cruxd costs`: what has been spent, what is promised to open windows, and what is left."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from cruxd.cli.options import TIME, config_option, database_path, db_option, json_option
from cruxd.daemon.config.load import load_config
from cruxd.daemon.config.settings import BudgetSettings
from cruxd.daemon.services import budget
from cruxd.results.output.terminal import print_json, say, say_fields, say_mode, say_table
from cruxd.results.output.wording import counted, money, money_and_calls
from cruxd.state import backtests, heartbeat, meta, spending, windows
from cruxd.state.database import Database
from cruxd.state.files import open_for_reading
from cruxd.state.records.times import Instant, format_day, format_time
from cruxd.state.spending import Bill, Cost


@click.command()
@db_option
@config_option
@click.option("--since", type=TIME, help="Count only the calls made from this time on.")
@json_option
def costs(db: Path | None, config: Path | None, since: Instant | None, as_json: bool) -> None:
    """Show what is spent, what is reserved and what is left."""
    with open_for_reading(database_path(db, config)) as database, database.transaction():
        limits = load_config(config).budget if config else _last_limits(database)
        mode, now, bills = (
            meta.mode(database),
            meta.now(database),
            spending.bills(database, since or 0),
        )
        start, left = budget.period_start(limits, now), budget.remaining(database, limits, now)
        committed, charged = spending.committed(database), spending.charged(database, start)
        unfinished = len(windows.unfinished(database))
        if mode == "backtest":  # its budget caps all of its own calls, and has no period
            own = backtests.own_spending(database)
            start, left, charged = 0, left + charged - own, own
    spent = Cost(sum(bill.dollars for bill in bills), sum(bill.calls for bill in bills))
    unpriced_calls, first_day = sum(bill.unpriced for bill in bills), format_day(max(start, 0))
    if as_json:
        report = {
            "mode": mode,
            "as_of": format_time(now),
            "spent": spent,
            "unpriced_calls": unpriced_calls,
            "committed": committed,
            "unfinished_windows": unfinished,
            "budget": {  # a limit that is not set, and what is left of it, is None
                "days": limits.days,
                "since": first_day,
                "dollars": limits.dollars,
                "calls": limits.calls,
                "charged": charged,
                "dollars_left": left.dollars if math.isfinite(left.dollars) else None,
                "calls_left": left.calls if math.isfinite(left.calls) else None,
            },
            "bills": bills,
        }
        print_json(report)
        return
    say_mode(mode)
    if bills:
        headings = (
            "model or service",
            "purpose",
            "calls",
            "failed",
            "tokens in",
            "tokens out",
            "cost",
        )
        say_table(headings, map(_row, bills), left=2)
        say()
    held_for = counted(unfinished, "unfinished window")
    period = f"to the {limits.days} days from {first_day}"
    if mode == "backtest":
        period = "to the back-test; any other calls are its source's"
    say_fields(
        (
            ("Spent", money_and_calls(spent) + (f", since {format_time(since)}" if since else "")),
            ("Committed", f"{money_and_calls(committed)} more, reserved for {held_for}"),
            ("Charged", f"{money_and_calls(charged)} {period}"),
            ("Budget", "; ".join(_limits(limits, left)) or "none; set one under [budget]"),
        )
    )
    if unpriced := sorted({bill.name for bill in bills if bill.unpriced}):
        say(
            f"The dollars leave out {counted(unpriced_calls, 'call')} of unknown price; "
            f"set input_price and output_price for {', '.join(unpriced)}.",
            "yellow",
        )


def _last_limits(db: Database) -> BudgetSettings:
    """Return the limits that the daemon last ran under, which an edited file may no longer show."""
    beat = heartbeat.last(db)
    if beat is None:
        return BudgetSettings()
    return BudgetSettings(
        dollars=beat.budget_dollars, calls=beat.budget_calls, days=beat.budget_days
    )


def _limits(limits: BudgetSettings, left: Cost) -> Iterator[str]:
    if limits.dollars is not None:
        yield _used(money(limits.dollars), left.dollars, money)
    if limits.calls is not None:
        yield _used(counted(limits.calls, "call"), left.calls, "{:,.0f}".format)


def _row(bill: Bill) -> tuple[str, ...]:
    cost = money(bill.dollars)
    if bill.unpriced:
        cost = f"{cost} + unknown" if bill.dollars else "unknown"
    counts = bill.calls, bill.failed, bill.input_tokens, bill.output_tokens
    return bill.name, bill.purpose, *(f"{count:,}" for count in counts), cost


def _used(limit: str, left: float, word: Callable[[float], str]) -> str:
    amount = word(abs(left))
    return f"{limit}, overrun by {amount}" if left < 0 else f"{limit}, with {amount} left"
