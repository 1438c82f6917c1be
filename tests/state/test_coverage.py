import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from cruxd.state import articles, coverage, gaps
from cruxd.state.coverage import Source
from cruxd.state.files import open_for_writing
from cruxd.state.records.periods import joined, without
from cruxd.state.records.world import FeedState


@pytest.mark.parametrize("names", [[], ["a", "b"]])
def test_a_loss_is_a_hole_in_every_source_and_no_feed_may_answer_304(tmp_path, names):
    with open_for_writing(tmp_path / "x.db", "live") as db:
        for name in names:
            coverage.save_source(db, Source(name=name, since=0, read_at=0, changed_at=0))
        articles.save_feed_state(db, FeedState(url="a", etag="1", last_modified="x", due_at=5))
        coverage.record_loss(db, 0, 3600)
        assert [tuple(row) for row in db.rows("SELECT * FROM news_holes")] == [
            (name, "1970-01-01T00:00:00Z", "1970-01-01T01:00:00Z", "lost")
            for name in names or [None]
        ]
        assert articles.feed_states(db) == {"a": FeedState(url="a", due_at=5)}


def test_periods_are_cut_and_joined():
    assert without([(0, 10), (20, 30)], [(2, 4), (8, 25)]) == [(0, 2), (4, 8), (25, 30)]
    assert joined([(0, 2), (2, 3), (9, 10), (11, 12)], 5) == [(0, 3), (9, 10), (11, 12)]
    assert joined([(0, 2), (2, 3), (9, 10), (11, 12)], 2) == [(0, 3), (9, 12)]


def test_the_cause_of_a_format_1_wait_becomes_a_code(tmp_path):
    released = gzip.decompress((Path(__file__).parent / "released/001.sql.gz").read_bytes())
    with closing(sqlite3.connect(tmp_path / "x.db")) as old:
        old.executescript(released.decode())
        failed = "every outside search failed, so the lack of evidence may be our own"
        rows = [("gap:1", failed), ("gap:2", "no news is stored from ..."), ("close:3", failed)]
        old.executemany("REPLACE INTO schedule VALUES (?, 0, 7, NULL, 7, 1, ?)", rows)
        old.commit()
        (mode,) = old.execute("SELECT value FROM meta WHERE key = 'mode'").fetchone()
    with open_for_writing(tmp_path / "x.db", mode) as db:
        waits = [gaps.wait(db, crux_id) for crux_id in (1, 2, 3)]
        assert waits == [gaps.Wait("search", None, 7), gaps.Wait("gap", None, 7), None]
