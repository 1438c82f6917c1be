"""Reads a tape's folder, and checks all of it before anything is played."""

import re
from collections.abc import Callable, Hashable, Sequence
from datetime import UTC
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from sys import intern
from typing import Any, Literal, get_args

import msgspec
import structlog
from msgspec.structs import replace

from cruxd.state.records.benchmark import (
    Alternative,
    Basis,
    Board,
    Failure,
    Precision,
    Resolution,
    Rule,
    VoidReason,
)
from cruxd.state.records.choice import Choice
from cruxd.state.records.errors import UserError
from cruxd.state.records.rules import MOST_SAMPLES
from cruxd.state.records.times import (
    DAY,
    Instant,
    end_of_day,
    format_day,
    format_time,
    parse_datetime,
)
from cruxd.state.records.world import Article, Market, Outcome
from cruxd.streams.rows import AmbiguousRow, BadRow, Row, read_rows
from cruxd.streams.tapes.tape import (
    Gap,
    Reading,
    Tape,
    TapeCrux,
    TapeForecast,
    TapeMarket,
    TapeWindow,
)

__all__ = ["Reading", "Tape", "TapeCrux", "TapeMarket", "TapeWindow", "read_news", "read_tape"]

log = structlog.get_logger()

_PRICE_COLUMNS = ("market_id", "time", "price", "volume")
_STATUSES: tuple[Literal["invalid", "missed"], ...] = ("invalid", "missed")
_GAPS = get_args(Gap)
_SKIPS_LOGGED = 5  # for each file
_YEAR = 366 * DAY
_STRAY_TIMES = 3  # this few, a year from all the others, are slips of the pen


def read_tape(folder: Path) -> Tape:
    """Raises UserError for a wrong tape. A malformed price or article is only skipped."""
    markets_file, prices_file = _require(folder, "markets.jsonl"), _require(folder, "prices.csv")
    windows_file, cruxes_file = _find(folder, "windows.jsonl"), _find(folder, "cruxes.jsonl")
    news_file = _find(folder, "news.jsonl")
    if cruxes_file and not windows_file:
        raise UserError(f"{cruxes_file} needs a windows.jsonl beside it; add one with its windows")

    # The small files come first, so that a mistake in one is reported at once.
    markets = _read_markets(markets_file)
    windows = _read_windows(windows_file, markets) if windows_file else None
    cruxes = _read_cruxes(cruxes_file, markets, windows or []) if cruxes_file else []
    _refuse_stray_forecasts(windows_file, windows or [], cruxes)
    readings, skipped_readings = _read_prices(prices_file, markets)
    _refuse_stray_windows(windows_file, windows or [], readings)
    news, skipped_news = _read_news(news_file) if news_file else ([], 0)
    return Tape(
        folder=folder,
        markets=markets,
        readings=readings,
        news=news,
        windows=windows,
        cruxes=cruxes,
        skipped=skipped_readings + skipped_news,
    )


def read_news(folder: Path) -> list[Article]:
    """A tape's news alone, in the order seen. The folder needs no other file."""
    path = _find(folder, "news.jsonl")
    news = _read_news(path)[0] if path else []
    if not news:
        raise UserError(f"the tape {folder} has no news; give a folder with a news.jsonl")
    return news


def read_articles(path: Path) -> list[Article]:
    """A file in the format of a tape's news, whose rows may also have a `text`."""
    articles = _read_news(path, texts=True)[0]
    if not articles:
        raise UserError(f"{path} has no articles; give a file like a tape's news.jsonl")
    return articles


def _find(folder: Path, name: str) -> Path | None:
    try:
        found = sorted(
            path for path in folder.iterdir() if path.name.lower() in (name, f"{name}.gz")
        )
    except OSError as error:
        raise UserError(
            f"cannot read the tape {folder}: {error.strerror}; "
            "give the folder that holds markets.jsonl and prices.csv"
        ) from None
    if len(found) > 1:
        raise UserError(f"{folder} has both {found[0].name} and {found[1].name}; remove one")
    return found[0] if found else None


def _require(folder: Path, name: str) -> Path:
    if path := _find(folder, name):
        return path
    raise UserError(f"{folder / name} is missing; a tape needs markets.jsonl and prices.csv")


