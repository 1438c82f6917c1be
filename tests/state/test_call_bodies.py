import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from random import Random

import pytest

from cruxd.state import call_bodies, calls, invariants
from cruxd.state.calls import Attribution
from cruxd.state.files import open_for_writing
from cruxd.state.records.benchmark import Exchange

PARTS = ("\n", "\\n", '":"', '": "', "\r\n", "\\", "é", "\U0001f600", "'", " ", "0123456789" * 9)


@pytest.fixture
def db(tmp_path):
    with open_for_writing(tmp_path / "cruxd.db", "demo") as db:
        yield db


def store(db, request, response=None):
    call_id = calls.begin(db, "ada", Attribution("probe"), None, 0.0, 0)
    calls.finish(db, call_id, Exchange(request=request, response=response), 0)


def awkward_bodies():
    random = Random(0)
    texts = ["".join(random.choices(PARTS, k=random.randrange(900))) for _ in range(40)]
    texts += ["", "x" * 5_000, "same line\n" * 60_000, f"{texts[0]}\0{texts[1]}", "1" * 2_000]
    return [(text, random.choice([None, "", text, *texts[:3]])) for text in texts]


@pytest.mark.parametrize("pragma", ["trusted_schema = OFF", "reverse_unordered_selects = ON"])
def test_bodies_come_back_exactly_to_a_plain_connection_and_to_the_ledger(db, pragma):
    for bodies in (stored := awkward_bodies()):
        store(db, *bodies)
    with closing(sqlite3.connect(db.path)) as plain:
        plain.execute(f"PRAGMA {pragma}")
        for select in (
            "SELECT request, response FROM model_calls",
            f"SELECT {call_bodies.REQUEST}, {call_bodies.RESPONSE} FROM call_bodies b",
        ):
            assert plain.execute(f"{select} ORDER BY call_id").fetchall() == stored


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="needs the sqlite3 shell")
def test_the_stock_shell_reads_the_same_bytes(db):
    for bodies in (stored := awkward_bodies()):
        store(db, *bodies)
    sql = "SELECT hex(request) FROM model_calls ORDER BY call_id"
    shown = subprocess.check_output(["sqlite3", "-readonly", db.path, sql], text=True)
    assert [bytes.fromhex(line).decode() for line in shown.splitlines()] == [r for r, _ in stored]


def test_a_conversation_takes_little_more_room_than_its_last_request(db):
    random, messages = Random(0), []
    for turn in range(12):
        lines = (json.dumps({"title": random.randbytes(100).hex()}) for _ in range(20))
        messages.append({"role": "tool", "content": "\n".join(lines)})
        store(db, request := json.dumps({"turn": turn, "messages": messages}))
    pieces = db.value("SELECT sum(length(text)) FROM pieces")
    rows = db.value("SELECT sum(length(request) + length(request_pieces)) FROM call_bodies")
    assert pieces + rows < 1.2 * len(request)


@pytest.mark.parametrize("lead", [0, 40, 90, 500])
def test_signed_reasoning_that_is_sent_back_is_stored_once(db, lead):
    signature = Random(0).randbytes(3_000).hex()
    store(db, "", json.dumps({"id": "x" * lead, "signature": signature, "usage": 9}))
    store(db, json.dumps({"role": "assistant", "signature": signature}, separators=(",", ":")))
    assert db.value("SELECT count(*) FROM pieces WHERE instr(text, ?)", signature) == 1


def test_a_lost_piece_is_reported_for_each_call_that_had_it(db):
    shared, other = (Random(seed).randbytes(999).hex("\n", 99) for seed in (1, 2))
    for bodies in (shared, None), (other, None), (other, shared):
        store(db, *bodies)
    assert not list(invariants.broken_rules(db))
    db.execute("DELETE FROM pieces WHERE id = 3")
    assert [subject for subject, _ in invariants.broken_rules(db)] == ["call 1", "call 3"]
