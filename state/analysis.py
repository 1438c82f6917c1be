"""What the analyses read. Like the scoreboard, they rest on final windows with a candidate hour."""

from msgspec import Struct

from cruxd.state.database import Database
from cruxd.state.records.benchmark import Board, CruxStatus
from cruxd.state.records.times import Instant


class Cell(Struct, frozen=True, gc=False):
    """One model's row in one final window."""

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


def cells(db: Database, board: Board) -> list[Cell]:
    """Without the windows that a model missed, which no mean counts."""
    rows = db.rows(
        """SELECT c.id, m.name, c.status, coalesce(s.kl, 0), c.flags != '[]' OR s.early_prior IS 1,
            s.pivot, s.prior, s.posterior,
            w.id, w.end, coalesce('event ' || nullif(w.event_id, ''), 'market ' || w.market_id),
            b.random_kl, b.oracle_kl, b.deadline_kl
        FROM windows w JOIN baselines b ON b.window_id = w.id
        JOIN cruxes c ON c.window_id = w.id JOIN models m ON m.id = c.model_id
        LEFT JOIN scores s ON s.crux_id = c.id
        WHERE w.status = 'final' AND b.hours > 0 AND c.board = ? AND c.status != 'missed'
        ORDER BY w.id, m.name""",
        board,
    )
    return [Cell(*row) for row in rows]


def boards_in_use(db: Database) -> list[Board]:
    """Those with a crux, final or not; the paper's first."""
    return db.column("SELECT DISTINCT board FROM cruxes ORDER BY board != 'closed', board DESC")
