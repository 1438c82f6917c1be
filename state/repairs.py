"""What had to be done to read a model's reply, which is itself stored as it came."""

from cruxd.state.database import Database


def note(db: Database, call_id: int | None, repair: str | None) -> None:
    if call_id is not None and repair:
        db.insert("repairs", replace=True, call_id=call_id, repair=repair)


def of_crux(db: Database, crux_id: int) -> str | None:
    sql = "SELECT repair FROM cruxes JOIN repairs USING (call_id) WHERE id = ?"
    return db.value(sql, crux_id)  # type: ignore[no-any-return]
