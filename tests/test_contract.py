"""What was written against a release, or stored by one, keeps working."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from cruxd.cli.commands.verify import verify
from cruxd.results.output.columns import number
from cruxd.results.output.table_formats import table_as_csv
from cruxd.results.output.tables import Table
from tests.support import contract, formats
from tests.support.shell import cruxd, query

WINDOWS = "SELECT window_id, status FROM window_scores ORDER BY window_id"


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    path = tmp_path_factory.mktemp("contract") / "old.db"
    return path, contract.collect(path)


def test_no_released_name_has_gone(today):
    assert sorted(contract.stored() - today[1]) == []


def test_a_removed_flag_or_column_is_noticed(today, tmp_path, monkeypatch):
    path = shutil.copy(today[0], tmp_path)
    before = {*contract.commands(), *contract.view_columns(path)}
    monkeypatch.setattr(verify, "params", [each for each in verify.params if each.name != "trust"])
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("DROP VIEW quotes; CREATE VIEW quotes AS SELECT 1 AS market_id")
    gone = before - {*contract.commands(), *contract.view_columns(path)}
    assert gone & contract.stored() == {
        "command cruxd verify --trust",
        "view quotes price",
        "view quotes observed_at",
    }


def test_a_column_added_amid_a_released_table_comes_last_in_its_csv():
    row = {"slope": 1.5, "slope_p_value": 0.5, "intercept": 0.25}
    table = Table("martingale", "", [number(key) for key in row], [row])
    assert table_as_csv(table, "demo", "open", "feeds only").splitlines() == [
        "slope,intercept,mode,board,slope_p_value,caveats",
        "1.5,0.25,demo,open,0.5,feeds only",
    ]


def test_the_first_releases_open_windows_run_on(today, tmp_path):
    before, after = query(formats.load(1, tmp_path / "old.db"), WINDOWS), query(today[0], WINDOWS)
    steps = {(old["status"], new["status"]) for old, new in zip(before, after, strict=False)}
    assert {("open", "settling"), ("settling", "final")} <= steps
    assert "void" not in {status for _, status in steps}
    assert [cruxd(command, "--db", today[0]).status for command in ("verify", "check")] == [0, 0]
