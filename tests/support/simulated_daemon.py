"""The whole daemon on a real file, against the sandbox, with ways to make each part fail."""

import asyncio
import resource
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress

from cruxd.daemon.app import live_daemon
from cruxd.daemon.services.roster import Roster
from cruxd.offline.demo import START, Simulation
from cruxd.sandbox.server import serve
from cruxd.sandbox.world import HISTORY, Closure
from cruxd.sandbox.world_player import SKILLS, WorldPlayer
from cruxd.state.database import DamagedDatabase, StorageError
from cruxd.state.files import open_for_reading, open_for_writing
from cruxd.state.records.clock import VirtualClock
from cruxd.state.records.times import DAY, HOUR

GENERATORS = ("stand-in-sharp", "stand-in-dull")


class CrashingDatabase:
    """A connection that can die between any two statements.

    Whichever task touches it from then on is cancelled, so no clean-up reaches the file.
    """

    def __init__(self, connection):
        self._connection = connection
        self.dead = False
        self.failures = 0
        self.dies_at = None  # part of a statement, and how many writes to let through from there

    def __getattr__(self, name):
        return getattr(self._connection, name)

    def execute(self, sql, parameters=()):
        self._live_through(sql)
        try:
            return self._connection.execute(sql, parameters)
        except StorageError:
            self.failures += 1
            raise

    def executemany(self, sql, rows):
        self._live_through(sql)
        return self._connection.executemany(sql, rows)

    def _live_through(self, sql):
        if self.dies_at and not sql.startswith("SELECT") and self.dies_at[0] in sql:
            writes = self.dies_at[1]
            self.dies_at, self.dead = ("", writes - 1), self.dead or writes <= 0
        if self.dead:
            raise asyncio.CancelledError


class SimulatedDaemon:
    """`time` is the true time. The machine's own clock is `skew` ahead of it."""

    def __init__(self, world, simulation, path, step, tables):
        self.world = world
        self.simulation = simulation
        self.exchange = simulation.player.exchange
        self.publisher = simulation.player.publisher
        self.host = simulation.player.host
        self.path = path
        self.mode = "demo"  # "live" waits for the disk at each commit
        self.skew = 0
        self.frozen_seconds = 0  # which the machine's stopwatch did not count
        self.step_seconds = step
        self.daemon = self.db = self._life = None
        self.configure(**tables)

    @property
    def time(self):
        return self.simulation.clock.time

    def configure(self, **tables):
        """For the next start. Nothing is due more often than the clock steps."""
        minutes = self.step_seconds // 60
        stock = self.simulation.config()
        self.config = self.simulation.config(
            **{
                "polymarket": {"silence_minutes": min(max(10, 3 * minutes), 1440)},
                "feeds": [{"url": feed.url, "poll_minutes": minutes} for feed in stock.feeds],
                "models": [
                    {"name": m.name, "provider": m.provider, "model": m.model}
                    | {"base_url": m.base_url, "roles": m.roles}
                    | {"input_price": 0, "output_price": 0}
                    for m in stock.models
                    if m.name in GENERATORS or m.name not in SKILLS
                ],
            }
            | tables
        )

    async def start(self):
        self._life = life = AsyncExitStack()
        self.db = life.enter_context(open_for_writing(self.path, self.mode))
        self.db.connection = CrashingDatabase(self.db.connection)
        self.daemon = await life.enter_async_context(
            live_daemon(
                self.db,
                self.config,
                Roster(self.config),
                lambda: self.time + self.skew,
                rescore_every=10 * DAY,
                stopwatch=lambda: self.time - self.frozen_seconds,
            )
        )

    async def stop(self):
        life, self.daemon, self.db, self._life = self._life, None, None, None
        if life:
            await life.aclose()

    async def crash(self):
        self.db.connection.dead = True
        await self.stop()

    async def work(self):
        """Do what is due at this instant. If the connection dies meanwhile, so does the daemon."""
        working = asyncio.create_task(self._work())
        await asyncio.wait([working])
        if self.db.connection.dead:
            await self.crash()
        else:
            working.result()
            await self.daemon.polymarket.stream.caught_up()

    async def _work(self):
        try:
            await self.daemon.service.step()
        except DamagedDatabase:  # of which a full disk is a kind
            # As when it runs for real, one loop's failure does not keep the others from trying.
            for loop in self.daemon.service.loops:
                try:
                    await loop.tick()
                except DamagedDatabase:
                    continue
            await self.daemon.ctx.jobs.drain()
            if not (self.db.connection.failures or self.db.damage):
                raise

    async def move_on(self, until):
        """To the next instant at which the daemon, if there is one, is given a turn."""
        if self.daemon:
            retry_at = until
            with suppress(DamagedDatabase):
                retry_at = self.daemon.lifecycle.asking.next_stop() or until
            step = self.step_seconds
            until = min(self.time - self.time % step + step, max(retry_at, self.time + 5), until)
        await self.simulation.pass_time(until, self.daemon)

    async def run_until(self, until):
        while True:
            if self.daemon:
                await self.work()
            if self.time >= until:
                return
            await self.move_on(until)

    async def run_for(self, seconds):
        await self.run_until(self.time + seconds)

    @contextmanager
    def disk_full(self):
        """The kernel refuses every write of this process to a file."""
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    def view(self, name, where="true"):
        with open_for_reading(self.path) as db:
            return [dict(row) for row in db.rows(f"SELECT * FROM {name} WHERE {where}")]


@asynccontextmanager
async def simulated_daemon(world, path, step=6 * HOUR, at=START, **tables):
    """The world has been played up to `at`. The daemon is not started."""
    clock = VirtualClock(START - HISTORY)
    player = WorldPlayer(world, clock)
    async with serve(*player.parts) as url:
        simulation = Simulation(player, clock, url)
        await simulation.pass_time(at)
        sim = SimulatedDaemon(world, simulation, path, step, tables)
        try:
            yield sim
        finally:
            await sim.stop()


def close(world, market_id, at, outcome):
    """Have a market close, and trade no more."""
    kept = (h for h in world.happenings if h.at < at or getattr(h, "market_id", "") != market_id)
    world.happenings = sorted([*kept, Closure(at, market_id, outcome)], key=lambda h: h.at)
