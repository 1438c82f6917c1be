"""Each crux's gaps, which are the periods in which holes bear on it, and the searches of them."""

from collections.abc import Iterable, Iterator
from typing import Literal, TypeAlias

import msgspec
from msgspec import Struct

from cruxd.state import coverage, cruxes, verdicts, windows
from cruxd.state.database import Database, to_json
from cruxd.state.records.benchmark import Crux, Verdict, Window
from cruxd.state.records.periods import Period, without
from cruxd.state.records.times import HOUR, Instant, format_time

BETWEEN_POLLS = 2 * HOUR  # the longest that a healthy feed on default settings goes unread
# The end of a closing run's stored error when it only waits for a source to be read.
LAST_HOURS = "the crux's last hours"

WaitCause: TypeAlias = Literal["gap", "search"]


class Gap(Struct, frozen=True):
    since: Instant
    until: Instant
    sources: list[str]


class Wait(Struct, frozen=True):
    """Why a closing run's verdict could not stand: an unsearched gap, or a failing service."""

    cause: WaitCause
    event_at: Instant | None  # None if the verdict rested on silence
    at: Instant


def news_period(window: Window, crux: Crux) -> Period:
    """The news that a closing run must have: the crux's life, and its last hours' reports."""
    return crux.start, crux.deadline + max(window.rules.closing_hours * HOUR - BETWEEN_POLLS, 0)


def of_crux(db: Database, crux_id: int) -> list[Gap]:
    rows = db.rows("SELECT since, until, sources FROM gaps WHERE crux_id = ? ORDER BY 1", crux_id)
    return [Gap(since, until, msgspec.json.decode(names)) for since, until, names in rows]


def save(db: Database, crux_id: int, found: Iterable[Gap]) -> None:
    """Replace a crux's gaps with those that follow from the holes as they are now."""
    with db.transaction():
        db.execute("DELETE FROM gaps WHERE crux_id = ?", crux_id)
        rows = ((crux_id, gap.since, gap.until, to_json(gap.sources)) for gap in found)
        db.many("INSERT INTO gaps VALUES (?, ?, ?, ?)", rows)
        if last_hole := db.value("SELECT max(id) FROM holes"):
            db.insert("gap_reviews", replace=True, crux_id=crux_id, last_hole=last_hole)


def add_search(
    db: Database, crux_id: int, period: Period, now: Instant, found: Iterable[int] = ()
) -> None:
    sql = "INSERT INTO gap_searches VALUES (?, ?, ?, ?, ?)"
    db.execute(sql, crux_id, *period, now, to_json(list(found)))


def unsearched(db: Database, crux_id: int, periods: Iterable[Period]) -> list[Period]:
    rows = db.rows("SELECT since, until FROM gap_searches WHERE crux_id = ?", crux_id)
    return without(periods, map(tuple, rows))


def last_search(db: Database, crux_id: int) -> Instant:
    return db.value("SELECT max(at) FROM gap_searches WHERE crux_id = ?", crux_id) or 0


def best_found(db: Database, crux_id: int, limit: int) -> list[int]:
    """The articles that the searches of its gaps found, each search's best first."""
    return db.column(
        """SELECT value FROM gap_searches, json_each(found) WHERE crux_id = ?
        GROUP BY value ORDER BY min(key), value LIMIT ?""",
        crux_id,
        limit,
    )


def wait(db: Database, crux_id: int) -> Wait | None:
    row = db.row("SELECT cause, event_at, at FROM closing_waits WHERE crux_id = ?", crux_id)
    return Wait(*row) if row else None


def save_wait(db: Database, crux_id: int, saved: Wait | None) -> None:
    if saved:
        db.insert("closing_waits", replace=True, crux_id=crux_id, **msgspec.structs.asdict(saved))
    else:
        db.execute("DELETE FROM closing_waits WHERE crux_id = ?", crux_id)


def judged(db: Database, window: Window) -> Iterator[tuple[Crux, Verdict]]:
    """The cruxes that a resolver decided, each with its verdict from before the verifier's."""
    for crux in cruxes.of_window(db, window.id):
        ruled = [each for each in verdicts.history(db, crux.id) if each.stage != "verifier"]
        if ruled and ruled[-1].stage not in ("override", "recorded"):
            yield crux.anonymous(), ruled[-1].verdict


def is_reviewed(db: Database, crux_id: int, period: Period, before: Instant | None = None) -> bool:
    """Whether its gaps take account of every hole in the period, or of those noted `before`."""
    last = db.value("SELECT last_hole FROM gap_reviews WHERE crux_id = ?", crux_id) or 0
    return all(
        hole.id <= last or (before is not None and hole.noted_at >= before)
        for hole in coverage.holes(db, *period)
    )


def reopen(db: Database, window_id: int, crux_id: int) -> None:
    """Have a crux's closing run made again, and its window verified again."""
    db.execute("UPDATE cruxes SET closed_at = NULL WHERE id = ?", crux_id)
    windows.mark_verified(db, window_id, None)


def unsound_verdicts(db: Database, window: Window) -> Iterator[str]:
    """What `cruxd check` says of a final window's verdicts that missing news could change."""
    if not coverage.holes(db, window.start, window.rules.final_at(window.end)):
        return
    sql = "SELECT max(at) FROM window_changes WHERE window_id = ? AND status = 'final'"
    final_at = db.value(sql, window.id)
    for crux, verdict in judged(db, window):
        period = news_period(window, crux)
        until = period[1] if verdict.rests_on_silence else verdict.resolved_at or 0
        left = unsearched(db, crux.id, ((gap.since, gap.until) for gap in of_crux(db, crux.id)))
        if not is_reviewed(db, crux.id, period, final_at):
            yield f"crux {crux.id}: is final, but a hole in its news was never weighed"
        elif left and left[0][0] < until:
            since = format_time(left[0][0])
            yield f"crux {crux.id}: is final, but rests on an unsearched hole from {since}"
