"""Resolving again: each run, the cruxes that it covers, and the opinions that it gathers."""

from collections import defaultdict

import msgspec
from msgspec import Struct

from cruxd.state.database import Database, to_json
from cruxd.state.records.benchmark import Verdict
from cruxd.state.records.times import Instant


class Rerun(Struct, frozen=True):
    id: int
    resolver: str
    since: Instant
    dry_run: bool
    after_call: int
    windows_left: int
    finished_at: Instant | None
    stopped_by: str | None


class Opinion(Struct):
    """One resolver's word on one window. Every mapping is by crux."""

    window_id: int
    resolver: str
    verdicts: dict[int, Verdict] = {}
    aligned: dict[int, Verdict] | None = None  # None until the verifier has seen all the verdicts
    error: str | None = None
    # Set when it is put in force.
    replaced: dict[int, Verdict | None] | None = None
    lifted_void: bool = False

    def final(self, crux_id: int) -> Verdict:
        return (self.aligned or {}).get(crux_id, self.verdicts[crux_id])


class RerunWindow(Struct):
    """A window, and those of its cruxes that may be resolved again."""

    crux_ids: list[int] = []
    done: bool = True  # it needs nothing more from this resolver


def add(db: Database, resolver: str, since: Instant, dry_run: bool, windows_left: int) -> Rerun:
    rerun_id = db.insert(
        "reruns",
        resolver=resolver,
        since=since,
        dry_run=dry_run,
        after_call=db.value("SELECT max(id) FROM calls") or 0,
        windows_left=windows_left,
    )
    return get(db, rerun_id)


def get(db: Database, rerun_id: int) -> Rerun:
    return Rerun(**db.rows("SELECT * FROM reruns WHERE id = ?", rerun_id)[0])


def unfinished(db: Database) -> Rerun | None:
    row = db.row("SELECT * FROM reruns WHERE finished_at IS NULL")
    return Rerun(**row) if row else None


def note_progress(db: Database, rerun_id: int, windows_left: int) -> None:
    db.execute("UPDATE reruns SET windows_left = ? WHERE id = ?", windows_left, rerun_id)


def finish(db: Database, rerun_id: int, now: Instant, stopped_by: str | None = None) -> None:
    sql = "UPDATE reruns SET finished_at = ?, stopped_by = ? WHERE id = ? AND finished_at IS NULL"
    db.execute(sql, now, stopped_by, rerun_id)


def subjects(db: Database, resolver: str, since: Instant) -> dict[int, RerunWindow]:
    """By window, oldest first."""
    return _subjects(db, resolver, "w.start >= ?2", since)


def subject(db: Database, resolver: str, window_id: int) -> RerunWindow:
    return _subjects(db, resolver, "w.id = ?2", window_id).get(window_id, RerunWindow())


def _subjects(db: Database, resolver: str, condition: str, value: int) -> dict[int, RerunWindow]:
    """Overridden cruxes are left alone, and so are those whose closing run is still to come."""
    rows = db.rows(
        f"""SELECT w.id, c.id, v.stage IS 'override',
            w.status != 'void'
                AND (v.stage IS 'override' OR v.stage IS 're-resolve' AND v.author = ?1)
        FROM windows w JOIN cruxes c ON c.window_id = w.id
        LEFT JOIN verdicts v
            ON v.id = (SELECT max(id) FROM verdicts WHERE crux_id = c.id AND stage != 'verifier')
        WHERE {condition} AND c.sealed_at IS NOT NULL AND c.fault IS NULL
            AND iif(w.status = 'void', w.void_reason = 'resolver_outage', c.closed_at IS NOT NULL)
        ORDER BY w.id, c.id""",
        resolver,
        value,
    )
    found: dict[int, RerunWindow] = defaultdict(RerunWindow)
    for window_id, crux_id, overridden, done in rows:
        found[window_id].done &= bool(done)
        if not overridden:
            found[window_id].crux_ids.append(crux_id)
    return dict(found)


def opinion(db: Database, window_id: int, resolver: str) -> Opinion:
    """An empty one if there is none."""
    sql = "SELECT record FROM opinions WHERE window_id = ? AND resolver = ?"
    record = db.value(sql, window_id, resolver)
    return msgspec.json.decode(record, type=Opinion) if record else Opinion(window_id, resolver)


def save_opinion(db: Database, opinion: Opinion) -> None:
    sql = "INSERT OR REPLACE INTO opinions (window_id, resolver, record) VALUES (?, ?, ?)"
    db.execute(sql, opinion.window_id, opinion.resolver, to_json(opinion))
