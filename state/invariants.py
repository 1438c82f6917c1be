"""What must hold in every sound file. Each query finds the rows that break one rule."""

import sqlite3
from collections.abc import Iterator, Mapping
from typing import get_args

from cruxd.state import call_bodies
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Board, Template
from cruxd.state.records.times import Instant

_CRUXES = "SELECT 'crux ' || c.id FROM cruxes c JOIN windows w ON w.id = c.window_id"
_VERDICTS = "SELECT 'verdict ' || v.id FROM verdicts v JOIN cruxes c ON c.id = v.crux_id"
_WINDOWS = "SELECT 'window ' || w.id FROM windows w"
# The ledger's order tells a registration from an opening in the same second.
_AT_OPENING = """FROM registrations r
    JOIN ledger l ON l.kind = 'registration' AND l.subject = r.id
    WHERE r.model_id = m.id
        AND l.position < (SELECT position FROM ledger WHERE kind = 'window' AND subject = w.id)
    ORDER BY r.id DESC LIMIT 1"""
_WAS_GENERATOR = f"""EXISTS (
    SELECT 1 FROM json_each((SELECT r.roles {_AT_OPENING})) WHERE value = 'generator')"""
# A back-tested model was registered, once, after its windows had opened.
_SAMPLES = f"""coalesce((SELECT samples FROM sample_counts WHERE id = coalesce(
    (SELECT r.id {_AT_OPENING}), (SELECT min(id) FROM registrations WHERE model_id = m.id))), 1)"""
# A window that was salvaged may have lost a crux, or the call behind a seal.
_SALVAGED = """EXISTS (SELECT 1 FROM restores
    WHERE damaged_tables != '[]' AND w.start BETWEEN backup_at - 86400 AND at)"""

