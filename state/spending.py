"""What windows were expected to cost, and what they did."""

import math
from collections.abc import Mapping
from typing import Self, TypeAlias

from msgspec import Struct

from cruxd.state.calls import Attribution, Purpose, reservations_for
from cruxd.state.database import Database
from cruxd.state.records.rules import WINDOW_DAYS
from cruxd.state.records.times import DAY, Instant

_COLUMNS = "window_id, dollars, calls, spent_dollars, spent_calls"
# A window has one for its cruxes, and may have another for its forecasts.
_RESERVATIONS = (
    f"(SELECT {_COLUMNS} FROM reservations UNION ALL SELECT {_COLUMNS} FROM forecast_plans)"
)


class Cost(Struct, frozen=True):
    dollars: float = 0.0
    calls: float = 0.0

    def __add__(self, other: "Cost") -> Self:
        return type(self)(self.dollars + other.dollars, self.calls + other.calls)

    def __sub__(self, other: "Cost") -> Self:
        return self + other * -1

    def __mul__(self, factor: float) -> Self:
        return type(self)(self.dollars * factor, self.calls * factor)


class Usage(Struct, frozen=True):
    """For one crux and purpose, or for one forecast: how many calls, and the size of each.

    Screening and interim runs grow with the news, and are counted for a window of the usual length.
    """

    calls: float
    input_tokens: float
    output_tokens: float


Measured: TypeAlias = Mapping[tuple[str, str], Usage]  # by purpose or forecast mode, and by model


class Bill(Struct, frozen=True):
    name: str
    purpose: str
    calls: int
    failed: int
    input_tokens: int
    output_tokens: int
    dollars: float
    unpriced: int


def reserve(db: Database, window_id: int, cost: Cost) -> None:
    db.insert("reservations", window_id=window_id, dollars=cost.dollars, calls=cost.calls)


def left_for(db: Database, attribution: Attribution) -> Cost:
    sql = f"""SELECT max(dollars - spent_dollars, 0), max(calls - spent_calls, 0)
        FROM {reservations_for(attribution.purpose)} WHERE window_id = ?"""
    return Cost(*(db.row(sql, attribution.window_id) or ()))


def spent(db: Database) -> Cost:
    """Since the database was made, without reading every call."""
    on_windows = db.rows(f"SELECT total(spent_dollars), total(spent_calls) FROM {_RESERVATIONS}")
    others = db.rows("SELECT total(dollars), count(*) FROM calls WHERE window_id IS NULL")
    return Cost(*on_windows[0]) + Cost(*others[0])


def charged(db: Database, since: Instant) -> Cost:
    """What counts against the period that began at `since`.

    A window is charged whole to the day it opens: its reservation, or what it has spent if that
    is more or it has finished. Its closing runs may come after that day has left the period, so
    what an older window spent beyond its reservation counts until its end has left it too.
    """
    windows = db.rows(
        f"""SELECT
            total(max(spent_dollars - old * dollars, held * dollars)),
            total(max(spent_calls - old * calls, held * calls))
        FROM {_RESERVATIONS} JOIN (
            SELECT id, start < ?1 AS old, start >= ?1 AND status IN ('open', 'settling') AS held
            FROM windows WHERE end >= ?1 OR status IN ('open', 'settling')
        ) ON id = window_id""",
        since,
    )[0]
    sql = "SELECT total(dollars), count(*) FROM calls WHERE window_id IS NULL AND started_at >= ?"
    return Cost(*windows) + Cost(*db.rows(sql, since)[0])


def committed(db: Database) -> Cost:
    """Reserved for unfinished windows, and not yet spent."""
    return Cost(
        *db.rows(
            f"""SELECT total(max(dollars - spent_dollars, 0)), total(max(calls - spent_calls, 0))
            FROM windows JOIN {_RESERVATIONS} ON window_id = id
            WHERE status IN ('open', 'settling')"""
        )[0]
    )


def answered_calls(db: Database, attribution: Attribution) -> int:
    """By a model: one run's outside searches alone can outnumber three runs' requests."""
    sql = """SELECT count(*) FROM calls
        WHERE crux_id = ? AND purpose = ? AND error IS NULL AND template IS NOT NULL"""
    return int(db.value(sql, attribution.crux_id, attribution.purpose))


def screened_as(shared: int, alone: int) -> float:
    """How many lone cruxes a window's screening costs as much as. All but entrants share calls."""
    return max(1, math.sqrt(shared) + alone)


def measured_usage(db: Database, windows: int) -> Measured:
    """Over the latest so many final windows, or else nothing."""
    recent = "(SELECT id FROM windows WHERE status = 'final' ORDER BY end DESC LIMIT ?1)"
    sizes = db.rows(
        f"""SELECT sum(board != 'open'), sum(board = 'open'), (w.end - w.start) * 1.0 / ?2
        FROM cruxes c JOIN windows w ON w.id = window_id
        WHERE window_id IN {recent} AND call_id IS NOT NULL GROUP BY window_id""",
        windows,
        WINDOW_DAYS * DAY,
    )
    if len(sizes) < windows:
        return {}
    cruxes = sum(shared + alone for shared, alone, _ in sizes)
    units = {
        "screen": sum(screened_as(shared, alone) * length for shared, alone, length in sizes),
        "resolve": sum((shared + alone) * length for shared, alone, length in sizes),
    }
    # A judge that took over midway is credited with its predecessor's calls too.
    rows = db.rows(
        f"""SELECT purpose, name,
            iif(purpose = 'generate', count(*), sum(count(*)) OVER (PARTITION BY purpose)),
            iif(purpose = 'generate', count(DISTINCT crux_id), NULL),
            avg(input_tokens), avg(output_tokens)
        FROM calls WHERE window_id IN {recent} AND input_tokens > 0 AND purpose != 'forecast'
            AND template IS NOT NULL
        GROUP BY purpose, name
        UNION ALL
        SELECT mode, name, count(*), count(DISTINCT f.id), avg(input_tokens), avg(output_tokens)
        FROM forecasts f JOIN forecast_calls k ON k.forecast_id = f.id
        JOIN calls c ON c.id = k.call_id
        WHERE f.window_id IN {recent} AND input_tokens > 0 GROUP BY mode, name""",
        windows,
    )
    return {
        (purpose, name): Usage(calls / (tasks or units.get(purpose, cruxes)), *tokens)
        for purpose, name, calls, tasks, *tokens in rows
    }


def bills(db: Database, since: Instant = 0) -> list[Bill]:
    return _bills(db, "started_at >= ?", since)


def bills_for(db: Database, purpose: Purpose, after_call: int) -> list[Bill]:
    return _bills(db, "id > ? AND purpose = ?", after_call, purpose)


def _bills(db: Database, condition: str, *params: object) -> list[Bill]:
    rows = db.rows(
        f"""SELECT name, purpose, count(*), count(error), coalesce(sum(input_tokens), 0),
            coalesce(sum(output_tokens), 0), total(dollars), sum(dollars IS NULL)
        FROM calls WHERE {condition} GROUP BY 1, 2 ORDER BY 7 DESC, 1, 2""",
        *params,
    )
    return [Bill(*row) for row in rows]
