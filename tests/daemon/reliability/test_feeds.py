"""The feed reports whose cure lies in the archive, which must remember across a restart."""

from cruxd.offline.demo import START
from cruxd.sandbox.publisher import Canned
from cruxd.state.records.times import format_time
from tests.support.news_setup import item, rss
from tests.support.one_window import one_window

MONDAY, TUESDAY = "Mon, 31 Dec 2029 08:00:00 GMT", "Tue, 01 Jan 2030 05:00:00 GMT"
SITE = "https://paper.example"
# Each story as it was first carried, and as it came back.
STORIES = [
    (
        item("An old report is found", f"{SITE}/old", pubDate="Mon, 06 Apr 2020 08:00:00 GMT"),
        item("An old report is found", f"{SITE}/old", pubDate=TUESDAY),
    ),
    (
        item("The dam opens", f"{SITE}/dam?at_medium=RSS", guid=f"{SITE}/dam#0"),
        item("The river is dammed", f"{SITE}/dam", guid=f"{SITE}/dam#2"),
    ),
    (
        item("Rates are held again", f"{SITE}/rates?mod=rss_world"),
        item("Rates are held again", f"{SITE}/rates?mod=rss_markets"),
    ),
    (
        item("A vote is called", f"{SITE}/vtoe", guid=f"{SITE}/vtoe", pubDate=MONDAY),
        item("A vote is called", f"{SITE}/vote", guid=f"{SITE}/vote", pubDate=MONDAY),
    ),
]


async def test_a_story_that_comes_back_keeps_its_times_and_only_new_words_are_added(tmp_path):
    async with one_window(tmp_path) as s:
        first, again = zip(*STORIES, strict=True)
        s.sim.publisher.canned["/feeds/world.xml"] = Canned(rss(*first).encode())
        await s.sim.work()
        stored = s.sim.view("news", "source = 'paper.example'")
        assert [row["seen_at"] for row in stored] == [format_time(START)] * len(STORIES)

        await s.sim.crash()
        new_with_an_old_date = item("The envoy has resigned", f"{SITE}/envoy", pubDate=MONDAY)
        feed = rss(*again, new_with_an_old_date)
        s.sim.publisher.canned["/feeds/world.xml"] = Canned(feed.encode())
        await s.sim.run_for(s.sim.step_seconds)
        await s.sim.start()
        await s.sim.work()
        *kept, rewritten, added = s.sim.view("news", "source = 'paper.example'")
        assert kept == stored
        assert (rewritten["title"], rewritten["seen_at"]) == (
            "The river is dammed",
            added["seen_at"],
        )
        assert (added["url"], added["seen_at"]) == (f"{SITE}/envoy", format_time(s.sim.time))
