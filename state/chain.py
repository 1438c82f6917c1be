"""Finds the first place where the ledger and the rows that it vouches for disagree."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import get_args

from cruxd.state import files, ledger, meta, migrations, reader_scope, released_views, stamps
from cruxd.state.database import Database
from cruxd.state.ledger import Entry
from cruxd.state.records.times import format_time

_OWN_MARKETS = """SELECT market_id FROM (SELECT windows.market_id
    UNION SELECT json_extract(value, '$.market_id') FROM json_each(windows.alternatives))"""
_LINKED_MARKETS = "SELECT market_id FROM window_markets WHERE window_id = windows.id"
_OUTCOME = "(SELECT outcome FROM closures WHERE market_id = markets.id ORDER BY id DESC)"
# Columns that are overwritten as facts arrive, each with the value that the facts give it.
POINTERS = (
    ("cruxes", "verdict_id", reader_scope.LAST_VERDICT),
    ("cruxes", "status", reader_scope.CRUX_STATUS),
    ("windows", "status", reader_scope.WINDOW_STATUS),
    ("windows", "void_reason", reader_scope.VOID_REASON),
    ("markets", "outcome", _OUTCOME),
)


def first_fault(db: Database) -> str | None:
    """A sentence, without its full stop. Call it within a transaction."""
    return first_fault_in_rows(db, partial(is_intact, db)) or next(_views(db), None)


def first_fault_in_rows(db: Database, intact: Callable[[Entry], bool]) -> str | None:
    """`intact` says whether an entry's rows are as they were."""
    checks = _entries(db, intact), _tail(db), _unchained(db), _pointers(db)
    return next((fault for check in checks for fault in check), None)


def first_changed_entry(db: Database) -> str | None:
    return next(_entries(db, partial(is_intact, db)), None)


def is_intact(db: Database, entry: Entry) -> bool:
    return ledger.digest_of(db, entry.kind, entry.subject) == entry.digest


def describe(entry: Entry) -> str:
    what = f"{entry.kind.replace('_', ' ')} {entry.subject}"
    return f"entry {entry.position} ({what}, {format_time(min(max(entry.at, 0), 2**37))})"


def _entries(db: Database, intact: Callable[[Entry], bool]) -> Iterator[str]:
    entries = [Entry(**row) for row in db.rows("SELECT * FROM ledger ORDER BY position")]
    previous = ledger.origin(meta.mode(db))
    for position, entry in enumerate(entries, 1):
        if entry.position != position or not _follows(previous, position, entry):
            yield _broken_link(previous, position, entries[position - 1 :])
        elif entry.kind not in ledger.KINDS:
            yield f"{describe(entry)} is of a kind that this cruxd does not know"
        elif not intact(entry):
            table = ledger.KINDS[entry.kind].table
            if db.value(f"SELECT 1 FROM {table} WHERE id = ?", entry.subject):
                covers = ledger.KINDS[entry.kind].covers
                yield f"{describe(entry)} was changed: {covers} is not as it was"
            else:
                yield f"{describe(entry)} was dropped: its row is gone from {table}"
        previous = entry.hash


def _follows(previous: str, position: int, entry: Entry) -> bool:
    return entry.hash == ledger.link(
        previous, position, entry.kind, entry.subject, entry.at, entry.digest
    )


def _broken_link(previous: str, position: int, rest: list[Entry]) -> str:
    for entry in rest:
        if _follows(previous, position, entry):
            return f"entry {position} was reordered: it is now {describe(entry)}"
    if rest[0].position != position:
        return f"entry {position} was dropped: the ledger goes on with {describe(rest[0])}"
    for mode in get_args(meta.Mode) if position == 1 else ():
        if _follows(ledger.origin(mode), 1, rest[0]):
            return f"entry 1 began a {mode} run, and the file has been relabelled"
    return f"{describe(rest[0])} was changed, or took the place of one that was dropped"


def _tail(db: Database) -> Iterator[str]:
    head = ledger.head(db)
    last = head.position if head else 0
    for known, how in ((stamps.last_stamped(db), "stamped"), (stamps.last_logged(db), "logged")):
        if known > last:
            yield f"entry {last + 1} and all after it were dropped: entry {known} was once {how}"


def unchained(db: Database) -> Iterator[tuple[str, int]]:
    """The kind and id of each fact that should have an entry, and has none."""
    for name, kind in ledger.KINDS.items():
        for subject in db.column(
            f"""SELECT id FROM {kind.table} WHERE ({kind.chained})
            AND id NOT IN (SELECT subject FROM ledger WHERE kind = ?) ORDER BY id""",
            name,
        ):
            yield name, subject


def _unchained(db: Database) -> Iterator[str]:
    for name, subject in unchained(db):
        yield (
            f"{name.replace('_', ' ')} {subject} has no entry: it was inserted, "
            "or the end of the ledger was dropped"
        )


def _pointers(db: Database) -> Iterator[str]:
    for table, column, right in POINTERS:
        for row_id, found, expected in db.rows(
            f"""SELECT id, quote({column}), quote({right}) FROM {table}
            WHERE {column} IS NOT {right} ORDER BY id LIMIT 1"""
        ):
            yield f"{table}.{column} is {found} for id {row_id}, but the chain gives {expected}"
    for window_id in db.column(
        f"""SELECT id FROM windows WHERE EXISTS ({_OWN_MARKETS} EXCEPT {_LINKED_MARKETS})
        OR EXISTS ({_LINKED_MARKETS} EXCEPT {_OWN_MARKETS}) LIMIT 1"""
    ):
        yield f"window_markets does not list the markets that window {window_id} opened on"


def _views(db: Database) -> Iterator[str]:
    """Honest tables can be shown through a dishonest view.

    This reads the file itself, since `db` may be a migrated copy, whose views were made afresh.
    """
    ours, names = migrations.view_definitions(), migrations.view_names()
    with files.open_as_it_is(db.path) as stored, stored.transaction():
        released = released_views.DIGESTS.get(stored.value("PRAGMA user_version"))
        views = stored.rows("SELECT lower(name), sql FROM sqlite_master WHERE type = 'view'")
        tables = migrations.tables_in_place_of_views(stored.connection)
    for name, sql in views:
        honest = released.get(name) == released_views.digest(sql) if released else f"{sql};" in ours
        if name in names and not honest:
            yield f"the view {name} is not as this cruxd defines it"
    for name in tables:
        yield f"the view {name} has been replaced by a table"
