import shutil
import sqlite3
from contextlib import closing

import pytest

from cruxd.results.integrity import problems
from cruxd.state import files, migrations
from cruxd.state.files import open_for_reading, open_for_writing
from cruxd.state.migrations import FORMAT_VERSION
from tests.support import formats
from tests.support.shell import cruxd, query

SCHEMA = "SELECT type, name, sql FROM sqlite_master ORDER BY name"
each_format = pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))


def views(path):
    names = query(path, "SELECT name FROM sqlite_master WHERE type = 'view'")
    return {row["name"]: query(path, f"SELECT * FROM {row['name']}") for row in names}


def assert_kept(before, after):
    """A view may gain columns, but every old one keeps its values."""
    for name, rows in before.items():
        kept = [{column: row[column] for column in rows[0]} for row in after[name]] if rows else []
        assert sorted(kept, key=repr) == sorted(rows, key=repr), name


@pytest.fixture
def next_format(tmp_path, monkeypatch):
    """Makes today's code a later release, with one more script."""

    def release(sql):
        folder = shutil.copytree(migrations._FOLDER, tmp_path / "sql")
        (folder / f"{FORMAT_VERSION + 1:03}_next.sql").write_text(sql)
        monkeypatch.setattr(migrations, "_FOLDER", folder)
        for module in (migrations, files):
            monkeypatch.setattr(module, "FORMAT_VERSION", FORMAT_VERSION + 1)

    return release


@each_format
def test_a_released_file_opens_whole(version, tmp_path):
    path = formats.load(version, tmp_path / "old.db")
    before = views(path)
    assert before["scoreboard"] and before["verdict_history"]
    with open_for_writing(path) as db:
        assert problems(db) == []
    assert_kept(before, views(path))
    assert cruxd("verify", "--db", path).status == 0


@each_format
def test_no_released_schema_has_been_edited(version, tmp_path):
    old, new = formats.load(version, tmp_path / "old.db"), tmp_path / "new.db"
    with open_for_writing(old), open_for_writing(new, "demo"):
        pass
    assert query(old, SCHEMA) == query(new, SCHEMA), (
        "an upgraded file differs from a new one: put the change in state/sql/ under a new "
        "number, then run `python -m tests.support.formats`"
    )


def test_a_later_release_upgrades_the_file_only_to_write_it(tmp_path, next_format):
    path = formats.load(FORMAT_VERSION, tmp_path / "old.db")
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE VIEW mine AS SELECT count(*) AS n FROM windows")
    before, untouched = views(path), path.read_bytes()
    next_format("ALTER TABLE windows ADD COLUMN note TEXT;")
    with open_for_reading(path) as db:
        assert db.rows("SELECT note FROM windows")
    assert cruxd("backup", "--db", path, "--out", tmp_path / "copy.db").status == 0
    assert query(tmp_path / "copy.db", "PRAGMA user_version") == [{"user_version": FORMAT_VERSION}]
    assert path.read_bytes() == untouched
    with open_for_writing(path) as db:
        assert db.value("PRAGMA user_version") == FORMAT_VERSION + 1
    assert_kept(before, views(path))


def test_a_migration_that_fails_leaves_the_old_format(tmp_path, next_format):
    path = formats.load(FORMAT_VERSION, tmp_path / "old.db")
    before = views(path), query(path, SCHEMA), query(path, "PRAGMA user_version")
    next_format("DELETE FROM scores; CREATE TABLE more (x); SELECT * FROM nowhere;")
    with pytest.raises(sqlite3.OperationalError), open_for_writing(path):
        pass
    assert (views(path), query(path, SCHEMA), query(path, "PRAGMA user_version")) == before


@pytest.mark.parametrize(
    "command", ["check", "scoreboard", "prune --keep-days 1 --apply", "backup --out copy.db"]
)
def test_a_newer_file_is_refused_untouched(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = formats.load(FORMAT_VERSION, tmp_path / "newer.db")
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    before = path.read_bytes()
    assert "newer cruxd" in cruxd(*command.split(), "--db", path).mistake()
    with pytest.raises(files.UserError, match="upgrade cruxd"), open_for_writing(path, "demo"):
        pass
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])
