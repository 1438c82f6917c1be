"""Assessments of whether the news held enough to forecast a question, and the calls they cached."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import asdict

from cruxd.state import ledger
from cruxd.state.database import Database, Row, to_json
from cruxd.state.records.benchmark import Board, Resolution
from cruxd.state.records.times import Instant
from cruxd.state.records.world import Article

Kind: TypeAlias = Literal["market", "crux", "file"]
Status: TypeAlias = Literal["L1", "L2", "undetermined", "no_news"]
Records: TypeAlias = list[dict[str, Any]]


class ResolvedQuestion(Struct, frozen=True, kw_only=True):
    """A resolved question."""

    kind: Kind
    id: str
    question: str
    description: str = ""
    planned_end: Instant | None = None
    outcome: Resolution
    resolved_at: Instant


class Assessment(Struct, frozen=True, kw_only=True):
    id: int
    subject: ResolvedQuestion
    cutoff: Instant  # only what was first seen before it may be shown
    method: str  # its settings, as JSON
    state: Literal["waiting", "stopped", "done"]
    status: Status | None


class Estimates(Struct, frozen=True):
    """Means over the usable replies, one for each scenario. The joints are not yet normalised."""

    joints: list[float]
    yes_if_happened: list[float]
    yes_if_not: list[float]


class KeptArticle(Struct, kw_only=True):
    """A kept article. What could not be worked out stays None."""

    article: Article
    relevance: int
    event: str | None = None
    earlier: list[str] | None = None
    clustered_by: str | None = None
    estimates: Estimates | None = None
    cil: float | None = None


class Failure(Struct, frozen=True):
    step: str
    url: str | None
    error: str


class AssessmentResult(Struct, frozen=True, kw_only=True):
    status: Status
    news_from: Instant | None = None
    found: int = 0
    irrelevant: int = 0
    gave_answer: int = 0
    evidence: Sequence[KeptArticle] = ()
    forecasts: Sequence[tuple[float | None, float | None]] = ()  # from the top articles, from none
    failures: Sequence[Failure] = ()


# A description can be edited once the answer is known, so a window's frozen text comes first.
_MARKETS = """SELECT 'market' AS kind, k.id, coalesce(w.question, k.question) AS question,
        coalesce(w.description, json_extract(k.record, '$.description')) AS description,
        iif(w.id, w.planned_end, json_extract(k.record, '$.end')) AS planned_end,
        k.outcome, k.closed_at AS resolved_at
    FROM markets k LEFT JOIN windows w ON w.id = (
        SELECT min(id) FROM windows WHERE market_id = k.id AND alternatives = '[]')
    WHERE k.outcome IN ('Yes', 'No') AND k.closed_at IS NOT NULL"""
_CRUXES = """SELECT 'crux' AS kind, cast(c.id AS TEXT) AS id, c.question,
        coalesce(c.criteria, '') AS description, c.deadline AS planned_end,
        v.resolution AS outcome, v.resolved_at
    FROM cruxes c JOIN verdicts v ON v.id = c.verdict_id JOIN windows w ON w.id = c.window_id
    WHERE c.status = 'resolved'"""
_ASSESSMENTS = """SELECT a.id, kind, subject, question, description, planned_end, outcome,
        resolved_at, cutoff, method, state, r.status
    FROM assessments a LEFT JOIN assessment_results r ON r.assessment_id = a.id"""


def subject(db: Database, kind: Kind, subject_id: str) -> ResolvedQuestion | None:
    """A market or a crux, unless it has not resolved Yes or No."""
    sql = f"{_MARKETS} AND k.id = ?" if kind == "market" else f"{_CRUXES} AND c.id = ?"
    row = db.row(sql, subject_id)
    return ResolvedQuestion(**row) if row else None


def settled(db: Database, kind: Kind) -> list[ResolvedQuestion]:
    """The resolved markets that have had a window, or the resolved cruxes of final windows."""
    if kind == "market":
        sql = f"{_MARKETS} AND k.id IN (SELECT market_id FROM windows WHERE alternatives = '[]')"
    else:
        sql = f"{_CRUXES} AND w.status = 'final' ORDER BY c.id"
    return [ResolvedQuestion(**row) for row in db.rows(sql)]


def add(
    db: Database,
    asked: ResolvedQuestion,
    cutoff: Instant,
    method: str,
    now: Instant,
    *,
    automatic: bool,
) -> int:
    fields = asdict(asked)
    return db.insert(
        "assessments",
        subject=fields.pop("id"),
        crux_id=int(asked.id) if asked.kind == "crux" else None,
        **fields,
        cutoff=cutoff,
        method=method,
        automatic=automatic,
        started_at=now,
    )


def history(db: Database, asked: ResolvedQuestion) -> list[Assessment]:
    """The latest result first, then earlier ones, then the unfinished."""
    sql = f"""{_ASSESSMENTS} WHERE kind = ? AND subject = ? AND (kind != 'file' OR question = ?)
        ORDER BY r.id DESC, a.id DESC"""
    return [_assessment(row) for row in db.rows(sql, asked.kind, asked.id, asked.question)]


def next_waiting(db: Database) -> Assessment | None:
    row = db.row(f"{_ASSESSMENTS} WHERE state = 'waiting' ORDER BY a.id LIMIT 1")
    return _assessment(row) if row else None


def waiting_among(db: Database, ids: Sequence[int]) -> list[int]:
    sql = """SELECT id FROM assessments
        WHERE state = 'waiting' AND id IN (SELECT value FROM json_each(?)) ORDER BY id"""
    return db.column(sql, to_json(ids))


def get(db: Database, assessment_id: int) -> Assessment:
    return _assessment(db.rows(f"{_ASSESSMENTS} WHERE a.id = ?", assessment_id)[0])


def set_state(db: Database, ids: Sequence[int], state: Literal["waiting", "stopped"]) -> None:
    sql = """UPDATE assessments SET state = ?
        WHERE state != 'done' AND id IN (SELECT value FROM json_each(?))"""
    db.execute(sql, state, to_json(ids))


def automatic_since(db: Database, since: Instant) -> int:
    sql = "SELECT count(*) FROM assessments WHERE automatic AND started_at >= ?"
    return int(db.value(sql, since))


def stale(db: Database) -> set[tuple[Kind, str]]:
    """The kind and the id of each subject whose result a correction has overtaken."""
    sql = """SELECT kind, coalesce(cast(crux_id AS TEXT), market_id) FROM inferability
        WHERE status = 'stale'"""
    return {(kind, subject_id) for kind, subject_id in db.rows(sql)}


def ever_queued(db: Database) -> set[tuple[str, str]]:
    return {(kind, name) for kind, name in db.rows("SELECT kind, subject FROM assessments")}


def draft(db: Database, assessment_id: int) -> str | None:
    found: str | None = db.value("SELECT draft FROM assessments WHERE id = ?", assessment_id)
    return found


def save_draft(db: Database, assessment_id: int, work: object) -> None:
    db.execute("UPDATE assessments SET draft = ? WHERE id = ?", to_json(work), assessment_id)


def finish(db: Database, assessment_id: int, result: AssessmentResult, now: Instant) -> None:
    copied = ("status", "news_from", "found", "irrelevant", "gave_answer")
    columns = {name: getattr(result, name) for name in copied}
    with db.transaction():
        result_id = db.insert("assessment_results", assessment_id=assessment_id, at=now, **columns)
        for table, rows in (
            ("assessed_articles", map(_article_columns, result.evidence)),
            ("assessment_forecasts", ({"top_cil": a, "no_news": b} for a, b in result.forecasts)),
            ("assessment_failures", map(asdict, result.failures)),
        ):
            for position, row in enumerate(rows):
                db.insert(table, result_id=result_id, position=position, **row)
        sql = "UPDATE assessments SET state = 'done', draft = NULL WHERE id = ?"
        db.execute(sql, assessment_id)
        ledger.append(db, "inferability", result_id, now)


def first_seen(db: Database, since: Instant, before: Instant) -> Instant | None:
    """The first article that a feed brought in the stretch."""
    sql = """SELECT seen_at FROM articles WHERE seen_at >= ? AND seen_at < ? AND origin = 'feed'
        ORDER BY seen_at LIMIT 1"""
    found: Instant | None = db.value(sql, since, before)
    return found


def text_fetched_before(db: Database, article_id: int, time: Instant) -> str:
    """A page that was fetched later may have been rewritten with the answer."""
    sql = "SELECT text FROM article_texts WHERE article_id = ? AND fetched_at < ?"
    return db.value(sql, article_id, time) or ""


def cached_reply(db: Database, digest: bytes) -> tuple[str, str | None] | None:
    row = db.row("SELECT text, finish_reason FROM cached_replies WHERE digest = ?", digest)
    return (row[0], row[1]) if row else None


def cached_replies(db: Database) -> int:
    return db.value("SELECT max(rowid) FROM cached_replies") or 0


def cache_reply(db: Database, digest: bytes, text: str, finish_reason: str | None) -> None:
    db.execute("INSERT OR IGNORE INTO cached_replies VALUES (?, ?, ?)", digest, text, finish_reason)


def results(db: Database) -> Records:
    """The rows of the `inferability` view that have a result, even a stale one."""
    return db.records("SELECT * FROM inferability WHERE assessed_at IS NOT NULL")


def scored_articles(db: Database) -> Records:
    """Of questions with a level. `progress` runs from a question's first article to its last."""
    return db.records(
        """SELECT i.assessment_id, i.level, a.cil, a.words, a.seen_at,
            (a.seen_at - min(a.seen_at) OVER own) * 1.0
                / (max(a.seen_at) OVER own - min(a.seen_at) OVER own) AS progress
        FROM inferability i JOIN assessment_results r ON r.assessment_id = i.assessment_id
        JOIN assessed_articles a ON a.result_id = r.id
        WHERE i.level IS NOT NULL AND a.cil IS NOT NULL WINDOW own AS (PARTITION BY r.id)
        ORDER BY i.assessment_id, a.position""",
    )


