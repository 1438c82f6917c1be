"""How each window was chosen, as recorded at its opening."""

import msgspec

from cruxd.state import ledger
from cruxd.state.database import Database, to_json
from cruxd.state.records.benchmark import Board
from cruxd.state.records.choice import PLAIN, Choice
from cruxd.state.records.times import Instant


def record(db: Database, window_id: int, choice: Choice, now: Instant) -> None:
    if choice != PLAIN:
        with db.transaction():
            db.insert("window_choices", id=window_id, choice=to_json(choice))
            ledger.append(db, "choice", window_id, now)


def of_window(db: Database, window_id: int) -> Choice:
    return _read(db.value("SELECT choice FROM window_choices WHERE id = ?", window_id))


def counts(db: Database, board: Board | None, *, provisional: bool) -> dict[Choice, int]:
    """The final windows under each choice, or with `provisional` all that are not void."""
    rows = db.rows(
        """SELECT choice, count(*) FROM windows LEFT JOIN window_choices USING (id)
        WHERE status IN ('final', iif(?2, 'open', ''), iif(?2, 'settling', ''))
            AND (?1 IS NULL OR (alternatives != '[]') = (?1 = 'categorical'))
        GROUP BY choice""",
        board,
        provisional,
    )
    return {_read(choice): n for choice, n in rows}


def _read(stored: str | None) -> Choice:
    return msgspec.json.decode(stored, type=Choice) if stored else PLAIN
