from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy import integrate, stats

from cruxd.scoring.contests import Entrant, RankRange, Windows, contest, judge_board
from cruxd.scoring.evidence import STAKES, LeadEvidence, detectable_gap, pair_threshold


def windows(n, **changes):
    """Unrelated windows, whose oracle score is 1."""
    plain = Windows(np.full(n, 0.1), np.full(n, 0.1), np.ones(n), np.arange(n), np.arange(n))
    return replace(plain, **changes)


def entrant(scores):
    return Entrant(np.asarray(scores, dtype=float), np.arange(len(scores)))


def hits(n, every):
    return entrant(np.arange(n) % every == 0)


def test_the_e_value_is_the_least_of_the_bet_and_the_two_mixtures():
    leads = np.random.default_rng(0).uniform(-0.5, 1, 40)
    bet = np.mean([np.prod(1 + stake * leads) for stake in STAKES])

    def mixture(sums):
        def density(s):
            return stats.halfnorm.pdf(s) * np.exp(s * sums.sum() - s**2 * (sums @ sums) / 2)

        return integrate.quad(density, 0, 20)[0]

    coarse, fine = leads.reshape(4, 10).sum(axis=1), np.repeat(leads / 2, 2)
    assert mixture(coarse) < bet < mixture(fine)
    assert LeadEvidence.of(leads, fine, fine).e_value == pytest.approx(bet)
    assert LeadEvidence.of(leads, coarse, fine).e_value == pytest.approx(mixture(coarse))
    assert LeadEvidence.of(leads, fine, coarse).e_value == pytest.approx(mixture(coarse))


def test_evidence_averages_at_most_one_over_every_history_of_a_skewed_fair_game():
    chances, mean = {0.1: 0.9, -0.9: 0.1}, 0.0
    for history in product(chances, repeat=8):
        leads = np.array(history)
        mean += (
            np.prod([chances[x] for x in history]) * LeadEvidence.of(leads, leads, leads).e_value
        )
    assert 0.5 < mean <= 1


def test_equal_means_of_different_shapes_seldom_give_a_winner_however_often_we_look():
    rng, false_wins = np.random.default_rng(1), 0
    for _ in range(100):
        leads = 0.02 - (rng.random(600) < 0.02)
        looks = (side * leads[:n] for n in range(30, 601, 30) for side in (1, -1))
        false_wins += any(LeadEvidence.of(x, x, x).e_value >= pair_threshold(2) for x in looks)
    assert false_wins <= 5


@pytest.mark.parametrize("shared", ["day", "event"])
def test_one_shared_stroke_of_luck_is_not_many_wins(shared):
    lucky, plain, same = entrant([1] * 200), entrant([0.1] * 200), np.zeros(200, dtype=int)
    assert contest(windows(200), lucky, plain, 40).won
    if shared == "day":
        assert not contest(windows(200), replace(lucky, days=same), plain, 40).won
    else:
        assert not contest(windows(200, events=same), lucky, plain, 40).won


def test_many_small_leads_do_not_win_against_the_mean_gap():
    oracle = np.append(np.full(300, 0.001), 1)
    steady, bold = entrant(oracle * (oracle < 1)), entrant(oracle * (oracle == 1))
    board = judge_board(windows(301, oracle_kl=oracle, random_kl=oracle / 10), [steady, bold])
    (pair,) = board.pairs
    assert (pair.leader, pair.contest.won, pair.contest.more_windows) == (1, False, None)
    assert pair.contest.gap == pytest.approx(0.7 / 301)
    assert not contest(windows(301, oracle_kl=oracle), steady, bold, 40).won


def test_suiting_quiet_windows_does_not_beat_an_equal_mean():
    lively = np.arange(2000) % 10 == 0
    oracle = np.where(lively, 1, 0.1)
    final = windows(2000, oracle_kl=oracle, random_kl=oracle / 10)
    result = contest(final, entrant(oracle * ~lively), entrant(0.89 * lively), 40)
    assert result.gap > 0
    assert result.e_value < 1


