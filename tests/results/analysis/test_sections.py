import csv
import io
import math
from statistics import fmean

import pytest
from scipy import stats

from cruxd.results.analysis import similarity
from cruxd.results.analysis.capability import MAX_ROWS, read_capability
from cruxd.results.analysis.crux_features import source_kind, thresholds
from cruxd.state.records.errors import UserError
from tests.support.known_board import HOSTILE, WINDOWS, beliefs, kl
from tests.support.shell import cruxd, query, write_config


def analysis(db, name, *options):
    return cruxd("analyse", name, "--db", db, "--json", *options).json()


def by(rows, *keys):
    return {tuple(row[key] for key in keys) if keys[1:] else row[keys[0]]: row for row in rows}


def entropy(yes):
    return stats.entropy([yes, 1 - yes], base=2)


def test_metrics_agree_with_the_board_and_with_arithmetic(known_db):
    rows = by(analysis(known_db, "metrics")["tables"]["metrics"], "metric", "model")
    for rank, board in enumerate(query(known_db, "SELECT * FROM scoreboard")[:2], start=1):
        row = rows["kl", board["model"]]
        assert (row["mean"], row["rank"]) == (pytest.approx(board["voi_kl"]), rank)
        for key in ("n", "ci_low", "ci_high", "p_value"):
            assert row[key] == pytest.approx(board[key])
    drops = [entropy(p) - entropy(q) for p, q in map(beliefs, range(WINDOWS))]
    assert rows["entropy_drop", "sharp"]["mean"] == pytest.approx(fmean(drops))
    assert rows["entropy_drop", "late"]["rank"] == 1
    assert rows["squared_change", "sharp"]["mean"] == pytest.approx(0.01)
    assert rows["absolute_change", "(oracle)"]["mean"] == pytest.approx(0.1)
    # The pivots around a step see 1/24, 2/24 ... 1 ... 1/24 of it, which add up to 24 steps.
    assert rows["absolute_change", "(random timing)"]["mean"] == pytest.approx(0.1 * 24 / 168)


def test_another_board_is_named_in_its_output(apart):
    command = "analyse", "metrics", "--db", apart, "--board", "open"
    assert "On the open board." in cruxd(*command).out
    assert cruxd(*command, "--csv").out.splitlines()[1].endswith(",open,")


def test_the_categorical_board_has_both_estimators(apart):
    table = analysis(apart, "metrics", "--board", "categorical")["tables"]["metrics"]
    means = {row["metric"]: row["mean"] for row in table if row["model"] == "old"}
    assert means == pytest.approx(dict.fromkeys(("kl", "entropy_drop"), 1 - entropy(0.8)))
    assert "Yes/No markets only" in analysis(apart, "sweep", "--board", "categorical")["notes"][0]


def test_the_sweep_at_24_hours_is_the_board(known_db):
    tables = analysis(known_db, "sweep")["tables"]
    rows = by(tables["sweep"], "hours", "model")
    assert len(rows) == 48 * 4
    for board in query(known_db, "SELECT * FROM scoreboard"):
        assert rows[24, board["model"]]["kl"] == pytest.approx(board["voi_kl"], abs=1e-12)
    assert rows[24, "(random timing)"]["kl"] == pytest.approx(board["random_kl"])
    for hours in (1, 48):
        random = rows[hours, "(random timing)"]["absolute_change"]
        assert random == pytest.approx(0.1 * hours / 168)
    assert by(tables["sweep_agreement"], "hours", "metric")[1, "kl"]["spearman"] == pytest.approx(1)


def test_the_martingale_check_counts_resolved_cruxes(known_db):
    tables = analysis(known_db, "martingale")["tables"]
    (fit,) = tables["martingale"]
    assert (fit["n"], fit["windows"]) == (64 + 64 + 32, 64)
    assert fit["drift"] == pytest.approx(0.1 * (64 + 32) / 160)
    assert sum(decile["n"] for decile in tables["martingale_deciles"]) == 160


def test_youdens_j_by_command_and_by_view(known_db):
    rows = by(analysis(known_db, "youden")["tables"]["youden"], "model")
    assert [rows[model]["j"] for model in ("sharp", HOSTILE, "late")] == [1, 0, 0]
    assert (rows["sharp"]["positives"], rows["sharp"]["negatives"]) == (10, 30)
    assert rows["(pooled)"]["j"] == pytest.approx(20 / 30 - 10 / 70)
    view = query(known_db, "SELECT * FROM youden")
    assert len(view) == 3
    for row in view:
        assert row.pop("board") == "closed"
        assert row == {key: rows[row["model"]][key] for key in row}


def test_similarity(known_db, embedding):
    tables = analysis(known_db, "similarity", "--config", embedding)["tables"]
    cosines = {
        key: row["cosine"] for key, row in by(tables["similarity_models"], "model", "other").items()
    }
    assert cosines == {(HOSTILE, "late"): 0, (HOSTILE, "sharp"): 1, ("late", "sharp"): 0}
    bands = by(tables["similarity"], "cosine")
    alike = bands["0.8 or more"]
    assert (alike["pairs"], alike["same_source"], alike["days_apart"]) == (63, 1, 0)
    assert alike["same_threshold"] == pytest.approx(32 / 63)
    assert (alike["same_answer"], alike["same_answer_n"]) == (0.5, 32)
    assert (bands["under 0.6"]["same_threshold"], bands["under 0.6"]["same_source"]) == (None, 0)


