"""The real daemon and its real clients, against a simulated world on loopback sockets."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from cruxd.daemon.app import Daemon, live_daemon
from cruxd.daemon.config.inferability import InferabilitySettings
from cruxd.daemon.config.settings import Config
from cruxd.daemon.services.roster import Roster
from cruxd.results.window_scores import rescore_unfinished
from cruxd.sandbox.server import serve
from cruxd.sandbox.world import HISTORY, World
from cruxd.sandbox.world_player import JUDGE, WorldPlayer, settings_for
from cruxd.state.database import Database
from cruxd.state.records.clock import VirtualClock
from cruxd.state.records.times import DAY, HOUR, MINUTE, Instant, parse_time

START = parse_time("2030-01-01")  # no one will take these dates for a record of the past

_MARKETS = 45
_WINDOWS_A_DAY = 2
_FORECAST_DAYS = 20  # by then each market has had a window, and forecasts are many calls
_STRIDE = 6 * HOUR  # news is read that much later, but prices are heard as they move
_INFERABILITY = InferabilitySettings(
    model=JUDGE,
    per_day=15,
    candidates=6,
    articles=4,
    clusters=1,
    repeats=1,
    top_articles=2,
    forecasts=2,
)


@dataclass
class Simulation:
    """A world on its servers. It goes on whether or not a daemon is watching."""

    player: WorldPlayer
    clock: VirtualClock
    url: str
    stride: int = HOUR  # how often the daemon's loops run

    def config(self, **tables: Any) -> Config:
        """Points at this world's servers. The keys of `tables` are added to those tables."""
        merged = settings_for(self.url)
        for name, table in tables.items():
            merged[name] = merged.get(name, {}) | table if isinstance(table, dict) else table
        return msgspec.convert(merged, Config)

    async def pass_time(self, until: Instant, daemon: Daemon | None = None) -> None:
        """Move the world on. A daemon's socket hears it, but its loops do not run."""
        while (at := self.player.next_at()) is not None and at <= until:
            self.clock.time = max(at, self.clock.time)
            await self.player.play()
            if daemon:
                await daemon.polymarket.stream.caught_up()
        self.clock.time = until

    async def step(self, daemon: Daemon, until: Instant) -> None:
        """Run the daemon at this instant, and move on to the next at which it has work."""
        await daemon.service.step()
        await daemon.polymarket.stream.caught_up()
        retry_at = daemon.lifecycle.next_stop() or until
        next_stride = self.clock.time - self.clock.time % self.stride + self.stride
        await self.pass_time(min(next_stride, retry_at, until), daemon)

    async def run(self, daemon: Daemon, until: Instant) -> None:
        while self.clock.time < until:
            await self.step(daemon, until)
        await daemon.service.step()


@asynccontextmanager
async def simulation(world: World, clock: VirtualClock) -> AsyncIterator[Simulation]:
    """`clock` must stand at the world's start; its history is played first."""
    start = clock.time
    player = WorldPlayer(world, clock)
    async with serve(*player.parts) as url:
        simulated = Simulation(player, clock, url)
        clock.time = start - HISTORY
        await simulated.pass_time(start)
        yield simulated


async def demo(
    db: Database,
    clock: VirtualClock,
    seed: int,
    days: int,
    after_step: Callable[[Instant], Awaitable[None]],
    rescore_every: int = 5 * DAY,
) -> None:
    last, stop_forecasts_at = clock.time + days * DAY, clock.time + _FORECAST_DAYS * DAY
    world = World(seed, clock.time, days, _MARKETS, endings=True)
    async with simulation(world, clock) as simulated:
        simulated.stride = _STRIDE
        config = simulated.config(
            windows={"per_day": _WINDOWS_A_DAY, "seed": seed},
            forecasts={},
            models=settings_for(simulated.url, forecaster=True)["models"],
            polymarket={"silence_minutes": 3 * _STRIDE // MINUTE},
        )
        async with live_daemon(db, config, Roster(config), clock, rescore_every) as daemon:
            while clock.time < last:
                await simulated.step(daemon, last)
                await after_step(clock.time)
                if daemon.ctx.config.forecasts and clock.time >= stop_forecasts_at:
                    daemon.ctx.models.adopt(replace(config, forecasts=None), daemon.ctx.roster)
            ctx = daemon.ctx  # by now some markets have resolved
            ctx.models.adopt(replace(ctx.config, inferability=_INFERABILITY), ctx.roster)
            await daemon.service.step()
            rescore_unfinished(db, last)
