"""Small questions that `status` and `explain` ask of the whole database."""

from cruxd.state.database import Database
from cruxd.state.records.times import Instant
from cruxd.state.records.world import BarSource


def articles_since(db: Database, since: Instant) -> int:
    return int(db.value("SELECT count(*) FROM articles WHERE seen_at > ?", since))


def last_article_at(db: Database) -> Instant | None:
    return db.value("SELECT max(seen_at) FROM articles")  # type: ignore[no-any-return]


def unfinished_with_cruxes(db: Database) -> list[int]:
    """The ids of the windows that are on their way to the ranking."""
    return db.column(
        """SELECT id FROM windows WHERE status IN ('open', 'settling')
        AND EXISTS (SELECT 1 FROM cruxes WHERE window_id = windows.id)"""
    )


def best_crux(db: Database) -> int | None:
    """The highest score on the paper's board, from a final window if there is one."""
    return db.value(  # type: ignore[no-any-return]
        """SELECT c.id FROM cruxes c JOIN windows w ON w.id = c.window_id
        LEFT JOIN scores s ON s.crux_id = c.id
        ORDER BY c.board != 'closed', w.status = 'void', w.status != 'final',
            coalesce(s.kl, 0) DESC, c.status != 'resolved', c.status != 'open', c.id
        LIMIT 1"""
    )


def bar_sources(
    db: Database, market_id: str, first_hour: Instant, last_hour: Instant
) -> dict[Instant, BarSource]:
    sql = "SELECT hour, source FROM bars WHERE market_id = ? AND hour BETWEEN ? AND ?"
    return {row[0]: row[1] for row in db.rows(sql, market_id, first_hour, last_hour)}
