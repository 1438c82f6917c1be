"""A connection to the SQLite file. The other modules here are functions over one."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import msgspec

Row: TypeAlias = sqlite3.Row
# What SQLite raises when the disk is full or failing. Waiting may cure it.
StorageError = sqlite3.OperationalError
DamagedDatabase = sqlite3.DatabaseError


class Database:
    """Used from one thread. Never await inside a transaction: every task shares the connection."""

    def __init__(self, connection: sqlite3.Connection, path: Path) -> None:
        connection.row_factory = sqlite3.Row
        self.connection = connection
        self.path = path

    def rows(self, sql: str, *params: object) -> list[Row]:
        return self.connection.execute(sql, params).fetchall()

    def records(self, sql: str, *params: object) -> list[dict[str, Any]]:
        return [dict(row) for row in self.rows(sql, *params)]

    def row(self, sql: str, *params: object) -> Row | None:
        return next(iter(self.rows(sql, *params)), None)

    def column(self, sql: str, *params: object) -> list[Any]:
        return [row[0] for row in self.connection.execute(sql, params)]

    def value(self, sql: str, *params: object) -> Any:
        return next(iter(self.column(sql, *params)), None)

    def execute(self, sql: str, *params: object) -> int:
        """Return the number of rows changed."""
        return self.connection.execute(sql, params).rowcount

    def many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self.transaction():
            self.connection.executemany(sql, rows)

    def insert(self, table: str, /, *, replace: bool = False, **columns: object) -> int:
        verb = "INSERT OR REPLACE" if replace else "INSERT"
        sql = f"{verb} INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        return self.connection.execute(sql, tuple(columns.values())).lastrowid or 0

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing, and one snapshot for a reader. An inner one joins the outer."""
        if self.connection.in_transaction:
            yield
            return
        self.connection.execute("BEGIN")
        try:
            yield
            self.connection.execute("COMMIT")
        except BaseException:
            self.connection.rollback()
            raise


def to_json(value: object) -> str:
    """For a JSON column, or for a list passed to `IN (SELECT value FROM json_each(?))`."""
    return msgspec.json.encode(value).decode()
