import os
import shutil
import threading

import pytest

from cruxd.state import articles, backups, meta
from cruxd.state.files import open_for_writing
from cruxd.state.records.times import DAY
from tests.support import tapes
from tests.support.shell import cruxd, query
from tests.support.tapes import START


@pytest.fixture
def live(tmp_path):
    with open_for_writing(tmp_path / "cruxd.db", "live") as db:
        articles.add(db, [tapes.article("Only in the log so far", START)])
        yield db


def test_a_copy_holds_what_is_committed_and_stands_alone(live, tmp_path):
    live.path.chmod(0o640)
    (folder := tmp_path / "copies").mkdir()
    with live.transaction():
        articles.add(live, [tapes.article("Not committed", START)])
        assert cruxd("backup", "--db", live.path, "--out", folder / "copy.db").status == 0
    assert query(folder / "copy.db", "SELECT title FROM news") == [
        {"title": "Only in the log so far"}
    ]
    assert [(path.name, path.stat().st_mode & 0o777) for path in folder.iterdir()] == [
        ("copy.db", 0o640)
    ]


def test_copies_taken_during_writes_are_each_one_snapshot(tmp_path):
    path, started, done = tmp_path / "cruxd.db", threading.Event(), threading.Event()

    def write():
        with open_for_writing(path, "live") as db:
            while not done.wait(0.001):
                with db.transaction():
                    meta.put(db, "clock", count := meta.clock(db) + 1)
                    articles.add(db, [tapes.article(f"Story {count}", count)])
                started.set()

    (writer := threading.Thread(target=write)).start()
    try:
        assert started.wait(60)
        for number in range(5):
            backups.copy(path, copy := tmp_path / f"{number}.db")
            sql = (
                "SELECT value = (SELECT count(*) FROM news) AS whole FROM meta WHERE key = 'clock'"
            )
            assert query(copy, sql) == [{"whole": 1}]
    finally:
        done.set()
        writer.join()


async def test_a_restored_run_goes_on_to_the_scores_of_an_undisturbed_one(tmp_path):
    recorded = tapes.tape(
        prices=tapes.readings(price=tapes.step(START + 3 * DAY)),
        windows=[tapes.window()],
        cruxes=[tapes.crux("a", START + 3 * DAY)],
    )
    path, copy = tmp_path / "cruxd.db", tmp_path / "copy.db"
    with open_for_writing(path, "replay") as db:
        await tapes.play(db, recorded, until=START + DAY)
        assert "REPLAY" in cruxd("backup", "--db", path, "--out", copy).out
        await tapes.play(db, recorded)
        undisturbed = tapes.view(db, "scoreboard"), tapes.view(db, "provenance")
    path.unlink()
    assert cruxd("backup", "--db", copy, "--out", path).status == 0
    with open_for_writing(path, "replay") as db:
        assert not tapes.view(db, "scoreboard")
        await tapes.play(db, recorded)
        assert (tapes.view(db, "scoreboard"), tapes.view(db, "provenance")) == undisturbed
    assert cruxd("check", "--db", path).status == 0


def test_rotation_deletes_only_old_copies_of_this_database(live, tmp_path):
    (folder := tmp_path / "copies").mkdir()
    oldest, *kept = (
        "cruxd-20200101T000000Z.db",
        "cruxd-20200102T000000Z.db",
        "other-20190101T000000Z.db",
        "cruxd-before-upgrade.db",
        "cruxd-20190101T000000Z.db.keep",
    )
    for name in (oldest, *kept):
        (folder / name).touch()
    (abandoned := folder / ".cruxd-ab12.partial").mkdir()
    os.utime(abandoned, (0, 0))
    ran = cruxd("backup", "--db", live.path, "--out", folder, "--keep", 2)
    (new,) = {path.name for path in folder.iterdir()} ^ set(kept)
    assert f"Wrote {folder / new}" in ran.out and "Deleted 1 older copy" in ran.out


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        ("cruxd.db", "exists already"),
        ("cruxd.db-journal", "itself uses"),
        ("old.db", "old.db-wal is left from another database"),
        ("nowhere/copy.db", "a folder that exists"),
    ],
)
def test_a_mistaken_target_is_refused_and_nothing_is_touched(live, tmp_path, out, cause):
    (tmp_path / "old.db-wal").touch()
    before = sorted(tmp_path.iterdir())
    assert cause in cruxd("backup", "--db", live.path, "--out", tmp_path / out).mistake()
    assert sorted(tmp_path.iterdir()) == before


def test_a_copy_that_would_fill_the_disk_is_not_begun(live, tmp_path, monkeypatch):
    monkeypatch.setattr(backups, "SPARE_BYTES", shutil.disk_usage(tmp_path).total)
    (old := tmp_path / "cruxd-20200101T000000Z.db").touch()
    assert (
        "make room" in cruxd("backup", "--db", live.path, "--out", tmp_path, "--keep", 1).mistake()
    )
    assert old.exists()


def test_keep_needs_a_folder(live, tmp_path):
    ran = cruxd("backup", "--db", live.path, "--out", tmp_path / "copy.db", "--keep", 3)
    assert "--keep needs a folder" in ran.mistake()
