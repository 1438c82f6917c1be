"""When each piece of outside work may next be tried, and how it last went."""

from typing import Any

from msgspec import Struct

from cruxd.state.database import Database
from cruxd.state.records.jobs import Job, Kind
from cruxd.state.records.times import Instant

_IS_OF_KIND = "job || ':' GLOB ? || ':*'"


class Attempts(Struct, frozen=True):
    job: Job
    due_at: Instant = 0
    tried_at: Instant = 0
    succeeded_at: Instant | None = None
    failing_since: Instant | None = None
    failures: int = 0
    error: str | None = None

    def has_failed_for(self, seconds: int, now: Instant) -> bool:
        """Whether it has failed for so long, and lately too: a failure before a stop is stale."""
        since = self.failing_since
        return since is not None and since <= now - seconds <= self.tried_at


def get(db: Database, job: Job) -> Attempts:
    row = db.row("SELECT * FROM schedule WHERE job = ?", str(job))
    return _attempts(row) if row else Attempts(job)


def of_kinds(db: Database, *kinds: Kind) -> list[Attempts]:
    """The stored attempts of these kinds of job, or of every kind if none is named."""
    query = f"SELECT * FROM schedule WHERE {_IS_OF_KIND}"
    return [_attempts(row) for kind in kinds or "*" for row in db.rows(query, kind)]


def is_due(db: Database, job: Job, now: Instant) -> bool:
    return get(db, job).due_at <= now


def succeeded(db: Database, job: Job, now: Instant, next_at: Instant = 0) -> None:
    db.insert(
        "schedule",
        replace=True,
        job=str(job),
        due_at=next_at,
        tried_at=now,
        succeeded_at=now,
        failures=0,
    )


def failed(db: Database, job: Job, now: Instant, next_at: Instant, error: str) -> None:
    db.execute(
        """INSERT INTO schedule (job, due_at, tried_at, failing_since, failures, error)
        VALUES (?1, ?2, ?3, ?3, 1, ?4)
        ON CONFLICT DO UPDATE SET due_at = ?2, tried_at = ?3, error = ?4,
            failing_since = coalesce(failing_since, ?3), failures = failures + 1""",
        str(job),
        next_at,
        now,
        error,
    )


def hasten(db: Database, job: Job) -> None:
    """Make the job due at once."""
    db.execute("UPDATE schedule SET due_at = 0 WHERE job = ?", str(job))


def hasten_kinds(db: Database, *kinds: Kind) -> None:
    db.many(f"UPDATE schedule SET due_at = 0 WHERE {_IS_OF_KIND}", zip(kinds))


def forget(db: Database, job: Job) -> None:
    db.execute("DELETE FROM schedule WHERE job = ?", str(job))


def is_moot(db: Database, job: Job) -> bool:
    """Whether the job's window has ended, or its crux has gone past needing it."""
    if job.window_id is not None:
        sql = "SELECT status IN ('final', 'void') FROM windows WHERE id = ?"
        return bool(db.value(sql, job.window_id))
    sql = """SELECT w.status IN ('final', 'void') OR c.closed_at IS NOT NULL
            OR ?2 IN ('generate', 'seal') AND c.status != 'asking'
            OR ?2 IN ('screen', 'resolve') AND c.status != 'open'
        FROM cruxes c JOIN windows w ON w.id = c.window_id WHERE c.id = ?1"""
    return job.crux_id is not None and bool(db.value(sql, job.crux_id, job.kind))


def forget_moot(db: Database) -> None:
    for attempts in of_kinds(db):
        if is_moot(db, attempts.job):
            forget(db, attempts.job)


def forget_failed_with(db: Database, start_of_error: str) -> None:
    db.execute("DELETE FROM schedule WHERE instr(error, ?) = 1", start_of_error)


def _attempts(row: Any) -> Attempts:
    return Attempts(**{**row, "job": Job.parse(row["job"])})
