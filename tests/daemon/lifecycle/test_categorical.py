import math

import pytest

from cruxd.daemon.app import live_daemon
from cruxd.daemon.config.settings import WindowSettings
from cruxd.daemon.lifecycle import categorical
from cruxd.daemon.services.roster import Roster
from cruxd.offline.demo import simulation
from cruxd.results.integrity import problems
from cruxd.sandbox.world import World
from cruxd.state.files import open_for_writing
from cruxd.state.records.clock import VirtualClock
from cruxd.state.records.times import DAY, HOUR
from tests.support import tapes
from tests.support.tapes import FINAL, START, config, play, readings, step, tape, view

JUMP = START + 3 * DAY
BEFORE, AFTER = (0.5, 0.3, 0.2), (0.2, 0.3, 0.5)
JUMP_KL = 0.3 * math.log2(2.5)
WINDOWS = {"categorical_per_day": 1, "days": 7, "min_articles": 0}


def race(prices=BEFORE, **last_changes):
    shared = {"event_id": "race", "exclusive": True}
    changes = [{}] * (len(prices) - 1) + [last_changes]
    return [tapes.market(n, price=p, **shared | changes[n]) for n, p in enumerate(prices)]


def moving(markets, skip=()):
    prices = [
        reading
        for market, before, after in zip(markets, BEFORE, AFTER, strict=True)
        for reading in readings(
            market.id,
            step(JUMP, before, after),
            first=START - DAY,
            skip=skip if market.id == "m2" else (),
        )
    ]
    return tape(markets, prices)


@pytest.mark.parametrize(
    ("markets", "eligible"),
    [
        (race(), 3),
        (race((0.5, 0.3, 0.195, 0.005)), 3),  # the long shot is left out
        (race((0.5, 0.5)), 0),
        (race((0.4, 0.2, 0.2)), 0),  # a likely outcome is not listed
        (race((0.92, 0.04, 0.04)), 0),
        (race(exclusive=False), 0),
        (race(volume_total=5.0), 0),
    ],
)
def test_an_event_needs_three_outcomes_that_cover_the_field(markets, eligible):
    found = [m for m in markets if categorical.is_alternative(m, START, WindowSettings())]
    assert sum(map(len, categorical.events(found, WindowSettings()))) == eligible


def test_the_question_does_not_tell_who_leads():
    one, other = (categorical.as_one(race(prices)) for prices in (BEFORE, AFTER))
    assert (one[0].question, one[1]) == (other[0].question, other[1])


async def test_none_opens_unless_asked_for(db):
    await play(db, moving(race()), until=START)
    assert [row["kind"] for row in view(db, "window_scores")] == ["binary"]


async def test_the_baselines_come_from_the_whole_distribution(db):
    await play(db, moving(race()), config(windows=WINDOWS))
    scored = view(db, "window_scores")[0]
    assert (scored["kind"], scored["status"]) == ("categorical", "final")
    assert scored["oracle_kl"] == pytest.approx(JUMP_KL)


@pytest.mark.parametrize(
    ("recorded", "reason"),
    [
        (moving(race(closed_at=JUMP, outcome="No")), "market_closed"),
        (moving(race(), skip=range(JUMP, JUMP + DAY)), "price_gap"),
    ],
)
async def test_any_alternative_can_void_the_window(db, recorded, reason):
    await play(db, recorded, config(windows=WINDOWS))
    assert view(db, "window_scores")[0]["void_reason"] == reason


async def test_the_daemon_follows_every_alternative_and_ranks_on_a_board_apart(tmp_path):
    clock = VirtualClock(START)
    async with simulation(World(1, START, 11, markets=1), clock) as world:
        exchange = world.player.exchange
        markets = race()
        for market in markets:
            exchange.list_market(market)
            price = market.price
            await exchange.quote(market.id, price - 0.01, price + 0.01, at=START - 5 * DAY)
        settings = world.config(windows=WINDOWS | {"per_day": 0})
        with open_for_writing(tmp_path / "demo.db", "demo") as db:
            async with live_daemon(db, settings, Roster(settings), clock) as daemon:
                await world.run(daemon, JUMP - HOUR // 2)
            for market, price in zip(markets, AFTER, strict=True):  # while the daemon is down
                await exchange.quote(market.id, price - 0.01, price + 0.01)
                await exchange.trade(market.id, price, 100_000)
            await world.pass_time(JUMP + DAY)
            async with live_daemon(db, settings, Roster(settings), clock) as daemon:
                await world.run(daemon, FINAL + HOUR)
            scored = view(db, "window_scores")[0]
            assert (scored["status"], scored["oracle_kl"]) == ("final", pytest.approx(JUMP_KL))
            assert [row["board"] for row in view(db, "boards")] == ["categorical"] * 3
            assert view(db, "scoreboard") == view(db, "scoreboard_live") == []
            assert problems(db) == []
