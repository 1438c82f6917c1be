import csv
import io
from statistics import fmean

import pytest

from cruxd.results.board import analyse
from cruxd.results.output import terminal
from cruxd.scoring.shares import oracle_share
from cruxd.state.files import open_for_reading
from cruxd.state.records.times import format_day
from tests.support.known_board import HOSTILE, WINDOWS, kl, start
from tests.support.shell import cruxd, query

SCORES = [kl(n) for n in range(WINDOWS)]


def analysed(path, board="closed"):
    with open_for_reading(path) as db:
        return analyse(db, board)


def test_each_models_figures(known_db):
    sharp, hostile, late = analysed(known_db).models
    assert (sharp.model, sharp.n, sharp.events) == ("sharp", 64, 32)
    assert sharp.clustered_low < sharp.ci_low < fmean(SCORES) < sharp.ci_high < sharp.clustered_high
    assert sharp.best_five_share == pytest.approx(sum(SCORES[:5]) / sum(SCORES))
    assert (sharp.timing, sharp.timing_more_windows) == ("beats", 0)
    assert sharp.deadline_kl == pytest.approx(0, abs=1e-12)
    assert (hostile.n, hostile.missed) == (63, 1)
    assert sharp.adjusted_kl - late.adjusted_kl == pytest.approx(fmean(SCORES))
    assert (late.timing, late.clustered_low, late.best_five_share) == ("undecided", None, None)


def test_pairs_use_audited_scores_on_shared_windows(known_db):
    result = analysed(known_db)
    pairs = {(pair.leader, pair.trailer): pair for pair in result.pairs}
    assert pairs["sharp", HOSTILE].n == 63
    assert pairs["sharp", HOSTILE].gap == pytest.approx((SCORES[0] + sum(SCORES[3::2])) / 63)
    assert all(pair.won for pair in result.pairs)
    assert [(row.rank_best, row.rank_worst) for row in result.models] == [(1, 1), (2, 2), (3, 3)]


def test_a_few_windows_settle_and_forecast_nothing(known_db):
    board = cruxd("scoreboard", "--db", known_db, "--to", format_day(start(4)), "--json").json()
    assert board["to"] == "2031-03-03T00:00:00Z"
    sharp = board["models"][0]
    assert (sharp["n"], sharp["rank_best"], sharp["rank_worst"]) == (4, 1, 3)
    assert (sharp["clustered_low"], sharp["timing_more_windows"]) == (None, None)
    assert sharp["tied_with"] == [HOSTILE, "late"]
    assert {(pair["won"], pair["more_windows"]) for pair in board["pairs"]} == {(False, None)}


def test_models_that_never_met_are_not_ranked_against_each_other(apart):
    result = analysed(apart)
    assert [(row.model, row.group, row.rank_best, row.rank_worst) for row in result.models] == [
        ("old", 1, 1, 1),
        ("new", 2, 1, 1),
        ("absent", None, None, None),
    ]
    assert result.pairs == []
    assert "2 groups share no window" in cruxd("scoreboard", "--db", apart).out
    metrics = cruxd("analyse", "metrics", "--db", apart, "--json").json()["tables"]["metrics"]
    assert [(row["group"], row["rank"]) for row in metrics[:2]] == [(1, 1), (2, 1)]


def test_other_boards_are_printed_apart(apart):
    out = cruxd("scoreboard", "--db", apart).out
    closed, others = out.split("The open board")
    assert "browser" not in closed
    assert "Windows: 2 final" in closed
    assert "Windows: 1 final" in others.split("The categorical board")[1]
    assert "browser" not in cruxd("scoreboard", "--db", apart, "--board", "closed").out
    board = cruxd("scoreboard", "--db", apart, "--board", "open", "--live", "--json").json()
    assert (board["board"], [row["model"] for row in board["models"]]) == ("open", ["browser"])


def test_json_and_csv_keep_the_papers_columns(known_db):
    published = query(known_db, "SELECT * FROM scoreboard")
    models = cruxd("scoreboard", "--db", known_db, "--json").json()["models"]
    assert [{key: row[key] for key in published[0]} for row in models] == published
    rows = list(csv.DictReader(io.StringIO(cruxd("scoreboard", "--db", known_db, "--csv").out)))
    assert [row["model"] for row in rows] == ["sharp", f"'{HOSTILE}", "late"]
    assert float(rows[0]["clustered_high"]) == models[0]["clustered_high"]
    assert (rows[0]["mode"], rows[0]["void_price_gap"]) == ("replay", "0")


def test_the_board_fits_100_columns(known_db, monkeypatch):
    monkeypatch.setattr(terminal, "_PIPE_WIDTH", 100)
    lines = cruxd("scoreboard", "--db", known_db, "--details").out.splitlines()
    assert max(map(len, lines)) <= 100
    _, paper, daily, share, _ = (line for line in lines if line.startswith("sharp"))
    assert f"{fmean(SCORES):.4f}" in paper
    assert daily.endswith("beats") and share.endswith("beats")


def test_the_first_screen_is_a_sentence_and_one_table(known_db):
    out = cruxd("scoreboard", "--db", known_db).out
    assert "sharp leads, and the lead is statistically clear" in out
    assert "86 to 95%" in out
    assert sum(line.startswith("─") for line in out.splitlines()) == 1


def test_the_share_and_the_share_settled(known_db):
    sharp, hostile, late = analysed(known_db).models
    assert [row.settled_share for row in (sharp, hostile, late)] == [1, 32 / 63, 1]
    assert [row.voi_share for row in (sharp, hostile, late)] == pytest.approx([1, 32 / 63, 0])
    assert hostile.share_low < 32 / 63 < hostile.share_high
    assert [row.share_rank_worst for row in (sharp, hostile, late)] == [1, 2, 3]
    assert analysed(known_db).share_pairs[0].gap == pytest.approx(32 / 63)  # one is flagged
    means = query(known_db, "SELECT avg(share) AS s FROM ranked_cruxes GROUP BY model ORDER BY s")
    assert [row["s"] for row in means] == pytest.approx([0, 32 / 63, 1])


def test_a_flicker_in_a_flat_window_is_no_hit():
    shares = oracle_share([0, 1e-14, 3e-6, 0.01, 0.03], [0, 1e-14, 3e-6, 0.02, 0.02])
    assert shares == pytest.approx([0, 0, 0.03, 0.5, 1], abs=1e-9)
