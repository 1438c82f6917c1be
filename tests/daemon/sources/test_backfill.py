"""An hour that may be wrong is fetched again, and failing that its window is void."""

import pytest

from cruxd.offline.demo import START
from cruxd.results import status
from cruxd.results.integrity import problems
from cruxd.state.records.times import DAY, HOUR, MINUTE
from tests.support.one_window import END, FINAL, MARKET, one_window


async def test_hours_that_a_lagging_index_lacks_are_fetched_as_it_advances(tmp_path):
    async with one_window(tmp_path) as s:
        await s.sim.run_until(START + 12 * HOUR)
        await s.sim.stop()
        await s.sim.run_for(30 * HOUR)
        s.sim.exchange.faults.trades_lag = 30 * HOUR
        await s.sim.start()
        await s.sim.work()
        assert {hour["source"] for hour in s.hours(START + DAY, START + 36 * HOUR)} == {"blind"}
        [failure] = status.gather(s.sim.db).failing
        assert "30 h behind; keep cruxd running" in failure.error
        await s.ends_well()
        true = [s.truth.volume(MARKET, hour) for hour in range(START, END, HOUR)]
        assert [hour["volume"] for hour in s.hours(START, END)] == pytest.approx(true)


async def test_a_window_outwaits_two_days_without_history(tmp_path):
    async with one_window(tmp_path, step=12 * HOUR) as s:
        await s.sim.run_until(END - 12 * HOUR)
        await s.sim.stop()
        await s.sim.run_until(FINAL - 12 * HOUR)
        s.sim.exchange.faults.statuses["/v2/trades"] = 503
        await s.sim.start()
        await s.sim.run_for(2 * DAY)
        assert s.window()["status"] == "settling"
        s.sim.exchange.faults.statuses.clear()
        await s.ends_well(by=FINAL + 2 * DAY)


async def test_a_draw_waits_for_an_index_that_is_days_behind(tmp_path):
    async with one_window(tmp_path) as s:
        s.sim.exchange.faults.trades_lag = 4 * DAY
        await s.sim.work()
        assert not s.sim.view("window_scores")
        s.sim.exchange.faults.trades_lag = 0
        await s.sim.run_for(6 * HOUR)
        assert s.window()["status"] == "open"


async def test_a_trade_that_the_socket_missed_is_found_before_the_window_is_final(tmp_path):
    async with one_window(tmp_path) as s:
        await s.sim.run_until(START + DAY + 2 * HOUR)
        s.sim.exchange.faults.frozen.add(MARKET)
        await s.sim.exchange.trade(MARKET, 0.5, 100)
        s.sim.exchange.faults.frozen.clear()
        await s.sim.run_until(FINAL)
        [hour] = s.hours(START + DAY + 2 * HOUR, START + DAY + 3 * HOUR)
        assert hour["volume"] == pytest.approx(s.truth.volume(MARKET, START + DAY + 2 * HOUR) + 50)
        assert [entry["hours"] for entry in s.events("trades_missed")] == [2]
        assert s.window()["status"] == "final"


@pytest.mark.parametrize(("spread", "found"), [(0.02, [3]), (0.6, [])])
async def test_a_price_that_the_socket_dropped_and_then_replaced_is_found(tmp_path, spread, found):
    async with one_window(tmp_path) as s:
        at, exchange = START + DAY + 10 * MINUTE, s.sim.exchange
        await s.sim.run_until(at)
        usual = s.truth.price(MARKET, at)
        exchange.faults.frozen.add(MARKET)
        await exchange.quote(MARKET, 0.31 - spread / 2, 0.31 + spread / 2)
        exchange.faults.frozen.clear()
        await s.sim.simulation.pass_time(at + 3 * HOUR, s.sim.daemon)
        await exchange.quote(MARKET, usual - 0.005, usual + 0.005)
        await s.sim.run_until(FINAL)
        prices = [hour["price"] for hour in s.hours(START + DAY + HOUR, START + DAY + 4 * HOUR)]
        assert prices == [0.31 if found else usual] * 3
        assert [entry["hours"] for entry in s.events("trades_missed")] == found
        assert s.window()["status"] == "final"


@pytest.mark.parametrize(("allowed", "ending"), [({}, "void"), ({"max_blind_hours": 6}, "final")])
async def test_one_unknown_hour_voids_a_window_unless_that_is_allowed(tmp_path, allowed, ending):
    async with one_window(tmp_path, scoring=allowed) as s:
        await s.sim.run_until(START + DAY)
        s.sim.exchange.faults.statuses["/prices-history"] = 410
        s.sim.exchange.faults.statuses["/v2/prices-history"] = 410
        await s.sim.exchange.drop_connections()
        await s.sim.run_until(FINAL + 30 * HOUR)
        assert s.window()["status"] == ending and not problems(s.sim.db)
        s.sim.db.execute("UPDATE windows SET settings = json_set(settings, '$.max_blind_hours', 0)")
        found = "window 1: is final, but rests on hours with unknown prices"
        assert (found in map(str, problems(s.sim.db))) == (ending == "final")