def best_article(db: Database, assessment_id: int) -> Article | None:
    row = db.row(
        """SELECT url, source, title, published_at, seen_at FROM assessed_articles a
        JOIN assessment_results r ON r.id = a.result_id
        WHERE r.assessment_id = ? AND cil IS NOT NULL ORDER BY cil DESC, position LIMIT 1""",
        assessment_id,
    )
    return Article(**row) if row else None


def forecast_pairs(db: Database) -> Records:
    return db.records(
        """SELECT * FROM inferability_forecasts
        WHERE level IS NOT NULL AND top_cil IS NOT NULL AND no_news IS NOT NULL""",
    )


def split_board(db: Database, board: Board) -> Records:
    return db.records("SELECT * FROM scoreboard_by_inferability WHERE board = ?", board)


def _assessment(row: Row) -> Assessment:
    fields = dict(row)
    own = {name: fields.pop(name) for name in ("id", "cutoff", "method", "state", "status")}
    return Assessment(subject=ResolvedQuestion(id=fields.pop("subject"), **fields), **own)


def _article_columns(evidence: KeptArticle) -> dict[str, Any]:
    article = evidence.article
    copied = ("url", "source", "published_at", "seen_at", "title", "summary", "text")
    return {name: getattr(article, name) for name in copied} | {
        "relevance": evidence.relevance,
        "words": len((article.text or f"{article.title} {article.summary}").split()),
        "cil": evidence.cil,
        "clustered_by": evidence.clustered_by,
        "estimates": evidence.estimates and to_json(evidence.estimates),
        "background": None if evidence.earlier is None else to_json(evidence.earlier),
        "excerpt": evidence.event,
    }
