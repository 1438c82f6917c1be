"""How figures, counts, money and times are put into words, on the terminal and the site alike."""

from collections.abc import Sequence

from cruxd.state.records.times import DAY, HOUR, MINUTE, Instant, format_time
from cruxd.state.scores import PAPER_SETTLED
from cruxd.state.spending import Bill, Cost

NOTHING = "-"
PAPER_RANGE = f"{100 * PAPER_SETTLED[0]:.0f} to {PAPER_SETTLED[1]:.0%}"
SETTLED = f"Settled is the part of a model's cruxes that resolved; in the paper, {PAPER_RANGE}."


def formatted(value: float | None, form: str, none: str = NOTHING) -> str:
    return none if value is None else format(value, form)


def figure(value: float | None, places: int = 4, none: str = NOTHING) -> str:
    return formatted(value, f",.{places}f", none)


def significance(value: float | None, none: str = NOTHING) -> str:
    """Word a p-value, to three places."""
    return "<0.001" if value is not None and value < 0.001 else figure(value, 3, none)


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def rough(count: int) -> int:
    """Round to two figures, which is more than a forecast of windows knows."""
    return round(float(f"{count:.2g}"))


def money(dollars: float | None, places: int = 2) -> str:
    return "unknown" if dollars is None else f"${figure(dollars, places)}"


def money_and_calls(cost: Cost, unpriced: Sequence[str] = ()) -> str:
    return f"{money(cost.dollars)} and {counted(round(cost.calls), 'call')}{leaving_out(unpriced)}"


def leaving_out(unpriced: Sequence[str]) -> str:
    """What follows a cost, to name the models whose price it lacks."""
    return f", leaving out the unknown price of {', '.join(unpriced)}" if unpriced else ""


def estimate(dollars: float, priced: bool) -> str:
    return f"about {money(dollars)}" if priced else "an unknown price"


def spent(bills: Sequence[Bill]) -> str:
    dollars, calls = sum(bill.dollars for bill in bills), sum(bill.calls for bill in bills)
    unpriced = " and an unknown amount" if any(bill.unpriced for bill in bills) else ""
    return f"Spent {money(dollars)}{unpriced}, in {counted(calls, 'call')}."


def duration(seconds: float, places: int = 0) -> str:
    """Word a length of time in the largest unit that it holds at least twice."""
    for unit, name in ((DAY, "days"), (HOUR, "hours"), (MINUTE, "minutes")):
        if abs(seconds) >= 2 * unit:
            return f"{figure(seconds / unit, places)} {name}"
    return counted(round(seconds), "second")


def from_now(seconds: float) -> str:
    """Word an offset from the present, as `in 3 days` or `3 days ago`."""
    span = duration(abs(seconds))
    return f"in {span}" if seconds > 0 else f"{span} ago" if seconds else "now"


def time_or_none(time: Instant | None) -> str | None:
    return None if time is None else format_time(time)


def when(time: Instant, now: Instant) -> str:
    """Word a time both ways, as `2026-01-31T09:00:00Z (in 3 days)`."""
    return f"{format_time(time)} ({from_now(time - now)})"