def _read_markets(path: Path) -> dict[str, TapeMarket]:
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
        _refuse_repeat(row, market.id, lines, "market")
        markets[market.id] = TapeMarket(market, _volume(row, "volume_before"))
    if not markets:
        raise UserError(f"{path} is empty; list at least one market")
    return markets


def _read_windows(path: Path, markets: dict[str, TapeMarket]) -> list[TapeWindow]:
    windows = []
    lines: dict[Hashable, int] = {}
    for row in read_rows(path):
        window = TapeWindow(
            market_id=_market_id(row, markets),
            start=row.time("start"),
            end=row.time("end"),
            void_reason=row.optional_choice("void_reason", get_args(VoidReason)),
            settings=row.numbers("settings"),
            unfinished=row.optional_choice("unfinished", ("true", "false")) == "true",
            alternatives=_alternatives(row, markets),
            brief=_brief(row),
            forecasts=_forecasts(row),
            choice=_choice(row),
            question=row.optional_text("question"),
            description=row.optional_text("description"),
            event_id=row.optional_text("event_id"),
            planned_end=row.optional_time("planned_end"),
            line=row.line,
        )
        if window.end <= window.start:
            raise row.error("end is not after start; correct one of them")
        if window.end - window.start > _YEAR:
            raise row.error("end is over a year after start; correct the year of one of them")
        _refuse_repeat(row, (window.market_id, window.start), lines, "window")
        windows.append(window)
    return sorted(windows, key=attrgetter("start"))


def _alternatives(row: Row, markets: dict[str, TapeMarket]) -> tuple[Alternative, ...]:
    ids = [_known(row, written, markets) for written in row.texts("alternatives")]
    if not ids:
        return ()
    if len(ids) < 2 or len(set(ids)) < len(ids) or ids[0] != _market_id(row, markets):
        raise row.error("alternatives must list two or more markets, each once, its own first")
    labels = row.texts("labels") or [markets[market_id].market.question for market_id in ids]
    if len(labels) != len(ids):
        raise row.error(f"{len(ids)} alternatives have {len(labels)} labels; give one for each")
    return tuple(map(Alternative, ids, labels))


def _choice(window: Row) -> Choice:
    try:
        return msgspec.convert(window.mapping("choice"), Choice, strict=False)
    except msgspec.ValidationError as error:
        raise window.error(f"choice is wrong ({error}); correct it or leave it out") from None


def _brief(window: Row) -> tuple[Article, ...] | None:
    if (rows := window.optional_rows("brief")) is None:
        return None
    start = window.time("start")
    brief = tuple(
        Article(
            url=row.exact_text("url"),
            source=row.exact_text("source"),
            title=row.exact_text("title"),
            summary=row.exact_text("summary"),
            published_at=row.optional_time("published_at"),
            seen_at=row.optional_time("seen_at") or start,
        )
        for row in rows
    )
    if not all(article.title and article.url for article in brief):
        raise window.error("an article of the brief has no title or no url; give it both")
    if any(article.seen_at > start for article in brief):
        raise window.error("the brief holds an article seen after start; remove it")
    return brief


def _forecasts(window: Row) -> tuple[TapeForecast, ...]:
    found = tuple(
        TapeForecast(
            row.text("forecaster"),
            row.optional_number("probability"),
            row.optional_text("generator"),
        )
        for row in window.optional_rows("forecasts") or ()
    )
    if not all(0 <= (each.probability or 0) <= 1 for each in found):
        raise window.error("a forecast's probability is not between 0 and 1; correct it")
    if len({(each.forecaster, each.generator) for each in found}) < len(found):
        raise window.error("two forecasts have the same forecaster and generator; remove one")
    return found


def _refuse_stray_forecasts(
    path: Path | None, windows: list[TapeWindow], cruxes: list[TapeCrux]
) -> None:
    answered = {
        (crux.market_id, crux.window_start, crux.model) for crux in cruxes if crux.sample == 1
    }
    for window in windows:
        for name in filter(None, (each.generator for each in window.forecasts)):
            if (window.market_id, window.start, name) not in answered:
                raise UserError(
                    f"{path}, line {window.line}: a forecast needs the crux of {name}; "
                    "add it to cruxes.jsonl, or remove the forecast"
                )


