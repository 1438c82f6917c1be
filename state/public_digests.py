"""Digests of facts without publishers' text, by which a release is checked against the chain.

An entry's public digest is its digest with the withheld columns read as null. Stamped chains hold
these, so what is withheld from a released kind never changes.
"""

import json
from collections.abc import Iterable

from cruxd.state import exports, ledger
from cruxd.state.database import Database, to_json
from cruxd.state.records.times import Instant

_KIND = "public_digests"


def is_withheld(table: str, column: str) -> bool:
    """A template is the operator's text, before any brief is put into it."""
    return column in exports.WORDS and table != "templates"


def kinds_with_text(db: Database) -> list[str]:
    return [
        name
        for name, kind in ledger.KINDS.items()
        if any(is_withheld(*read) for read in exports.columns_read(db, kind.queries))
    ]


def compute(db: Database, after: int = 0) -> dict[str, str]:
    """The public digest of each entry past this position that covers text, by its own digest."""
    entries = db.rows(
        """SELECT digest, kind, subject FROM ledger
        WHERE position > ? AND +kind IN (SELECT value FROM json_each(?)) ORDER BY position""",
        after,
        to_json(kinds_with_text(db)),
    )
    with exports.reading_as_null(db, is_withheld):
        return {digest: ledger.digest_of(db, kind, subject) for digest, kind, subject in entries}


def append(db: Database, now: Instant) -> None:
    """Chain the public digests of the entries made since this was last done."""
    with db.transaction():
        last = db.value("SELECT max(position) FROM ledger WHERE kind = ?", _KIND) or 0
        if digests := compute(db, last):
            ledger.append(db, _KIND, db.insert("public_digests", digests=to_json(digests)), now)


def chained(db: Database, through: int = 2**62) -> dict[str, str]:
    """Those that the chain holds up to a position. The earliest counts, so none can be replaced."""
    rows: Iterable[str] = db.column(
        """SELECT digests FROM ledger JOIN public_digests ON id = subject
        WHERE kind = ? AND position <= ? ORDER BY position DESC""",
        _KIND,
        through,
    )
    return {own: public for row in rows for own, public in dict(json.loads(row)).items()}
