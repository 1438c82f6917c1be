import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from cruxd.agents.llm.client import Client
from cruxd.daemon.app import live_daemon
from cruxd.daemon.cluster import collector, messages, worker
from cruxd.daemon.cluster.process import link_for
from cruxd.daemon.services.roster import Roster
from cruxd.offline.demo import START, simulation
from cruxd.sandbox.model_host import ModelResponse
from cruxd.sandbox.world import World
from cruxd.state.calls import Attribution
from cruxd.state.files import open_for_writing
from cruxd.state.records.benchmark import Template
from cruxd.state.records.clock import VirtualClock
from cruxd.streams.http import Http
from cruxd.streams.nats import link
from tests.support import tapes
from tests.support.cluster_runs import WHOLE, running
from tests.support.waiting import until

TEMPLATE = Template("test", "Be brief.")


class ClusterSetup:
    """A daemon, workers and collectors in this process, on a real broker.

    The model `echo` numbers its replies, and gives each once `may_answer` lets it.
    """

    def __init__(self, db, simulated, nats):
        self.db, self.simulated, self.nats, self.clock = db, simulated, nats, simulated.clock
        self.prompts = []
        self.response = None
        self.may_answer = asyncio.Event()
        self.may_answer.set()
        self.tables = {"nats": {"url": nats.url, "patience_seconds": 20}}
        simulated.player.host.add("echo", self._respond)

    def config(self, model=None, nats=None, **tables):
        models = [
            tapes.model("echo", self.simulated.url) | {"remote": True} | (model or {}),
            tapes.model("stand-in-judge", self.simulated.url, "resolver"),
        ]
        merged = self.tables | {"models": models, "nats": self.tables["nats"] | (nats or {})}
        return self.simulated.config(**merged | tables)

    @asynccontextmanager
    async def daemon(self, **changes):
        config = self.config(**changes)
        roster = Roster(config, has_workers=True)
        async with live_daemon(self.db, config, roster, self.clock) as daemon:
            await until(lambda: not daemon.hub.health().error)
            yield daemon

    @asynccontextmanager
    async def worker(self, name="w", key=None, **changes):
        config = self.config(**changes)
        client = Client(config.models[0], key)
        await client.warm_up()
        working = worker.Worker(name, link_for(config, name), [client])
        async with running(working.run()):
            yield working

    @asynccontextmanager
    async def collector(self, name="c", share=WHOLE, now=None, **changes):
        config, now = self.config(**changes), now or self.clock
        async with Http(now) as http:
            made = collector.Collector(name, share, config, link_for(config, name), http, now)
            async with running(made.stay_connected()):
                yield made

    def connection(self, **changes):
        return link_for(self.config(**changes), "test").new_connection().opened()

    async def say(self, daemon, text="Hello."):
        with daemon.ctx.model("echo", Attribution("screen")) as model:
            return await model.chat(TEMPLATE, "Be brief.").say(text)

    async def _respond(self, prompt):
        self.prompts.append(prompt)
        number = len(self.prompts)
        await self.may_answer.wait()
        return self.response or ModelResponse(f"Reply {number}.")


@pytest.fixture
async def cluster(tmp_path, nats, monkeypatch):
    """A beat is a twentieth of a second here, so a silent peer is given up after one second."""
    monkeypatch.setattr(messages, "BEAT_SECONDS", 0.05)
    for module in (link, worker):
        monkeypatch.setattr(module, "RETRY_SECONDS", 0.05)
    async with AsyncExitStack() as stack:
        world = simulation(World(1, START, 60, 6), VirtualClock(START))
        db = stack.enter_context(open_for_writing(tmp_path / "cruxd.db", "demo"))
        yield ClusterSetup(db, await stack.enter_async_context(world), nats)
