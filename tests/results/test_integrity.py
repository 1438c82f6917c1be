import asyncio
import shutil
import sqlite3
from contextlib import closing

import pytest

from cruxd.results.integrity import problems
from cruxd.sandbox.model_host import ModelHost, ModelResponse
from cruxd.sandbox.server import serve
from cruxd.state import invariants
from cruxd.state.files import open_for_reading, open_for_writing
from cruxd.state.records.times import DAY, HOUR
from tests.support import tapes
from tests.support.shell import cruxd
from tests.support.tapes import END, FINAL, START

LATER = START + 5 * DAY
NOW = FINAL + HOUR
# Window 1 is final, with cruxes 1 (asked, and invalid) and 2 (recorded). Window 2 is open, with
# cruxes 3 (asked), 4 (resolved long ago) and 5 (resolved in the last hours).
TAMPERING = {
    "UPDATE scores SET kl = kl * 1.0001 WHERE crux_id = 2": "crux 2: kl is",
    "UPDATE scores SET posterior = 0.9 WHERE crux_id = 4": "crux 4: posterior is 0.9",
    "UPDATE scores SET kl = 0.5 WHERE crux_id = 5": "crux 5: kl is 0.5",
    "DELETE FROM scores WHERE crux_id = 2": "crux 2: has no score",
    "UPDATE baselines SET random_kl = 0 WHERE window_id = 1": "window 1: random_kl is",
    "UPDATE baselines SET oracle_kl = 1 WHERE window_id = 2": "window 2: oracle_kl is",
    "DELETE FROM baselines WHERE window_id = 1": "window 1: has no baselines",
    f"UPDATE bars SET price = 0.9 WHERE hour = {START + 2 * DAY}": "crux 2: posterior is",
    "UPDATE standings SET voi_kl = 1": "taped on the closed board: voi_kl is 1.0",
    "UPDATE standings SET sums = json_set(sums, '$.share', 1)": "closed board: has sums that",
    "UPDATE standings SET board = 'best'": "taped: is ranked on a board that does not exist",
    "UPDATE templates SET text = 'Be kind.'": "template generator: has a text that does not",
    "UPDATE cruxes SET sample = 2 WHERE id = 1": "crux 1: has a sample number that",
    "UPDATE verdicts SET rule = 'yes_deadline'": "verdict 1: has a rule that does not fit",
    "INSERT INTO verdict_bases VALUES (1, 'page')": "verdict 1: has a basis, but",
    "DELETE FROM standings": "taped on the closed board: is missing",
    "UPDATE standings SET model = 'ghost' WHERE model = 'asked'": "ghost on the closed board",
    "UPDATE windows SET settings = '[' WHERE id = 2": "the file: is damaged",
    "DROP TABLE frozen_bars": "the file: is damaged (no such table",
    "DELETE FROM cruxes WHERE id = 3": "window 2, model asked: has no row",
    "UPDATE cruxes SET sample = 2 WHERE id = 3": "window 2, model asked: has other samples",
    "INSERT INTO backtests VALUES (1, '', 4e9, '', '')": "crux 1: was back-tested on a window",
    "UPDATE call_bodies SET request_pieces = '[99990000]'": "call 1: has lost a piece",
    "UPDATE registrations SET roles = '[]'": "crux 1: belongs to a model that was no generator",
    f"UPDATE articles SET seen_at = {START + 1}": "window 1: has a brief with an article",
    "UPDATE windows SET status = 'void' WHERE id = 1": "window 1: has a status that",
    "UPDATE window_changes SET at = at - 1": "window 1: was settling before",
    "DELETE FROM frozen_bars": "window 1: is final, but",
    "UPDATE cruxes SET status = 'open' WHERE id = 2": "crux 2: is undecided",
    "UPDATE cruxes SET status = 'missed' WHERE id = 1": "crux 1: has a status that",
    "UPDATE cruxes SET sealed_at = sealed_at - 1 WHERE id = 2": "crux 2: was sealed before",
    "UPDATE cruxes SET deadline = deadline + 1 WHERE id = 2": "crux 2: is usable, but",
    "UPDATE cruxes SET call_id = 2 WHERE id = 1": "crux 1: was not sealed from",
    "UPDATE cruxes SET verdict_id = 2 WHERE id = 2": "crux 2: has a verdict in force",
    "UPDATE verdicts SET crux_id = 1 WHERE id = 1": "verdict 1: is on a crux with no",
    "UPDATE verdicts SET made_at = made_at - 1": "verdict 1: has a time past",
    "UPDATE verdicts SET supersedes = 1 WHERE id = 2": "verdict 2: does not supersede",
    f"UPDATE bars SET volume = -1 WHERE hour = {START}": "market m0: has a bar",
    "DELETE FROM markets WHERE id = 'm1'": "windows row 2: refers to a missing row of markets",
    "UPDATE articles SET title = 'Something else'": "the search index: does not match",
    "DELETE FROM articles_fts_data WHERE id > 10": "the file: is damaged",
}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    async def play(db):
        host = ModelHost()
        host.add("asked", lambda _: ModelResponse("I would rather not."))
        later = {"market_id": "m1", "window_start": LATER}
        recorded = tapes.tape(
            [tapes.market(0), tapes.market(1)],
            [
                *tapes.readings("m0", tapes.step(START + 2 * DAY), last=NOW),
                *tapes.readings("m1", tapes.step(LATER + DAY), last=NOW),
            ],
            windows=[tapes.window(), tapes.window("m1", LATER, END + 7 * DAY)],
            cruxes=[
                tapes.crux("taped", START + 2 * DAY),
                tapes.crux("taped", LATER + DAY, **later),
                tapes.crux("late", NOW - 3 * HOUR, **later),
            ],
            news=[tapes.article("Arden picks a firm to build the bridge", START - DAY)],
        )
        async with serve(host) as url:
            await tapes.play(db, recorded, tapes.config(models=[tapes.model("asked", url)]))

    path = tmp_path_factory.mktemp("check") / "sound.db"
    with open_for_writing(path, "replay") as db:
        asyncio.run(play(db))
    return path


