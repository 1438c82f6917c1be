"""Makes salvaged rows agree again: what has lost its footing goes, and the daemon redoes it."""

from cruxd.state import call_bodies, chain, ledger, stamps
from cruxd.state.database import Database
from cruxd.state.records.times import Instant


def reconcile(db: Database, sound_through: int, last_article: int, now: Instant) -> int | None:
    """Return the first position of the ledger that had to be chained again, if any did.

    The backup held the ledger up to `sound_through`, and the articles up to `last_article`.
    """
    with db.transaction():
        for entry in _entries(db, sound_through):
            if entry.kind in ("verdict", "window_change") and not _is_intact(db, entry):
                table = ledger.KINDS[entry.kind].table
                db.execute(f"DELETE FROM {table} WHERE id = ?", entry.subject)
        # These would make a lost article look like a pruned one, which a feed cannot bring back.
        db.execute(
            """DELETE FROM fingerprints
            WHERE article_id > ? AND article_id NOT IN (SELECT id FROM articles)""",
            last_article,
        )
        db.execute(f"DELETE FROM call_bodies WHERE call_id IN ({call_bodies.INCOMPLETE})")
        db.execute(
            """UPDATE cruxes SET call_id = NULL
            WHERE call_id NOT IN (SELECT id FROM calls JOIN call_bodies ON call_id = calls.id)"""
        )
        unsealed = "SELECT id FROM cruxes WHERE sealed_at IS NULL"
        db.execute(f"DELETE FROM verdicts WHERE crux_id IN ({unsealed})")
        _drop_orphans(db)
        _reopen(db, sound_through)
        rechained_from = _rechain(db, sound_through, now)
        for table, column, right in chain.POINTERS:
            db.execute(f"UPDATE {table} SET {column} = {right} WHERE {column} IS NOT {right}")
    return rechained_from


def changes_the_past(db: Database, sound_through: int) -> bool:
    """Whether salvage has altered a fact that the backup's ledger vouches for."""
    earlier = [each for each in _entries(db, 0) if each.position <= sound_through]
    return len(earlier) < sound_through or not all(_is_intact(db, each) for each in earlier)


def _entries(db: Database, after: int) -> list[ledger.Entry]:
    rows = db.rows("SELECT * FROM ledger WHERE position > ? ORDER BY position", after)
    return [ledger.Entry(**row) for row in rows]


def _is_intact(db: Database, entry: ledger.Entry) -> bool:
    known = entry.kind in ledger.KINDS
    return known and ledger.digest_of(db, entry.kind, entry.subject) == entry.digest


def _drop_orphans(db: Database) -> None:
    """Delete rows that refer to a lost one, until none does. A crux outlives its verdict."""
    keys = db.rows(
        """SELECT t.name, k."from", k."table",
            coalesce(k."to", (SELECT name FROM pragma_table_info(k."table") WHERE pk = 1))
        FROM sqlite_master t, pragma_foreign_key_list(t.name) k WHERE t.type = 'table'"""
    )
    changed = True
    while changed:
        changed = False
        for table, column, parent, key in keys:
            orphaned = f"{column} IS NOT NULL AND {column} NOT IN (SELECT {key} FROM {parent})"
            if (table, column) == ("cruxes", "verdict_id"):
                sql = f"UPDATE cruxes SET verdict_id = NULL, closed_at = NULL WHERE {orphaned}"
            elif (table, column) == ("forecasts", "call_id"):
                sql = f"UPDATE forecasts SET call_id = NULL WHERE {orphaned}"
            else:
                sql = f"DELETE FROM {table} WHERE {orphaned}"
            changed |= db.execute(sql) > 0


def _reopen(db: Database, sound_through: int) -> None:
    """A window that became final after the backup waits again if a crux of it must close again."""
    waiting = "(SELECT window_id FROM cruxes WHERE closed_at IS NULL)"
    db.execute(
        f"""DELETE FROM window_changes WHERE status = 'final' AND window_id IN {waiting} AND id
        NOT IN (SELECT subject FROM ledger WHERE kind = 'window_change' AND position <= ?)""",
        sound_through,
    )
    db.execute(f"UPDATE windows SET verified_at = NULL WHERE id IN {waiting}")
    db.execute("DELETE FROM frozen_bars")
    db.execute(
        """INSERT INTO frozen_bars SELECT market_id, max(last_hour)
        FROM window_changes JOIN window_markets USING (window_id)
        WHERE status = 'final' GROUP BY market_id"""
    )


def _rechain(db: Database, sound_through: int, now: Instant) -> int | None:
    """Keep the chain as far as it holds, and chain the surviving facts again from there.

    A fact that is no longer as its entry recorded it is dated `now`, so that it claims no more.
    """
    entries = _entries(db, sound_through)
    kept = sound_through
    while kept - sound_through < len(entries):
        entry = entries[kept - sound_through]
        if entry.position != kept + 1 or not _is_intact(db, entry):
            break
        kept += 1
    later = entries[kept - sound_through :]
    db.execute("DELETE FROM ledger WHERE position > ?", kept)
    db.execute("DELETE FROM ledger_stamps WHERE position > ?", kept)
    stamps.mark_logged(db, min(kept, stamps.last_logged(db)))
    times = {(e.kind, e.subject): e.at if _is_intact(db, e) else now for e in later}
    order = {fact: place for place, fact in enumerate(times)}
    unchained = sorted(chain.unchained(db), key=lambda fact: order.get(fact, len(order)))
    for kind, subject in unchained:
        ledger.append(db, kind, subject, times.get((kind, subject), now))
    return kept + 1 if later or unchained else None
