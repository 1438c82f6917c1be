"""Back-tested models, and the making of their file out of a copy of another run's."""

from collections.abc import Sequence

from msgspec import Struct

from cruxd.state import ledger, meta
from cruxd.state.database import Database, to_json
from cruxd.state.records.times import DAY, Instant
from cruxd.state.spending import Cost

# What only the daemon that wrote the source had a use for. Its seed would foretell its draws,
# and its study was sealed for other windows and models.
_DAEMON_TABLES = (
    *("schedule", "feeds", "held_polls", "requests", "reruns", "opinions"),
    *("outbox", "leases", "ledger_stamps", "study_records"),
)
_DAEMON_KEYS = ("seed", "pulse", "alerts", "outbox", "ledger_logged")


class Backtest(Struct, frozen=True):
    model: str
    entry: str
    knowledge_cutoff: Instant
    source_mode: meta.Mode
    source_head: str


def every(db: Database) -> list[Backtest]:
    rows = db.rows(
        """SELECT m.name, entry, knowledge_cutoff, source_mode, source_head
        FROM backtests JOIN models m USING (id) ORDER BY id"""
    )
    return [Backtest(*row) for row in rows]


def add(db: Database, model_id: int, backtest: Backtest, now: Instant) -> None:
    with db.transaction():
        db.insert(
            "backtests",
            id=model_id,
            entry=backtest.entry,
            knowledge_cutoff=backtest.knowledge_cutoff,
            source_mode=backtest.source_mode,
            source_head=backtest.source_head,
        )
        ledger.append(db, "backtest", model_id, now)


def windows_after(db: Database, cutoff: Instant) -> list[int]:
    """The final windows that opened on a later day."""
    sql = "SELECT id FROM windows WHERE status = 'final' AND start >= ? ORDER BY start, id"
    return db.column(sql, cutoff + DAY)


def first_final_at(db: Database, window_id: int) -> Instant:
    sql = "SELECT min(at) FROM window_changes WHERE window_id = ? AND status = 'final'"
    return int(db.value(sql, window_id))


def searches_used(db: Database, window_ids: Sequence[int]) -> set[str]:
    """The outside services that the closing runs of these windows asked."""
    sql = """SELECT DISTINCT name FROM calls WHERE window_id IN (SELECT value FROM json_each(?))
        AND purpose = 'close' AND template IS NULL"""
    return set(db.column(sql, to_json(window_ids)))


def resolvers(db: Database) -> set[str]:
    """The models that had the last word on any crux. The verifier only aligns times."""
    sql = """SELECT DISTINCT author FROM verdicts WHERE id IN (SELECT max(id) FROM verdicts
        WHERE stage IN ('interim', 'closing', 're-resolve') GROUP BY crux_id)"""
    return set(db.column(sql))


def has_corrections(db: Database) -> bool:
    return bool(db.value("SELECT 1 FROM verdicts WHERE stage = 'override' LIMIT 1"))


def has_read_pages(db: Database) -> bool:
    return bool(db.value("SELECT 1 FROM articles WHERE origin = 'page' LIMIT 1"))


def convert(db: Database, window_ids: Sequence[int]) -> None:
    """Make a copy into a back-test's file, which holds these windows and no others."""
    db.execute("PRAGMA foreign_keys = OFF")  # a crux and its verdict refer to each other
    with db.transaction():
        for table in _DAEMON_TABLES:
            db.execute(f"DELETE FROM {table}")
        keys = to_json(_DAEMON_KEYS)
        db.execute("DELETE FROM meta WHERE key IN (SELECT value FROM json_each(?))", keys)
        kept = to_json(window_ids)
        db.execute("DELETE FROM windows WHERE id NOT IN (SELECT value FROM json_each(?))", kept)
        db.execute("DELETE FROM study_records")  # its tests are the source's to give
        while _delete_orphans(db):
            pass
        meta.put(db, "mode", "backtest")
        _chain_again(db)
        meta.put(db, "last_recorded_call", db.value("SELECT max(id) FROM calls") or 0)
    db.execute("PRAGMA foreign_keys = ON")


def own_spending(db: Database) -> Cost:
    """All that the file's calls have cost, less those of any run that it was copied from."""
    sql = "SELECT total(dollars), count(*) FROM calls WHERE id > ?"
    return Cost(*db.rows(sql, meta.get(db, "last_recorded_call") or 0)[0])


def turn(db: Database, window_id: int, request: str) -> bytes | None:
    sql = "SELECT taken FROM backtest_turns WHERE window_id = ? AND request = ?"
    return db.value(sql, window_id, request)  # type: ignore[no-any-return]


def save_turn(db: Database, window_id: int, request: str, taken: bytes) -> None:
    db.insert("backtest_turns", replace=True, window_id=window_id, request=request, taken=taken)


def forget_turns(db: Database, window_id: int) -> None:
    db.execute("DELETE FROM backtest_turns WHERE window_id = ?", window_id)


def _delete_orphans(db: Database) -> int:
    links = db.rows(
        """SELECT t.name, k."from", k."table", coalesce(k."to",
            (SELECT name FROM pragma_table_info(k."table") WHERE pk = 1))
        FROM sqlite_master t, pragma_foreign_key_list(t.name) k
        WHERE t.type = 'table' AND k."table" NOT IN ('articles', 'markets', 'news_sources')"""
    )
    return sum(
        db.execute(
            f"""DELETE FROM "{table}" WHERE "{column}" IS NOT NULL
            AND "{column}" NOT IN (SELECT "{key}" FROM "{owner}")"""
        )
        for table, column, owner, key in links
    )


def _chain_again(db: Database) -> None:
    """The digests are kept, so that a fact that was changed in the source still shows."""
    for name, kind in ledger.KINDS.items():
        sql = f"DELETE FROM ledger WHERE kind = ? AND subject NOT IN (SELECT id FROM {kind.table})"
        db.execute(sql, name)
    entries = db.rows("SELECT kind, subject, at, digest FROM ledger ORDER BY position")
    db.execute("DELETE FROM ledger")
    previous = ledger.origin("backtest")
    for position, entry in enumerate(entries, 1):
        previous = ledger.link(previous, position, *entry)
        db.insert("ledger", position=position, hash=previous, **entry)
