import json
from itertools import pairwise
from statistics import fmean

import matplotlib.figure
import pytest

from cruxd.results.analysis import metrics, plots
from cruxd.results.output.tables import Figure
from tests.support.shell import cruxd, query
from tests.support.stamped_demo import demo  # noqa: F401

# ruff: noqa: F811

RANKED = "SELECT * FROM ranked_cruxes WHERE board = 'closed' AND status != 'missed'"


def analysed(name, db, *options):
    return cruxd("analyse", name, "--db", db, "--json", *options).json()


def test_the_methods_come_from_the_record_and_outlive_later_calls(demo, tmp_path):
    db = demo.altered(
        tmp_path,
        """UPDATE calls SET dollars = 0.25;
        UPDATE calls SET served_model = 'sharp-0102'
        WHERE name = 'stand-in-sharp' AND window_id = 1;
        INSERT INTO calls (name, purpose, window_id, started_at, finished_at, dollars)
        SELECT 'later', 'screen', 1, max(at) + 1, max(at) + 2, 9 FROM ledger""",
    )
    found = analysed("methods", db)
    tables, words = found["tables"], " ".join(found["notes"])
    served = [r["served_model"] for r in tables["served_models"] if r["model"] == "stand-in-sharp"]
    assert sorted(served) == ["sharp-0102", "stand-in-sharp"]
    assert {"generator", "resolver"} <= {row["template"] for row in tables["prompts"]}
    calls = sum(row["calls"] for row in tables["spending"])
    assert f"{calls:,} calls and cost ${calls / 4:,.2f}" in words
    assert "An operator set 4 verdicts" in words and "had a stamp before the event" in words
    assert "does not record the draw's price range" in words and "draw_settings" not in tables
    assert "later" not in [row["name"] for row in tables["spending"]]
    assert analysed("methods", db, "--as-of", found["ledger_head"])["tables"] == tables


def test_a_review_reaches_the_methods(demo, embedding, tmp_path, monkeypatch):
    monkeypatch.setattr("cruxd.results.analysis.report.ANALYSES", ["study", "methods"])
    sql = "SELECT id AS crux_id, verdict_id, question FROM cruxes WHERE verdict_id LIMIT 3"
    about = {"mode": "demo", "seed": 4, "only_resolver": None, "resolution": None}
    answers = [
        json.dumps(crux | about | {"resolved_at": None, "finding": finding})
        for crux, finding in zip(
            query(demo.db, sql), ("right", "wrong_time", "skipped"), strict=True
        )
    ]
    (path := tmp_path / "answers.jsonl").write_text("\n".join(answers))
    command = "report", "--db", demo.db, "--out", tmp_path, "--config", embedding, "--review", path
    assert cruxd(*command).status == 0
    page = (tmp_path / "report.html").read_text()
    assert "skipped 1. The label was right in 2, and both label and time in 1 (95%" in page
    path.write_text(answers[0].replace('"question": "', '"question": "Another? '))
    assert "review of another database" in cruxd(*command).mistake()


def test_cost_is_for_each_window_and_unknown_is_not_zero(demo, tmp_path):
    db = demo.altered(
        tmp_path,
        """UPDATE calls SET dollars = 0.5 WHERE name = 'stand-in-sharp' AND error IS NULL;
        UPDATE calls SET dollars = NULL WHERE name = 'stand-in-dull' AND window_id = 1""",
    )
    costs = {r["model"]: r["dollars_per_window"] for r in analysed("cost", db)["tables"]["cost"]}
    assert (costs["stand-in-sharp"], costs["stand-in-dull"]) == (0.5, None)


def test_a_window_counts_under_each_of_its_tags(demo, tmp_path):
    db = demo.altered(
        tmp_path,
        """UPDATE markets SET record = json_set(record, '$.tags', json(iif(
            id = (SELECT market_id FROM windows WHERE id = 1),
            '["All", "One", "One"]', '["All"]')))""",
    )
    rows = analysed("topics", db)["tables"]["topics"]
    assert {row["topic"] for row in rows} == {"All", "One"}
    for row in rows:
        tagged = f"SELECT market_id FROM market_tags WHERE tag = '{row['topic']}'"
        own = query(db, f"{RANKED} AND model = '{row['model']}' AND market_id IN ({tagged})")
        assert (row["n"], row["voi_kl"]) == (len(own), pytest.approx(fmean(c["kl"] for c in own)))


def test_examples_are_each_models_best_and_median(known_db):
    rows = analysed("examples", known_db)["tables"]["examples"]
    sql = f"{RANKED} AND model = 'sharp' AND status = 'resolved' AND NOT flagged ORDER BY kl DESC"
    kls = [crux["kl"] for crux in query(known_db, sql)]
    assert [row["kl"] for row in rows if row["model"] == "sharp"] == [kls[0], kls[len(kls) // 2]]


@pytest.mark.parametrize(
    ("view", "table"),
    [
        ("market_catalogue", "markets"),
        ("model_registrations", "registrations"),
        ("window_briefs", "briefs"),
        ("verdict_citations", "citations"),
        ("crux_rationales", "cruxes WHERE sealed_at"),
    ],
)
def test_a_view_has_a_row_for_each_fact(demo, view, table):
    shown, stored = (query(demo.db, f"SELECT * FROM {name}") for name in (view, table))
    assert len(shown) == len(stored) > 0


def test_the_ticks_of_small_scores_do_not_collide(monkeypatch):
    rows = [
        {"metric": metric, "mean": mean, "ci_low": 0.8 * mean, "ci_high": 1.2 * mean}
        for metric, scale in zip(metrics.LABELS, (1e-3, 9e-4, 1.2e-2, 1e-4), strict=True)
        for mean in (1.2 * scale, scale, 0.9 * scale, 5 * scale)
    ]
    gaps = []

    def measure(canvas, *_, **__):
        canvas.draw_without_rendering()
        for axes in canvas.axes:
            low, high = axes.get_xlim()
            ticks = [t for t in axes.get_xticklabels() if low <= t.get_position()[0] <= high]
            gaps.extend(b.x0 - a.x1 for a, b in pairwise(t.get_window_extent() for t in ticks))

    monkeypatch.setattr(matplotlib.figure.Figure, "savefig", measure)
    plots.render(Figure("", "", lambda canvas: metrics._draw(rows, ["W" * 20, "b"], canvas)), "")
    assert min(gaps) > 2
