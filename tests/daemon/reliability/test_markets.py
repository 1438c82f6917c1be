"""Polymarket misbehaves, in those ways whose cure lies in the daemon rather than its clients.

Numbers are those of the clients' own tests of the field reports.
"""

import pytest

from cruxd.offline.demo import START
from cruxd.state.records.times import DAY, HOUR, MINUTE
from tests.support.one_window import END, FINAL, MARKET, one_window, world_with_ruling
from tests.support.simulated_daemon import close


async def test_01_hours_that_a_mute_socket_passed_for_seen_are_fetched_again(tmp_path):
    async with one_window(tmp_path, step=HOUR) as s:
        await s.sim.run_until(START + 2 * HOUR)
        await s.sim.exchange.quote(MARKET, 0.30, 0.32)
        await s.sim.run_for(MINUTE)
        s.sim.exchange.faults.mute = True
        await s.sim.exchange.quote(MARKET, 0.69, 0.71)
        await s.sim.exchange.trade(MARKET, 0.7, 1000)
        await s.sim.run_until(START + 3 * HOUR + 10 * MINUTE)
        [hour] = s.hours(START + 2 * HOUR, START + 3 * HOUR)
        assert (hour["source"], hour["volume"]) == ("stream", 0)
        await s.sim.run_until(START + 5 * HOUR)
        first, second = s.hours(START + 2 * HOUR, START + 4 * HOUR)
        assert (first["source"], first["volume"], second["price"]) == ("backfill", 700, 0.7)


async def test_05_19_a_dropped_socket_and_repeated_trades_leave_the_true_volume(tmp_path):
    async with one_window(tmp_path) as s:
        s.sim.exchange.faults.stutter = True
        await s.sim.run_until(START + DAY)
        await s.sim.exchange.drop_connections(1013, "slow consumer")
        s.sim.exchange.down = True
        await s.sim.run_for(DAY)
        s.sim.exchange.down = False
        await s.ends_well()
        hours = s.hours(START, END)
        assert {hour["source"] for hour in hours if hour["volume"]} == {"stream", "backfill"}
        true = [s.truth.volume(MARKET, hour) for hour in range(START, END, HOUR)]
        assert [hour["volume"] for hour in hours] == pytest.approx(true)


@pytest.mark.parametrize("outcome", ["Yes", "split"])
async def test_06_14_an_unannounced_closure_is_found_and_voids_the_window(tmp_path, outcome):
    world = world_with_ruling()
    close(world, MARKET, START + DAY + 30 * MINUTE, outcome)
    async with one_window(tmp_path, world) as s:
        s.sim.exchange.faults.silent_resolution = True
        await s.sim.run_until(START + 2 * DAY)
        window = s.window()
        assert (window["void_reason"], window["market_outcome"]) == ("market_closed", outcome)
        assert s.sim.view("scoreboard_live") == [] and s.sim.exchange.clients == []
        assert not {0, 0.5, 1} & {row["price"] for row in s.sim.view("prices")}


async def test_a_market_that_is_unresolved_keeps_its_void_window_and_can_have_another(tmp_path):
    async with one_window(tmp_path) as s:
        await s.sim.run_for(6 * HOUR)
        await s.sim.exchange.close(MARKET, "Yes")
        await s.sim.run_for(6 * HOUR)
        s.sim.exchange.reopen(MARKET)
        await s.sim.exchange.quote(MARKET, 0.4, 0.42)
        await s.sim.run_until(START + 2 * DAY)
        windows = [(w["status"], w["market_outcome"]) for w in s.sim.view("window_scores")]
        assert windows == [("void", None), ("open", None)]
        assert s.events("market_reopened")


async def test_an_outcome_that_changes_after_a_window_is_final_changes_no_score(tmp_path):
    async with one_window(tmp_path) as s:
        await s.ends_well()
        board = s.sim.view("scoreboard")
        for outcome in ("Yes", "split"):
            await s.sim.exchange.close(MARKET, outcome)
            await s.sim.run_for(DAY)
            assert (s.window()["status"], s.window()["market_outcome"]) == ("final", outcome)
        assert s.sim.view("scoreboard") == board


async def test_12_16_20_a_failing_catalogue_is_asked_sparingly_and_drops_no_market(tmp_path):
    async with one_window(tmp_path, step=MINUTE) as s:
        await s.sim.work()
        await s.sim.stop()
        await s.sim.run_until(START + 2 * HOUR)
        s.sim.exchange.faults.statuses["/markets/keyset"] = 410
        s.sim.exchange.requests.clear()
        await s.sim.start()
        await s.sim.run_for(2 * HOUR)
        assert "retired" in s.events("gamma_failed")[0]["error"]
        assert s.sim.exchange.requests["/markets/keyset"] < 40  # three jobs, 120 chances each
        assert s.hours(START + 3 * HOUR, START + 4 * HOUR)[0]["source"] == "stream"


async def test_17_hours_with_no_history_void_the_window_and_score_nobody(tmp_path):
    async with one_window(tmp_path) as s:
        await s.sim.run_until(START + DAY)
        s.sim.exchange.down = s.sim.exchange.faults.empty_history = True
        await s.sim.run_for(12 * HOUR)
        s.sim.exchange.down = False
        await s.sim.run_until(FINAL)
        assert s.window()["void_reason"] == "price_gap"
        assert s.sim.view("scoreboard") == []
        assert {hour["source"] for hour in s.hours(START + DAY, START + 36 * HOUR)} == {"blind"}