def test_similarity_says_when_it_samples_or_has_no_model(known_db, tmp_path, monkeypatch):
    monkeypatch.setattr(similarity, "MAX_WINDOWS", 8)
    config = write_config(tmp_path / "c.toml", {"news": {"embedding_model": str(tmp_path)}})
    result = analysis(known_db, "similarity", "--config", config)
    assert "from 8 windows, evenly spaced among 64" in result["notes"][0]
    assert "could not be loaded" in result["notes"][1]
    assert [(row["cosine"], row["pairs"]) for row in result["tables"]["similarity"]] == [
        ("all", 24)
    ]


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Will it close above $1.5 million by March 3, 2026?", {1_500_000}),
        ("Will at least two of the 27 states sign before 2026-01-31?", {2}),
        ("Will turnout be 60% or more, with over 2,500k votes?", {60, 2_500_000}),
        ("Will 10 or more F-16s land no later than 5 May?", {10}),
        ("Will GPT-5 come out no later than 2026-03-01 at 23:59?", set()),
        ("Will it last more than 3 months?", {3}),
    ],
)
def test_thresholds(question, expected):
    assert thresholds(question) == expected


@pytest.mark.parametrize(
    ("criteria", "kind"),
    [
        ("By Reuters or the WHO.", "structured"),
        ("As the bbc reports.", "news"),
        ("The second minister who spends a fortune.", "none"),
    ],
)
def test_source_kinds(criteria, kind):
    assert source_kind(criteria) == kind


def test_correlation_with_capability(known_db, tmp_path):
    scores = tmp_path / "scores.csv"
    scores.write_text(f"model,score\nSharp,150\nlate,110\n{HOSTILE},120\nstranger,1\n")
    fit = analysis(known_db, "capability", "--capability", scores)["tables"]["capability"][0]
    means = [row["voi_kl"] for row in query(known_db, "SELECT voi_kl FROM scoreboard")]
    expected = stats.pearsonr([150, 120, 110], means)
    assert (fit["r"], fit["p_value"], fit["n"]) == pytest.approx((*expected, 3))
    scores.write_text("model,score\nsharp,150\nlate,\n")
    notes = analysis(known_db, "capability", "--capability", scores)["notes"]
    assert notes[1] == f"The file has no score for {HOSTILE}, late."
    assert notes[2].startswith("Too few")


@pytest.mark.parametrize(
    "content",
    [
        "Scores\r\n\r\nModel;Score\r\nGPT 5.4;156,9\r\n",
        'Model,Display name,eci,date\ngpt-5.4,"GPT, 5.4",156.9,\nGPT-54,x,1,\n',
    ],
)
def test_a_capability_file_as_people_save_it(tmp_path, content):
    (path := tmp_path / "scores.csv").write_text(content, encoding="utf-8-sig")
    assert read_capability(path, ["GPT-5.4", "other"]) == {"GPT-5.4": 156.9}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("model,rating\na-1,1\n", "no column is named score"),
        ("model,score\na-1,high\n", "line 2: score: 'high' is not a number"),
        ("model,score\na-1,1e300\n", "scale the scores down"),
        ("model,score\na-1,1\na-1,2\n", "another score on line 2"),
        ("model,score\nA 1,1\n", "could be a-1 or a_1"),
        ("model,score\nb,1\n", "name them as it does: a-1, a_1"),
        pytest.param("model,score\n" + "b,1\n" * (MAX_ROWS + 1), "over 10,000 rows", id="long"),
    ],
)
def test_a_bad_capability_file_names_the_cause(tmp_path, content, cause):
    (path := tmp_path / "scores.csv").write_text(content)
    with pytest.raises(UserError, match=cause):
        read_capability(path, ["a-1", "a_1"])


def test_counts(known_db):
    tables = analysis(known_db, "counts")["tables"]
    assert by(tables["windows"], "status")["final"]["windows"] == 64
    counted = {"resolved": 32, "unresolvable": 31, "invalid": 0, "missed": 1, "flagged": 1}
    assert by(tables["cruxes"], "model")[HOSTILE] == {"model": HOSTILE, **counted}
    assert by(tables["unresolvable"], "model")[HOSTILE]["temporal"] == 31


def test_the_monte_carlo_study_needs_no_database(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    out = cruxd("analyse", "monte-carlo", "--csv", "--table", "monte_carlo_cells").out
    cells = list(csv.DictReader(io.StringIO(out)))
    assert (len(cells), cells[0]["mode"]) == (121, "simulation")


def test_an_analysis_in_the_terminal(known_db):
    out = cruxd("analyse", "metrics", "--db", known_db).out
    assert out.startswith("REPLAY")
    assert f"{math.fsum(map(kl, range(WINDOWS))) / WINDOWS:.5f}" in out
    assert out.count("\nabsolute change  ") == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["capability"], "give --capability"),
        (["counts", "--csv", "--table", "nope"], "choose from windows, cruxes"),
        (["counts", "--table", "cruxes"], "give --csv too"),
        (["counts", "--csv", "--json"], "give one"),
    ],
)
def test_mistakes(known_db, arguments, cause):
    assert cause in cruxd("analyse", *arguments, "--db", known_db).mistake()
