"""What a verdict at the deadline rests on, from the resolver's reply to each reader."""

import json
import sqlite3
from contextlib import closing

from cruxd.sandbox import stand_ins
from cruxd.sandbox.model_host import ModelResponse
from cruxd.state import chain
from cruxd.state.files import open_for_reading, open_for_writing
from tests.support import formats
from tests.support.judged_week import DEADLINE, judge, resolved
from tests.support.shell import query

RULES = "SELECT model, rule, basis, kl FROM crux_scores ORDER BY model"


def nothing_broke_it(prompt):
    """Gives a Yes where the stand-in gives a No at the deadline."""
    reply = stand_ins.resolver(prompt)
    return reply if reply.tool_calls else ModelResponse(reply.text.replace("no_dead", "yes_dead"))


def first_fault(path):
    with open_for_reading(path) as db, db.transaction():
        return chain.first_fault(db)


async def test_a_basis_is_shown_exported_and_vouched_for(judged, tmp_path):
    judged.host.add("judge", judge(nothing_broke_it))
    await judged.run_week()
    assert judged.verdict("bo") == resolved("Yes", DEADLINE)
    rules = judged.rows(RULES)
    assert [(row["rule"], row["basis"]) for row in rules] == [
        ("yes_event", None),
        ("yes_deadline", "report"),
    ]
    assert "reports that followed" in (await judged.cruxd("explain", 2, "--db", judged.path)).out

    site, tape, again = (tmp_path / name for name in ("site", "tape", "again.db"))
    await judged.cruxd("publish", "--db", judged.path, "--out", site)
    [window] = site.glob("**/windows/1.json")
    shown = [crux["verdicts"][-1]["basis"] for crux in json.loads(window.read_text())["cruxes"]]
    assert set(shown) == {None, "report"}
    await judged.cruxd("export", "--db", judged.path, "--format", "tape", "--out", tape)
    await judged.cruxd("replay", tape, "--db", again)
    assert query(again, RULES) == rules

    assert first_fault(judged.path) is None
    with closing(sqlite3.connect(judged.path)) as connection:
        connection.executescript("UPDATE verdict_bases SET basis = 'search'")
    assert "what the verdict rests on is not as it was" in first_fault(judged.path)


def test_a_verdict_of_format_1_has_no_basis_and_still_verifies(tmp_path):
    with open_for_writing(path := formats.load(1, tmp_path / "old.db")):
        pass
    assert query(path, "SELECT DISTINCT basis FROM verdict_history") == [{"basis": None}]
    assert first_fault(path) is None
