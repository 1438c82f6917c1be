import asyncio

import pytest

from cruxd.state.files import open_for_writing
from cruxd.state.records.times import DAY, format_day
from tests.support import known_board, tapes
from tests.support.known_board import HOSTILE
from tests.support.shell import cruxd, query

STUDY = {
    "models": ["sharp", "late", HOSTILE],
    "score": "bits",
    "comparisons": ["late vs sharp", f"sharp vs late, {HOSTILE}"],
    "last_day": format_day(tapes.START + 29 * DAY),
    "dollars": 0,
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Two windows open on each of the tape's 32 days, and the study takes 30 of those."""
    path = tmp_path_factory.mktemp("study") / "study.db"
    with open_for_writing(path, "replay") as db:
        asyncio.run(tapes.play(db, known_board.tape(), tapes.config(study=STUDY)))
    return path


def analysed(path, *options):
    return cruxd("analyse", "study", "--db", path, "--json", *options).json()


def test_an_ended_study_gives_its_tests_corrected_for_their_number(path):
    pair, group = analysed(path)["tables"]["planned_tests"]
    assert (pair["n"], pair["events"], pair["verdict"]) == (60, 30, "b wins")
    assert pair["gap"] == pytest.approx(-sum(map(known_board.kl, range(60))) / 60)
    assert pair["p_corrected"] == 2 * pair["p_value"] > 0
    assert (group["n"], group["verdict"], group["p_corrected"]) == (59, "too few", None)
    assert cruxd("verify", "--db", path).status == 0
    assert cruxd("status", "--db", path, "--json").json()["study"]["stage"] == "ended"


def test_no_test_is_given_before_the_end_or_for_a_part(path):
    _, end = query(path, "SELECT * FROM study_history")
    (before,) = query(
        path, f"SELECT hash FROM ledger WHERE position = {end['ledger_position'] - 1}"
    )
    assert analysed(path, "--as-of", end["ledger_hash"])["tables"] == analysed(path)["tables"]
    early = analysed(path, "--as-of", before["hash"])
    assert not early["tables"] and "60 windows opened, 60 final" in early["notes"][1]
    assert not analysed(path, "--to", "2031-03-20")["tables"]
