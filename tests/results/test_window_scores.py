import math

import pytest

from cruxd.state.records.times import DAY, HOUR, MINUTE
from tests.support import tapes
from tests.support.tapes import END, FINAL, START, crux, play, readings, step, tape, view, window

JUMP = START + 3 * DAY
JUMP_KL = 0.2 * math.log2(1.5)  # from 0.4 to 0.6


def jumping(*cruxes, **changes):
    return tape(prices=readings(price=step(JUMP)), windows=[window(**changes)], cruxes=list(cruxes))


async def test_the_pivot_is_the_last_whole_hour_strictly_before_the_event(db):
    await play(
        db, jumping(crux("on", JUMP), crux("before", JUMP - MINUTE), crux("after", JUMP + 1))
    )
    scores = view(db, "crux_scores", "model")
    assert (scores["on"]["prior"], scores["on"]["posterior"]) == pytest.approx((0.4, 0.6))
    assert scores["on"]["kl"] == scores["before"]["kl"] == pytest.approx(JUMP_KL)
    assert scores["after"]["prior"] == pytest.approx((23 * 0.4 + 0.6) / 24)
    (baselines,) = view(db, "window_scores")
    assert (baselines["hours"], baselines["oracle_kl"]) == (7 * 24, pytest.approx(JUMP_KL))


async def test_a_models_failures_count_zero_and_its_silence_is_left_out(db):
    await play(
        db,
        jumping(
            crux("unresolvable", None, None),
            crux("stale", START),
            crux("late", JUMP, end_date="2031-04-01"),
            crux("silent", None, None, status="missed", recorded=False),
        ),
    )
    statuses = {model: row["status"] for model, row in view(db, "crux_scores", "model").items()}
    assert statuses == {
        "unresolvable": "unresolvable",
        "stale": "invalid",
        "late": "invalid",
        "silent": "missed",
    }
    board = {
        row["model"]: (row["n"], row["voi_kl"], row["missed"]) for row in view(db, "scoreboard")
    }
    assert board == {
        "unresolvable": (1, 0, 0),
        "stale": (1, 0, 0),
        "late": (1, 0, 0),
        "silent": (0, None, 1),
    }


async def test_a_score_is_provisional_until_its_window_is_final(db):
    prices = readings(price=lambda at: 0.4 if at < JUMP else 0.6 if at < JUMP + 12 * HOUR else 0.8)
    recorded = tape(prices=prices, windows=[window()], cruxes=[crux("a", JUMP)])
    await play(db, recorded, until=JUMP - 1)
    live = {"model": "a", "n": 1, "open": 1, "voi_so_far": 0}
    assert view(db, "scoreboard_live") == [live | {"settled_share": None, "feeds_only": 0}]

    await play(db, recorded, until=JUMP + 5 * HOUR)
    assert view(db, "crux_scores")[0]["posterior"] == pytest.approx(0.6)

    await play(db, recorded, until=FINAL - 1)
    assert view(db, "window_scores")[0]["status"] == "settling"
    assert view(db, "scoreboard") == []

    await play(db, recorded)
    assert view(db, "crux_scores")[0]["posterior"] == pytest.approx(0.7)
    assert view(db, "scoreboard")[0]["n"] == 1


async def test_a_crux_with_no_prior_scores_zero(db):
    prices = readings(price=step(START + 5 * HOUR), first=START)
    await play(db, tape(prices=prices, windows=[window()], cruxes=[crux("a", START + 5 * HOUR)]))
    (score,) = view(db, "crux_scores")
    assert (score["status"], score["prior"], score["kl"]) == ("resolved", None, 0)
    assert view(db, "window_scores")[0]["hours"] == 7 * 24 - 23


async def test_a_window_keeps_the_settings_that_it_opened_under(db):
    recorded = jumping(crux("a", JUMP + HOUR))
    await play(db, recorded, tapes.config(scoring={"average_hours": 2}), until=START + DAY)
    await play(db, recorded)
    assert view(db, "crux_scores")[0]["prior"] == pytest.approx(0.5)


@pytest.mark.parametrize(("closed_at", "status"), [(FINAL - 1, "void"), (FINAL, "final")])
async def test_a_closure_voids_a_window_until_it_is_final(db, closed_at, status):
    closing = tapes.market(closed_at=closed_at, outcome="Yes")
    await play(db, tape([closing], windows=[window()], cruxes=[crux("a", JUMP)]))
    (scored,) = view(db, "window_scores")
    assert scored["status"] == status
    assert scored["void_reason"] == ("market_closed" if status == "void" else None)
    assert len(view(db, "scoreboard")) == len(view(db, "scoreboard_live")) == (status == "final")
    assert len(view(db, "crux_scores")) == 1


@pytest.mark.parametrize(
    ("first_blind", "blind_hours", "status"),
    [
        (JUMP, 6, "final"),
        (JUMP, 7, "void"),
        (START - 3 * DAY, 7, "void"),
        (END + 29 * HOUR, 7, "void"),
        (END + 30 * HOUR, 20, "final"),
    ],
)
async def test_over_six_blind_hours_in_a_row_void_a_window(db, first_blind, blind_hours, status):
    unread = range(first_blind - 6 * HOUR, first_blind + blind_hours * HOUR)  # a reading holds 6
    await play(db, tape(prices=readings(skip=unread), windows=[window()]))
    assert [row["source"] for row in view(db, "prices")].count("blind") == blind_hours
    assert view(db, "window_scores")[0]["status"] == status


async def test_a_crux_that_nobody_resolves_voids_its_window_and_is_never_a_zero(db):
    undecided = crux("a", None, None, recorded=False)
    prices = readings(last=END + 14 * DAY)
    recorded = tape(prices=prices, windows=[window()], cruxes=[undecided, crux("b", JUMP)])
    await play(db, recorded, until=END + 14 * DAY - 1)
    assert view(db, "window_scores")[0]["status"] == "settling"
    await play(db, recorded)
    assert view(db, "window_scores")[0]["void_reason"] == "resolver_outage"
    assert view(db, "crux_scores", "model")["a"]["status"] == "open"
    assert view(db, "scoreboard") == []


async def test_baselines_are_over_each_models_own_windows(db):
    await play(
        db,
        tape(
            [tapes.market(0), tapes.market(1)],
            readings("m0", step(JUMP)) + readings("m1"),
            windows=[window("m0"), window("m1")],
            cruxes=[crux("both", JUMP), crux("both", JUMP, market_id="m1"), crux("one", JUMP)],
        ),
    )
    board = view(db, "scoreboard", "model")
    assert list(board) == ["one", "both"]
    assert board["one"]["oracle_kl"] == pytest.approx(JUMP_KL)
    assert board["both"]["oracle_kl"] == board["both"]["voi_kl"] == pytest.approx(JUMP_KL / 2)
    assert board["one"]["ci_low"] is None
    assert board["both"]["ci_low"] < 0 < board["both"]["ci_high"]
