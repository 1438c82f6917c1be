"""Every request to a model or a search service, and what it cost."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from msgspec import Struct

from cruxd.state import call_bodies, models
from cruxd.state.database import Database, to_json
from cruxd.state.records.benchmark import Exchange, Template
from cruxd.state.records.times import Instant

Purpose: TypeAlias = Literal[
    "generate", "screen", "resolve", "close", "verify", "re-resolve", "search",
    "forecast", "inferability", "probe",
]  # fmt: skip


class Attribution(Struct, frozen=True):
    """What a call is for."""

    purpose: Purpose
    window_id: int | None = None
    crux_id: int | None = None
    forecast_id: int | None = None

    @property
    def charged_window_id(self) -> int | None:
        """Inferability is studied long after a window, and is charged to the day of each call."""
        return None if self.purpose == "inferability" else self.window_id


class Call(Struct, frozen=True, kw_only=True):
    id: int
    template: str
    digest: str
    finished_at: Instant
    served_model: str | None
    finish_reason: str | None
    request: str
    text: str


def begin(
    db: Database,
    name: str,
    attribution: Attribution,
    template: Template | None,
    dollars: float | None,
    now: Instant,
) -> int:
    window_id = attribution.charged_window_id
    with db.transaction():
        _charge(db, attribution.purpose, window_id, dollars or 0.0, calls=1)
        call_id = db.insert(
            "calls",
            name=name,
            purpose=attribution.purpose,
            window_id=window_id,
            crux_id=attribution.crux_id,
            template=template and models.keep_template(db, template),
            started_at=now,
            dollars=dollars,
        )
        if attribution.forecast_id is not None:
            db.insert("forecast_calls", forecast_id=attribution.forecast_id, call_id=call_id)
    return call_id


def finish(db: Database, call_id: int, exchange: Exchange, now: Instant) -> None:
    """Where the cost is unknown, the reservation stands."""
    sql = "SELECT purpose, window_id, dollars FROM calls WHERE id = ?"
    purpose, window_id, reserved = db.rows(sql, call_id)[0]
    dollars = reserved if exchange.dollars is None else exchange.dollars
    with db.transaction():
        _charge(db, purpose, window_id, (dollars or 0.0) - (reserved or 0.0), calls=0)
        db.execute(
            """UPDATE calls SET finished_at = ?, dollars = ?, input_tokens = ?, output_tokens = ?,
                served_model = ?, searched_web = ?, finish_reason = ?, error = ?
            WHERE id = ?""",
            now,
            dollars,
            exchange.input_tokens,
            exchange.output_tokens,
            exchange.served_model,
            exchange.searched_web,
            exchange.finish_reason,
            exchange.error,
            call_id,
        )
        call_bodies.add(db, call_id, exchange)


def generator_reply(db: Database, crux_id: int) -> Call | None:
    """The first completed reply, which is the model's one try."""
    row = db.row(
        f"""SELECT c.id, t.name AS template, t.digest, c.finished_at, c.served_model,
            c.finish_reason, {call_bodies.REQUEST} AS request, b.text
        FROM calls c JOIN call_bodies b ON b.call_id = c.id
        JOIN templates t ON t.digest = c.template
        WHERE c.crux_id = ? AND c.purpose = 'generate' AND b.text IS NOT NULL ORDER BY c.id""",
        crux_id,
    )
    return Call(**row) if row else None


def last_served_model(db: Database, name: str) -> str | None:
    return db.value(  # type: ignore[no-any-return]
        """SELECT served_model FROM calls WHERE name = ? AND served_model IS NOT NULL
        ORDER BY id DESC LIMIT 1""",
        name,
    )


def last_searches(
    db: Database, service: str, crux_ids: Sequence[int], *, answered: bool = False
) -> dict[int, Instant]:
    """When each crux's latest scheduled search began, or the latest that was answered."""
    rows = db.rows(
        """SELECT crux_id, max(started_at) FROM calls INDEXED BY calls_by_crux
        WHERE crux_id IN (SELECT value FROM json_each(?)) AND purpose = 'search' AND name = ?
            AND (NOT ? OR (finished_at IS NOT NULL AND error IS NULL))
        GROUP BY crux_id""",
        to_json(crux_ids),
        service,
        answered,
    )
    return {row[0]: row[1] for row in rows}


def reservations_for(purpose: Purpose) -> str:
    """The table that holds a window's money for this purpose."""
    return "forecast_plans" if purpose == "forecast" else "reservations"


def _charge(
    db: Database, purpose: Purpose, window_id: int | None, dollars: float, calls: int
) -> None:
    db.execute(
        f"""UPDATE {reservations_for(purpose)}
        SET spent_dollars = spent_dollars + ?, spent_calls = spent_calls + ? WHERE window_id = ?""",
        dollars,
        calls,
        window_id,
    )
