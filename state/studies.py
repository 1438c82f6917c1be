"""Each study's seal, amendments and end, and the windows and spending that belong to it."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import msgspec
from msgspec import Struct

from cruxd.state import ledger
from cruxd.state.database import Database, to_json
from cruxd.state.records.study import StudySettings
from cruxd.state.records.times import Instant

Event: TypeAlias = Literal["sealed", "amended", "ended"]
# The most of the study's results that anyone could have seen.
Seen: TypeAlias = Literal["nothing", "provisional", "final", "tests"]
Changes: TypeAlias = dict[str, tuple[Any, Any]]  # by setting, its old and new value

_OWN_WINDOWS = "(SELECT window_id FROM study_windows WHERE study = ?1)"


class Record(Struct, frozen=True):
    event: Event
    terms: StudySettings
    conditions: dict[str, Any]
    changes: Changes
    seen: Seen
    final_windows: int
    at: Instant
    hash: str  # of its entry in the ledger


class Tally(Struct, frozen=True):
    opened: int = 0
    final: int = 0
    void: int = 0
    spent_dollars: float = 0.0

    @property
    def unfinished(self) -> int:
        return self.opened - self.final - self.void


def latest(db: Database) -> Record | None:
    """What is in force for the newest study. Any earlier one has ended."""
    return next(iter(_records(db, "r.id = (SELECT max(id) FROM study_records)")), None)


def in_force(db: Database, configured: StudySettings | None) -> Record | None:
    """A study binds the run until it has ended and its table has left the configuration."""
    record = latest(db)
    return record if record and (configured or record.event != "ended") else None


def history(db: Database, name: str) -> list[Record]:
    return _records(db, "name = ?", name)


def names(db: Database) -> list[str]:
    return db.column("SELECT name FROM study_records WHERE event = 'sealed' ORDER BY id")


def add(
    db: Database,
    event: Event,
    terms: StudySettings,
    conditions: Mapping[str, Any],
    changes: Changes,
    now: Instant,
) -> Record:
    with db.transaction():
        so_far = tally(db, terms.name)
        seen: Seen = "final" if so_far.final else "provisional" if so_far.opened else "nothing"
        if any(record.event == "ended" for record in history(db, terms.name)):
            seen = "tests"
        record_id = db.insert(
            "study_records",
            name=terms.name,
            event=event,
            terms=to_json(terms),
            conditions=to_json(conditions),
            changes=to_json(changes),
            seen=seen,
            final_windows=so_far.final,
            spent_dollars=so_far.spent_dollars,
            at=now,
        )
        ledger.append(db, "study", record_id, now)
        return history(db, terms.name)[-1]


def tally(db: Database, name: str) -> Tally:
    sql = "SELECT opened, final, void, spent_dollars FROM study_progress WHERE study = ?"
    return Tally(*(db.row(sql, name) or ()))


def draw_settings(db: Database) -> dict[int, dict[str, Any]]:
    """By window of any study, the `[windows]` table that was sealed or amended last before it."""
    rows = db.rows(
        """SELECT window_id, (
            SELECT conditions FROM study_records r
            JOIN ledger s ON s.kind = 'study' AND s.subject = r.id
            WHERE r.name = study AND s.position < l.position ORDER BY r.id DESC LIMIT 1)
        FROM study_windows JOIN ledger l ON l.kind = 'window' AND l.subject = window_id"""
    )
    return {
        window_id: {
            key.removeprefix("windows."): value
            for key, value in msgspec.json.decode(conditions).items()
            if key.startswith("windows.")
        }
        for window_id, conditions in rows
    }


def window_ids(db: Database, name: str) -> list[int]:
    return db.column("SELECT window_id FROM study_windows WHERE study = ?", name)


def includes(db: Database, name: str, window_id: int) -> bool:
    sql = "SELECT 1 FROM study_windows WHERE study = ? AND window_id = ?"
    return bool(db.value(sql, name, window_id))


def last_opening(db: Database, name: str) -> Instant | None:
    """Of any window since the study's seal."""
    return db.value(  # type: ignore[no-any-return]
        """SELECT max(start) FROM windows w JOIN ledger l ON l.kind = 'window' AND l.subject = w.id
        WHERE position > (SELECT min(ledger_position) FROM study_history WHERE study = ?)""",
        name,
    )


def unverified_spending(db: Database, name: str) -> list[float]:
    """What each of its windows has spent, of those that have calls still to make."""
    return db.column(
        f"""SELECT coalesce(r.spent_dollars, 0) + coalesce(f.spent_dollars, 0) FROM windows w
        LEFT JOIN reservations r ON r.window_id = w.id
        LEFT JOIN forecast_plans f ON f.window_id = w.id
        WHERE status IN ('open', 'settling') AND verified_at IS NULL AND w.id IN {_OWN_WINDOWS}""",
        name,
    )


def verdicts_since_end(db: Database, name: str) -> int:
    """Corrections in the windows of a study that has ended."""
    return int(
        db.value(
            f"""SELECT count(*) FROM ledger l JOIN verdicts v ON v.id = l.subject
            JOIN cruxes c ON c.id = v.crux_id
            WHERE l.kind = 'verdict' AND c.window_id IN {_OWN_WINDOWS}
                AND position > (SELECT max(ledger_position) FROM study_history WHERE study = ?1)""",
            name,
        )
    )


def _records(db: Database, condition: str, *params: object) -> list[Record]:
    rows = db.records(
        f"""SELECT event, terms, conditions, changes, seen, final_windows, r.at, hash
        FROM study_records r JOIN ledger l ON l.kind = 'study' AND l.subject = r.id
        WHERE {condition} ORDER BY r.id""",
        *params,
    )
    as_json = "terms", "conditions", "changes"
    decoded = [row | {key: msgspec.json.decode(row[key]) for key in as_json} for row in rows]
    return msgspec.convert(decoded, list[Record])
