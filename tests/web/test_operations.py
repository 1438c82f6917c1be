from types import SimpleNamespace

import pytest

from cruxd.daemon.lifecycle.outages import await_the_news
from cruxd.daemon.runtime.jobs import Postponed
from cruxd.offline.demo import START
from cruxd.sandbox.model_host import ModelResponse
from cruxd.sandbox.world import World
from cruxd.state import articles, coverage, cruxes, gaps, schedule, verdicts
from cruxd.state.records.benchmark import Verdict
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import DAY, HOUR, MINUTE
from cruxd.state.records.world import FeedState
from tests.support import tapes
from tests.support.simulated_daemon import simulated_daemon
from tests.support.site_client import client_of
from tests.support.tapes import FINAL

FEED = "https://feeds.example/SECRET/world.xml"


async def operations(site):
    response = await site.get("/operations")
    assert response.status == 200
    return " ".join((await response.text()).split())


async def test_a_wait_for_a_feed_is_no_failure(site, db):
    articles.save_feed_state(db, FeedState(url=FEED, succeeded_at=FINAL))
    with pytest.raises(Postponed) as wait:
        ctx = SimpleNamespace(db=db, search_services=[])
        await_the_news(ctx, cruxes.get(db, 5))
    schedule.failed(db, Job("close", 5), FINAL, FINAL + HOUR, str(wait.value))
    page = await operations(site)
    assert "1 crux waits for the news" in page and "tag failing" not in page


async def test_an_override_is_told_from_the_resolvers_verdict(site, db):
    assert "by the operator" not in await operations(site)
    verdicts.add(db, 2, Verdict(resolution=None), "override", "ada", FINAL)
    assert "unresolvable, by the operator" in await operations(site)


async def test_holes_gaps_and_restorations_are_shown(site, db):
    assert "None is on record" in await operations(site)
    feed = coverage.Source(name=FEED, since=0, read_at=0, changed_at=0)
    coverage.save_source(db, feed)
    coverage.add_hole(db, feed.id, FINAL - 50 * DAY, FINAL - 40 * DAY, "unread", FINAL)
    coverage.add_hole(db, None, FINAL - 3 * DAY, FINAL - 2 * DAY, "lost", FINAL)
    coverage.add_hole(db, feed.id, FINAL - DAY, None, "frozen", FINAL)
    for crux_id in (1, 4, 5):  # the first is in a final window
        gaps.save(db, crux_id, [gaps.Gap(FINAL - DAY, FINAL, [FEED])])
    gaps.add_search(db, 4, (FINAL - DAY, FINAL), FINAL)
    db.insert("restores", backup_at=FINAL - 3 * DAY, at=FINAL - 2 * DAY, damaged_tables='["bars"]')
    schedule.succeeded(db, Job("draw"), FINAL)  # a daemon's pulse would date the page
    page = await operations(site)
    for said in (
        "There were 2, and 1 is still open",
        "feeds.example world.xml<small>It had nothing new",
        "Every source<small>A restore lost the news",
        "2 cruxes in 1 unfinished window",
        "1 not yet searched",
        "could read a part",
    ):
        assert said in page
    assert "SECRET" not in page


async def test_a_daemon_names_its_feeds_and_its_paused_models(tmp_path):
    async with simulated_daemon(World(1, START, 60, 3), tmp_path / "x.db", 10 * MINUTE) as sim:
        url = sim.simulation.url
        sim.host.add("a", lambda _: ModelResponse(failure="bad_key"))
        sim.configure(
            feeds=[{"url": sim.config.feeds[0].url, "name": "The Arden Post"}],
            models=[tapes.model("a", url), tapes.model("judge", url, "resolver")],
            windows={"per_day": 1, "days": 10, "min_articles": 0},
        )
        await sim.start()
        await sim.run_for(30 * MINUTE)
        async with client_of(sim.path) as site:
            page = await operations(site)
    assert "The Arden Post" in page and "a kept refusing, and so is paused" in page
