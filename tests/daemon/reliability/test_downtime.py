"""The daemon is stopped, or its news is, at the worst moments."""

from cruxd.offline.demo import START
from cruxd.sandbox.publisher import Canned
from cruxd.state.records.times import DAY, HOUR, MINUTE, format_time
from tests.support.one_window import END, FINAL, MARKET, one_window, world_with_ruling
from tests.support.simulated_daemon import close

LAST_MINUTES = END - 30 * MINUTE
NEVER = END + 100 * DAY


async def stop_until(sim, back_at):
    await sim.crash()
    await sim.run_until(back_at)
    await sim.start()


async def test_after_a_week_the_window_is_scored_and_past_days_are_not_made_up(tmp_path):
    async with one_window(tmp_path, world_with_ruling(days=9)) as s:
        await s.sim.run_for(12 * HOUR)
        back_at = s.sim.time + 7 * DAY
        await stop_until(s.sim, back_at)
        await s.ends_well(by=back_at + 6 * HOUR)
        starts = [window["window_start"] for window in s.sim.view("window_scores")]
        assert starts == [format_time(START), format_time(back_at)]


async def test_a_week_without_news_is_not_taken_for_a_no(tmp_path):
    async with one_window(tmp_path, world_with_ruling(NEVER, days=18), 12 * HOUR) as s:
        await s.sim.work()
        s.sim.publisher.forget_after("world", 2 * DAY)
        await stop_until(s.sim, START + 7 * DAY)
        await s.sim.run_until(END + 13 * DAY)
        assert (s.window()["status"], s.cruxes("kl")) == ("settling", [None, None])
        await s.sim.run_until(END + 14 * DAY)
        assert s.window()["void_reason"] == "resolver_outage"


async def test_an_outside_search_fills_the_week_without_news(tmp_path):
    async with one_window(tmp_path, world_with_ruling(NEVER, days=9)) as s:
        await s.sim.work()
        gdelt = {"url": s.sim.simulation.url, "spacing_seconds": 0}
        s.sim.configure(gdelt=gdelt, windows={"per_day": 0})
        await stop_until(s.sim, START + 7 * DAY)
        await s.ends_well(by=START + 8 * DAY)
        assert s.cruxes("resolution") == ["No", "No"]


async def test_after_weeks_the_closing_runs_get_their_turn_before_a_window_is_void(tmp_path):
    async with one_window(tmp_path, world_with_ruling(NEVER, days=22)) as s:
        await s.sim.work()
        s.sim.configure(windows={"per_day": 0})  # the news follows the matter for one window only
        await stop_until(s.sim, START)
        await s.sim.run_until(END + 12 * HOUR)
        await stop_until(s.sim, END + 16 * DAY)
        s.sim.host.down = True
        await s.sim.run_for(HOUR)
        s.sim.host.down = False
        await s.ends_well(by=END + 17 * DAY)


async def test_after_weeks_a_window_is_not_final_until_gamma_has_been_asked(tmp_path):
    world = world_with_ruling(days=22)
    close(world, MARKET, FINAL - 30 * MINUTE, "No")
    async with one_window(tmp_path, world) as s:
        await s.sim.run_until(FINAL - 6 * HOUR)
        await stop_until(s.sim, END + 16 * DAY)
        await s.sim.work()
        assert s.window()["void_reason"] == "market_closed"


async def test_a_backfill_that_is_under_way_finishes_before_the_window_does(tmp_path):
    async with one_window(tmp_path) as s:
        await s.sim.run_until(END)
        s.sim.exchange.down = True
        await s.sim.run_until(FINAL)
        s.sim.exchange.down = False
        s.sim.exchange.faults.statuses["/v2/trades"] = 503
        await s.sim.crash()
        await s.sim.start()
        s.sim.daemon.service.loops = [
            loop for loop in s.sim.daemon.service.loops if loop.name != "settling"
        ]
        await s.sim.work()  # Gamma has now answered, and the history has failed once more
        await s.sim.crash()
        s.sim.exchange.faults.statuses.clear()
        await s.sim.start()
        await s.ends_well(by=FINAL)


async def test_a_crux_that_could_not_be_asked_for_in_time_is_missed_not_zero(tmp_path):
    async with one_window(tmp_path) as s:
        s.sim.db.connection.dies_at = "INTO call_bodies", 0
        await s.sim.run_for(2 * HOUR)
        await s.sim.start()
        await s.sim.work()
        assert (s.cruxes("status"), s.cruxes("kl")) == (["missed"] * 2, [None] * 2)


async def test_a_reply_stored_just_before_a_crash_is_the_one_that_is_sealed(tmp_path):
    async with one_window(tmp_path) as s:
        s.sim.db.connection.dies_at = "UPDATE cruxes SET sealed_at", 0
        await s.sim.run_for(2 * HOUR)
        asked = s.sim.host.requests
        await s.sim.start()
        await s.sim.work()
        assert format_time(START) in s.cruxes("sealed_at")
        assert len(s.events("prompt")) == asked


async def test_a_closing_run_waits_for_a_feed_that_failed_just_before_the_deadline(tmp_path):
    async with one_window(tmp_path, world_with_ruling(LAST_MINUTES)) as s:
        await s.sim.run_until(END - 6 * HOUR)
        s.sim.publisher.canned["/feeds/world.xml"] = Canned(status=500)
        await s.sim.run_until(END + 36 * HOUR)
        assert s.cruxes("status") == ["open", "open"]
        s.sim.publisher.canned.clear()
        await s.ends_well()
        assert s.cruxes("resolution") == ["Yes", "Yes"]


async def test_a_closing_run_does_not_wait_for_ever_for_a_dead_feed(tmp_path):
    async with one_window(tmp_path) as s:
        await s.sim.run_until(START + 2 * DAY)  # past the ruling, which it might have carried
        s.sim.publisher.canned["/feeds/business.xml"] = Canned(status=404)
        await s.ends_well()
