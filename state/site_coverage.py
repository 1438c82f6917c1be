"""What the site says of the news that we missed, and of the data that a restore may have lost."""

from cruxd.state.database import Database
from cruxd.state.records.times import Instant
from cruxd.state.site_queries import Rows


def holes(db: Database, since: Instant) -> Rows:
    """Those that are open, then those that ended after a time, the latest first."""
    return db.records(
        """SELECT s.name AS source, h.since, h.until AS "end", h.cause
        FROM holes h LEFT JOIN news_sources s ON s.id = h.source_id
        WHERE h.until IS NULL OR h.until > ? ORDER BY h.until DESC NULLS FIRST, h.id DESC""",
        since,
    )


def windows_with_gaps(db: Database) -> Rows:
    """The unfinished ones, with how many of their cruxes have a gap, and one never searched."""
    return db.records(
        """SELECT w.id, w.question, count(DISTINCT g.crux_id) AS cruxes,
            count(DISTINCT iif(g.searches, NULL, g.crux_id)) AS unsearched
        FROM news_gaps g JOIN windows w ON w.id = g.window_id
        WHERE w.status IN ('open', 'settling') GROUP BY w.id ORDER BY unsearched DESC, w.id"""
    )


def restorations(db: Database) -> Rows:
    """The latest first. `salvaged` is how much of the damaged file could be read."""
    return db.records(
        """SELECT at, backup_at, CASE WHEN damaged_tables IS NULL THEN 'nothing'
            WHEN damaged_tables = '[]' THEN 'everything' ELSE 'a part' END AS salvaged
        FROM restores ORDER BY id DESC"""
    )
