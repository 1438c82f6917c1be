"""Reads a tape's markets, and the fields that its other files share with them."""

from collections.abc import Hashable
from pathlib import Path
from typing import get_args

from cruxd.state.records.errors import UserError
from cruxd.state.records.world import Market, Outcome
from cruxd.streams.rows import Row, read_rows
from cruxd.streams.tapes.tape import (
    TapeMarket,
)


def read_markets(path: Path) -> dict[str, TapeMarket]:
    markets = {}
    lines: dict[Hashable, int] = {}
    for row in read_rows(path):
        # A planned end before the start is no mistake: real markets outlive their plans.
        market = Market(
            id=row.text("id"),
            question=row.text("question"),
            description=row.optional_text("description") or "",
            event_id=row.optional_text("event_id"),
            tags=row.texts("tags"),
            slugs=row.texts("slugs"),
            start=row.optional_time("start"),
            end=row.optional_time("end"),
            closed_at=row.optional_time("closed_at"),
            outcome=row.optional_choice("outcome", get_args(Outcome)),
        )
        refuse_repeat(row, market.id, lines, "market")
        markets[market.id] = TapeMarket(market, volume_of(row, "volume_before"))
    if not markets:
        raise UserError(f"{path} is empty; list at least one market")
    return markets


def market_id_of(row: Row, markets: dict[str, TapeMarket]) -> str:
    return known_market_id(row, row.text("market_id"), markets)


def known_market_id(row: Row, written: str, markets: dict[str, TapeMarket]) -> str:
    # An apostrophe is what keeps a spreadsheet from running a cell.
    if known := markets.get(written) or markets.get(written.removesuffix(".0").removeprefix("'")):
        return known.market.id  # one string for all of a market's readings
    raise row.error(f"market {written[:60]!r} is unknown; add it to markets.jsonl")


def volume_of(row: Row, name: str) -> float:
    volume = row.optional_number(name) or 0.0
    if volume < 0:
        raise row.error(f"{name} is {volume:g}; it cannot be negative")
    return volume


def refuse_repeat(row: Row, key: Hashable, lines: dict[Hashable, int], what: str) -> None:
    if (first := lines.setdefault(key, row.line)) != row.line:
        raise row.error(f"line {first} has the same {what}; remove one")
