"""Runs the real command line, in this process or in one of its own."""

import io
import json
import logging
import socket
import sqlite3
import sys
from contextlib import closing, contextmanager, redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

import structlog

from cruxd.cli.main import main

PROGRAM = [sys.executable, "-m", "cruxd.daemon"]


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def mistake(self):
        """The one line that a user's mistake gets."""
        assert (self.status, self.out) == (2, ""), self
        (line,) = self.err.splitlines()
        return line


def cruxd(*arguments):
    out, err, status = io.StringIO(), io.StringIO(), 0
    with (
        patch.object(sys, "argv", ["cruxd", *map(str, arguments)]),
        patch.object(logging.root, "handlers", []),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            status = stop.code or 0
        finally:
            structlog.reset_defaults()
            logging.captureWarnings(False)
    return Ran(status, out.getvalue(), err.getvalue())


def query(db, sql):
    with closing(sqlite3.connect(f"file:{db}?mode=ro", uri=True)) as connection:
        connection.row_factory = sqlite3.Row
        return [dict(row) for row in connection.execute(sql)]


def write_config(path, tables):
    def keys(table):
        return [f"{key} = {json.dumps(value)}" for key, value in table.items()]

    lines = keys({key: value for key, value in tables.items() if isinstance(value, str)})
    for name, table in tables.items():
        if isinstance(table, dict):
            lines += [f"[{name}]", *keys(table)]
        elif isinstance(table, list):
            lines += [line for each in table for line in (f"[[{name}]]", *keys(each))]
    path.write_text("\n".join(lines))
    return path


@contextmanager
def closed_port():
    """Yields an address that refuses connections, and that nothing else can take meanwhile."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved.getsockname()[1]}"
