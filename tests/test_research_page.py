"""Runs the examples that the docs give researchers, as they are printed there."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.made_up_release import made_up
from tests.support.shell import cruxd, query
from tests.support.stamped_demo import demo  # noqa: F401

# ruff: noqa: F811

DOCS = Path(__file__).parents[1] / "docs"

pytestmark = pytest.mark.skipif(
    not (shutil.which("sqlite3") and shutil.which("openssl")), reason="needs sqlite3 and openssl"
)


@pytest.fixture
def run_page(demo, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    shutil.copy(demo.db, "cruxd.db")
    shutil.copy(demo.root, "authority-root.pem")
    made_up(tmp_path / "cruxbench")

    def run(language, code):
        if language == "sql":
            return query("cruxd.db", code)
        if language == "python":
            exec(code, {})
            return capsys.readouterr().out
        if all(line.startswith("cruxd ") for line in code.splitlines()):  # spares a slow start
            runs = [cruxd(*shlex.split(line)[1:]) for line in code.splitlines()]
            assert not any(ran.status for ran in runs), runs
            return runs[-1].out
        ran = subprocess.run(["sh", "-ec", code], capture_output=True, text=True)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    def run_all(page, section=""):
        text = (DOCS / page).read_text()
        blocks = re.findall(
            r"^```(sql|python|sh)\n(.*?)^```", text[text.index(section) :], re.M | re.S
        )
        return [run(*block) for block in blocks]

    return run_all


def test_the_researchers_page(run_page):
    board, replaced, paired, served, *rest = run_page("guides/publish.md")
    expected = query("cruxd.db", "SELECT model, n, voi_kl FROM scoreboard")
    assert sorted(board, key=str) == [pytest.approx(row) for row in sorted(expected, key=str)]
    assert json.loads(served)[0]["kl"] > 0
    assert "override" in {row["stage"] for row in replaced}
    assert "stand-in-sharp" in paired and all(rest)
    assert query("again.db", "SELECT model, n, voi_kl FROM scoreboard") == expected
    assert all(run_page("guides/backtest.md", "## Recompute the paper's Table 1"))
    assert query("paper.db", "SELECT model FROM scoreboard")


def test_the_page_on_proof(run_page):
    verified, cross_checked, released = run_page("method/proof.md")
    assert "Release" in released
    assert "signed by a trusted authority" in verified and "Verification: OK" in cross_checked
