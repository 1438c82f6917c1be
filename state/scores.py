"""Derived figures: each window's baselines, each crux's score and each model's standing."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from msgspec import Struct
from msgspec.structs import asdict

from cruxd.state.database import Database, to_json
from cruxd.state.records.benchmark import Board, CruxStatus
from cruxd.state.records.times import Instant

Sums: TypeAlias = Counter[str]  # what a standing is worked out from

LIVE_COLUMNS = "model, n, open, voi_so_far, settled_share, feeds_only"
PAPER_SETTLED = 0.86, 0.95  # the least and the most of a model's cruxes, in the paper's Table 1
_ADDED_BY_VIEW = ("paper_settled_low", "paper_settled_high", "cruxes")


class Baselines(Struct, frozen=True):
    hours: int
    random_kl: float | None = None
    oracle_kl: float | None = None
    oracle_pivot: Instant | None = None
    deadline_kl: float | None = None  # the score of a crux that never happens


class CruxScore(Struct, frozen=True):
    pivot: Instant | None = None
    prior: float | None = None
    posterior: float | None = None
    kl: float = 0.0
    early_prior: bool = False


class Result(Struct, frozen=True):
    """One crux in a final window."""

    window_id: int
    model: str
    status: CruxStatus
    kl: float
    flagged: bool
    no_coverage: bool
    random_kl: float
    oracle_kl: float
    feeds_only: bool | None = None  # None if our resolver gave it no verdict


class Standing(Struct, frozen=True, kw_only=True):
    model: str
    n: int
    voi_kl: float | None
    ci_low: float | None
    ci_high: float | None
    p_value: float | None
    random_kl: float | None
    oracle_kl: float | None
    resolved: int
    missed: int
    voi_kl_audited: float | None
    no_coverage: int
    voi_share: float | None
    settled_share: float | None
    paper_settled_low: float = PAPER_SETTLED[0]
    paper_settled_high: float = PAPER_SETTLED[1]
    feeds_only: int  # cruxes that our resolver judged with no outside search
    searched: int  # and with one
    cruxes: int  # less the missed ones; more than `n` if it has several samples


def save(
    db: Database,
    window_id: int,
    baselines: Baselines,
    scores: Mapping[int, CruxScore],
    now: Instant,
) -> None:
    with db.transaction():
        db.insert(
            "baselines", replace=True, window_id=window_id, scored_at=now, **asdict(baselines)
        )
        for crux_id, score in scores.items():
            db.insert("scores", replace=True, crux_id=crux_id, **asdict(score))


def baselines(db: Database, window_id: int) -> Baselines:
    columns = ", ".join(Baselines.__struct_fields__)
    return Baselines(
        **db.rows(f"SELECT {columns} FROM baselines WHERE window_id = ?", window_id)[0]
    )


def scored_at(db: Database, window_id: int) -> Instant:
    return int(db.value("SELECT scored_at FROM baselines WHERE window_id = ?", window_id))


def of_window(db: Database, window_id: int) -> dict[int, CruxScore]:
    rows = db.rows(
        """SELECT crux_id, pivot, prior, posterior, kl, early_prior
        FROM scores JOIN cruxes ON cruxes.id = crux_id WHERE window_id = ?""",
        window_id,
    )
    return {crux_id: CruxScore(*figures) for crux_id, *figures in rows}


def resolution_times(db: Database, window_id: int) -> dict[int, Instant | None]:
    rows = db.rows(
        """SELECT c.id, v.resolved_at FROM cruxes c JOIN verdicts v ON v.id = c.verdict_id
        WHERE c.window_id = ?""",
        window_id,
    )
    return {row[0]: row[1] for row in rows}


def final_results(
    db: Database, board: Board = "closed", window_ids: Sequence[int] | None = None
) -> list[Result]:
    """Read a board's ranked cruxes, in all windows or in those given."""
    given = "window_id IN (SELECT value FROM json_each(?2))"
    rows = db.rows(
        f"""SELECT window_id, model, status, coalesce(kl, 0), flagged, failure IS 'no_coverage',
            random_kl, oracle_kl, feeds_only
        FROM ranked_cruxes WHERE board = ?1 AND {"?2 = 'null'" if window_ids is None else given}""",
        board,
        to_json(window_ids),
    )
    return [Result(*row) for row in rows]


def save_standings(db: Database, board: Board, rows: Iterable[tuple[Standing, Sums]]) -> None:
    with db.transaction():
        db.execute("DELETE FROM standings WHERE board = ?", board)
        for standing, sums in rows:
            own = {k: value for k, value in asdict(standing).items() if k not in _ADDED_BY_VIEW}
            db.insert("standings", board=board, sums=json.dumps(sums), **own)


def sums(db: Database, board: Board) -> dict[str, Sums]:
    rows = db.rows("SELECT model, sums FROM standings WHERE board = ?", board)
    return {model: Counter(json.loads(stored)) for model, stored in rows}


def standings(db: Database, board: Board = "closed") -> list[Standing]:
    columns = ", ".join(Standing.__struct_fields__)
    return [
        Standing(**row) for row in db.rows(f"SELECT {columns} FROM boards WHERE board = ?", board)
    ]


def live_standings(db: Database, board: Board = "closed") -> list[dict[str, Any]]:
    sql = f"SELECT {LIVE_COLUMNS} FROM boards_live WHERE board = ?"
    return db.records(sql, board)


def evidence_counts(db: Database, board: Board | None, *, provisional: bool) -> tuple[int, int]:
    """How many scored cruxes our resolver judged on feeds alone, and how many with a search."""
    ((feeds_only, searched),) = db.rows(
        """SELECT total(feeds_only), total(searched) FROM (
            SELECT board, feeds_only, searched FROM standings
            UNION ALL
            SELECT c.board, e.feeds_only, NOT e.feeds_only
            FROM windows w CROSS JOIN cruxes c ON c.window_id = w.id
            JOIN crux_evidence e ON e.crux_id = c.id
            WHERE ?2 AND w.status IN ('open', 'settling'))
        WHERE board = coalesce(?1, board)""",
        board,
        provisional,
    )
    return int(feeds_only), int(searched)


def record_evidence(db: Database, crux_id: int, *, feeds_only: bool) -> None:
    """For a verdict that a tape has just given, whose searches this file does not hold."""
    sql = "INSERT INTO recorded_evidence SELECT verdict_id, ? FROM cruxes WHERE id = ?"
    db.execute(sql, feeds_only, crux_id)


def is_feeds_only(db: Database, crux_id: int) -> bool | None:
    """Whether no outside search backed its verdict. None if no resolver of ours has judged it."""
    found = db.value("SELECT feeds_only FROM crux_evidence WHERE crux_id = ?", crux_id)
    return None if found is None else bool(found)


def clear(db: Database) -> dict[int, Instant]:
    """Delete every derived figure, and return when each window was last scored."""
    scored_at = dict(map(tuple, db.rows("SELECT window_id, scored_at FROM baselines")))
    for table in ("baselines", "scores", "standings"):
        db.execute(f"DELETE FROM {table}")
    return scored_at
