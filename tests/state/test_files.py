import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from functools import partial

import pytest

from cruxd.state import meta
from cruxd.state.files import as_scratch, is_deleted, open_for_reading, open_for_writing
from cruxd.state.lock import DatabaseInUse, is_held
from cruxd.state.records.errors import UserError

CONTRACT = {
    "scoreboard": "model n voi_kl ci_low ci_high p_value random_kl oracle_kl resolved missed",
    "scoreboard_live": "model n open voi_so_far",
    "crux_scores": "market_id window_start window_status model question status sealed_at "
    "resolution resolved_at prior posterior kl",
    "window_scores": "market_id question window_start window_end status void_reason hours "
    "random_kl oracle_kl",
    "prices": "market_id hour price volume source",
    "quotes": "market_id price observed_at",
    "news": "url source title summary published_at seen_at",
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a b?.db"


def test_the_views_read_from_a_plain_connection_while_the_daemon_writes(path):
    with open_for_writing(path, "live") as db, db.transaction():
        meta.put(db, "clock", 1)
        reader = sqlite3.connect(path)
        for view, columns in CONTRACT.items():
            found = [column[0] for column in reader.execute(f"SELECT * FROM {view}").description]
            assert found[: len(columns.split())] == columns.split()
        reader.close()


def test_a_reader_that_holds_up_a_finished_file_is_named_as_the_cause(path, monkeypatch):
    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, timeout=0))
    with open_for_writing(path, "replay"):
        pass
    with open_for_reading(path) as db, db.transaction():
        meta.mode(db)
        with pytest.raises(UserError, match="another program is using it"), open_for_writing(path):
            pass


def test_there_is_one_writer_and_its_lock_dies_with_it(path):
    script = (
        "import sys, pathlib; from cruxd.state.lock import hold\n"
        "with hold(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, path], **pipes) as first:
        first.stdout.readline()
        with pytest.raises(DatabaseInUse, match=str(first.pid)), open_for_writing(path, "live"):
            pass
        first.kill()
    assert not is_held(path)


def test_a_replay_cannot_be_written_into_a_live_run(path):
    with open_for_writing(path, "live"):
        pass
    with pytest.raises(UserError, match="holds a live run"), open_for_writing(path, "replay"):
        pass


@pytest.mark.parametrize("sql", ["CREATE TABLE notes (text)", None])
def test_another_file_is_refused_untouched(path, sql):
    if sql:
        sqlite3.connect(path).execute(sql).connection.close()
    else:
        path.write_text("my thesis " * 100)
    before = path.read_bytes()
    with pytest.raises(UserError), open_for_writing(path, "live"):
        pass
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_reading_creates_nothing(path):
    with pytest.raises(UserError, match="no database"), open_for_reading(path):
        pass
    assert not path.exists()


def test_a_failed_transaction_leaves_nothing(path):
    with open_for_writing(path, "live") as db:
        with pytest.raises(ZeroDivisionError), db.transaction():
            with db.transaction():
                meta.put(db, "clock", 5)
            raise ZeroDivisionError
        assert meta.clock(db) == 0


def test_a_file_that_was_closed_without_its_log_is_not_taken_for_deleted(tmp_path):
    for _ in range(2):
        with open_for_writing(tmp_path / "replay.db", "replay") as db:
            meta.put(db, "mode", "replay")
            assert not is_deleted(db)
    assert not list(tmp_path.glob("*rescued*"))


def test_a_scratch_file_still_rolls_back_and_can_be_read_afterwards(tmp_path):
    with open_for_writing(tmp_path / "demo.db", "demo") as db:
        with as_scratch(db):
            meta.put(db, "clock", 7)
            db.execute("BEGIN")
            meta.put(db, "clock", 8)
            db.execute("ROLLBACK")
        with open_for_reading(db.path) as reader:
            assert meta.clock(reader) == 7


def test_the_writer_waits_for_another_programs_brief_lock(db):
    with closing(sqlite3.connect(db.path, check_same_thread=False)) as replicator:
        replicator.execute("BEGIN IMMEDIATE")
        (release := threading.Timer(0.05, replicator.rollback)).start()
        with db.transaction():
            meta.put(db, "clock", meta.clock(db) + 1)
        release.join()
    assert meta.clock(db) == 1
