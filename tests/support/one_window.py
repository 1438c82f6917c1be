"""One short window in a one-market world, for tests that each make one thing go wrong."""

import json
from contextlib import asynccontextmanager

from msgspec.structs import replace

from cruxd.offline.demo import START
from cruxd.sandbox import stories
from cruxd.sandbox.model_host import ModelResponse
from cruxd.sandbox.world import Publication, World
from cruxd.state.records.times import DAY, HOUR, MINUTE, parse_time
from cruxd.state.records.world import Article
from tests.support.fault_simulation import read
from tests.support.promises import Audit, witnessing
from tests.support.simulated_daemon import simulated_daemon
from tests.support.truth import Truth

END = START + 3 * DAY
FINAL = END + 72 * HOUR
RULED_AT = START + DAY + 30 * MINUTE
MARKET = "900001"


def world_with_ruling(ruled_at=RULED_AT, days=7):
    """The ruling that every generator asks about is reported in the `world` feed."""
    world = World(1, START, days, 1)
    world.place = place = world.markets[0].question.split()[1]
    report = Article(
        url="https://world.example/ruling",
        source="world.example",
        title=f"{place} council {stories.APPROVES} lantern statute",
        published_at=ruled_at,
        seen_at=ruled_at,
    )
    world.happenings.append(Publication(ruled_at, "world", report))
    if ruled_at >= END:  # only news that follows the matter can show that nothing happened
        at, title = END - 6 * HOUR, f"{place} council {stories.PUTS_OFF} lantern statute"
        put_off = replace(
            report, url=f"{report.url}-put-off", title=title, published_at=at, seen_at=at
        )
        world.happenings.append(Publication(at, "world", put_off))
    world.happenings.sort(key=lambda each: each.at)
    return world


class OneWindow:
    def __init__(self, sim, world):
        self.sim = sim
        self.truth = Truth(world)
        self.journal = []
        question = f"Will the {world.place} council approve the lantern statute by Friday?"
        self.answer = ModelResponse(
            json.dumps([{"question": question, "resolution_criteria": "News."}])
        )

    def events(self, name):
        return [entry for entry in self.journal if entry["event"] == name]

    def window(self):
        return self.sim.view("window_scores", "window_id = 1")[0]

    def cruxes(self, column):
        return [row[column] for row in self.sim.view("crux_scores", "window_id = 1")]

    def hours(self, since, until):
        rows = {parse_time(row["hour"]): row for row in self.sim.view("prices")}
        return [rows[hour] for hour in range(since, until, HOUR)]

    def audit(self):
        return Audit(read(self.sim.path), self.journal, self.truth)

    async def ends_well(self, by=FINAL + 12 * HOUR):
        """The window is final, with the true verdicts and scores, and every promise holds."""
        await self.sim.run_until(by)
        audit = self.audit()
        assert audit.broken == {}
        assert self.window()["status"] == "final"
        assert audit.compared["final scores"]


@asynccontextmanager
async def one_window(tmp_path, world=None, step=6 * HOUR, **tables):
    """The daemon has started, at midnight, and has done nothing yet."""
    world = world or world_with_ruling()
    windows = {"days": 3, "min_days": 2, "seed": 1}
    async with simulated_daemon(
        world, tmp_path / "cruxd.db", step, windows=windows, **tables
    ) as sim:
        staged = OneWindow(sim, world)
        with witnessing(sim, staged.journal.append, lambda _: staged.answer):
            await sim.start()
            yield staged
