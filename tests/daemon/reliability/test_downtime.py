"""The daemon is stopped, or its news is, at the worst moments."""

from cruxd.offline.demo import START
from cruxd.sandbox.publisher import Canned
from cruxd.state.records.times import DAY, HOUR, MINUTE, format_time
from tests.daemon.reliability.rig import close
from tests.daemon.reliability.scene import END, FINAL, MARKET, scene, world_with_ruling

LAST_MINUTES = END - 30 * MINUTE
NEVER = END + 100 * DAY


async def stop_until(rig, back_at):
    await rig.crash()
    await rig.run_until(back_at)
    await rig.start()


async def test_after_a_week_the_window_is_scored_and_past_days_are_not_made_up(tmp_path):
    async with scene(tmp_path, world_with_ruling(days=9)) as s:
        await s.rig.run_for(12 * HOUR)
        back_at = s.rig.time + 7 * DAY
        await stop_until(s.rig, back_at)
        await s.ends_well(by=back_at + 6 * HOUR)
        starts = [window["window_start"] for window in s.rig.view("window_scores")]
        assert starts == [format_time(START), format_time(back_at)]


async def test_a_week_without_news_is_not_taken_for_a_no(tmp_path):
    async with scene(tmp_path, world_with_ruling(NEVER, days=18), 12 * HOUR) as s:
        await s.rig.work()
        await stop_until(s.rig, START + 7 * DAY)
        await s.rig.run_until(END + 13 * DAY)
        assert (s.window()["status"], s.cruxes("kl")) == ("settling", [None, None])
        await s.rig.run_until(END + 14 * DAY)
        assert s.window()["void_reason"] == "resolver_outage"


async def test_an_outside_search_fills_the_week_without_news(tmp_path):
    async with scene(tmp_path, world_with_ruling(NEVER, days=9)) as s:
        await s.rig.work()
        gdelt = {"url": s.rig.simulation.url, "spacing_seconds": 0}
        s.rig.configure(gdelt=gdelt, windows={"per_day": 0})
        await stop_until(s.rig, START + 7 * DAY)
        await s.ends_well(by=START + 8 * DAY)
        assert s.cruxes("resolution") == ["No", "No"]


async def test_after_weeks_the_closing_runs_get_their_turn_before_a_window_is_void(tmp_path):
    async with scene(tmp_path, world_with_ruling(NEVER, days=22)) as s:
        await s.rig.run_until(END + 12 * HOUR)
        await stop_until(s.rig, END + 16 * DAY)
        s.rig.host.down = True
        await s.rig.run_for(HOUR)
        s.rig.host.down = False
        await s.ends_well(by=END + 17 * DAY)


async def test_after_weeks_a_window_is_not_final_until_gamma_has_been_asked(tmp_path):
    world = world_with_ruling(days=22)
    close(world, MARKET, FINAL - 30 * MINUTE, "No")
    async with scene(tmp_path, world) as s:
        await s.rig.run_until(FINAL - 6 * HOUR)
        await stop_until(s.rig, END + 16 * DAY)
        await s.rig.work()
        assert s.window()["void_reason"] == "market_closed"


async def test_a_backfill_that_is_under_way_finishes_before_the_window_does(tmp_path):
    async with scene(tmp_path) as s:
        await s.rig.run_until(END)
        s.rig.exchange.down = True
        await s.rig.run_until(FINAL)
        s.rig.exchange.down = False
        s.rig.exchange.faults.statuses["/v2/trades"] = 503
        await s.rig.crash()
        await s.rig.start()
        s.rig.daemon.service.loops = [
            loop for loop in s.rig.daemon.service.loops if loop.name != "settling"
        ]
        await s.rig.work()  # Gamma has now answered, and the history has failed once more
        await s.rig.crash()
        s.rig.exchange.faults.statuses.clear()
        await s.rig.start()
        await s.ends_well(by=FINAL)


async def test_a_crux_that_could_not_be_asked_for_in_time_is_missed_not_zero(tmp_path):
    async with scene(tmp_path) as s:
        s.rig.db.connection.dies_at = "INTO call_bodies", 0
        await s.rig.run_for(2 * HOUR)
        await s.rig.start()
        await s.rig.work()
        assert (s.cruxes("status"), s.cruxes("kl")) == (["missed"] * 2, [None] * 2)


async def test_a_reply_stored_just_before_a_crash_is_the_one_that_is_sealed(tmp_path):
    async with scene(tmp_path) as s:
        s.rig.db.connection.dies_at = "UPDATE cruxes SET sealed_at", 0
        await s.rig.run_for(2 * HOUR)
        asked = s.rig.host.requests
        await s.rig.start()
        await s.rig.work()
        assert format_time(START) in s.cruxes("sealed_at")
        assert len(s.events("prompt")) == asked


async def test_a_closing_run_waits_for_a_feed_that_failed_just_before_the_deadline(tmp_path):
    async with scene(tmp_path, world_with_ruling(LAST_MINUTES)) as s:
        await s.rig.run_until(END - 6 * HOUR)
        s.rig.newsroom.canned["/feeds/world.xml"] = Canned(status=500)
        await s.rig.run_until(END + 36 * HOUR)
        assert s.cruxes("status") == ["open", "open"]
        s.rig.newsroom.canned.clear()
        await s.ends_well()
        assert s.cruxes("resolution") == ["Yes", "Yes"]


async def test_a_closing_run_does_not_wait_for_ever_for_a_dead_feed(tmp_path):
    async with scene(tmp_path) as s:
        await s.rig.run_until(START + DAY)
        s.rig.newsroom.canned["/feeds/business.xml"] = Canned(status=404)
        await s.ends_well()
