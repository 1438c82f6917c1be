"""Seven-day windows, a busy feed that keeps ten hours, and a bank's that keeps ten days."""

from contextlib import asynccontextmanager

import pytest

from cruxd.daemon.ops import incidents, survey
from cruxd.offline.demo import START
from cruxd.results import status
from cruxd.results.integrity import problems
from cruxd.sandbox import stories
from cruxd.sandbox.publisher import Canned
from cruxd.sandbox.world import Publication
from cruxd.state import coverage
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import DAY, HOUR, MINUTE, format_time
from cruxd.state.records.world import Article
from cruxd.streams.news.search import within
from tests.support.news_setup import rss
from tests.support.one_window import OneWindow, world_with_ruling
from tests.support.promises import witnessing
from tests.support.simulated_daemon import simulated_daemon

EVENT = START + 3 * DAY + 30 * MINUTE
END = START + 7 * DAY
FINAL = END + 3 * DAY
NEVER = END + 100 * DAY
BUSY, BANK = "/feeds/busy.xml", "/feeds/bank.xml"


def publication(feed, title, at):
    url = f"https://{feed}.example/{at}"
    article = Article(url=url, source=feed, title=title, published_at=at, seen_at=at)
    return Publication(at, feed, article)


@asynccontextmanager
async def two_feeds(tmp_path, event=EVENT, search=False, days=11, also=()):
    world = world_with_ruling(event, days)
    happenings = [
        Publication(h.at, "busy", h.article) if isinstance(h, Publication) else h
        for h in world.happenings
    ]
    for at in range(START - 10 * HOUR + 7 * MINUTE, START + days * DAY, 2 * HOUR):
        happenings.append(publication("busy", f"Ferry timetable changes at stop {at}", at))
    for at in range(START - 2 * DAY + 9 * MINUTE, START + days * DAY, 12 * HOUR):
        happenings.append(publication("bank", f"Notice of repo auction {at}", at))
    for day in (2, 4, 6) if event == NEVER else ():
        title = f"{world.place} council {stories.PUTS_OFF} lantern statute"
        happenings.append(publication("busy", title, START + day * DAY + HOUR))
    for at in also:
        title = next(h.article.title for h in happenings if h.at == event and hasattr(h, "feed"))
        happenings.append(publication("busy", title, at))
    world.happenings = sorted(happenings, key=lambda each: each.at)
    async with simulated_daemon(world, tmp_path / "cruxd.db") as sim:
        url = sim.simulation.url
        sim.tables = {
            "windows": {"days": 7, "min_days": 2, "seed": 1, "per_day": 1, "min_articles": 1},
            "feeds": [{"url": url + path, "poll_minutes": 60} for path in (BUSY, BANK)],
        }
        sim.gdelt = {"gdelt": {"url": url, "spacing_seconds": 0, "searches_per_crux": 0}}
        sim.configure(**sim.tables, **sim.gdelt if search else {})
        staged = OneWindow(sim, world)
        with witnessing(sim, staged.journal.append, lambda _: staged.answer):
            await sim.start()
            await sim.work()  # the first poll brings enough for a brief
            sim.publisher.forget_after("busy", 10 * HOUR)
            sim.publisher.forget_after("bank", 10 * DAY)
            await sim.run_until(START + DAY)
            yield staged


async def fails(sim):
    sim.publisher.canned[BUSY] = Canned(status=503)


async def empties(sim):
    sim.publisher.canned[BUSY] = Canned(rss().encode())


async def is_removed(sim):
    await sim.stop()
    searching = sim.gdelt if sim.config.gdelt else {}
    sim.configure(**sim.tables | {"feeds": sim.tables["feeds"][1:]}, **searching)
    await sim.start()


async def stops_for_60_hours(sim):
    await sim.run_until(START + 2 * DAY)
    await sim.stop()
    await sim.run_for(60 * HOUR)
    await sim.start()


def risks(sim):
    return survey.take(sim.path, sim.config.budget, sim.time).risks


@pytest.mark.parametrize("fault", [fails, is_removed, stops_for_60_hours])
async def test_a_search_finds_the_event_that_fell_into_a_hole(tmp_path, fault):
    async with two_feeds(tmp_path, search=True) as s:
        await fault(s.sim)
        await s.sim.run_until(END)
        assert s.cruxes("resolution") == ["Yes", "Yes"]  # well before the closing run
        assert not risks(s.sim)
        await s.sim.run_until(FINAL)
        assert s.window()["status"] == "final"
        assert s.cruxes("resolved_at") == [format_time(EVENT)] * 2
        assert problems(s.sim.db) == []

        s.sim.db.execute("DELETE FROM gap_searches")
        assert "rests on an unsearched hole" in problems(s.sim.db)[0]
        s.sim.db.execute("DELETE FROM gap_reviews")
        assert "never weighed" in problems(s.sim.db)[0]