def test_the_order_of_windows_does_not_matter():
    rng = np.random.default_rng(2)
    ours, theirs, order = rng.random(50), rng.random(50) / 2, rng.permutation(50)
    shuffled = contest(windows(50), entrant(ours[order]), entrant(theirs[order]), 40)
    result = contest(windows(50), entrant(ours), entrant(theirs), 40)
    assert shuffled.e_value == pytest.approx(result.e_value)


def test_the_forecast_is_when_like_results_win():
    def after(n):
        return contest(windows(n), hits(n, 5), entrant([0.1] * n), 40)

    needed = 20 + after(20).more_windows
    assert not after(int(needed * 0.9)).won
    assert after(int(needed * 1.1)).won
    assert after(int(needed * 1.1)).more_windows == 0


@pytest.mark.parametrize(
    ("score", "deadline", "wins"),
    [(0.3, 0.1, True), (0.12, 0.1, False), (0.3, 0.3, False), (0.0, 0.0, False)],
)
def test_beating_timing_takes_a_margin_over_random_and_a_lead_on_the_deadline(
    score, deadline, wins
):
    final = windows(3000, deadline_kl=np.full(3000, deadline))
    (result,) = judge_board(final, [entrant([score] * 3000)]).against_timing
    assert result.won is wins
    assert (result.e_value >= 20) is wins
    assert result.more_windows == (0 if wins else None)


def test_rank_ranges_ties_and_groups():
    n, absent = 600, np.full(600, np.nan)
    early = [hits(n, 2), hits(n, 10), hits(n, 11), entrant([0] * n)]
    entrants = [entrant(np.append(each.scores, absent)) for each in early]
    entrants += [entrant(np.append(absent, np.ones(n))), entrant(np.append(absent, absent))]
    board = judge_board(windows(2 * n), entrants)
    assert board.ranks == [
        RankRange(0, 1, 1, ()),
        RankRange(0, 2, 3, (2,)),
        RankRange(0, 2, 3, (1,)),
        RankRange(0, 4, 4, ()),
        RankRange(1, 1, 1, ()),
        RankRange(2, 1, 1, ()),
    ]
    assert [pair.contest.n for pair in board.pairs] == [n] * 6
    assert board.against_timing[5] is None


def test_more_models_need_more_evidence():
    pair = [hits(30, 2), entrant([0] * 30)]
    alone = judge_board(windows(30), pair).pairs[0].contest
    crowded = judge_board(windows(30), pair + pair[1:] * 10).pairs[0].contest
    assert pair_threshold(2) < alone.e_value == crowded.e_value < pair_threshold(12)
    assert (alone.won, crowded.won) == (True, False)


def test_empty_flat_and_overwhelming_boards():
    assert judge_board(windows(0), []).ranks == []
    assert judge_board(windows(0), [entrant([])]).against_timing == [None]
    flat = windows(99, oracle_kl=np.full(99, 1e-17), random_kl=np.zeros(99))
    result = contest(flat, entrant([1e-17] * 99), entrant([0] * 99), 40)
    assert (result.e_value, result.won) == (pytest.approx(1), False)
    assert np.isfinite(contest(windows(9000), hits(9000, 1), entrant([0] * 9000), 40).e_value)


def test_the_detectable_gap_is_found_about_four_times_in_five():
    rng, n, gaps = np.random.default_rng(3), 1000, detectable_gap(1000, 0.25, models=8)
    noise = rng.choice([-0.25, 0.25], size=(400, n))
    one_look = stats.ttest_1samp(noise + gaps.one_look, 0, axis=1).pvalue < 0.05
    anytime = [LeadEvidence.of(x, x, x).e_value >= pair_threshold(8) for x in noise + gaps.anytime]
    assert (one_look.mean(), np.mean(anytime)) == pytest.approx((0.8, 0.8), abs=0.08)


def test_a_detectable_gap_needs_windows():
    with pytest.raises(ValueError, match="one window or more"):
        detectable_gap(0, 0.06)
