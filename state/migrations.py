"""Brings a file up to this release's format.

Each `sql/NNN_*.sql` runs once, in order of name; NNN is the format version that it belongs to. A
released format is never edited. Views are made afresh after migrating, so a changed view needs a
new number too.
"""

import sqlite3
from collections.abc import Callable
from importlib.resources import files
from importlib.resources.abc import Traversable

APPLICATION_ID = int.from_bytes(b"crux")


def _scripts(folder: Traversable) -> list[Traversable]:
    return sorted((f for f in folder.iterdir() if f.name.endswith(".sql")), key=lambda f: f.name)


_FOLDER = files("cruxd.state") / "sql"
FORMAT_VERSION = int(_scripts(_FOLDER)[-1].name[:3])


def migrate(connection: sqlite3.Connection) -> None:
    """All or nothing: a failure leaves the file in the format that it had."""
    import sqlite_utils  # slow to import, and most runs have nothing to migrate

    def step(script: Traversable) -> Callable[[sqlite_utils.Database], None]:
        def run(db: sqlite_utils.Database) -> None:
            db.executescript(script.read_text(encoding="utf-8"))

        return run

    migrations = sqlite_utils.Migrations("cruxd")
    for script in _scripts(_FOLDER):
        migrations(name=script.name)(step(script))

    database = sqlite_utils.Database(connection, execute_plugins=False)
    views = "".join(script.read_text(encoding="utf-8") for script in _scripts(_FOLDER / "views"))
    with database.atomic():
        # Only our own views are dropped: a researcher may have added some to a copy.
        for name in database.view_names():
            if f"CREATE VIEW {name} AS" in views:
                database.execute(f"DROP VIEW {name}")
        migrations.apply(database)
        database.executescript(views)
        database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
