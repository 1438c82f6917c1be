import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from cruxd.results.integrity import problems
from cruxd.state import files, migrations, released_views
from cruxd.state.files import open_for_reading, open_for_writing
from cruxd.state.migrations import FORMAT_VERSION
from tests.support import formats
from tests.support.shell import cruxd, query

SCHEMA = "SELECT type, name, sql FROM sqlite_master ORDER BY name"
RELEASED = [v for v in range(1, FORMAT_VERSION + 1) if formats.dump_of(v).exists()]
each_format = pytest.mark.parametrize("version", RELEASED)
REBUILD = """CREATE TABLE rebuilt (key TEXT PRIMARY KEY, value ANY, note TEXT) STRICT;
INSERT INTO rebuilt (key, value) SELECT key, value FROM meta;
DROP TABLE meta;
PRAGMA legacy_alter_table = ON; -- triggers read this table
ALTER TABLE rebuilt RENAME TO meta;
PRAGMA legacy_alter_table = OFF;
ALTER TABLE windows ADD COLUMN first_note TEXT;
ALTER TABLE windows RENAME COLUMN first_note TO later_note;"""


def views(path):
    names = query(path, "SELECT name FROM sqlite_master WHERE type = 'view'")
    return {row["name"]: query(path, f"SELECT * FROM [{row['name']}]") for row in names}


def assert_kept(before, after):
    """A view may gain columns, but every old one keeps its values."""
    for name, rows in before.items():
        kept = [{column: row[column] for column in rows[0]} for row in after[name]] if rows else []
        assert sorted(kept, key=repr) == sorted(rows, key=repr), name


def change(path, sql):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(sql)


def in_todays_format(path):
    with open_for_writing(formats.load(RELEASED[-1], path)):
        return path


@pytest.fixture
def next_format(tmp_path, monkeypatch):
    """Makes today's code a later release, with one more script and a changed view."""

    def release(sql):
        folder = shutil.copytree(migrations._FOLDER, tmp_path / "sql")
        (folder / f"{FORMAT_VERSION + 1:03}_next.sql").write_text(sql)
        for script in (folder / "views").iterdir():
            script.write_text(script.read_text().replace("VIEW news AS", "VIEW news AS /* new */"))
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
        "an upgraded file differs from a new one: put the change in state/sql/ under a new number"
    )


def test_every_earlier_format_has_its_dump_and_its_views_digests():
    earlier = list(range(1, FORMAT_VERSION))
    assert RELEASED[: len(earlier)] == list(released_views.DIGESTS) == earlier


@each_format
def test_every_reader_reads_a_published_file_and_leaves_it_alone(version, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    published = tmp_path / "published"
    published.mkdir()
    path = formats.load(version, published / "old.db")
    before, untouched = views(path), path.read_bytes()
    (head,) = before["provenance"]
    path.chmod(0o444)
    published.chmod(0o555)
    for command in (
        "check",
        "costs",
        "explain",
        "forecasts",
        "status",
        "verify",
        "prune --keep-days 1",
        "publish --out site",
        "export --format tape --out tape",
        "export --format jsonl --out views",
        "backup --out copy.db",
        f"scoreboard --as-of {head['ledger_head']}",
    ):
        ran = cruxd(*command.split(), "--db", path)
        assert ran.status == 0, (command, ran)
    published.chmod(0o755)
    for name in ("crux_scores", "window_scores", "verdict_history", "ledger_entries"):
        lines = (tmp_path / "views" / f"{name}.jsonl").read_text().splitlines()
        assert_kept({name: before[name]}, {name: [json.loads(line) for line in lines]})
    assert query(tmp_path / "copy.db", "PRAGMA user_version") == [{"user_version": version}]
    assert (path.read_bytes(), list(published.iterdir())) == (untouched, [path])


@pytest.mark.parametrize(
    ("stand_in", "fault"),
    [
        ("VIEW scoreboard", "is not as"),
        ("VIEW Scoreboard", "is not as"),
        ("TABLE scoreboard", "has been replaced by a table"),
    ],
)
def test_verify_checks_an_older_files_own_views(stand_in, fault, tmp_path, next_format):
    path = formats.load(1, tmp_path / "old.db")
    next_format(REBUILD)
    assert cruxd("verify", "--db", path).status == 0
    change(path, f"DROP VIEW scoreboard; CREATE {stand_in} AS SELECT 'mine' AS model")
    ran = cruxd("verify", "--db", path)
    assert ran.status == 1 and f"the view scoreboard {fault}" in ran.out


def test_a_later_release_upgrades_the_file_only_to_write_it(tmp_path, next_format):
    path = in_todays_format(tmp_path / "old.db")
    change(path, 'CREATE VIEW "my view" AS SELECT count(*) AS n FROM window_scores')
    before, untouched = views(path), path.read_bytes()
    next_format(REBUILD)
    with open_for_reading(path) as db:
        assert db.rows("SELECT later_note FROM windows")
    assert cruxd("backup", "--db", path, "--out", tmp_path / "copy.db").status == 0
    assert query(tmp_path / "copy.db", "PRAGMA user_version") == [{"user_version": FORMAT_VERSION}]
    assert path.read_bytes() == untouched
    with open_for_writing(path) as db:
        assert db.value("PRAGMA user_version") == FORMAT_VERSION + 1
    assert_kept(before, views(path))


def test_a_migration_that_fails_leaves_the_old_format(tmp_path, next_format):
    path = in_todays_format(tmp_path / "old.db")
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
    path = in_todays_format(tmp_path / "newer.db")
    change(path, f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    before = path.read_bytes(), set(tmp_path.iterdir())
    assert "newer cruxd" in cruxd(*command.split(), "--db", path).mistake()
    with pytest.raises(files.UserError, match="upgrade cruxd"), open_for_writing(path, "demo"):
        pass
    assert (path.read_bytes(), set(tmp_path.iterdir())) == before
