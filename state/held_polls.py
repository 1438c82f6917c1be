"""Polls that were made while the clock was in doubt, in the order in which they were made."""

import zlib

from cruxd.state.database import Database


def add(db: Database, result: bytes) -> int:
    return db.insert("held_polls", result=zlib.compress(result))


def oldest(db: Database) -> tuple[int, bytes] | None:
    row = db.row("SELECT id, result FROM held_polls ORDER BY id LIMIT 1")
    return (row[0], zlib.decompress(row[1])) if row else None


def delete(db: Database, poll_id: int) -> None:
    db.execute("DELETE FROM held_polls WHERE id = ?", poll_id)
