"""Writes a database as a tape whose replay gives the same scoreboard."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from cruxd.state import choices, cruxes, exports, markets, models, prices, scores, verdicts, windows
from cruxd.state.cruxes import StoredCrux
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Window
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import HOUR, Instant, format_day
from cruxd.state.records.world import Market
from cruxd.streams.tapes import writer
from cruxd.streams.tapes.tape import Reading, TapeCrux, TapeMarket, TapeWindow


def write_tape(db: Database, folder: Path, *, article_text: bool) -> dict[str, int]:
    """Return each file's number of rows."""
    opened = windows.every(db)
    known = {market.id: market for market in markets.get(db, exports.market_ids(db))}
    # A back-test's clock, or a correction, can be years later than all that there is to replay.
    last = max([exports.end_of_prices(db), *(each.rules.final_at(each.end) for each in opened)])
    now = min(exports.latest_time(db), last)
    readings = (reading for market_id in known for reading in _readings(db, market_id, now))
    stored = (crux for window in opened for crux in cruxes.of_window(db, window.id))
    meant = {name: _identity(entry) for name, entry in models.registered(db).items()}
    answers = (_crux(db, crux, meant[crux.model]) for crux in stored if crux.status != "asking")
    spans = (_window(db, each, known[each.market_id], article_text=article_text) for each in opened)
    rows = {
        "markets.jsonl": writer.write_markets(folder, _markets(known, opened)),
        "prices.csv": writer.write_prices(folder, readings),
        "windows.jsonl": writer.write_windows(folder, spans),
        "cruxes.jsonl": writer.write_cruxes(
            folder, answers if article_text else map(_without_article_text, answers)
        ),
    }
    if not rows["prices.csv"]:
        raise UserError(
            f"{db.path} has no prices to export, and a tape needs some; "
            "wait for the daemon to record them, or widen any --from, --to or --as-of"
        )
    if article_text:
        rows["news.jsonl"] = writer.write_news(folder, exports.news(db, last))
    return rows


def _markets(known: dict[str, Market], opened: list[Window]) -> Iterator[TapeMarket]:
    """List the markets, less any closure learned too late to void a window, as in the run."""
    needed_until: dict[str, Instant] = {}
    for window in opened:
        if window.status == "final":
            final_at = window.rules.final_at(window.end)
            for market_id in window.market_ids:
                needed_until[market_id] = max(final_at, needed_until.get(market_id, 0))
    for market in known.values():
        closed_at = market.closed_at and max(market.closed_at, needed_until.get(market.id, 0))
        yield TapeMarket(replace(market, closed_at=closed_at))


def _readings(db: Database, market_id: str, now: Instant) -> Iterator[Reading]:
    """Make a reading of each bar, and a last at `now`, since a replay ends with its readings."""
    next_hour = None
    for bar in exports.bars(db, market_id, now):
        if next_hour is not None and bar.hour > next_hour:
            yield Reading(market_id, next_hour, None, 0.0, "unwatched")
        if bar.source == "blind":
            yield Reading(market_id, bar.hour, None, 0.0, "blind")
        else:
            yield Reading(market_id, bar.hour, bar.price, bar.volume)
        next_hour = bar.hour + HOUR
    if next_hour is None or now == next_hour - HOUR:
        return
    if next_hour < now:
        yield Reading(market_id, next_hour, None, 0.0, "unwatched")
    if next_hour > now and (quote := prices.quote(db, market_id)):
        yield Reading(market_id, now, quote.price, 0.0)
    else:
        yield Reading(market_id, now, None, 0.0, "unwatched")


def _window(db: Database, window: Window, market: Market, *, article_text: bool) -> TapeWindow:
    return TapeWindow(
        market_id=window.market_id,
        start=window.start,
        end=window.end,
        void_reason=window.void_reason,
        settings=window.settings,
        unfinished=window.status in ("open", "settling"),
        alternatives=window.alternatives,
        brief=tuple(windows.brief(db, window.id)) if article_text else None,
        choice=choices.of_window(db, window.id),
        question=None if window.question == market.question else window.question,
        description=None if window.description == market.description else window.description,
        event_id=None if window.event_id == market.event_id else window.event_id,
        planned_end=None if window.planned_end == market.end else window.planned_end,
    )


def _identity(entry: models.Registration) -> dict[str, Any]:
    """What a model's name means. One that came from a tape has that tape's account."""
    options = json.loads(entry.identity.options or "{}")
    if entry.identity.provider == "recorded":
        return dict(options)
    meant = asdict(entry.identity) | options | {"prompt": entry.template and entry.template.digest}
    return {k: v for k, v in meant.items() if v is not None and k not in ("name", "options")}


def _crux(db: Database, crux: StoredCrux, identity: dict[str, Any]) -> TapeCrux:
    answer = TapeCrux(
        market_id=crux.market_id,
        window_start=crux.start,
        model=crux.model,
        sample=crux.sample,
        identity=identity,
        board=crux.board,
        question=crux.question or "",
        criteria=crux.criteria or "",
        background=crux.background or "",
        rationale=crux.rationale or "",
        end_date=format_day(crux.deadline) if crux.deadline else None,
        sealed_at=max(crux.sealed_at or crux.closed_at or 0, crux.start),
        flags=tuple(crux.flags),
    )
    if not crux.usable:
        status = "missed" if crux.status == "missed" else "invalid"
        return replace(answer, status=status, reason=crux.fault or "")
    if not (stored := verdicts.in_force(db, crux.id)):
        return answer
    if (feeds_only := scores.is_feeds_only(db, crux.id)) is not None:
        answer = replace(answer, evidence="feeds_only" if feeds_only else "search")
    copied = (
        "resolution",
        "resolved_at",
        "rule",
        "basis",
        "precision",
        "failure",
        "event_group",
        "reason",
    )
    return replace(answer, recorded=True, **{key: getattr(stored.verdict, key) for key in copied})


def _without_article_text(crux: TapeCrux) -> TapeCrux:
    """Blank the fields in which a model that has read the news may quote it."""
    return replace(crux, background="", rationale="", event_group=None, reason="")
