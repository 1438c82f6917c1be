"""The demo's world on a virtual clock, in one process or spread over workers and collectors.

Workers have no clock, so they are the real command in processes of their own. Collectors must
share the virtual clock, so they run here, each with its own sockets to the exchange and to NATS.
"""

import asyncio
import json
import os
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

import aiomqtt

from cruxd.daemon.app import live_daemon
from cruxd.daemon.cluster import messages
from cruxd.daemon.cluster.collector import Collector
from cruxd.daemon.cluster.process import link_for
from cruxd.daemon.services.roster import Roster
from cruxd.offline.demo import START, simulation
from cruxd.results.window_scores import rescore_unfinished
from cruxd.sandbox.world_player import JUDGE, settings_for
from cruxd.state.files import open_for_writing
from cruxd.state.records.clock import VirtualClock
from cruxd.state.records.times import DAY, HOUR, MINUTE
from cruxd.streams.http import Http
from cruxd.streams.nats.connection import NatsConnection
from tests.support.shell import PROGRAM, write_config
from tests.support.waiting import until

STRIDE = 6 * HOUR  # as in the demo
QUIET = {"silence_minutes": 3 * STRIDE // MINUTE}
WHOLE = messages.Share(1, 1)
COMPARED = {
    "scoreboard": "*",
    "window_scores": "market_id, window_start, window_end, status, hours, random_kl, oracle_kl",
    "crux_scores": "market_id, window_start, model, question, status, sealed_at, resolution, "
    "resolved_at, prior, posterior, kl",
    "prices": "*",
    "news": "url, source, title, summary, published_at, seen_at",
}


@asynccontextmanager
async def running(work):
    async with asyncio.TaskGroup() as tasks:
        task = tasks.create_task(work)
        try:
            yield task
        finally:
            task.cancel()


@asynccontextmanager
async def command(folder, name, tables, *arguments, **environment):
    """A `cruxd` of its own, logging to NAME.log. It is killed at the end if it still runs."""
    config = write_config(folder / f"{name}.toml", tables)
    with (folder / f"{name}.log").open("wb") as log:
        process = await asyncio.create_subprocess_exec(
            *PROGRAM, *arguments, "--config", config, stderr=log, env=os.environ | environment
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


def worker(folder, name, tables, **environment):
    return command(folder, name, tables, "worker", "--name", name, **environment)


def results(db):
    return {
        view: sorted(map(tuple, db.rows(f"SELECT {columns} FROM {view}")), key=repr)
        for view, columns in COMPARED.items()
    }


class Run:
    """Both ways of running take the same steps, so that only the way can make a difference."""

    def __init__(self, simulated, daemon):
        self.simulated = simulated
        self.clock = simulated.clock
        self.daemon = daemon
        self.db = daemon.ctx.db
        self.streams = [daemon.polymarket.stream]

    async def play(self, last):
        while self.clock.time < last:
            await self.work()
            retry_at = self.daemon.lifecycle.next_stop() or last
            await self.pass_time(min(self.clock.time // STRIDE * STRIDE + STRIDE, retry_at, last))
        await self.work()
        rescore_unfinished(self.db, last)

    async def work(self):
        await self.collect()
        await self.daemon.service.step()
        await self.hand_out_markets()
        await self.hear()

    async def pass_time(self, to):
        player = self.simulated.player
        while (at := player.next_at()) is not None and at <= to:
            self.clock.time = max(at, self.clock.time)
            await player.play()
            await self.hear()
        self.clock.time = to

    async def hear(self):
        await asyncio.gather(*(stream.caught_up() for stream in self.streams))

    async def collect(self):
        while True:
            await self.daemon.feeds.tick()
            if not await self.daemon.ctx.jobs.drain():
                return

    async def hand_out_markets(self):
        pass


class SpreadRun(Run):
    def __init__(self, simulated, daemon, collectors, workers):
        super().__init__(simulated, daemon)
        self.collectors = collectors
        self.workers = workers
        self.streams = [collector.stream for collector in collectors]
        self.watcher = link_for(daemon.ctx.config, "test")

    async def collect(self):
        for collector in self.collectors:
            await collector.finish()
            while collector.feeds_due():
                await collector.finish()
        await self.watcher.persist(all_stored)
        await until(lambda: not self.daemon.hub.obstacle())
        for collector in self.collectors:
            await collector.stream.check_quiet()
        await self.hand_out_markets()

    async def hand_out_markets(self):
        await asyncio.gather(*(collector.check_in() for collector in self.collectors))


async def all_stored(connection):
    while await backlog(connection, messages.COLLECTED):  # noqa: ASYNC110
        await asyncio.sleep(0.001)


@asynccontextmanager
async def in_one_process(folder, world, **tables):
    async with simulation(world, clock := VirtualClock(START)) as simulated:
        config = simulated.config(polymarket=QUIET, **tables)
        with open_for_writing(folder / "one.db", "demo") as db:
            async with live_daemon(db, config, Roster(config), clock, 5 * DAY) as daemon:
                yield Run(simulated, daemon)


@asynccontextmanager
async def spread_out(folder, world, nats, workers=3, shares=(WHOLE, WHOLE), **tables):
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        simulated = await enter(simulation(world, clock := VirtualClock(START)))
        usual = settings_for(simulated.url)
        remote = {
            "models": [model | {"remote": True} for model in usual["models"]],
            "nats": {"url": nats.url, "collectors": True, "patience_seconds": 10},
        }
        config = simulated.config(polymarket=QUIET, **tables | remote)
        processes = {
            name: await enter(worker(folder, name, usual | remote))
            for name in (f"worker-{number}" for number in range(workers))
        }
        db = stack.enter_context(open_for_writing(folder / "spread.db", "demo"))
        roster = Roster(config, has_workers=True)
        daemon = await enter(live_daemon(db, config, roster, clock, 5 * DAY))
        collectors = []
        for number, share in enumerate(shares):
            name, http = f"collector-{number}", await enter(Http(clock))
            collectors.append(Collector(name, share, config, link_for(config, name), http, clock))
            await enter(running(collectors[-1].stay_connected()))
        run = SpreadRun(simulated, daemon, collectors, processes)
        await enter(running(run.watcher.run(NatsConnection.lost)))
        await until(lambda: daemon.hub.health().workers == workers)
        yield run


async def disturb(run, nats, mosquitto, last):
    """Plays on to `last`. A worker dies in a call; each broker is stopped, and later killed."""
    await run.play(START + DAY - STRIDE)
    killed = _during_next_call(run, "stand-in-sharp", partial(_kill_caller, run, "stand-in-sharp"))
    await run.play(START + 2 * DAY + STRIDE)

    await nats.stop()
    await mosquitto.stop()
    await run.pass_time(run.clock.time + STRIDE)
    for collector in run.collectors:
        await collector.gather()
    await nats.start()

    await run.play(START + 3 * DAY)
    await mosquitto.start()

    async def kill_brokers():
        await asyncio.gather(nats.restart(kill=True), mosquitto.restart(kill=True))

    restarted = _during_next_call(run, JUDGE, kill_brokers)
    await run.play(last)
    assert killed.is_set() and restarted.is_set()


async def await_retained_scoreboard(mosquitto, expected):
    """Waits until the broker's copy has these rows."""
    async with asyncio.timeout(60), aiomqtt.Client("127.0.0.1", mosquitto.port) as client:
        await client.subscribe("cruxd/scoreboard")
        async for message in client.messages:
            if json.loads(message.payload)["models"] == expected:
                return


def _during_next_call(run, model, action):
    host, done = run.simulated.player.host, asyncio.Event()
    respond = host._responders[model]

    async def respond_afterwards(prompt):
        if run.clock.time % DAY or model != JUDGE:  # an outage at midnight would put off the draw
            host.add(model, respond)
            done.set()
            await action()
        return respond(prompt)

    host.add(model, respond_afterwards)
    return done


async def _kill_caller(run, model):
    sql = "SELECT worker FROM leases JOIN calls c ON c.id = call_id WHERE c.name = ? ORDER BY c.id"
    victim = run.workers[run.db.value(sql, model)]
    victim.kill()
    await victim.wait()


async def backlog(connection, stream):
    """How many pieces of messages have yet to be dealt with."""
    return (await connection._jetstream.stream_info(stream)).state.messages
