"""The system's clock jumps, rightly or wrongly, under the whole daemon."""

import pytest

from cruxd.offline.demo import START
from cruxd.state.records.times import DAY, HOUR, MINUTE, format_time
from tests.support.one_window import END, one_window


def times_written(sim):
    """Of the ledger's entries and of the articles, each in the order of writing."""
    entries = sim.view("ledger", "true ORDER BY position")
    articles = sim.view("articles", "true ORDER BY id")
    return [row["at"] for row in entries], [row["seen_at"] for row in articles]


@pytest.mark.parametrize("skew", [40 * DAY, -40 * DAY])
async def test_a_mistaken_jump_is_overruled_and_costs_nothing(tmp_path, skew):
    async with one_window(tmp_path) as s:
        s.sim.host.down = True
        await s.sim.run_for(MINUTE)
        s.sim.skew, s.sim.host.down = skew, False
        await s.sim.run_for(10 * MINUTE)
        assert s.events("clock_overruled")[0]["seconds"] == skew
        assert s.cruxes("status") == ["open", "open"]
        await s.ends_well()
        for times in times_written(s.sim):
            assert times == sorted(times) and START <= times[0] <= times[-1] <= s.sim.time


async def test_hours_in_which_the_machine_was_frozen_do_not_pass_for_seen(tmp_path):
    async with one_window(tmp_path) as s:
        await s.sim.run_until(START + 6 * HOUR)
        s.sim.exchange.faults.mute = True
        await s.sim.simulation.pass_time(START + 2 * DAY)
        s.sim.frozen_seconds, s.sim.exchange.faults.mute = 42 * HOUR, False
        await s.sim.run_for(HOUR)
        assert s.events("clock_jumped")[0]["seconds"] == 42 * HOUR
        sources = {hour["source"] for hour in s.hours(START + 6 * HOUR, START + 2 * DAY)}
        assert sources == {"backfill"}
        await s.ends_well()


async def test_nothing_is_decided_while_a_jump_cannot_be_checked(tmp_path):
    async with one_window(tmp_path) as s:
        await s.sim.run_for(HOUR)
        before = times_written(s.sim)
        s.sim.skew, s.sim.exchange.down = 40 * DAY, True
        await s.sim.run_for(DAY + HOUR)
        assert "503" in s.events("clock_in_doubt")[0]["error"]
        assert times_written(s.sim) == before
        s.sim.skew, s.sim.exchange.down = 0, False
        await s.ends_well()


@pytest.mark.parametrize("skew", [20 * HOUR, 400 * DAY, -400 * DAY])
async def test_a_start_on_a_wrong_clock_waits_for_it_to_be_set(tmp_path, skew):
    async with one_window(tmp_path) as s:
        await s.sim.run_for(HOUR)
        await s.sim.stop()
        await s.sim.run_for(HOUR)
        before, s.sim.skew = times_written(s.sim), skew
        await s.sim.start()
        await s.sim.run_for(HOUR)
        assert "set the system's clock" in s.events("clock_in_doubt")[0]["error"]
        assert times_written(s.sim) == before
        s.sim.skew = 0
        await s.sim.run_until(START + 2 * DAY)
        assert (s.window()["status"], s.cruxes("resolution")) == ("open", ["Yes", "Yes"])


async def test_a_clock_that_was_ahead_is_waited_for_so_that_nothing_is_out_of_order(tmp_path):
    async with one_window(tmp_path) as s:
        await s.sim.run_until(START + DAY)
        await s.sim.stop()
        s.sim.skew, s.sim.exchange.down = 20 * HOUR, True  # so that it goes unnoticed
        await s.sim.start()
        await s.sim.run_for(HOUR)
        ahead = s.sim.time + s.sim.skew
        s.sim.skew, s.sim.exchange.down = 0, False
        await s.sim.work()
        assert format_time(ahead) in s.events("clock_set_back")[0]["error"]
        await s.sim.run_until(END)
        assert s.sim.daemon.clock.obstacle() is None
        await s.ends_well()
        assert all(times == sorted(times) for times in times_written(s.sim))


async def test_without_a_second_opinion_the_system_is_believed(tmp_path):
    async with one_window(tmp_path) as s:
        await s.sim.stop()
        await s.sim.run_for(2 * DAY)
        s.sim.exchange.faults.statuses["/time"] = 404
        await s.sim.start()
        await s.sim.work()
        assert s.window()["window_start"] == format_time(START + 2 * DAY)


async def test_a_small_step_back_is_waited_out_in_silence(tmp_path):
    async with one_window(tmp_path) as s:
        clock = s.sim.daemon.clock
        s.sim.skew = -20
        assert (clock.now(), clock.obstacle()) == (START, None)
        await s.sim.simulation.pass_time(START + 30)
        assert clock.now() == START + 10
