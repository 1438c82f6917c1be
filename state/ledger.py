"""The hash chain over the benchmark's facts, extended in the transaction that stores each one.

An entry's digest covers the rows that the queries below select. Released files hold those
digests, so what a kind's queries return never changes: a new fact gets a new kind.
"""

import hashlib
import json

from msgspec import Struct

from cruxd.state import meta
from cruxd.state.call_bodies import REQUEST, RESPONSE
from cruxd.state.database import Database
from cruxd.state.records.times import Instant


class Kind(Struct, frozen=True):
    table: str  # an entry's subject is the `id` of one of its rows
    covers: str  # in words
    queries: tuple[str, ...]  # what the digest covers, given that id
    chained: str = "true"  # which of the table's rows must have an entry


# Verifying and citing work from this table alone, so a new kind needs only a line here.
KINDS = {
    "registration": Kind(
        "registrations",
        "the model, its roles or its template",
        (
            """SELECT m.id, m.name, m.provider, m.model, m.max_tokens, m.reasoning,
                r.roles, t.text, r.at
            FROM registrations r JOIN models m ON m.id = r.model_id
            LEFT JOIN templates t ON t.digest = r.template WHERE r.id = ?1""",
        ),
    ),
    "model_options": Kind(
        "model_options",
        "the model's temperature, streaming or extra request fields",
        ("SELECT m.name, o.options FROM model_options o JOIN models m USING (id) WHERE id = ?1",),
    ),
    "samples": Kind(
        "sample_counts",
        "the number of the model's samples",
        ("SELECT samples FROM sample_counts WHERE id = ?1",),
    ),
    "backtest": Kind(
        "backtests",
        "the back-tested model's stated cutoff or its source",
        ("SELECT entry, knowledge_cutoff, source_mode, source_head FROM backtests WHERE id = ?1",),
    ),
    "study": Kind(
        "study_records",
        "the study's terms, an amendment or its end",
        (
            """SELECT name, event, terms, conditions, changes, seen, final_windows, spent_dollars,
                at
            FROM study_records WHERE id = ?1""",
        ),
    ),
    "window": Kind(
        "windows",
        "the window or its brief",
        (
            """SELECT market_id, start, end, question, description, planned_end, event_id,
                settings, alternatives
            FROM windows WHERE id = ?1""",
            """SELECT a.url, a.source, a.title, a.summary, a.published_at, a.seen_at
            FROM briefs b JOIN articles a ON a.id = b.article_id
            WHERE b.window_id = ?1 ORDER BY b.position""",
        ),
    ),
    "choice": Kind(
        "window_choices",
        "how the window was chosen",
        ("SELECT choice FROM window_choices WHERE id = ?1",),
    ),
    "crux": Kind(
        "cruxes",
        "the crux, its prompt or its reply",
        (
            f"""SELECT c.window_id, c.model_id, m.name, c.board, c.sealed_at, c.question,
                c.criteria, c.background, c.rationale, c.deadline, c.fault, c.flags, c.recorded,
                {REQUEST}, {RESPONSE}
            FROM cruxes c JOIN models m ON m.id = c.model_id
            LEFT JOIN call_bodies b ON b.call_id = c.call_id WHERE c.id = ?1""",
        ),
        chained="status != 'asking' OR sealed_at IS NOT NULL",
    ),
    "forecast": Kind(
        "forecasts",
        "the forecast, its settings, its prompt or its reply",
        (
            f"""SELECT f.window_id, f.model_id, f.mode, f.crux_id, f.moment, f.sealed_at,
                f.probability, f.if_yes, f.if_no, f.predicted_voi, f.reason, f.steps,
                f.thought_characters, p.settings, {REQUEST}, {RESPONSE}
            FROM forecasts f LEFT JOIN forecast_plans p ON p.window_id = f.window_id
            LEFT JOIN call_bodies b ON b.call_id = f.call_id WHERE f.id = ?1""",
        ),
    ),
    "verdict": Kind(
        "verdicts",
        "the verdict or what it cites",
        (
            """SELECT crux_id, resolution, resolved_at, rule, precision, failure, event_group,
                reason, stage, author, supersedes, made_at
            FROM verdicts WHERE id = ?1""",
            """SELECT a.url, a.title, a.seen_at, c.quote
            FROM citations c JOIN articles a ON a.id = c.article_id
            WHERE c.verdict_id = ?1 ORDER BY c.position""",
        ),
    ),
    "basis": Kind(
        "verdict_bases",
        "what the verdict rests on",
        ("SELECT basis FROM verdict_bases WHERE id = ?1",),
    ),
    "window_change": Kind(
        "window_changes",
        "the status or a final window's price",
        (
            """SELECT window_id, status, void_reason, first_hour, last_hour, at
            FROM window_changes WHERE id = ?1""",
            # A first hour with no price of its own carries an earlier one, which is covered too.
            """SELECT b.market_id, b.hour, b.price, b.volume, b.source
            FROM window_changes c JOIN window_markets w ON w.window_id = c.window_id
            JOIN bars b ON b.market_id = w.market_id AND b.hour <= c.last_hour
            AND b.hour >= coalesce(
                (SELECT max(e.hour) FROM bars f JOIN bars e ON e.market_id = f.market_id
                WHERE f.market_id = w.market_id AND f.hour = c.first_hour
                    AND e.hour <= f.hour AND e.price IS NOT NULL),
                c.first_hour)
            WHERE c.id = ?1 ORDER BY b.market_id, b.hour""",
        ),
    ),
    "inferability": Kind(
        "assessment_results",
        "the question, its method, its articles or its forecasts",
        (
            """SELECT a.id, a.kind, a.subject, a.crux_id, a.question, a.description, a.planned_end,
                a.outcome, a.resolved_at, a.cutoff, a.method,
                r.status, r.news_from, r.found, r.irrelevant, r.gave_answer, r.at
            FROM assessment_results r JOIN assessments a ON a.id = r.assessment_id
            WHERE r.id = ?1""",
            """SELECT url, source, published_at, seen_at, relevance, words, cil, clustered_by,
                estimates, background, excerpt, title, summary, text
            FROM assessed_articles WHERE result_id = ?1 ORDER BY position""",
            """SELECT top_cil, no_news FROM assessment_forecasts WHERE result_id = ?1
            ORDER BY position""",
            """SELECT step, url, error FROM assessment_failures WHERE result_id = ?1
            ORDER BY position""",
        ),
    ),
    "public_digests": Kind(
        "public_digests",
        "a digest of a fact without its publishers' text",
        ("SELECT digests FROM public_digests WHERE id = ?1",),
    ),
    "closure": Kind(
        "closures",
        "the market's closure or outcome",
        ("SELECT market_id, closed_at, outcome, noted_at FROM closures WHERE id = ?1",),
        chained="""EXISTS (
            SELECT 1 FROM window_markets m
            JOIN ledger l ON l.kind = 'window' AND l.subject = m.window_id
            WHERE m.market_id = closures.market_id AND l.at < noted_at)""",
    ),
}


