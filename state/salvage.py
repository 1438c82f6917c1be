"""Copies whatever can still be read from a damaged file into a sound one."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from cruxd.state import invariants
from cruxd.state.database import DamagedDatabase, Database, Row

# These follow from the other tables, so their loss costs nothing.
DERIVED = ("baselines", "scores", "standings", "frozen_bars")

_TRIES_A_STEP = 64


def copy_rows(damaged: Database, sound: Database, *, overwrite: bool = True) -> list[str]:
    """Copy every table, and return the names of those that could not be read whole.

    The two files must be of one format. With `overwrite`, the damaged file's version of a row wins.
    """
    broken = []
    with sound.transaction():
        for table, without_rowid in _tables(sound):
            reader = _TableReader(damaged, sound, table, without_rowid)
            if overwrite and reader.can_read_all():
                sound.execute(f"DELETE FROM {table}")  # or rows that were deleted would come back
            verb = "REPLACE" if overwrite else "INSERT OR IGNORE"
            sql = f"{verb} INTO {table} ({reader.names}) VALUES ({reader.places})"
            for row in reader.rows():
                try:
                    sound.execute(sql, *row)
                except sqlite3.IntegrityError:
                    reader.is_whole = False
            if not reader.is_whole:
                broken.append(table)
    return broken


@contextmanager
def without_triggers(db: Database) -> Iterator[None]:
    """Rows that are put back must not be announced again. The search indexes are rebuilt after."""
    triggers = db.rows("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'")
    for name, _ in triggers:
        db.execute(f"DROP TRIGGER {name}")
    yield
    for _, sql in triggers:
        db.execute(sql)
    for index in invariants.SEARCH_INDEXES:
        if db.value("SELECT 1 FROM sqlite_master WHERE name = ?", index):
            db.execute(f"INSERT INTO {index} ({index}) VALUES ('rebuild')")


def _tables(db: Database) -> list[Row]:
    return db.rows(
        """SELECT name, wr FROM pragma_table_list WHERE schema = 'main' AND type = 'table'
        AND name NOT GLOB 'sqlite_s[ct]*' AND name NOT GLOB '_*' ORDER BY name GLOB 'sqlite_*'"""
    )


class _TableReader:
    def __init__(self, damaged: Database, sound: Database, table: str, without_rowid: bool) -> None:
        info = sound.rows("SELECT name, pk FROM pragma_table_info(?)", table)
        columns = [f'"{name}"' for name, _ in info] + ([] if without_rowid else ["rowid"])
        keys = [f'"{name}"' for name, pk in sorted(info, key=lambda column: column[1]) if pk]
        self._keys = keys if without_rowid else None
        self._db = damaged
        self.names, self.places = ", ".join(columns), ", ".join("?" * len(columns))
        self._select = f"SELECT {self.names} FROM {table} NOT INDEXED"
        self.is_whole = True

    def can_read_all(self) -> bool:
        for _ in self._scan(""):
            pass
        return self.is_whole

    def rows(self) -> Iterator[Row]:
        """Every row that can be reached. A row may come twice."""
        if self._keys:  # there is no key to skip ahead by, so come from both ends
            yield from self._scan("")
            if not self.is_whole:
                yield from self._scan(f"ORDER BY {' DESC, '.join(self._keys)} DESC")
            return
        rowid, failures = -(2**63), 0
        while rowid < 2**63:
            try:
                for row in self._db.connection.execute(f"{self._select} WHERE rowid >= ?", [rowid]):
                    rowid, failures = row[-1] + 1, 0
                    yield row
                return
            except DamagedDatabase:
                self.is_whole = False
            # The last sound row before a bad page is lost with the step past it, so ask for it.
            with suppress(DamagedDatabase):
                yield from self._db.rows(f"{self._select} WHERE rowid = ?", rowid)
            rowid = max(rowid + 2 ** (failures // _TRIES_A_STEP), 1 if rowid == -(2**63) else rowid)
            failures += 1

    def _scan(self, order: str) -> Iterator[Row]:
        try:
            yield from self._db.connection.execute(f"{self._select} {order}")
        except DamagedDatabase:
            self.is_whole = False
