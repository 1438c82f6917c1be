"""Reads a tape's prices and news, of which a bad row is skipped and counted."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from sys import intern
from typing import get_args

import structlog

from cruxd.state.records.errors import UserError
from cruxd.state.records.times import (
    DAY,
    YEAR,
    Instant,
    format_day,
)
from cruxd.state.records.world import Article
from cruxd.streams.rows import AmbiguousRow, BadRow, Row, read_rows
from cruxd.streams.tapes.market_rows import market_id_of, volume_of
from cruxd.streams.tapes.tape import (
    GapKind,
    Reading,
    TapeMarket,
)

log = structlog.get_logger()

_PRICE_COLUMNS = ("market_id", "time", "price", "volume")
_GAPS = get_args(GapKind)
_SKIPS_LOGGED = 5  # for each file
_STRAY_TIMES = 3  # this few, a year from all the others, are slips of the pen


def read_prices(path: Path, markets: dict[str, TapeMarket]) -> tuple[list[Reading], int]:
    series: dict[str, dict[Instant, Reading]] = {market_id: {} for market_id in markets}
    lines: dict[Instant, int] = {}
    with_volume: set[str] = set()

    def take(row: Row) -> None:
        market_id, time = market_id_of(row, markets), row.time("time")
        price = row.optional_number("price")
        if price is not None and not 0 <= price <= 1:
            raise row.error(f"price is {price:g}; it must be between 0 and 1")
        gap = row.optional_choice("gap", _GAPS) if "gap" in row else None
        reading = Reading(market_id, time, price, volume_of(row, "volume"), gap)
        if gap and (price is not None or reading.volume):
            raise row.error("a gap has a price or a volume; remove one or the other")
        if series[market_id].setdefault(time, reading) != reading:
            raise row.error("an earlier row has other figures for this market and time; remove one")
        lines.setdefault(time, row.line)
        if market_id not in with_volume and row.optional_number("volume") is not None:
            with_volume.add(market_id)

    skipped = _take_good_rows(path, _PRICE_COLUMNS, take)
    readings = [reading for by_time in series.values() for reading in by_time.values()]
    if not readings:
        raise UserError(f"{path} has no rows; a tape needs at least one price")
    _refuse_stray_times(path, lines)
    cure = "a price is trusted only as far as volume backs it, so such a market scores 0"
    if not with_volume:
        raise UserError(f"{path}: the volume column is empty; fill it in, since {cure}")
    if not any(reading.volume for reading in readings):
        log.warning("tape_doubtful", error=f"{path}: every volume is 0; {cure}")
    elif lacking := [
        name for name, by_time in series.items() if by_time and name not in with_volume
    ]:
        named = ", ".join(lacking[:_SKIPS_LOGGED]) + (
            " and more" if lacking[_SKIPS_LOGGED:] else ""
        )
        log.warning("tape_doubtful", error=f"{path} has no volume for market {named}; {cure}")
    readings.sort(key=attrgetter("time"))
    return readings, skipped


def _refuse_stray_times(path: Path, lines: dict[Instant, int]) -> None:
    """A replay goes through every hour of the tape, so one mistyped year could run for days."""
    for before, (earlier, later) in enumerate(pairwise(sorted(lines)), 1):
        if later - earlier < 300 * DAY:
            continue
        after = len(lines) - before
        is_stray = min(before, after) <= _STRAY_TIMES and max(before, after) >= 24
        if is_stray or later - earlier > 5 * YEAR:
            stray, nearest = (later, earlier) if after <= before else (earlier, later)
            raise UserError(
                f"{path}, line {lines[stray]}: {format_day(stray)} is far from the other rows, of "
                f"which the nearest is {format_day(nearest)}; correct its year, or split the tape"
            )


def read_news_file(path: Path, *, texts: bool = False) -> tuple[list[Article], int]:
    news: list[Article] = []
    lines: dict[Instant, int] = {}

    def take(row: Row) -> None:
        news.append(
            Article(
                seen_at=row.time("seen_at"),
                published_at=row.optional_time("published_at"),
                source=intern(row.optional_text("source") or ""),
                title=row.text("title"),
                summary=row.optional_text("summary") or "",
                url=row.text("url"),
                text=(texts and row.optional_text("text")) or "",
            )
        )
        lines.setdefault(news[-1].seen_at, row.line)

    skipped = _take_good_rows(path, (), take)
    news.sort(key=attrgetter("seen_at"))
    # An old article does no harm, but the latest one sets the clock of a study of the news.
    middle = news[(len(news) - 1) // 2].seen_at if news else 0
    _refuse_stray_times(path, {time: line for time, line in lines.items() if time >= middle})
    return news, skipped


def _take_good_rows(path: Path, columns: Sequence[str], take: Callable[[Row], None]) -> int:
    """Return how many rows were bad, or raise if it is the file that is wrong."""
    total = bad = 0
    first_errors: list[BadRow] = []
    first_ambiguous = None
    for row in read_rows(path, columns):
        total += 1
        try:
            take(row)
        except BadRow as error:
            bad += 1
            if bad <= _SKIPS_LOGGED:
                first_errors.append(error)
            if isinstance(error, AmbiguousRow):
                # One is a slip. More are the file's habit, and skipping them would drop the first
                # twelve days of each month.
                if first_ambiguous:
                    raise first_ambiguous from None
                first_ambiguous = error
    if bad > total / 2:
        raise UserError(f"{first_errors[0]} ({bad:,} of the file's {total:,} rows are bad)")
    for skip in first_errors:
        log.warning("tape_row_skipped", error=str(skip), skipped_in_file=bad)
    return bad