def _read_cruxes(
    path: Path, markets: dict[str, TapeMarket], windows: list[TapeWindow]
) -> list[TapeCrux]:
    by_key = {(window.market_id, window.start): window for window in windows}
    cruxes = []
    lines: dict[Hashable, int] = {}
    boards: dict[Hashable, Board] = {}
    meanings: dict[str, tuple[dict[str, Any], int]] = {}
    for row in read_rows(path):
        market_id, start = key = _market_id(row, markets), row.time("window_start")
        if key not in by_key:
            raise row.error(
                f"no window of market {market_id!r} starts at {format_time(start)}; "
                "add it to windows.jsonl"
            )
        crux = _crux(row, by_key[key])
        same = "model, window and sample" if "sample" in row else "model and window"
        _refuse_repeat(row, (key, crux.model, crux.sample), lines, same)
        if boards.setdefault((key, crux.model), crux.board) != crux.board:
            raise row.error("another sample of this model has another board; correct one")
        _refuse_second_meaning(row, crux, meanings)
        cruxes.append(crux)
    for name in sorted({crux.model for crux in cruxes if not crux.identity} & meanings.keys()):
        doubt = f"{path}: only some rows of {name} have an identity; all are taken as one model"
        log.warning("tape_doubtful", error=doubt)
    return [replace(c, identity=meanings[c.model][0]) if c.model in meanings else c for c in cruxes]


def _refuse_second_meaning(
    row: Row, crux: TapeCrux, meanings: dict[str, tuple[dict[str, Any], int]]
) -> None:
    """Each row has its model's identity, so that no way of joining two tapes can lose it."""
    if not crux.identity:
        return
    first, line = meanings.setdefault(crux.model, (crux.identity, row.line))
    for key in sorted(first | crux.identity):
        if (was := first.get(key)) != (now := crux.identity.get(key)):
            raise row.error(
                f"{crux.model} has another {key} than on line {line} ({now!r:.70}, not "
                f"{was!r:.70}); rename one if they are two models"
            )


def _crux(row: Row, window: TapeWindow) -> TapeCrux:
    status = row.optional_choice("status", _STATUSES)
    usual_board: Board = "categorical" if window.alternatives else "closed"
    crux = TapeCrux(
        market_id=window.market_id,
        window_start=window.start,
        model=row.text("model"),
        sample=_sample(row),
        identity=row.mapping("identity"),
        question=(row.optional_text("question") or "") if status else row.text("question"),
        criteria=row.optional_text("resolution_criteria") or "",
        end_date=row.optional_text("end_date") if status else _end_date(row),
        sealed_at=row.optional_time("sealed_at") or window.start,
        status=status,
        recorded="resolution" in row,
        resolution=row.optional_choice("resolution", get_args(Resolution)),
        resolved_at=row.optional_time("resolved_at"),
        board=row.optional_choice("board", get_args(Board)) or usual_board,
        flags=row.texts("flags") if "flags" in row else None,
        background=row.optional_text("background") or "",
        rationale=row.optional_text("rationale") or "",
        rule=row.optional_choice("rule", get_args(Rule)),
        basis=row.optional_choice("basis", get_args(Basis)),
        evidence=row.optional_choice("evidence", ("feeds_only", "search")),
        precision=row.optional_choice("precision", get_args(Precision)),
        failure=row.optional_choice("failure", get_args(Failure)),
        event_group=row.optional_text("event_group"),
        reason=row.optional_text("reason") or "",
    )
    if (crux.board == "categorical") != bool(window.alternatives):
        raise row.error(
            f"board is {crux.board}, but its window has {len(window.alternatives)} alternatives; "
            "correct it or leave it out"
        )
    if not all(re.fullmatch(r"[a-z_]+", flag) for flag in crux.flags or ()):
        raise row.error("flags must be names such as restates_market; correct them")
    if crux.failure and crux.resolution:
        raise row.error(f"failure is for an unresolvable crux, not a {crux.resolution}; remove one")
    if crux.sealed_at < window.start:
        raise row.error("sealed_at is before window_start; correct it or leave it out")
    if crux.sealed_at > window.end + 300 * DAY:
        raise row.error("sealed_at is long after its window's end; correct its year")
    if crux.resolution and crux.resolved_at is None:
        raise row.error(f"the resolution {crux.resolution} has no resolved_at; give its time")
    if crux.resolved_at is not None and not crux.recorded:
        raise row.error("resolved_at has no resolution; give both or neither")
    deadline = _deadline(crux.end_date, window)
    if not status and crux.resolution and (crux.resolved_at or 0) > deadline:
        raise row.error(
            f"resolved_at is past the crux's deadline, {format_time(deadline)}; "
            "correct it or end_date"
        )
    if crux.rule in ("yes_state", "yes_deadline") and crux.resolution != "Yes":
        raise row.error(f"the rule {crux.rule} is for a Yes; correct it or the resolution")
    if crux.rule == "yes_deadline" and crux.resolved_at != deadline:
        raise row.error(f"yes_deadline falls at {format_time(deadline)}; correct resolved_at")
    if crux.basis and crux.rule not in ("no_deadline", "yes_deadline"):
        raise row.error("basis needs the rule no_deadline or yes_deadline; add it or remove basis")
    return crux


