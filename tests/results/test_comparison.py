from statistics import fmean

import numpy as np
import pytest
from scipy.stats import ttest_1samp

from cruxd.scoring.paired import PairedGap, paired_gap
from tests.support.known_board import HOSTILE, WINDOWS, kl
from tests.support.shell import cruxd

SCORES = [kl(n) for n in range(WINDOWS)]


def compared(db, *arguments):
    return cruxd("compare", *arguments, "--db", db, "--json").json()


def test_two_models(known_db):
    found = compared(known_db, "late", "sharp")
    bits = found["bits"]
    assert (found["n"], found["events"], found["too_few"]) == (64, 32, False)
    assert bits["ci_low"] < bits["gap"] == pytest.approx(-fmean(SCORES))
    assert bits["gap"] < bits["ci_high"] < 0 and bits["p_value"] < 0.001
    assert found["share"]["gap"] == pytest.approx(-1)
    assert "one look" in cruxd("compare", "late", "sharp", "--db", known_db).out


def test_a_group_is_its_audited_mean_on_windows_that_all_have(known_db):
    found = compared(known_db, "sharp", f"late,{HOSTILE}")
    assert (found["n"], found["b"]) == (63, ["late", HOSTILE])
    gaps = [SCORES[0], *SCORES[3::2], *(score / 2 for score in SCORES[2::2])]
    assert found["bits"]["gap"] == pytest.approx(fmean(gaps))


def test_models_that_never_met_have_no_gap(apart):
    found = compared(apart, "old", "new")
    assert (found["n"], found["too_few"], set(found["bits"].values())) == (0, True, {None})


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("compare old nobody", "no model named nobody"),
        ("compare old new,old", "old is named twice"),
        ("compare old browser", "--board"),
        ("compare old ,", "names no model"),
        ("scoreboard --models old,nobody", "no model named nobody"),
    ],
)
def test_mistakes(apart, command, cause):
    assert cause in cruxd(*command.split(), "--db", apart).mistake()


def test_models_narrows_the_board_and_the_analyses(known_db):
    chosen = "--db", known_db, "--models", "late, sharp", "--json"
    board = cruxd("scoreboard", *chosen).json()
    ranks = [(row["model"], row["n"], row["rank_worst"]) for row in board["models"]]
    assert ranks == [("sharp", 64, 1), ("late", 64, 2)]
    counts = cruxd("analyse", "counts", *chosen).json()["tables"]["cruxes"]
    assert {row["model"] for row in counts} == {"sharp", "late"}


def test_without_its_allowance_the_test_is_students():
    gaps = np.random.default_rng(0).normal(0.3, size=50)
    ours, students = paired_gap(gaps, np.arange(50), unseen=0), ttest_1samp(gaps, 0)
    assert ours.p_value == pytest.approx(students.pvalue)
    assert (ours.ci_low, ours.ci_high) == pytest.approx(tuple(students.confidence_interval()))


def test_the_interval_and_the_test_agree_and_count_events():
    gaps, events = np.random.default_rng(1).exponential(size=50), np.arange(50)
    once = paired_gap(gaps, events)
    assert paired_gap(gaps - once.ci_low, events).p_value == pytest.approx(0.05)
    assert paired_gap(np.tile(gaps, 5), np.tile(events, 5)).ci_low == pytest.approx(once.ci_low)
    assert paired_gap([1, 3], ["one", "one"]) == paired_gap([2, 2], [0, 1]) == PairedGap(2)


def test_one_skewed_score_does_not_lose_to_a_mean_of_five_like_it():
    scores = np.random.default_rng(2).lognormal(sigma=2, size=(1000, 6, 100))
    gaps, events = scores[:, 0] - scores[:, 1:].mean(axis=1), np.arange(100)
    ours, plain = (
        fmean(paired_gap(each, events, unseen).p_value < 0.05 for each in gaps) for unseen in (1, 0)
    )
    assert ours < 0.05 < plain
