"""A connection to the SQLite file. The other modules here are functions over one."""

import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import msgspec

Row: TypeAlias = sqlite3.Row
# What SQLite raises when the disk is full or failing. Waiting may cure it.
StorageError = sqlite3.OperationalError
DamagedDatabase = sqlite3.DatabaseError
T = TypeVar("T")

_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_in_transaction: dict["Database", int] = {}  # each with its thread


class QueryError(sqlite3.DatabaseError):
    """A query does not fit the file. SQLite raises that like a full disk, but no wait cures it."""


class Database:
    """Used from one thread. Never await inside a transaction: every task shares the connection."""

    def __init__(self, connection: sqlite3.Connection, path: Path, *, writes: bool = False) -> None:
        connection.row_factory = sqlite3.Row
        self.connection = connection
        self.path = path
        self.damage: dict[str, str] = {}  # what this connection has found unreadable, and why
        self.inodes: dict[Path, int | None] = {}  # of a writer's files, as it opened them
        # A transaction that has read cannot wait for the write lock, which a replicator such as
        # Litestream takes for a moment. So the writer asks for it first, when it still can wait.
        self._begin = "BEGIN IMMEDIATE" if writes else "BEGIN"
        self._changes_before = 0
        self._after_commit: list[Callable[[], object]] = []

    def rows(self, sql: str, *params: object) -> list[Row]:
        return self._run(lambda: self.connection.execute(sql, params).fetchall())

    def readable(self, noun: str, rows: Iterable[Row], read: Callable[[Row], T]) -> list[T]:
        """Read each row, and note any that cannot be read as damage, so that it stops no other."""
        found = []
        for row in rows:
            try:
                found.append(read(row))
            except (ValueError, TypeError, msgspec.DecodeError) as error:
                self.damage[f"{noun} {row[0]}"] = str(error)
        return found

    def records(self, sql: str, *params: object) -> list[dict[str, Any]]:
        return [dict(row) for row in self.rows(sql, *params)]

    def row(self, sql: str, *params: object) -> Row | None:
        return next(iter(self.rows(sql, *params)), None)

    def column(self, sql: str, *params: object) -> list[Any]:
        return [row[0] for row in self.rows(sql, *params)]

    def value(self, sql: str, *params: object) -> Any:
        return next(iter(self.column(sql, *params)), None)

    def execute(self, sql: str, *params: object) -> int:
        """Return the number of rows changed."""
        return self._run(lambda: self.connection.execute(sql, params)).rowcount

    def many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self.transaction():
            self._run(lambda: self.connection.executemany(sql, rows))

    def insert(self, table: str, /, *, replace: bool = False, **columns: object) -> int:
        verb = "INSERT OR REPLACE" if replace else "INSERT"
        sql = f"{verb} INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        return self._run(lambda: self.connection.execute(sql, (*columns.values(),))).lastrowid or 0

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing, and one snapshot for a reader. An inner one joins the outer."""
        if self.connection.in_transaction:
            yield
            return
        self.execute(self._begin)
        self._changes_before, self._after_commit = self.connection.total_changes, []
        _in_transaction[self] = threading.get_ident()
        try:
            yield
            self.execute("COMMIT")
        except BaseException:
            self.connection.rollback()
            raise
        finally:
            _in_transaction.pop(self, None)
        for action in self._after_commit:
            action()

    def _run(self, statement: Callable[[], T]) -> T:
        try:
            return statement()
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in _DAMAGE:
                self.damage["the file"] = str(error)
            if code == sqlite3.SQLITE_ERROR:
                raise QueryError(str(error)) from error
            raise


def hold_until_commit(action: Callable[[], object]) -> bool:
    """Keep `action` for after the commit, and return True, if there are uncommitted writes."""
    for db, thread in list(_in_transaction.items()):
        if thread == threading.get_ident() and db.connection.total_changes > db._changes_before:
            db._after_commit.append(action)
            return True
    return False


def to_json(value: object) -> str:
    """For a JSON column, or for a list passed to `IN (SELECT value FROM json_each(?))`."""
    return msgspec.json.encode(value).decode()
