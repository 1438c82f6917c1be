import asyncio
import base64
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from cruxd.results.analysis.catalogue import ANALYSES
from cruxd.state.files import open_for_writing
from cruxd.state.records.times import DAY, format_time
from tests.support import tapes
from tests.support.known_board import HOSTILE
from tests.support.shell import cruxd, query


@pytest.fixture(scope="module")
def report(embedding):
    def write(db, out, *options):
        ran = cruxd("report", "--db", db, "--out", out, "--config", embedding, *options)
        assert ran.status == 0, ran.err
        return json.loads((out / "report.json").read_text())

    return write


@pytest.fixture(scope="module")
def full(known_db, report, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    (folder / "scores.csv").write_text(f"model,score\nsharp,3\nlate,1\n{HOSTILE},2\n")
    report(known_db, folder, "--capability", folder / "scores.csv")
    return folder


def test_the_page_stands_alone_and_cites_the_ledger(full, known_db):
    page = (full / "report.html").read_text()
    assert re.findall(r'<section id="(.*?)"', page) == [a for a in ANALYSES if a != "study"]
    assert all(url.startswith(("#", "data:")) for url in re.findall(r'(?:src|href)="(.*?)"', page))
    assert f"--as-of {query(known_db, 'SELECT * FROM provenance')[0]['ledger_head']}" in page


def test_a_name_stays_text_in_every_format(full):
    page = (full / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;|$a_b$ &amp; 50%" in page
    drawing = ElementTree.fromstring(base64.b64decode(re.search('base64,(.*?)"', page)[1]))
    assert any(words.startswith("=[x](y) <scrip…") for words in drawing.itertext())
    csv, markdown, latex = (
        (full / f"tables/scoreboard.{k}").read_text() for k in ("csv", "md", "tex")
    )
    assert f"\n'{HOSTILE}," in csv
    assert r"| =\[x\](y) \<script\>\|\$a\_b\$ \& 50% \\input{z} -- |" in markdown
    assert r"\textbar{}\$a\_b\$ \& 50\% \textbackslash{}input\{z\} -{}- &" in latex


def test_every_part_is_marked_as_a_replay(full):
    for path in (full / "tables").iterdir():
        mark = "simulation" if path.stem.startswith("monte") else "replay"
        assert mark in path.read_text().lower(), path
    images = re.findall('base64,(.*?)"', (full / "report.html").read_text())
    assert len(images) == len(list((full / "figures").iterdir()))
    assert sum(b"REPLAY" not in base64.b64decode(image) for image in images) == 1  # Monte Carlo


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_sets_every_table_and_figure(full):
    tables = (rf"\input{{tables/{path.name}}}\clearpage" for path in full.glob("tables/*.tex"))
    figures = (rf"\includegraphics{{figures/{path.name}}}\par" for path in full.glob("figures/*"))
    opening = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (full / "paper.tex").write_text("\n".join([opening, *tables, *figures, r"\end{document}"]))
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=full, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1000:]


def test_a_cited_report_outlives_a_correction(apart, report, tmp_path):
    db = shutil.copy(apart, tmp_path)
    before = report(db, tmp_path / "before")
    assert {"scoreboard-open", "scoreboard-categorical"} < set(before["analyses"])
    for name, named in (("scoreboard_open", True), ("scoreboard", False)):
        assert ("open board" in (tmp_path / f"before/tables/{name}.tex").read_text()) == named
    correction = ["--market", "m1", "--model", "new", "--resolution", "No", "--author", "A"]
    at = format_time(tapes.START + 6 * DAY)
    assert cruxd("override", "--db", db, *correction, "--at", at, "--reason", "Wrong.").status == 0

    now = cruxd("analyse", "counts", "--db", db, "--json").json()
    assert {"stage": "override", "label": 1, "time": 0} in now["tables"]["corrections"]
    assert now["ledger_head"] != before["ledger_head"]
    report(db, tmp_path / "again", "--as-of", before["ledger_head"])
    for name in before["files"]:
        assert (tmp_path / "again" / name).read_bytes() == (tmp_path / "before" / name).read_bytes()


def test_an_empty_database_replaces_only_the_earlier_reports_files(full, report, tmp_path):
    with open_for_writing(tmp_path / "empty.db", "live"):
        pass
    out = shutil.copytree(full, tmp_path / "out")
    (out / "tables/mine.csv").write_text("kept")
    data = report(tmp_path / "empty.db", out)
    assert data["analyses"]["scoreboard"]["notes"] == ["No model has a crux in a final window yet."]
    assert "REPLAY" not in (out / "report.html").read_text()
    left = {path.relative_to(out).as_posix() for path in out.glob("*/*")}
    assert left == {*data["files"], "tables/mine.csv"}


def test_a_run_without_models_has_baselines_rejections_and_its_own_settings(report, tmp_path):
    markets = [tapes.market(0), tapes.market(1, volume_total=1.0)]
    prices = [r for m in markets for r in tapes.readings(m.id, tapes.step(tapes.START + 3 * DAY))]
    with open_for_writing(tmp_path / "chosen.db", "replay") as db:
        settings = tapes.config(windows={"days": 7}, scoring={"average_hours": 12})
        asyncio.run(tapes.play(db, tapes.tape(markets, prices), settings))
    analyses = report(tmp_path / "chosen.db", tmp_path / "out")["analyses"]
    final = query(tmp_path / "chosen.db", "SELECT * FROM window_scores WHERE status = 'final'")
    (baselines,) = analyses["scoreboard"]["tables"]["baselines"]
    assert baselines["oracle_kl"] == sum(window["oracle_kl"] for window in final) / 2 > 0
    assert "low_volume" in [row["result"] for row in analyses["counts"]["tables"]["draws"]]
    assert (
        "2 final windows opened under scoring.average_hours = 12"
        in analyses["departures"]["notes"][-1]
    )


def test_a_folder_that_cannot_be_written(tmp_path):
    with open_for_writing(tmp_path / "empty.db", "live"):
        pass
    ran = cruxd("report", "--db", tmp_path / "empty.db", "--out", tmp_path / "empty.db" / "out")
    assert "give another --out" in ran.mistake()
