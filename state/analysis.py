"""What the analyses read. Like the scoreboard, they rest on the `ranked_cruxes` view."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from cruxd.state.database import Database, to_json
from cruxd.state.records.benchmark import Board, CruxStatus, Resolution
from cruxd.state.records.times import Instant
from cruxd.state.records.world import Outcome


class Cell(Struct, frozen=True, gc=False):
    """One crux in a final window."""

    crux_id: int
    model: str
    status: CruxStatus
    kl: float
    flagged: bool
    pivot: Instant | None
    prior: float | None
    posterior: float | None
    window_id: int
    end: Instant
    event: str  # a market with no event is one of its own
    random_kl: float
    oracle_kl: float
    deadline_kl: float | None
    resolution: Resolution | None
    resolved_at: Instant | None
    market_outcome: Outcome | None
    sample: int = 1
    market_id: str = ""


def cells(db: Database, board: Board) -> list[Cell]:
    """Read a board's ranked cruxes, less the missed ones, which no mean counts."""
    rows = db.rows(
        """SELECT crux_id, model, status, kl, flagged, pivot_unix, prior, posterior, window_id,
            end_unix, coalesce('event ' || nullif(r.event_id, ''), 'market ' || market_id),
            random_kl, oracle_kl, deadline_kl, resolution, resolved_unix, k.outcome, sample,
            market_id
        FROM ranked_cruxes r JOIN markets k ON k.id = market_id
        WHERE board = ? AND status != 'missed' ORDER BY window_id, model, sample""",
        board,
    )
    return [Cell(*row) for row in rows]


def boards_in_use(db: Database) -> list[Board]:
    """Those with a crux, final or not; the paper's first."""
    return db.column("SELECT DISTINCT board FROM cruxes ORDER BY board != 'closed', board DESC")


def models_with_cruxes(db: Database, board: Board | None = None) -> list[str]:
    """In the whole file, whatever the reader's scope."""
    return db.column(
        """SELECT name FROM main.models m WHERE EXISTS (SELECT 1 FROM main.cruxes
            WHERE model_id = m.id AND board = coalesce(?, board)) ORDER BY name""",
        board,
    )


def baseline_means(db: Database, board: Board) -> dict[str, float | None]:
    (row,) = db.rows(
        """SELECT count(*) AS windows, avg(random_kl) AS random_kl,
            avg(deadline_kl) AS deadline_kl, avg(oracle_kl) AS oracle_kl
        FROM ranked_windows WHERE (kind = 'categorical') = ?""",
        board == "categorical",
    )
    return dict(row)


def wordings(db: Database, crux_ids: Iterable[int]) -> dict[int, tuple[str, str]]:
    """The question and criteria of each of these cruxes that has a question."""
    rows = db.rows(
        """SELECT id, question, coalesce(criteria, '') FROM cruxes
        WHERE id IN (SELECT value FROM json_each(?)) AND question != ''""",
        to_json(list(crux_ids)),
    )
    return {crux_id: (question, criteria) for crux_id, question, criteria in rows}


def window_counts(db: Database, board: Board) -> Counter[str]:
    """Count windows by status. Boards of Yes/No markets share their windows."""
    sql = "SELECT status, count(*) FROM windows WHERE (alternatives != '[]') = ? GROUP BY 1"
    return Counter({row[0]: row[1] for row in db.rows(sql, board == "categorical")})


def crux_counts(db: Database, board: Board) -> dict[str, Counter[str]]:
    """For each model: its cruxes by status, those flagged, and the unresolvable by failure."""
    rows = db.rows(
        """SELECT model, status, failure, flagged, count(*)
        FROM ranked_cruxes WHERE board = ? GROUP BY 1, 2, 3, 4""",
        board,
    )
    counts: dict[str, Counter[str]] = {}
    for model, status, failure, flagged, count in rows:
        own = counts.setdefault(model, Counter())
        own[status] += count
        own["flagged"] += count * flagged
        if status == "unresolvable":
            own[failure or "unstated"] += count
    return counts


def correction_counts(db: Database, board: Board) -> dict[str, Counter[str]]:
    """For each stage: the verdicts by which it changed an earlier one's `label`, or its `time`."""
    rows = db.rows(
        """SELECT v.stage, iif(v.resolution IS old.resolution, 'time', 'label'), count(*)
        FROM verdicts v JOIN verdicts old ON old.id = v.supersedes
        JOIN cruxes c ON c.id = v.crux_id JOIN windows w ON w.id = c.window_id
        WHERE c.board = ? AND w.status = 'final'
            AND (v.resolution IS NOT old.resolution OR v.resolved_at IS NOT old.resolved_at)
        GROUP BY 1, 2""",
        board,
    )
    counts: dict[str, Counter[str]] = {}
    for stage, change, count in rows:
        counts.setdefault(stage, Counter())[change] = count
    return counts


def draw_counts(db: Database, since: Instant) -> tuple[int, dict[str, int]]:
    """The number of draws, and how often each result befell a market in one, commonest first."""
    rows = db.rows(
        """SELECT t.key, sum(t.value) FROM draws d, json_each(d.tally) t
        WHERE d.started_at >= ? GROUP BY 1 ORDER BY 2 DESC, 1""",
        since,
    )
    draws = db.value("SELECT count(*) FROM draws WHERE started_at >= ?", since)
    return draws, {row[0]: row[1] for row in rows}