class Entry(Struct, frozen=True):
    position: int
    kind: str
    subject: int
    at: Instant
    digest: str
    hash: str


def append(db: Database, kind: str, subject: int, now: Instant) -> None:
    last = head(db)
    position, previous = (last.position + 1, last.hash) if last else (1, origin(meta.mode(db)))
    digest = digest_of(db, kind, subject)
    db.insert(
        "ledger",
        position=position,
        kind=kind,
        subject=subject,
        at=now,
        digest=digest,
        hash=link(previous, position, kind, subject, now, digest),
    )


def head(db: Database) -> Entry | None:
    row = db.row("SELECT * FROM ledger ORDER BY position DESC LIMIT 1")
    return Entry(**row) if row else None


def find(db: Database, hash_start: str) -> list[Entry]:
    sql = "SELECT * FROM ledger WHERE substr(hash, 1, length(?1)) = ?1"
    return [Entry(**row) for row in db.rows(sql, hash_start)]


def latest_time(db: Database, position: int = 2**62) -> Instant:
    """Not always the last entry's: a seal bears the time at which its reply arrived."""
    return int(db.value("SELECT max(at) FROM ledger WHERE position <= ?", position) or 0)


def hash_at(db: Database, position: int) -> str:
    return str(db.value("SELECT hash FROM ledger WHERE position = ?", position))


def origin(mode: str) -> str:
    """The chain starts from the mode, so that a replay cannot be relabelled as a live run."""
    return _sha256(["cruxd", mode])


def digest_of(db: Database, kind: str, subject: int) -> str:
    queries = KINDS[kind].queries
    return _sha256([[tuple(row) for row in db.rows(query, subject)] for query in queries])


def link(previous: str, position: int, kind: str, subject: int, at: Instant, digest: str) -> str:
    return _sha256([previous, position, kind, subject, at, digest])


def _sha256(value: object) -> str:
    return hashlib.sha256(json.dumps(value, separators=(",", ":")).encode()).hexdigest()
