"""The system's clock jumps, rightly or wrongly, under the whole daemon."""

import pytest

from cruxd.offline.demo import START
from cruxd.state.records.times import DAY, HOUR, MINUTE, format_time
from tests.daemon.reliability.scene import END, scene


def times_written(rig):
    """Of the ledger's entries and of the articles, each in the order of writing."""
    entries = rig.view("ledger", "true ORDER BY position")
    articles = rig.view("articles", "true ORDER BY id")
    return [row["at"] for row in entries], [row["seen_at"] for row in articles]


@pytest.mark.parametrize("skew", [40 * DAY, -40 * DAY])
async def test_a_mistaken_jump_is_overruled_and_costs_nothing(tmp_path, skew):
    async with scene(tmp_path) as s:
        s.rig.host.down = True
        await s.rig.run_for(MINUTE)
        s.rig.skew, s.rig.host.down = skew, False
        await s.rig.run_for(10 * MINUTE)
        assert s.events("clock_overruled")[0]["seconds"] == skew
        assert s.cruxes("status") == ["open", "open"]
        await s.ends_well()
        for times in times_written(s.rig):
            assert times == sorted(times) and START <= times[0] <= times[-1] <= s.rig.time


async def test_hours_in_which_the_machine_was_frozen_do_not_pass_for_seen(tmp_path):
    async with scene(tmp_path) as s:
        await s.rig.run_until(START + 6 * HOUR)
        s.rig.exchange.faults.mute = True
        await s.rig.simulation.pass_time(START + 2 * DAY)
        s.rig.frozen_seconds, s.rig.exchange.faults.mute = 42 * HOUR, False
        await s.rig.run_for(HOUR)
        assert s.events("clock_jumped")[0]["seconds"] == 42 * HOUR
        sources = {hour["source"] for hour in s.hours(START + 6 * HOUR, START + 2 * DAY)}
        assert sources == {"backfill"}
        await s.ends_well()


async def test_nothing_is_decided_while_a_jump_cannot_be_checked(tmp_path):
    async with scene(tmp_path) as s:
        await s.rig.run_for(HOUR)
        before = times_written(s.rig)
        s.rig.skew, s.rig.exchange.down = 40 * DAY, True
        await s.rig.run_for(DAY + HOUR)
        assert "503" in s.events("clock_in_doubt")[0]["error"]
        assert times_written(s.rig) == before
        s.rig.skew, s.rig.exchange.down = 0, False
        await s.ends_well()


@pytest.mark.parametrize("skew", [20 * HOUR, 400 * DAY, -400 * DAY])
async def test_a_start_on_a_wrong_clock_waits_for_it_to_be_set(tmp_path, skew):
    async with scene(tmp_path) as s:
        await s.rig.run_for(HOUR)
        await s.rig.stop()
        await s.rig.run_for(HOUR)
        before, s.rig.skew = times_written(s.rig), skew
        await s.rig.start()
        await s.rig.run_for(HOUR)
        assert "set the system's clock" in s.events("clock_in_doubt")[0]["error"]
        assert times_written(s.rig) == before
        s.rig.skew = 0
        await s.rig.run_until(START + 2 * DAY)
        assert (s.window()["status"], s.cruxes("resolution")) == ("open", ["Yes", "Yes"])


async def test_a_clock_that_was_ahead_is_waited_for_so_that_nothing_is_out_of_order(tmp_path):
    async with scene(tmp_path) as s:
        await s.rig.run_until(START + DAY)
        await s.rig.stop()
        s.rig.skew, s.rig.exchange.down = 20 * HOUR, True  # so that it goes unnoticed
        await s.rig.start()
        await s.rig.run_for(HOUR)
        ahead = s.rig.time + s.rig.skew
        s.rig.skew, s.rig.exchange.down = 0, False
        await s.rig.work()
        assert format_time(ahead) in s.events("clock_set_back")[0]["error"]
        await s.rig.run_until(END)
        assert s.rig.daemon.clock.obstacle() is None
        await s.ends_well()
        assert all(times == sorted(times) for times in times_written(s.rig))


async def test_without_a_second_opinion_the_system_is_believed(tmp_path):
    async with scene(tmp_path) as s:
        await s.rig.stop()
        await s.rig.run_for(2 * DAY)
        s.rig.exchange.faults.statuses["/time"] = 404
        await s.rig.start()
        await s.rig.work()
        assert s.window()["window_start"] == format_time(START + 2 * DAY)


async def test_a_small_step_back_is_waited_out_in_silence(tmp_path):
    async with scene(tmp_path) as s:
        clock = s.rig.daemon.clock
        s.rig.skew = -20
        assert (clock.now(), clock.obstacle()) == (START, None)
        await s.rig.simulation.pass_time(START + 30)
        assert clock.now() == START + 10
