"""Digests of facts without publishers' text, by which a release is checked against the chain.

An entry's public digest is its digest with the withheld columns read as null. Stamped chains hold
these, so what is withheld from a released kind never changes.
"""

import json

from cruxd.state import exports, ledger
from cruxd.state.database import Database, to_json
from cruxd.state.records.times import Instant

_KIND = "public_digests"


def is_withheld(table: str, column: str) -> bool:
    """A template is the operator's text, before any brief is put into it."""
    return column in exports.WORDS and table != "templates"


def of_entries(db: Database, after: int = 0) -> dict[ledger.Entry, str]:
    """The public digest of each entry past this position whose kind covers withheld text."""
    kinds = [
        name
        for name, kind in ledger.KINDS.items()
        if any(is_withheld(*read) for read in exports.columns_read(db, kind.queries))
    ]
    rows = db.rows("SELECT * FROM ledger WHERE position > ? ORDER BY position", after)
    entries = [ledger.Entry(**row) for row in rows if row["kind"] in kinds]
    with exports.reading_as_null(db, is_withheld):
        return {entry: ledger.digest_of(db, entry.kind, entry.subject) for entry in entries}


def compute(db: Database, after: int = 0) -> dict[str, str]:
    """The same by each entry's own digest, which outlives a ledger's being chained again."""
    return {entry.digest: public for entry, public in of_entries(db, after).items()}


def append(db: Database, now: Instant) -> None:
    """Chain the public digests of the entries made since this was last done."""
    with db.transaction():
        last = db.value("SELECT max(position) FROM ledger WHERE kind = ?", _KIND) or 0
        if digests := compute(db, last):
            ledger.append(db, _KIND, db.insert("public_digests", digests=to_json(digests)), now)


def chained(db: Database, through: int = 2**62) -> dict[str, str]:
    """Those that the chain holds up to a position. The earliest counts, so none can be replaced."""
    rows = db.column(
        """SELECT digests FROM ledger JOIN public_digests ON id = subject
        WHERE kind = ? AND position <= ? ORDER BY position DESC""",
        _KIND,
        through,
    )
    return {own: public for row in rows for own, public in dict(json.loads(row)).items()}
