"""Writes a tape's files, a row at a time, as the reader takes them."""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from cruxd.state.records.choice import PLAIN
from cruxd.state.records.times import format_time
from cruxd.state.records.world import Article
from cruxd.streams.tapes.tape import Reading, TapeCrux, TapeMarket, TapeWindow

_TIMES = frozenset({"start", "end", "window_start", "planned_end"})  # and every `*_at`
_ARTICLE = "seen_at published_at source title summary url"


def write_markets(folder: Path, markets: Iterable[TapeMarket]) -> int:
    names = "id question description event_id tags slugs start end closed_at outcome"
    return _write(
        folder / "markets.jsonl",
        (_fields(each.market, names) | _fields(each, "volume_before") for each in markets),
    )


def write_prices(folder: Path, readings: Iterable[Reading]) -> int:
    count = 0
    with (folder / "prices.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(("market_id", "time", "price", "volume", "gap"))
        for reading in readings:
            # No spreadsheet runs a cell behind an apostrophe, and the reader takes it off again.
            shield = "" if reading.market_id[:1].isalnum() else "'"
            when = format_time(reading.time)
            writer.writerow(
                (shield + reading.market_id, when, reading.price, reading.volume, reading.gap)
            )
            count += 1
    return count


def write_news(folder: Path, news: Iterable[Article]) -> int:
    return _write(folder / "news.jsonl", (_fields(article, _ARTICLE) for article in news))


def write_windows(folder: Path, windows: Iterable[TapeWindow]) -> int:
    return _write(folder / "windows.jsonl", map(_window, windows))


def write_cruxes(folder: Path, cruxes: Iterable[TapeCrux]) -> int:
    return _write(folder / "cruxes.jsonl", map(_crux, cruxes))


def _window(window: TapeWindow) -> dict[str, Any]:
    row = _fields(
        window,
        "market_id start end void_reason unfinished question description event_id planned_end "
        "settings forecasts",
    )
    if window.choice != PLAIN:
        row["choice"] = window.choice
    if window.alternatives:
        row["alternatives"] = [each.market_id for each in window.alternatives]
        row["labels"] = [each.label or each.market_id for each in window.alternatives]
    if window.brief is not None:
        row["brief"] = [_fields(article, _ARTICLE) for article in window.brief]
    return row


def _crux(crux: TapeCrux) -> dict[str, Any]:
    row = _fields(crux, "market_id window_start model identity board sealed_at status question")
    if crux.sample > 1:
        row["sample"] = crux.sample
    if crux.criteria:
        row["resolution_criteria"] = crux.criteria
    row |= _fields(crux, "end_date background rationale")
    if crux.flags is not None:
        row["flags"] = crux.flags
    if crux.recorded:
        row["resolution"] = crux.resolution
    return row | _fields(
        crux, "resolved_at rule basis evidence precision failure event_group reason"
    )


def _fields(record: object, names: str) -> dict[str, Any]:
    """Those that are not empty."""
    values = ((name, getattr(record, name)) for name in names.split())
    return {
        name: format_time(value) if name in _TIMES or name.endswith("_at") else value
        for name, value in values
        if value
    }


def _write(path: Path, rows: Iterator[dict[str, Any]]) -> int:
    count = 0
    with path.open("wb") as file:
        for row in rows:
            file.write(msgspec.json.encode(row) + b"\n")
            count += 1
    return count
