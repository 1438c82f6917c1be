from cruxd.state import set_aside
from cruxd.state.files import open_for_writing


def test_only_the_beginnings_of_the_latest_are_kept(tmp_path):
    with open_for_writing(tmp_path / "cruxd.db", "demo") as db, db.transaction():
        for number in range(set_aside.MAX_MESSAGES + 1):
            set_aside.add(db, "nats:\ud800", f"reason {number}", b"\xff\0" + b"x" * 5000, 0)
        rows = db.rows("SELECT reason, bytes, beginning FROM set_aside")
    assert len(rows) == set_aside.MAX_MESSAGES
    assert tuple(rows[0]) == ("reason 1", 5002, "\ufffd\ufffd" + "x" * 4094)
