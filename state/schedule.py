"""When each piece of outside work may next be tried, and how it last went."""

from msgspec import Struct

from cruxd.state.database import Database
from cruxd.state.records.times import Instant


class Attempts(Struct, frozen=True):
    job: str
    due_at: Instant = 0
    tried_at: Instant = 0
    succeeded_at: Instant | None = None
    failing_since: Instant | None = None
    failures: int = 0
    error: str | None = None

    def has_failed_for(self, seconds: int, now: Instant) -> bool:
        """It must have been tried lately too: a failure from before a stop proves nothing."""
        since = self.failing_since
        return since is not None and since <= now - seconds <= self.tried_at


def get(db: Database, job: str) -> Attempts:
    row = db.row("SELECT * FROM schedule WHERE job = ?", job)
    return Attempts(**row) if row else Attempts(job)


def with_prefix(db: Database, prefix: str) -> list[Attempts]:
    rows = db.rows("SELECT * FROM schedule WHERE job GLOB ? || '*'", prefix)
    return [Attempts(**row) for row in rows]


def is_due(db: Database, job: str, now: Instant) -> bool:
    return get(db, job).due_at <= now


def succeeded(db: Database, job: str, now: Instant, next_at: Instant = 0) -> None:
    db.insert(
        "schedule",
        replace=True,
        job=job,
        due_at=next_at,
        tried_at=now,
        succeeded_at=now,
        failures=0,
    )


def failed(db: Database, job: str, now: Instant, next_at: Instant, error: str) -> None:
    db.execute(
        """INSERT INTO schedule (job, due_at, tried_at, failing_since, failures, error)
        VALUES (?1, ?2, ?3, ?3, 1, ?4)
        ON CONFLICT DO UPDATE SET due_at = ?2, tried_at = ?3, error = ?4,
            failing_since = coalesce(failing_since, ?3), failures = failures + 1""",
        job,
        next_at,
        now,
        error,
    )


def hasten(db: Database, *prefixes: str) -> None:
    """Make due at once every job whose name starts with one of these."""
    db.many("UPDATE schedule SET due_at = 0 WHERE job GLOB ? || '*'", zip(prefixes))


def forget(db: Database, job: str) -> None:
    db.execute("DELETE FROM schedule WHERE job = ?", job)
