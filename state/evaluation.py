"""What an evaluation reads back from its throw-away database."""

from cruxd.state.database import Database


def calls_by_purpose(db: Database, window_id: int) -> dict[str, int]:
    """Every request, the failed ones too."""
    sql = "SELECT purpose, count(*) FROM calls WHERE window_id = ? GROUP BY purpose"
    return {row[0]: row[1] for row in db.rows(sql, window_id)}


def dollars(db: Database, window_id: int) -> float | None:
    """None if any call's price is unknown."""
    sql = """SELECT iif(count(dollars) = count(*), total(dollars), NULL) FROM calls
        WHERE window_id = ?"""
    spent: float | None = db.value(sql, window_id)
    return spent
