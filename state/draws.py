"""Each day's draw, and why each market was or was not chosen."""

from collections import Counter
from collections.abc import Iterable, Mapping

import msgspec

from cruxd.state.database import Database, to_json
from cruxd.state.records.times import Instant


class StoredDraw(msgspec.Struct, frozen=True):
    day: Instant
    finished_at: Instant | None
    tally: dict[str, int]


def begin(db: Database, day: Instant, seed: str, now: Instant) -> str:
    """Return the day's stored seed, which is not `seed` if the draw had already begun."""
    db.execute(
        "INSERT OR IGNORE INTO draws (day, seed, started_at) VALUES (?, ?, ?)", day, seed, now
    )
    return str(db.value("SELECT seed FROM draws WHERE day = ?", day))


def is_finished(db: Database, day: Instant) -> bool:
    """A later day's draw counts, so that a clock set back cannot draw for the past."""
    return bool(db.value("SELECT 1 FROM draws WHERE day >= ? AND finished_at IS NOT NULL", day))


def save_results(db: Database, day: Instant, results: Iterable[tuple[str, str]]) -> None:
    """Store each market's result, unless it is the same as on the market's last day."""
    db.many(
        """INSERT OR REPLACE INTO draw_results SELECT ?1, ?2, ?3 WHERE ?3 IS NOT (
            SELECT result FROM draw_results WHERE market_id = ?1 ORDER BY day DESC LIMIT 1)""",
        ((market_id, day, result) for market_id, result in results),
    )


def record(
    db: Database, day: Instant, results: Mapping[str, str], finished: Instant | None
) -> None:
    """Store the day's tally, once its results have been saved."""
    tally = to_json(dict(Counter(results.values()).most_common()))
    db.execute("UPDATE draws SET tally = ?, finished_at = ? WHERE day = ?", tally, finished, day)


def latest(db: Database) -> StoredDraw | None:
    row = db.row("SELECT day, finished_at, tally FROM draws ORDER BY day DESC LIMIT 1")
    return StoredDraw(row[0], row[1], msgspec.json.decode(row[2])) if row else None