def changed(sound, folder, sql):
    path = shutil.copy(sound, folder / "changed.db")
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"DROP TRIGGER cruxes_stay_sealed; {sql}")
    return path


def found_in(path):
    with open_for_reading(path) as db:
        return [str(problem) for problem in problems(db)]


def test_a_sound_file_passes_and_is_not_changed(sound):
    before = sound.read_bytes()
    ran = cruxd("check", "--db", sound)
    assert ran.status == 0 and "REPLAY" in ran.out and "1 final window" in ran.out
    assert sound.read_bytes() == before


@pytest.mark.parametrize("sql", TAMPERING)
def test_each_fault_is_named(sound, tmp_path, sql):
    found = found_in(changed(sound, tmp_path, sql))
    assert any(TAMPERING[sql] in problem for problem in found), found


def test_every_rule_is_broken_by_one_of_those_faults():
    named = [expected.partition(": ")[2] for expected in TAMPERING.values() if ": " in expected]
    assert [rule for rule in invariants.RULES if not rule.startswith(tuple(named))] == []


def test_prices_that_came_after_a_provisional_score_are_no_problem(sound, tmp_path):
    sql = f"""UPDATE bars SET price = 0.8, volume = 5 WHERE market_id = 'm1' AND hour >= {FINAL};
        UPDATE latest_quotes SET price = 0.1;
        UPDATE bars SET price = NULL, source = 'blind' WHERE market_id = 'm1'
            AND hour = {LATER + DAY + HOUR}"""
    assert found_in(changed(sound, tmp_path, sql)) == []


def test_a_damaged_page_gives_status_1_and_no_traceback(sound, tmp_path):
    path = shutil.copy(sound, tmp_path / "torn.db")
    with open_for_reading(path) as db, path.open("r+b") as file:
        page = db.value("SELECT rootpage FROM sqlite_master WHERE name = 'bars'")
        file.seek((page - 1) * db.value("PRAGMA page_size"))
        file.write(b"\xff" * 64)
    ran = cruxd("check", "--db", path)
    assert (ran.status, ran.err) == (1, "") and "the file: is damaged" in ran.out
    ran = cruxd("backup", "--db", path, "--out", tmp_path / "copy.db")
    assert ran.status == 1 and "damaged" in ran.err
    assert list(tmp_path.iterdir()) == [path]