# These bind what no entry covers to the chain, so `verify` asks them too, of a release as well.
BESIDE_CHAIN = {
    "is undecided in a final window": f"""
        {_CRUXES} WHERE w.status = 'final' AND c.status IN ('asking', 'open')""",
    # A tape numbers its own samples, and a salvaged window may have lost one.
    "has a sample number that its id does not give": f"""
        SELECT 'crux ' || c.id FROM (
            SELECT id, window_id, model_id, sample, count(*) OVER own AS n,
                row_number() OVER (own ORDER BY id) AS place
            FROM cruxes WINDOW own AS (PARTITION BY window_id, model_id)
        ) c JOIN windows w ON w.id = c.window_id JOIN models m ON m.id = c.model_id
        WHERE m.provider != 'recorded' AND sample != place AND n = {_SAMPLES}""",
    "is ranked on a board that does not exist": f"""
        SELECT model FROM standings WHERE board NOT IN {get_args(Board)}""",
}
RULES = BESIDE_CHAIN | {
    "has no row, though it was a generator at the opening": f"""
        SELECT 'window ' || w.id || ', model ' || m.name FROM windows w, models m
        WHERE NOT EXISTS (SELECT 1 FROM cruxes WHERE window_id = w.id AND model_id = m.id)
            AND (m.provider != 'http' OR w.alternatives = '[]') AND {_WAS_GENERATOR}
            AND NOT {_SALVAGED}""",
    "belongs to a model that was no generator at the opening": f"""
        {_CRUXES} JOIN models m ON m.id = c.model_id
        WHERE m.provider != 'recorded' AND NOT {_WAS_GENERATOR}
            AND m.id NOT IN (SELECT id FROM backtests)""",
    "has other samples than its model was registered for": f"""
        SELECT 'window ' || w.id || ', model ' || m.name FROM (
            SELECT window_id, model_id, count(*) AS n, max(sample) AS last FROM cruxes GROUP BY 1, 2
        ) JOIN windows w ON w.id = window_id JOIN models m ON m.id = model_id
        WHERE m.provider != 'recorded' AND (n != last OR n != {_SAMPLES}) AND NOT {_SALVAGED}""",
    "was back-tested on a window that did not open after its model's cutoff": f"""
        {_CRUXES} JOIN backtests b ON b.id = c.model_id
        WHERE w.start < b.knowledge_cutoff + 86400""",
    "has a brief with an article first seen after its start": f"""
        {_WINDOWS} WHERE EXISTS (SELECT 1 FROM briefs b JOIN articles a ON a.id = b.article_id
            WHERE b.window_id = w.id AND a.seen_at > w.start)""",
    "has a status that its history does not give": f"""
        {_WINDOWS} LEFT JOIN window_changes h
            ON h.id = (SELECT max(id) FROM window_changes WHERE window_id = w.id)
        WHERE w.status != coalesce(h.status, 'open') OR w.void_reason IS NOT h.void_reason""",
    "was settling before its end, or final before its last prices": f"""
        {_WINDOWS} JOIN window_changes h ON h.window_id = w.id
        WHERE h.status = 'settling' AND h.at < w.end
            OR h.status = 'final'
                AND h.at < w.end + 3600 * json_extract(w.settings, '$.tail_hours')""",
    "is final, but its prices are not frozen": f"""
        {_WINDOWS} JOIN window_changes h ON h.window_id = w.id AND h.status = 'final'
        JOIN window_markets k ON k.window_id = w.id
        LEFT JOIN frozen_bars f ON f.market_id = k.market_id
        WHERE coalesce(f.through, 0) < h.last_hour""",
    "has no baselines": f"{_WINDOWS} WHERE w.id NOT IN (SELECT window_id FROM baselines)",
    "has a status that its answer and its verdict do not give": f"""
        {_CRUXES} LEFT JOIN verdicts v ON v.id = c.verdict_id
        WHERE c.status != CASE
            WHEN c.sealed_at IS NULL THEN iif(c.closed_at IS NULL, 'asking', 'missed')
            WHEN c.fault IS NOT NULL THEN 'invalid'
            WHEN v.id IS NULL THEN 'open'
            WHEN v.resolved_at IS NULL THEN 'unresolvable'
            WHEN v.resolved_at > c.sealed_at THEN 'resolved'
            ELSE 'invalid' END""",
    "was sealed before its window opened": f"{_CRUXES} WHERE c.sealed_at < w.start",
    "is usable, but has no deadline within its window": f"""
        {_CRUXES} WHERE c.sealed_at IS NOT NULL AND c.fault IS NULL
            AND NOT coalesce(c.deadline BETWEEN w.start AND w.end - 1, false)""",
    "was not sealed from its model's first completed reply": f"""
        {_CRUXES} JOIN models m ON m.id = c.model_id
        WHERE c.sealed_at IS NOT NULL AND m.provider != 'recorded'
        AND NOT (c.call_id IS NULL AND {_SALVAGED})
        AND NOT (c.call_id IS NULL AND c.fault IS NOT NULL AND c.id IN (  -- an entrant's silence
            SELECT crux_id FROM deliveries))
        AND NOT EXISTS (
            SELECT 1 FROM calls k WHERE k.id = c.call_id AND k.finished_at = c.sealed_at
            AND k.id = (SELECT min(id) FROM calls JOIN call_bodies ON call_id = id
                WHERE crux_id = c.id AND purpose = 'generate' AND text IS NOT NULL))""",
    "has lost a piece of its request or its response": f"""
        SELECT 'call ' || call_id FROM ({call_bodies.INCOMPLETE})""",
    "has a verdict in force that is not its latest": f"""
        {_CRUXES} WHERE c.verdict_id IS NOT (SELECT max(id) FROM verdicts WHERE crux_id = c.id)""",
    "is on a crux with no usable answer": f"""
        {_VERDICTS} WHERE c.sealed_at IS NULL OR c.fault IS NOT NULL""",
    "has a time past the deadline, or later than it was made": f"""
        {_VERDICTS} WHERE v.resolved_at > min(c.deadline, v.made_at)""",
    "has a rule that does not fit its label or its time": f"""
        {_VERDICTS} WHERE v.rule IN ('yes_state', 'yes_deadline') AND v.resolution IS NOT 'Yes'
            OR v.rule = 'yes_deadline' AND v.resolved_at != c.deadline""",
    "has a basis, but does not rest on the deadline": f"""
        {_VERDICTS} JOIN verdict_bases b ON b.id = v.id
        WHERE coalesce(v.rule, '') NOT IN ('no_deadline', 'yes_deadline')""",
    "does not supersede the one before it": f"""
        {_VERDICTS} WHERE v.supersedes IS NOT
            (SELECT max(id) FROM verdicts WHERE crux_id = c.id AND id < v.id)""",
    "has a bar off the hour, or with an impossible price or volume": """
        SELECT DISTINCT 'market ' || market_id FROM bars
        WHERE hour % 3600 OR price NOT BETWEEN 0 AND 1 OR volume < 0""",
}
# Each full-text index, with the table and the columns that it is made from.
SEARCH_INDEXES = {
    "articles_fts": ("articles", "title, summary, path"),
    "article_texts_fts": ("article_texts", "text"),
}


