"""The rows of a release: what the ledger covers and the scores rest on, less publishers' text."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from cruxd.state import exports, ledger, migrations
from cruxd.state.database import Database
from cruxd.state.public_digests import is_withheld

_ALWAYS = ("meta", "ledger", "ledger_stamps", "standings", "closures", "markets")
_NEVER = ("call_bodies", "pieces")  # they hold nothing but prompts and replies
_FINAL = "(SELECT id FROM windows WHERE status = 'final')"
# A back-test's chain keeps the closures of markets whose windows it left out.
_CHAINED_CLOSURE = f"""(closures.id IN (SELECT subject FROM ledger WHERE kind = 'closure')
    OR {ledger.KINDS["closure"].chained})"""
# Which rows are kept, where it is not all of them.
_KEPT = {
    "meta": "key IN ('mode', 'clock')",
    "markets": f"""id IN (SELECT market_id FROM window_markets
        UNION SELECT market_id FROM closures WHERE {_CHAINED_CLOSURE})""",
    "closures": _CHAINED_CLOSURE,
    "articles": "id IN (SELECT article_id FROM briefs UNION SELECT article_id FROM citations)",
    "assessments": "id IN (SELECT assessment_id FROM assessment_results)",
    "baselines": f"window_id IN {_FINAL}",
    "scores": f"crux_id IN (SELECT id FROM cruxes WHERE window_id IN {_FINAL})",
    # As in the ledger, a first hour with no price of its own carries an earlier one.
    "bars": """(market_id, hour) IN (
        SELECT b.market_id, b.hour FROM window_changes c
        CROSS JOIN window_markets w ON w.window_id = c.window_id
        CROSS JOIN bars b ON b.market_id = w.market_id AND b.hour <= c.last_hour
        AND b.hour >= coalesce(
            (SELECT max(e.hour) FROM bars e
            WHERE e.market_id = w.market_id AND e.hour <= c.first_hour AND e.price IS NOT NULL),
            c.first_hour))""",
}
_LAST_CLOSURE = (
    f"FROM closures WHERE market_id = markets.id AND {_CHAINED_CLOSURE} ORDER BY id DESC"
)
_CLOSED_AT, _OUTCOME = f"(SELECT closed_at {_LAST_CLOSURE})", f"(SELECT outcome {_LAST_CLOSURE})"
# The catalogue can revise a closure's time with no new entry, so a release gives the chain's.
_REWRITTEN = {
    ("markets", "closed_at"): _CLOSED_AT,
    ("markets", "outcome"): _OUTCOME,
    ("markets", "record"): f"""json_set(record, '$.id', id, '$.question', question,
        '$.closed_at', {_CLOSED_AT}, '$.outcome', {_OUTCOME})""",
}


@contextmanager
def blank_database(path: Path) -> Iterator[Database]:
    """A temporary database of today's format. `path` only names it in messages."""
    with closing(sqlite3.connect("", isolation_level=None)) as connection:
        migrations.migrate(connection)
        yield Database(connection, path)


def tables(blank: Database) -> list[str]:
    """They are found from the queries, so that a new kind of entry is released with the rest."""
    queries = [query for kind in ledger.KINDS.values() for query in kind.queries]
    queries.append("SELECT * FROM ranked_cruxes WHERE window_id = ?")
    read = {table for table, _ in exports.columns_read(blank, queries)}
    stored = blank.column("SELECT name FROM sqlite_master WHERE type = 'table'")
    return sorted(read.intersection(stored).union(_ALWAYS).difference(_NEVER))


def column_types(db: Database, table: str) -> dict[str, str]:
    return dict(map(tuple, db.rows("SELECT name, type FROM pragma_table_info(?, 'main')", table)))


def rows(db: Database, table: str) -> Iterator[dict[str, Any]]:
    keys = db.column("SELECT name FROM pragma_table_info(?, 'main') WHERE pk ORDER BY pk", table)
    sql = f"{_released(db, table)} ORDER BY {', '.join(keys) or 1}"
    return map(dict, db.connection.execute(sql))


def first_stray(db: Database, table: str) -> object:
    """The first value of a row that releasing these rows again would change or leave out."""
    columns = ", ".join(f'"{name}"' for name in column_types(db, table))
    return db.value(f"SELECT {columns} FROM {table} EXCEPT {_released(db, table)}")


def add(db: Database, table: str, row: Mapping[str, object]) -> None:
    """The names must be the table's own. Raises ValueError for a row that it does not accept."""
    try:
        db.insert(table, **row)  # type: ignore[arg-type]
    except (sqlite3.IntegrityError, sqlite3.ProgrammingError, OverflowError) as error:
        raise ValueError(error) from None


def _released(db: Database, table: str) -> str:
    """Withheld text is empty, not null, since whether a call had an error bears on a caveat."""
    columns = ", ".join(
        f"""iif("{name}" IS NULL, NULL, '') AS "{name}" """
        if is_withheld(table, name)
        else _REWRITTEN.get((table, name), f'"{name}"') + f' AS "{name}"'
        for name in column_types(db, table)
    )
    return f"SELECT {columns} FROM {table} WHERE {_KEPT.get(table, 'true')}"
