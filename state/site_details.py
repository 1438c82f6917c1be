"""What the site says of the evidence behind scores: flags, searches, and a crux to show."""

from collections import Counter

from cruxd.state.database import Database
from cruxd.state.records.benchmark import Board

EXAMPLE_WINDOWS = 30


def flagged(db: Database, board: Board) -> dict[str, int]:
    """How many of each model's ranked cruxes are flagged."""
    sql = "SELECT model, count(*) FROM ranked_cruxes WHERE board = ? AND flagged GROUP BY model"
    return {row[0]: row[1] for row in db.rows(sql, board)}


def flags(db: Database, model_id: int) -> Counter[str]:
    """How often each flag was raised on a model, in windows that are not void."""
    raised = db.column(
        """SELECT (SELECT flags FROM crux_scores WHERE crux_id = c.id)
        FROM cruxes c LEFT JOIN scores s ON s.crux_id = c.id
        WHERE c.model_id = ? AND (c.flags != '[]' OR s.early_prior)
            AND (SELECT status FROM windows WHERE id = c.window_id) != 'void'""",
        model_id,
    )
    return Counter(flag for each in raised for flag in each.split(","))


def page_versions(db: Database, url: str) -> int:
    return int(db.value("SELECT count(*) FROM articles WHERE url = ? AND origin = 'page'", url))


def example(db: Database) -> tuple[int, int] | None:
    """The window and id of the best unflagged crux in the latest final windows.

    Until one of those has scored, it is from the unfinished windows.
    """
    for statuses in ("'final'", "'open', 'settling'"):
        row = db.row(
            f"""SELECT c.window_id, c.id FROM (
                SELECT id FROM windows WHERE status IN ({statuses}) AND alternatives = '[]'
                ORDER BY end DESC, id DESC LIMIT iif(?1, ?2, -1)
            ) w
            CROSS JOIN cruxes c ON c.window_id = w.id CROSS JOIN scores s ON s.crux_id = c.id
            WHERE c.board = 'closed' AND c.flags = '[]' AND s.early_prior IS NOT 1 AND s.kl > 0
            ORDER BY s.kl DESC, c.id LIMIT 1""",
            statuses == "'final'",
            EXAMPLE_WINDOWS,
        )
        if row:
            return row[0], row[1]
    return None
