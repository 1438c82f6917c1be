"""Deleting old articles. Their fingerprints stay, so that a feed cannot bring them back as new."""

from cruxd.state import meta
from cruxd.state.database import Database, to_json
from cruxd.state.records.times import Instant


def earliest_undecided_start(db: Database) -> Instant | None:
    """Counts a window that is void for want of a resolver, since resolving again can lift that."""
    return db.value(  # type: ignore[no-any-return]
        """SELECT min(start) FROM windows
        WHERE status IN ('open', 'settling') OR void_reason = 'resolver_outage'"""
    )


def unused(db: Database, before: Instant, after_id: int = 0, limit: int = -1) -> list[int]:
    """Articles first seen before then, to which no brief, citation or other record refers."""
    holders = db.rows(
        """SELECT t.name, k."from" FROM sqlite_master t, pragma_foreign_key_list(t.name) k
        WHERE t.type = 'table' AND k."table" = 'articles' AND k.on_delete != 'CASCADE'"""
    )
    unheld = " AND ".join(
        f'NOT EXISTS (SELECT 1 FROM "{table}" WHERE "{column}" = a.id)' for table, column in holders
    )
    sql = (
        f"SELECT id FROM articles a WHERE id > ? AND +seen_at < ? AND {unheld} ORDER BY id LIMIT ?"
    )
    return db.column(sql, after_id, before, limit)


def delete(db: Database, ids: list[int]) -> None:
    """Notes how far the archive is no longer whole, so that its silence is never taken for a No."""
    listed = "articles WHERE id IN (SELECT value FROM json_each(?))"
    with db.transaction():
        if newest := db.value(f"SELECT max(seen_at) FROM {listed}", to_json(ids)):
            meta.put(db, "pruned_before", max(newest + 1, meta.get(db, "pruned_before") or 0))
            db.execute(f"DELETE FROM {listed}", to_json(ids))
