"""Brings a file up to this release's format.

Each `sql/NNN_*.sql` runs once, in order of name; NNN is the format version that it belongs to. A
released format is never edited. Views are made afresh after migrating, so a changed view needs a
new number too. Foreign keys are not enforced meanwhile, so a script may rebuild a table.
"""

import re
import sqlite3
from collections.abc import Callable
from importlib.resources import files
from importlib.resources.abc import Traversable

from cruxd.state.records.imports import hidden

APPLICATION_ID = int.from_bytes(b"crux")


def _scripts(folder: Traversable) -> list[Traversable]:
    return sorted((f for f in folder.iterdir() if f.name.endswith(".sql")), key=lambda f: f.name)


_FOLDER = files("cruxd.state") / "sql"
FORMAT_VERSION = int(_scripts(_FOLDER)[-1].name[:3])


def view_definitions() -> str:
    """The script that makes this format's views."""
    return "".join(script.read_text(encoding="utf-8") for script in _scripts(_FOLDER / "views"))


def view_names() -> list[str]:
    return re.findall(r"CREATE VIEW (\w+) AS", view_definitions())


def tables_in_place_of_views(connection: sqlite3.Connection) -> list[str]:
    """Tables that have the name of one of our views. No cruxd makes one."""
    tables = connection.execute("SELECT lower(name) FROM sqlite_master WHERE type = 'table'")
    return sorted({row[0] for row in tables}.intersection(view_names()))


def _execute(connection: sqlite3.Connection, script: str) -> None:
    """Python's `executescript` would commit, and that of sqlite-utils is slow on long views."""
    statement = ""
    for part in re.split("(?<=;)", script):
        statement += part
        if sqlite3.complete_statement(statement):
            connection.execute(statement)
            statement = ""
    connection.execute(statement)


def migrate(connection: sqlite3.Connection, version: int | None = None) -> None:
    """All or nothing. An earlier `version` gets no views, and is only for salvage."""
    with hidden("pandas"):  # which sqlite-utils would load if it is installed, for nothing
        import sqlite_utils  # slow to import, and most runs have nothing to migrate

    version = version or FORMAT_VERSION

    def step(script: Traversable) -> Callable[[sqlite_utils.Database], None]:
        def run(db: sqlite_utils.Database) -> None:
            _execute(db.conn, script.read_text(encoding="utf-8"))

        return run

    migrations = sqlite_utils.Migrations("cruxd")
    for script in _scripts(_FOLDER):
        if int(script.name[:3]) <= version:
            migrations(name=script.name)(step(script))

    database = sqlite_utils.Database(connection, recursive_triggers=False, execute_plugins=False)
    with database.atomic():
        # SQLite will not rebuild a table under a view, so those that a researcher added to a copy
        # are dropped too, and made again afterwards.
        views = database.execute("SELECT name, sql FROM sqlite_master WHERE type = 'view'")
        ours, theirs = view_names(), []
        for name, sql in views.fetchall():
            database.execute(f"DROP VIEW {sqlite_utils.db.quote_identifier(name)}")
            if name.lower() not in ours:
                theirs.append(sql)
        migrations.apply(database)
        _execute(connection, view_definitions() if version == FORMAT_VERSION else "")
        for sql in theirs:
            database.execute(sql)
        database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        database.execute(f"PRAGMA user_version = {version}")