def _sample(row: Row) -> int:
    number = row.optional_number("sample")
    if number is not None and number not in range(1, MOST_SAMPLES + 1):
        raise row.error(f"sample is {number:g}; number a model's samples from 1 to {MOST_SAMPLES}")
    return int(number or 1)


def _end_date(row: Row) -> str | None:
    """Returns it as the model wrote it. Words such as "soon" mean the window's last day."""
    text = row.optional_text("end_date")
    if not text or not re.search(r"\d", text):
        return text
    try:
        time = row.time("end_date")
    except AmbiguousRow:
        raise
    except BadRow as error:
        log.warning("tape_doubtful", error=f"{error}; the window's last day is taken")
        return text
    return format_time(time) if text.isdigit() and len(text) >= 10 else text


def _deadline(end_date: str | None, window: TapeWindow) -> Instant:
    try:
        as_written = parse_datetime(end_date or "").replace(tzinfo=UTC)
    except ValueError:
        return end_of_day(window.end - 1)
    return end_of_day(int(as_written.timestamp()))


def _read_prices(path: Path, markets: dict[str, TapeMarket]) -> tuple[list[Reading], int]:
    series: dict[str, dict[Instant, Reading]] = {market_id: {} for market_id in markets}
    lines: dict[Instant, int] = {}
    with_volume: set[str] = set()

    def take(row: Row) -> None:
        market_id, time = _market_id(row, markets), row.time("time")
        price = row.optional_number("price")
        if price is not None and not 0 <= price <= 1:
            raise row.error(f"price is {price:g}; it must be between 0 and 1")
        gap = row.optional_choice("gap", _GAPS) if "gap" in row else None
        reading = Reading(market_id, time, price, _volume(row, "volume"), gap)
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
        if is_stray or later - earlier > 5 * _YEAR:
            stray, nearest = (later, earlier) if after <= before else (earlier, later)
            raise UserError(
                f"{path}, line {lines[stray]}: {format_day(stray)} is far from the other rows, of "
                f"which the nearest is {format_day(nearest)}; correct its year, or split the tape"
            )


def _refuse_stray_windows(
    path: Path | None, windows: list[TapeWindow], readings: list[Reading]
) -> None:
    for window in windows:
        if not readings[0].time - _YEAR < window.start < readings[-1].time + _YEAR:
            raise UserError(
                f"{path}, line {window.line}: {format_day(window.start)} is over a year from any "
                "price; correct its year"
            )


def _read_news(path: Path, *, texts: bool = False) -> tuple[list[Article], int]:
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


def _market_id(row: Row, markets: dict[str, TapeMarket]) -> str:
    return _known(row, row.text("market_id"), markets)


def _known(row: Row, written: str, markets: dict[str, TapeMarket]) -> str:
    # An apostrophe is what keeps a spreadsheet from running a cell.
    if known := markets.get(written) or markets.get(written.removesuffix(".0").removeprefix("'")):
        return known.market.id  # one string for all of a market's readings
    raise row.error(f"market {written[:60]!r} is unknown; add it to markets.jsonl")


def _volume(row: Row, name: str) -> float:
    volume = row.optional_number(name) or 0.0
    if volume < 0:
        raise row.error(f"{name} is {volume:g}; it cannot be negative")
    return volume


def _refuse_repeat(row: Row, key: Hashable, lines: dict[Hashable, int], what: str) -> None:
    if (first := lines.setdefault(key, row.line)) != row.line:
        raise row.error(f"line {first} has the same {what}; remove one")
