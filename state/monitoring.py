"""Figures for monitoring. None of them reads the whole of a table that grows by the hour."""

from cruxd.state.database import Database
from cruxd.state.records.times import HOUR, Instant


def blind_hours(db: Database, market_id: str, first_hour: Instant, last_hour: Instant) -> int:
    """From the first hour that was seen. An hour with no bar is blind too."""
    first_seen, seen = db.rows(
        """SELECT min(hour), count(*) FROM bars
        WHERE market_id = ? AND hour BETWEEN ? AND ? AND source != 'blind'""",
        market_id,
        first_hour,
        last_hour,
    )[0]
    return max(0, int((last_hour - (first_seen or first_hour)) // HOUR + 1 - seen))


def budget_cut_last_draw(db: Database) -> bool:
    sql = """SELECT json_extract(tally, '$.budget') FROM draws
        WHERE finished_at IS NOT NULL ORDER BY day DESC LIMIT 1"""
    return bool(db.value(sql))


def news_queues(db: Database) -> dict[str, int]:
    """Articles not yet matched to cruxes, and leads waiting for the screener and the resolver."""
    row = db.rows(
        """SELECT
            max(0, coalesce((SELECT max(id) FROM articles), 0)
                - (SELECT article_id FROM routing_cursor)) AS routing,
            (SELECT count(*) FROM leads WHERE status = 'waiting') AS screening,
            (SELECT count(*) FROM leads WHERE status = 'promising') AS resolving"""
    )[0]
    return dict(row)
