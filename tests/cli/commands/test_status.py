from cruxd.state import articles, heartbeat, schedule
from cruxd.state.files import open_for_writing
from cruxd.state.records.clock import system_time
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import DAY, HOUR
from cruxd.state.records.world import FeedState
from tests.support.dam_tape import END, write_tape
from tests.support.shell import cruxd


def test_it_says_what_comes_next_and_when_the_first_ranking_is_due(tmp_path):
    tape, db = write_tape(tmp_path / "tape"), tmp_path / "x.db"
    cruxd("replay", tape, "--db", db, "--until", "2026-01-09")
    out = cruxd("status", "--db", db).out
    assert out.startswith("REPLAY")
    assert "first ranked results are due at 2026-01-15T00:00:00Z (in 6 days)" in out
    status = cruxd("status", "--db", db, "--json").json()
    assert (status["mode"], status["state"], status["ranked"]) == ("replay", "stopped", False)
    assert status["next"] == [
        {"step": "window_end", "at": END, "count": 2},
        {"step": "window_final", "at": "2026-01-15T00:00:00Z", "count": 2},
    ]

    cruxd("replay", tape, "--db", db)
    status = cruxd("status", "--db", db, "--json").json()
    assert (status["ranked"], status["first_ranked_at"], status["next"]) == (True, None, [])
    assert status["windows"] == {"open": 0, "settling": 0, "final": 1, "void": 1}
    assert status["void"]["market_closed"] == 1


def test_a_silent_daemon_is_told_from_a_stopped_one(tmp_path):
    with open_for_writing(path := tmp_path / "x.db", "live") as db:
        heartbeat.save(db, heartbeat.Heartbeat(at=system_time() - HOUR, jobs={"resolve": 2}))
        assert "STALLED" in cruxd("status", "--db", path).out
    out = cruxd("status", "--db", path).out
    assert "stopped; last heard from" in out and "resolve" not in out


def test_jobs_that_fail_for_one_cause_take_one_line(tmp_path):
    now = system_time()
    with open_for_writing(path := tmp_path / "x.db", "live") as db:
        for crux in range(3):
            schedule.failed(db, Job("close", crux), now - DAY * crux, now + DAY * 3, "no\nanswer")
        schedule.succeeded(db, Job("gamma", "discovery"), now)
        articles.save_feed_state(db, FeedState(url="old", succeeded_at=now, newest_at=DAY))
    out = cruxd("status", "--db", path).out
    assert "closing runs (3 jobs): no answer; since" in out and "(2 days ago); next try" in out
    assert "feed old: it answers, but has nothing newer than 1970-01-02" in out
    assert "Gamma" not in out


def test_a_missing_database_is_not_created(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "no database at cruxd.db" in cruxd("status").mistake()
    assert not list(tmp_path.iterdir())
