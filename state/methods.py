"""What a paper's methods rest on: the models, prompts, sources and costs of a board's windows."""

from typing import Any, TypeAlias

from cruxd.state.database import Database, to_json
from cruxd.state.records.benchmark import Board

Records: TypeAlias = list[dict[str, Any]]

_CRUXES = "(SELECT crux_id FROM ranked_cruxes WHERE board = ?1)"
_WINDOWS = "(SELECT window_id FROM ranked_cruxes WHERE board = ?1)"
# Calls after the ledger's last entry are left out, so that its head gives the same figures again.
_FINISHED = "finished_at <= (SELECT max(at) FROM ledger)"
_OWN_CALLS = f"""{_FINISHED} AND purpose NOT IN ('forecast', 'inferability')
    AND iif(crux_id IS NULL, window_id IN {_WINDOWS}, crux_id IN {_CRUXES})"""
# A back-test's own calls carry the times of their windows, not those at which they were made.
_DATED = "id <= coalesce((SELECT value FROM meta WHERE key = 'last_recorded_call'), id)"
_ARTICLES = f"""(
    SELECT article_id, 1 AS briefed, 0 AS cited FROM briefs WHERE window_id IN {_WINDOWS}
    UNION ALL SELECT article_id, 0, 1 FROM citations
    WHERE verdict_id IN (SELECT verdict_id FROM cruxes WHERE id IN {_CRUXES}))"""


def model_settings(db: Database, board: Board) -> Records:
    """The board's generators, and every model that judged their cruxes."""
    return db.records(
        f"""SELECT * FROM model_settings
        WHERE model IN (SELECT model FROM ranked_cruxes WHERE board = ?1
            UNION SELECT name FROM calls WHERE {_OWN_CALLS}) ORDER BY model""",
        board,
    )


def served_models(db: Database, board: Board) -> Records:
    """Each id under which a provider answered for a model. It may change during a run."""
    return db.records(
        f"""SELECT name AS model, served_model, count(*) AS calls,
            date(min(started_at) FILTER (WHERE {_DATED}), 'unixepoch') AS first_day,
            date(max(started_at) FILTER (WHERE {_DATED}), 'unixepoch') AS last_day
        FROM calls WHERE {_OWN_CALLS} AND error IS NULL AND template IS NOT NULL
        GROUP BY 1, 2 ORDER BY 1, min(started_at), 2""",
        board,
    )


def prompts(db: Database, board: Board) -> Records:
    return db.records(
        f"""SELECT t.name AS template, t.digest, t.text, c.name AS model, count(*) AS calls
        FROM calls c JOIN templates t ON t.digest = c.template
        WHERE {_OWN_CALLS} GROUP BY 1, 2, 4 ORDER BY 1, 2, 4""",
        board,
    )


def spending(db: Database, board: Board) -> Records:
    """Rounded, since a sum's last digit depends on the order in which SQLite meets the rows."""
    return db.records(
        f"""SELECT purpose, name, template IS NULL AS is_search, count(*) AS calls,
            sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens,
            iif(count(dollars) = count(*), round(sum(dollars), 9), NULL) AS dollars
        FROM calls WHERE {_OWN_CALLS} GROUP BY 1, 2, 3 ORDER BY 1, 2, 3""",
        board,
    )


def generation_costs(db: Database, board: Board) -> Records:
    """Each call to a generator for a crux that counts. Its `dollars` is null if unknown."""
    return db.records(
        f"""SELECT r.model, c.dollars FROM ranked_cruxes r CROSS JOIN calls c USING (crux_id)
        WHERE r.board = ? AND r.status != 'missed' AND c.purpose = 'generate' AND {_FINISHED}""",
        board,
    )


def verdicts_in_force(db: Database, board: Board) -> Records:
    """Counted by who decided them. The verifier only aligns times."""
    return db.records(
        f"""SELECT stage, author, count(*) AS verdicts FROM verdicts WHERE id IN (
            SELECT max(id) FROM verdicts WHERE crux_id IN {_CRUXES} AND stage != 'verifier'
            GROUP BY crux_id)
        GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2""",
        board,
    )


def publishers(db: Database, board: Board) -> Records:
    """How often each stands in a brief, and in a verdict in force; the commonest first."""
    return db.records(
        f"""SELECT iif(source = '', '(not named)', source) AS source,
            sum(briefed) AS briefed, sum(cited) AS cited
        FROM {_ARTICLES} JOIN articles a ON a.id = article_id
        GROUP BY 1 ORDER BY count(*) DESC, 1""",
        board,
    )


def feeds(db: Database, board: Board) -> list[str]:
    """Those that carried one of the same articles."""
    return db.column(
        f"""SELECT name FROM news_sources WHERE id IN (SELECT source_id FROM carried
            WHERE article_id IN (SELECT article_id FROM {_ARTICLES})) ORDER BY name""",
        board,
    )


def question_of(db: Database, verdict_id: int) -> str | None:
    """The question of a verdict's crux, in the whole file, whatever the reader's scope."""
    return db.value(  # type: ignore[no-any-return]
        """SELECT question FROM main.verdicts v JOIN main.cruxes c ON c.id = v.crux_id
        WHERE v.id = ?""",
        str(verdict_id),  # it comes from a file, and may be too large for SQLite
    )


def window_tags(db: Database, window_ids: list[int]) -> list[tuple[int, str]]:
    rows = db.rows(
        """SELECT DISTINCT w.id, t.value
        FROM windows w JOIN markets k ON k.id = w.market_id, json_each(k.record, '$.tags') t
        WHERE w.id IN (SELECT value FROM json_each(?)) ORDER BY 1, 2""",
        to_json(window_ids),
    )
    return [(window_id, tag) for window_id, tag in rows]
