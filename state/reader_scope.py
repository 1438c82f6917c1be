"""Narrows what one reader sees to some windows, or to an earlier head of the ledger.

SQLite looks for a name in the connection's temporary schema first, so each table is shadowed there:
by a copy if it must be rewritten, and otherwise by a filtering view. Prices, news and prompts,
which are most of a file, are never copied, and the file itself is not touched.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from graphlib import TopologicalSorter

from cruxd.state import ledger, meta
from cruxd.state.database import Database, to_json
from cruxd.state.records.times import Instant

_COPIED = (
    *("meta", "markets", "latest_quotes", "windows", "window_markets", "cruxes"),
    *("baselines", "scores", "standings"),
)
# Rows that refer to a hidden row of these are hidden too, with or without a foreign key.
_OWNERS = {"window_id": "windows", "crux_id": "cruxes"}
# A table outside the ledger is rolled back by the first of these columns that it has.
_TIMES = "at", "noted_at", "seen_at", "made_at", "started_at", "fetched_at", "observed_at", "since"
_EXPLAINED = "briefs", "reservations"  # one never changes, and the note on costs covers the other

# What the pointers on a crux and a window must be, given the facts.
LAST_VERDICT = "(SELECT max(id) FROM verdicts WHERE crux_id = cruxes.id)"
CRUX_STATUS = f"""CASE
    WHEN NOT EXISTS (SELECT 1 FROM ledger WHERE kind = 'crux' AND subject = cruxes.id) THEN 'asking'
    WHEN sealed_at IS NULL THEN 'missed'
    ELSE coalesce(
        (SELECT CASE WHEN resolved_at IS NULL THEN 'unresolvable'
            WHEN resolved_at > cruxes.sealed_at THEN 'resolved' ELSE 'invalid' END
        FROM verdicts WHERE id = {LAST_VERDICT}),
        iif(fault IS NULL, 'open', 'invalid'))
    END"""
_LAST_CHANGE = "FROM window_changes WHERE window_id = windows.id ORDER BY id DESC LIMIT 1"
WINDOW_STATUS = f"coalesce((SELECT status {_LAST_CHANGE}), 'open')"
VOID_REASON = f"(SELECT void_reason {_LAST_CHANGE})"


def narrow(
    db: Database,
    since: Instant | None,
    until: Instant | None,
    head: ledger.Entry | None,
    models: Sequence[str] = (),
) -> list[int]:
    """Keep windows that opened in `[since, until)`, and with any `models` only their cruxes.

    Returns the windows that must be scored again.
    """
    conditions: dict[str, list[str]] = defaultdict(list)
    if since is not None or until is not None:
        _add_period(conditions, since or 0, 2**62 if until is None else until)
    if models:
        named = "SELECT id FROM models WHERE name IN (SELECT value FROM json_each(?))"
        ids = ", ".join(map(str, db.column(named, to_json(models))))
        conditions["cruxes"].append(f"model_id IN ({ids})")
    if head:
        _add_head(db, conditions, head)
    references = {table: _references(db, table) for table in _tables(db)}
    # A crux's own pointers to its verdict and its call are rewritten, not followed.
    references["cruxes"] = [("window_id", "windows", "id"), ("model_id", "models", "id")]
    graph = {table: {owner for _, owner, _ in found} for table, found in references.items()}
    shadowed = set()
    for table in TopologicalSorter(graph).static_order():
        kept = conditions[table] + [
            f'"{column}" IS NULL OR EXISTS '
            f'(SELECT 1 FROM temp."{owner}" o WHERE o."{key}" = t."{column}")'
            for column, owner, key in references[table]
            if owner in shadowed
        ]
        if kept or table in _COPIED:
            _shadow(db, table, " AND ".join(f"({each})" for each in kept) or "true")
            shadowed.add(table)
    # A view in the file sees only the file's own tables.
    for sql in db.column("SELECT sql FROM main.sqlite_master WHERE type = 'view'"):
        db.execute(sql.replace("CREATE VIEW", "CREATE TEMP VIEW", 1))
    return _roll_back(db, head) if head else []


def not_rolled_back(db: Database) -> list[str]:
    """Tables that a view shows, about windows or cruxes, with no entries or times to go by."""
    chained = {kind.table for kind in ledger.KINDS.values()}
    views = db.column("SELECT sql FROM main.sqlite_master WHERE type = 'view'")
    shown = set(re.findall(r"\w+", " ".join(views))) - {*_COPIED, *chained, *_EXPLAINED}
    return [
        table
        for table in _tables(db)
        if table in shown
        and (columns := set(_columns(db, table))) & set(_OWNERS)
        and not columns & set(_TIMES)
        and not {owner for _, owner, _ in _references(db, table)} & chained - {*_OWNERS.values()}
    ]


def _add_period(conditions: dict[str, list[str]], since: Instant, until: Instant) -> None:
    conditions["windows"].append(f"start >= {since} AND start < {until}")
    conditions["calls"].append(
        f"coalesce(window_id, crux_id) IS NOT NULL OR started_at BETWEEN {since} AND {until - 1}"
    )
    conditions["draws"].append(f"started_at < {until}")
    for table in ("bars", "latest_quotes"):
        conditions[table].append(
            f"""+market_id IN (SELECT m.market_id FROM main.window_markets m
            JOIN main.windows w ON w.id = m.window_id WHERE start >= {since} AND start < {until})"""
        )
    conditions["articles"].append(
        f"""seen_at BETWEEN {since} AND (SELECT max(end) FROM temp.windows)
        OR id IN (SELECT article_id FROM main.briefs JOIN temp.windows w ON w.id = window_id
            UNION SELECT article_id FROM main.citations q
            JOIN main.verdicts v ON v.id = q.verdict_id
            JOIN temp.cruxes c ON c.id = v.crux_id)"""
    )


def _add_head(db: Database, conditions: dict[str, list[str]], head: ledger.Entry) -> None:
    conditions["ledger"].append(f"position <= {head.position}")
    conditions["bars"].append(f"+hour <= {head.at}")
    conditions["models"].append(
        f"""id IN (SELECT model_id FROM main.registrations r JOIN main.ledger l
        ON l.kind = 'registration' AND l.subject = r.id WHERE l.position <= {head.position})"""
    )
    for name, kind in ledger.KINDS.items():
        later = f"""EXISTS (SELECT 1 FROM main.ledger l
            WHERE l.kind = '{name}' AND l.subject = t.id AND l.position > {head.position})"""
        if name == "crux":  # its row is made at the opening, unless a tape brings it with its seal
            later += " AND model_id IN (SELECT id FROM main.models WHERE provider = 'recorded')"
        conditions[kind.table].append(f"NOT ({later})")
    # A back-test dates its entries in the past, but its calls and search results in the present.
    until = max(head.at, meta.clock(db)) if meta.mode(db) == "backtest" else head.at
    for table in _tables(db):
        columns = _columns(db, table)
        if time := next((name for name in _TIMES if name in columns), None):
            conditions[table].append(f'{_in_ledger(table)} OR coalesce("{time}", 0) <= {until}')


def _in_ledger(table: str) -> str:
    """Where there is an entry, its position decides: the clock may have been set back."""
    for name, kind in ledger.KINDS.items():
        if kind.table == table:
            return f"EXISTS (SELECT 1 FROM main.ledger WHERE kind = '{name}' AND subject = t.id)"
    return "false"


def _shadow(db: Database, table: str, condition: str) -> None:
    select = f'SELECT * FROM main."{table}" t WHERE {condition}'
    if table not in _COPIED:
        db.execute(f'CREATE TEMP VIEW "{table}" AS {select}')
        return
    for sql in db.column(
        """SELECT sql FROM main.sqlite_master WHERE tbl_name = ? AND sql IS NOT NULL
        AND type IN ('table', 'index') ORDER BY type DESC""",
        table,
    ):
        db.execute(re.sub(r"^CREATE (TABLE|(?:UNIQUE )?INDEX) ", r"CREATE \1 temp.", sql))
    db.execute(f'INSERT INTO temp."{table}" {select}')


def _roll_back(db: Database, head: ledger.Entry) -> list[int]:
    meta.put(db, "clock", head.at)
    db.execute(f"UPDATE cruxes SET verdict_id = {LAST_VERDICT}, status = {CRUX_STATUS}")
    db.execute(
        """UPDATE cruxes SET sealed_at = NULL, question = NULL, criteria = NULL, background = NULL,
            rationale = NULL, deadline = NULL, fault = NULL, flags = '[]', call_id = NULL,
            closed_at = NULL
        WHERE status = 'asking'"""
    )
    db.execute("UPDATE cruxes SET closed_at = NULL WHERE closed_at > ?", head.at)
    db.execute(f"UPDATE windows SET status = {WINDOW_STATUS}, void_reason = {VOID_REASON}")
    db.execute("UPDATE windows SET verified_at = NULL WHERE verified_at > ?", head.at)
    db.execute(
        """UPDATE markets SET (closed_at, outcome) = (
            SELECT closed_at, outcome FROM closures WHERE market_id = markets.id ORDER BY id DESC)
        WHERE id IN (SELECT market_id FROM main.closures)"""
    )
    db.execute(
        """UPDATE markets
        SET record = json_set(record, '$.closed_at', closed_at, '$.outcome', outcome)
        WHERE id IN (SELECT market_id FROM main.closures)"""
    )
    db.execute("DELETE FROM latest_quotes")
    stale = """SELECT w.id FROM windows w JOIN main.windows now USING (id)
        WHERE w.status IN ('open', 'settling') OR w.status != now.status
        UNION SELECT c.window_id FROM cruxes c JOIN main.cruxes now USING (id)
        WHERE c.verdict_id IS NOT now.verdict_id OR c.status != now.status"""
    db.execute(
        f"DELETE FROM scores WHERE crux_id IN (SELECT id FROM cruxes WHERE window_id IN ({stale}))"
    )
    return db.column(stale)


def _tables(db: Database) -> list[str]:
    return db.column(
        """SELECT name FROM pragma_table_list
        WHERE schema = 'main' AND type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY name"""
    )


def _columns(db: Database, table: str) -> list[str]:
    return db.column("SELECT name FROM pragma_table_info(?, 'main')", table)


def _references(db: Database, table: str) -> list[tuple[str, str, str]]:
    """Each column that points at another table, with that table and its key."""
    rows = db.rows(
        """SELECT f."from", f."table", coalesce(f."to",
            (SELECT name FROM pragma_table_info(f."table", 'main') WHERE pk = 1))
        FROM pragma_foreign_key_list(?1, 'main') f WHERE f."table" != ?1""",
        table,
    )
    implied = {(name, _OWNERS[name], "id") for name in _columns(db, table) if name in _OWNERS}
    found = implied | {tuple(row) for row in rows}
    # Markets are never hidden, and an article is hidden only if nothing that is kept cites it.
    uncited = table not in ("briefs", "citations")
    return sorted(
        each for each in found if each[1] != "markets" and (each[1] != "articles" or uncited)
    )
