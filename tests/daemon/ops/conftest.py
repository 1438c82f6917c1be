from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from cruxd.daemon.app import live_daemon
from cruxd.daemon.ops import incidents
from cruxd.daemon.ops.monitor import Monitor
from cruxd.daemon.services.roster import Roster
from cruxd.offline.demo import START, simulation
from cruxd.sandbox.server import serve
from cruxd.sandbox.world import World
from cruxd.state.files import open_for_writing
from cruxd.state.records.clock import VirtualClock


class Hook:
    """The operator's webhook."""

    def __init__(self):
        self.status = 200
        self.posts = []

    def routes(self):
        return [web.post("/hush-token", self._receive)]

    def told(self, kind):
        alerts = (alert for post in self.posts for alert in post["alerts"])
        return [(alert["status"], alert["subject"]) for alert in alerts if alert["kind"] == kind]

    async def _receive(self, request):
        if self.status == 200:
            self.posts.append(await request.json())
        return web.Response(status=self.status, text=f"No such hook: {request.path}")


@pytest.fixture
async def hook(monkeypatch):
    hook = Hook()
    async with serve(hook) as url:
        monkeypatch.setenv("CRUXD_WEBHOOK", f"{url}/hush-token")
        yield hook


@pytest.fixture
def db(tmp_path):
    with open_for_writing(tmp_path / "x.db", "demo") as database:
        yield database


@pytest.fixture
async def world():
    async with simulation(World(1, START, 60, 8), VirtualClock(START)) as simulated:
        yield simulated


@pytest.fixture
def running(db, world, hook, monkeypatch):
    """Starts the real daemon, with a monitor, on the simulated world."""
    monkeypatch.setattr(incidents, "LOW_DISK_BYTES", 0)

    @asynccontextmanager
    async def start(**tables):
        windows = {"per_day": 1, "days": 7, "min_articles": 0}
        config = world.config(**{"windows": windows, "alerts": {}} | tables)
        async with live_daemon(db, config, Roster(config), world.clock) as daemon:
            daemon.monitor = Monitor(daemon)
            yield daemon

    return start
