"""Forecasts: those still to be asked for, and their seals. One is never changed once sealed."""

from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import asdict

from cruxd.state import ledger
from cruxd.state.database import Database, to_json
from cruxd.state.records.forecasts import ForecastMode
from cruxd.state.records.times import Instant
from cruxd.state.spending import Cost

_ADD_TASKS = (
    "INSERT INTO forecast_tasks (window_id, model_id, mode, crux_id, moment, ask_from, ask_until)"
)
_LIMIT = "60 * json_extract(p.settings, '$.answer_minutes')"


class ForecastTask(Struct, frozen=True, kw_only=True):
    id: int
    window_id: int
    market_id: str
    model: str
    mode: ForecastMode
    crux_id: int | None
    moment: Instant
    ask_until: Instant
    settings: str  # as JSON
    moot: bool  # its market has closed

    def log_fields(self) -> dict[str, object]:
        return {
            "market": self.market_id,
            "window": self.window_id,
            "model": self.model,
            "crux": self.crux_id,
        }


class StoredReply(Struct, frozen=True):
    """A completed reply."""

    call_id: int
    finished_at: Instant
    finish_reason: str | None
    text: str


class Sealed(Struct, frozen=True, kw_only=True):
    """What came of a task. Without a probability, `reason` says why."""

    sealed_at: Instant | None = None
    call_id: int | None = None
    probability: float | None = None  # of the crux, if there is one
    if_yes: float | None = None
    if_no: float | None = None
    predicted_voi: float | None = None
    reason: str | None = None
    steps: int | None = None
    thought_characters: float | None = None


def plan(
    db: Database,
    window_id: int,
    model_ids: Sequence[int],
    settings: Struct,
    rounds: Iterable[tuple[Instant, ForecastMode]],
    reserved: Cost,
    now: Instant,
) -> None:
    with db.transaction():
        db.insert(
            "forecast_plans",
            window_id=window_id,
            model_ids=to_json(model_ids),
            settings=to_json(settings),
            noted_at=now,
            dollars=reserved.dollars,
            calls=reserved.calls,
        )
        db.many(
            f"""{_ADD_TASKS} SELECT ?1, m.value, ?3, NULL, ?2, ?2, ?2 + {_LIMIT}
            FROM forecast_plans p, json_each(p.model_ids) m WHERE p.window_id = ?1""",
            ((window_id, *each) for each in rounds),
        )


def plan_for_crux(db: Database, crux_id: int) -> None:
    """At its seal. An entrant may have read the market's price, and so its crux is never shown."""
    db.execute(
        f"""{_ADD_TASKS} SELECT w.id, m.value, 'crux', c.id, w.start, c.sealed_at,
            c.sealed_at + {_LIMIT}
        FROM cruxes c JOIN windows w ON w.id = c.window_id
        JOIN forecast_plans p ON p.window_id = w.id, json_each(p.model_ids) m
        WHERE c.id = ? AND c.fault IS NULL AND c.board = 'closed'
            AND json_extract(p.settings, '$.cruxes')""",
        crux_id,
    )


def due(db: Database, now: Instant) -> list[ForecastTask]:
    rows = db.rows(
        """SELECT t.id, t.window_id, w.market_id, m.name AS model, t.mode, t.crux_id, t.moment,
            t.ask_until, p.settings, w.status = 'void' OR k.closed_at IS NOT NULL AS moot
        FROM forecast_tasks t CROSS JOIN windows w ON w.id = t.window_id
        JOIN forecast_plans p ON p.window_id = w.id JOIN markets k ON k.id = w.market_id
        JOIN models m ON m.id = t.model_id WHERE t.ask_from <= ? ORDER BY t.ask_from, t.id""",
        now,
    )
    return [ForecastTask(**row) for row in rows]


def next_after(db: Database, now: Instant) -> Instant | None:
    sql = "SELECT min(ask_from) FROM forecast_tasks WHERE ask_from > ?"
    return db.value(sql, now)  # type: ignore[no-any-return]


def turns(db: Database, task: ForecastTask) -> list[StoredReply]:
    """Of its latest conversation, and only those that came in time."""
    rows = db.rows(
        """SELECT c.id, c.finished_at, c.finish_reason, b.text
        FROM forecast_calls f JOIN calls c ON c.id = f.call_id
        JOIN call_bodies b ON b.call_id = c.id
        WHERE f.forecast_id = ? AND b.text IS NOT NULL AND c.finished_at <= ? ORDER BY f.call_id""",
        task.id,
        task.ask_until,
    )
    return [StoredReply(*row) for row in rows]


def start_afresh(db: Database, task: ForecastTask) -> None:
    """The calls of a conversation that broke off stay in `calls`, but are no longer its steps."""
    db.execute("DELETE FROM forecast_calls WHERE forecast_id = ?", task.id)


def seal(db: Database, task: ForecastTask, sealed: Sealed, now: Instant) -> None:
    columns = asdict(sealed)
    with db.transaction():
        if db.execute(
            f"""INSERT INTO forecasts
                (id, window_id, model_id, mode, crux_id, moment, {", ".join(columns)})
            SELECT id, window_id, model_id, mode, crux_id, moment, {", ".join("?" * len(columns))}
            FROM forecast_tasks WHERE id = ?""",
            *columns.values(),
            task.id,
        ):
            ledger.append(db, "forecast", task.id, now)
            drop(db, task)


def record(
    db: Database,
    window_id: int,
    model_id: int,
    crux_id: int | None,
    sealed: Sealed,
    now: Instant,
) -> None:
    """Store a tape's forecast, unless it is there. Its window's plan asks nobody."""
    with db.transaction():
        db.execute(
            """INSERT OR IGNORE INTO forecast_plans
                (window_id, model_ids, settings, noted_at, dollars, calls)
            VALUES (?, '[]', '{"cruxes":true,"recorded":true}', ?, 0, 0)""",
            window_id,
            now,
        )
        there = "SELECT 1 FROM forecasts WHERE window_id = ? AND model_id = ? AND crux_id IS ?"
        if not db.value(there, window_id, model_id, crux_id):
            forecast_id = db.insert(
                "forecasts",
                window_id=window_id,
                model_id=model_id,
                mode="crux" if crux_id else "brief",
                crux_id=crux_id,
                moment=db.value("SELECT start FROM windows WHERE id = ?", window_id),
                **asdict(sealed),
            )
            ledger.append(db, "forecast", forecast_id, now)


def drop(db: Database, task: ForecastTask) -> None:
    db.execute("DELETE FROM forecast_tasks WHERE id = ?", task.id)