def damage(db: Database) -> list[str]:
    """What SQLite itself finds wrong with the pages, indexes and constraints."""
    return [line for line in db.column("PRAGMA integrity_check") if line != "ok"]


def is_the_machines_fault(error: Exception) -> bool:
    """Such as a full disk, as against a missing table or malformed JSON in the file."""
    return (
        isinstance(error, sqlite3.OperationalError)
        and error.sqlite_errorcode != sqlite3.SQLITE_ERROR
    )


def broken_rules(db: Database, rules: Mapping[str, str] = RULES) -> Iterator[tuple[str, str]]:
    """Each offender, and what is wrong with it."""
    for table, row, parent, _ in db.rows("PRAGMA foreign_key_check"):
        yield f"{table} row {row}" if row else table, f"refers to a missing row of {parent}"
    for digest, name, text in db.rows("SELECT digest, name, text FROM templates"):
        if Template(name, text).digest != digest:
            yield f"template {name}", "has a text that does not match its digest"
    for wrong, query in rules.items():
        for subject in db.column(query):
            yield subject, wrong


def search_index_is_whole(db: Database) -> bool:
    return all(_index_is_whole(db, index, *source) for index, source in SEARCH_INDEXES.items())


def _index_is_whole(db: Database, index: str, table: str, columns: str) -> bool:
    """FTS5's own check needs to write, so this indexes the table again, aside, and compares."""
    definition = db.value("SELECT sql FROM sqlite_master WHERE name = ?", index)
    tables = {
        "fresh": definition.partition("USING")[2].replace(f"content = '{table}'", "content = ''"),
        "fresh_terms": "fts5vocab (temp, fresh, row)",
        "stored_terms": f"fts5vocab (main, {index}, row)",
    }
    try:
        for name, module in tables.items():
            db.execute(f"CREATE VIRTUAL TABLE temp.{name} USING {module}")
        db.execute(f"INSERT INTO fresh (rowid, {columns}) SELECT rowid, {columns} FROM {table}")
        return not db.value(
            """SELECT EXISTS (SELECT * FROM fresh_terms EXCEPT SELECT * FROM stored_terms)
                OR EXISTS (SELECT * FROM stored_terms EXCEPT SELECT * FROM fresh_terms)"""
        )
    finally:
        for name in reversed(tables):
            db.execute(f"DROP TABLE IF EXISTS temp.{name}")


def first_loose_hour(
    db: Database, window_id: int, first_hour: Instant, shared_from: Instant
) -> Instant | None:
    """The first hour of a window's series that can be rewritten without its being scored again.

    A backfill scores its own window at once, but not another on the same market: an earlier one
    that was still settling, or a later one, whose series may reach back to `shared_from`.
    """
    return db.value(  # type: ignore[no-any-return]
        """WITH own AS (SELECT market_id FROM window_markets WHERE window_id = ?1)
        SELECT min(hour) FROM bars
        WHERE market_id IN own AND hour >= ?2 AND (source = 'blind' OR NOT complete
            OR source IN ('backfill', 'carried') AND (hour >= ?3 OR hour <= (
                SELECT max(w.end + 3600 * json_extract(w.settings, '$.tail_hours'))
                FROM window_markets other JOIN windows w ON w.id = other.window_id
                WHERE other.market_id IN own AND w.id < ?1)))""",
        window_id,
        first_hour,
        shared_from,
    )