@pytest.mark.parametrize("fault", [fails, empties, stops_for_60_hours])
async def test_without_a_search_a_hole_is_no_zero_and_a_later_search_rescues_it(tmp_path, fault):
    async with two_feeds(tmp_path) as s:
        await fault(s.sim)
        await s.sim.run_until(FINAL)
        assert (s.window()["status"], s.cruxes("kl")) == ("settling", [None, None])
        await s.sim.stop()
        s.sim.configure(**s.sim.tables, **s.sim.gdelt)
        await s.sim.start()
        await s.sim.run_for(18 * HOUR)
        assert s.window()["status"] == "final"
        assert s.cruxes("resolved_at") == [format_time(EVENT)] * 2


async def test_a_report_after_a_hole_may_not_be_the_first(tmp_path):
    async with two_feeds(tmp_path, also=[START + 6 * DAY]) as s:
        await stops_for_60_hours(s.sim)
        await s.sim.run_until(FINAL)
        assert (s.window()["status"], s.cruxes("resolution")) == ("settling", ["Yes", "Yes"])


@pytest.mark.parametrize(("path", "event"), [(BANK, NEVER), (BUSY, START + 13 * HOUR)])
async def test_a_hole_in_an_unrelated_feed_or_after_the_event_does_no_harm(tmp_path, path, event):
    async with two_feeds(tmp_path, event) as s:
        s.sim.publisher.canned[path] = Canned(status=503)
        await s.sim.run_until(END)
        assert 1 not in [risk.window.id for risk in risks(s.sim)]
        await s.sim.run_until(FINAL + 12 * HOUR)
        assert s.sim.view("news_holes") and s.window()["status"] == "final"
        assert problems(s.sim.db) == []


async def test_a_loss_found_after_the_closing_run_reopens_the_crux(tmp_path):
    async with two_feeds(tmp_path, NEVER) as s:
        await s.sim.run_until(END + 2 * DAY)
        assert None not in s.cruxes("kl")
        coverage.record_loss(s.sim.db, EVENT, EVENT + DAY)
        await s.sim.run_until(FINAL + 12 * HOUR)
        assert s.window()["status"] == "settling" and risks(s.sim)
        assert problems(s.sim.db) == []


async def test_the_operator_is_told_the_risk_and_its_cure_on_the_day(tmp_path):
    async with two_feeds(tmp_path, days=3) as s:
        sim = s.sim
        sim.publisher.down = True
        await sim.run_for(30 * HOUR)
        sim.publisher.down = False
        await sim.run_for(12 * HOUR)
        (failure,) = status.gather(sim.db).failing
        assert BUSY in failure.error and BANK not in failure.error and "[gdelt]" in failure.error
        taken = survey.take(sim.path, sim.config.budget, sim.time)
        (told,) = [i for i in incidents.of_survey(sim.daemon, taken) if i.kind == "window_at_risk"]
        assert told.message.endswith(failure.error)

        await sim.stop()
        sim.configure(**sim.tables, **sim.gdelt)
        await sim.start()
        await sim.work()
        assert not risks(sim) and not status.gather(sim.db).failing


@pytest.mark.parametrize(("skew", "restart"), [(0, False), (-9 * DAY, False), (0, True)])
async def test_news_is_kept_while_the_clock_is_in_doubt(tmp_path, skew, restart):
    async with two_feeds(tmp_path, days=5) as s:
        sim = s.sim
        await sim.stop()
        await sim.run_for(26 * HOUR)
        back_at, sim.skew, sim.exchange.faults.statuses["/time"] = sim.time, skew, 403
        await sim.start()
        await sim.run_for(2 * DAY)
        assert sim.daemon.clock.obstacle()
        sim.skew = 0
        sim.exchange.faults.statuses.clear()
        if restart:
            await sim.stop()
            await sim.start()
        await sim.run_for(6 * HOUR)
        (report,) = sim.view("news", "url LIKE '%/ruling'")
        first_poll = back_at + 2 * DAY if restart else EVENT + 5 * HOUR + 30 * MINUTE
        assert report["seen_at"] == format_time(first_poll)
        (hole,) = sim.view("news_holes")
        assert hole["until"] < format_time(back_at)
        assert s.cruxes("resolved_at") == [format_time(EVENT)] * 2


def test_a_reply_full_of_other_days_is_no_search_of_these():
    reply = [publication("busy", "Old news", START + n).article for n in range(10)]
    assert within(reply[:9], EVENT, END, 10) == []  # all that the service has
    with pytest.raises(OutsideError, match="ignored the dates"):
        within(reply, EVENT, END, 10)
