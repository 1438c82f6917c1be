"""Which requests have reached an outside entrant."""

from cruxd.state.database import Database


def sent(db: Database, crux_id: int) -> None:
    db.insert("deliveries", replace=True, crux_id=crux_id, awaited=True)


def failed(db: Database, crux_id: int) -> None:
    db.execute("UPDATE deliveries SET awaited = 0 WHERE crux_id = ?", crux_id)


def awaited(db: Database, crux_id: int) -> bool | None:
    """Whether the last request has yet to end; None if none ever went out."""
    found = db.value("SELECT awaited FROM deliveries WHERE crux_id = ?", crux_id)
    return None if found is None else bool(found)
