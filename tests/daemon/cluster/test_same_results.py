"""The way in which the work is spread changes no result, whatever breaks meanwhile."""

import msgspec

from cruxd.offline.demo import START
from cruxd.sandbox.world import World
from cruxd.state import scores
from cruxd.state.records.times import DAY
from tests.support import cluster_runs

LAST = START + 12 * DAY
WINDOWS = {"per_day": 1, "days": 7, "seed": 1}


async def test_three_workers_and_two_collectors_give_the_same_results(tmp_path, nats, mosquitto):
    world = World(1, START, 60, 8)
    async with cluster_runs.in_one_process(tmp_path, world, windows=WINDOWS) as run:
        await run.play(LAST)
        expected = cluster_runs.results(run.db)
        standings = msgspec.to_builtins(scores.standings(run.db))
    assert all(expected.values())

    mqtt = {"url": mosquitto.url}
    async with cluster_runs.spread_out(tmp_path, world, nats, windows=WINDOWS, mqtt=mqtt) as run:
        await cluster_runs.disturb(run, nats, mosquitto, LAST)
        assert cluster_runs.results(run.db) == expected
        assert run.db.value("SELECT count(*) FROM leases WHERE abandoned") >= 1
        assert not run.db.rows("SELECT * FROM set_aside")
        await cluster_runs.await_retained_scoreboard(mosquitto, standings)
