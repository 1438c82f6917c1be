"""Reads a tape's windows and their cruxes."""

import re
from collections.abc import Hashable
from datetime import UTC
from operator import attrgetter
from pathlib import Path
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
from cruxd.state.records.rules import MOST_SAMPLES
from cruxd.state.records.times import (
    DAY,
    YEAR,
    Instant,
    end_of_day,
    format_time,
    parse_datetime,
)
from cruxd.state.records.world import Article
from cruxd.streams.rows import AmbiguousRow, BadRow, Row, read_rows
from cruxd.streams.tapes.market_rows import (
    known_market_id,
    market_id_of,
    refuse_repeat,
)
from cruxd.streams.tapes.tape import (
    TapeCrux,
    TapeForecast,
    TapeMarket,
    TapeWindow,
)

log = structlog.get_logger()

_STATUSES: tuple[Literal["invalid", "missed"], ...] = ("invalid", "missed")


def read_windows(path: Path, markets: dict[str, TapeMarket]) -> list[TapeWindow]:
    windows = []
    lines: dict[Hashable, int] = {}
    for row in read_rows(path):
        window = TapeWindow(
            market_id=market_id_of(row, markets),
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
        if window.end - window.start > YEAR:
            raise row.error("end is over a year after start; correct the year of one of them")
        refuse_repeat(row, (window.market_id, window.start), lines, "window")
        windows.append(window)
    return sorted(windows, key=attrgetter("start"))


def _alternatives(row: Row, markets: dict[str, TapeMarket]) -> tuple[Alternative, ...]:
    ids = [known_market_id(row, written, markets) for written in row.texts("alternatives")]
    if not ids:
        return ()
    if len(ids) < 2 or len(set(ids)) < len(ids) or ids[0] != market_id_of(row, markets):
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


def read_cruxes(
    path: Path, markets: dict[str, TapeMarket], windows: list[TapeWindow]
) -> list[TapeCrux]:
    by_key = {(window.market_id, window.start): window for window in windows}
    cruxes = []
    lines: dict[Hashable, int] = {}
    boards: dict[Hashable, Board] = {}
    meanings: dict[str, tuple[dict[str, Any], int]] = {}
    for row in read_rows(path):
        market_id, start = key = market_id_of(row, markets), row.time("window_start")
        if key not in by_key:
            raise row.error(
                f"no window of market {market_id!r} starts at {format_time(start)}; "
                "add it to windows.jsonl"
            )
        crux = _crux(row, by_key[key])
        same = "model, window and sample" if "sample" in row else "model and window"
        refuse_repeat(row, (key, crux.model, crux.sample), lines, same)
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
