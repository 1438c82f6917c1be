"""A back-test's calls: capped, retried on real time, and never paid for twice."""

import asyncio
import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import msgspec

from cruxd.agents.llm.chat import Model, Turn, TurnTaken
from cruxd.daemon.config.settings import Config
from cruxd.daemon.runtime.retries import retry
from cruxd.daemon.services.meter import CallMeter
from cruxd.daemon.services.models import Models
from cruxd.daemon.services.roster import GuestRoster
from cruxd.offline.cap import Cap
from cruxd.state import backtests, horizon, meta, models
from cruxd.state.calls import Attribution
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Exchange, Template
from cruxd.state.records.clock import system_time
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import Instant


class BacktestModels(Models):
    """Its clock is the present, by which providers' rests are kept and search results stored."""

    budget_type = Cap
    budget: Cap

    def __init__(self, db: Database, config: Config) -> None:
        # The archive needs times that never fall, and a simulated run's lie in the future.
        began = max(system_time(), meta.clock(db)) - time.monotonic()
        super().__init__(db, config, GuestRoster(config), lambda: round(began + time.monotonic()))
        known = models.registered(db)
        self.roster.generators = {each.model: known[each.model] for each in backtests.every(db)}
        self._slots = {each.name: asyncio.Semaphore(each.concurrency) for each in config.models}

    def moment(self) -> Instant:
        """The time that the current task has gone back to, or else the present."""
        return min(horizon.get(), self.now())

    @contextmanager
    def model(self, name: str, attribution: Attribution) -> Iterator[Model]:
        meter = self.meter(name, attribution)
        if attribution.purpose == "generate":  # a crux is sealed at the time of its reply
            meter = replace(meter, now=self.moment)
        yield self.roster.clients[name].relayed(partial(self._relay, meter))

    async def _relay(
        self, meter: CallMeter, turn: Turn, template: Template, dollars: float | None
    ) -> TurnTaken:
        window_id = meter.attribution.window_id or 0
        request = hashlib.sha256(msgspec.json.encode([meter.name, turn])).hexdigest()
        if stored := backtests.turn(self.db, window_id, request):
            return msgspec.json.decode(stored, type=TurnTaken)

        async def take() -> TurnTaken:
            with meter.watching():
                call_id = await meter.reserve(template, dollars)
                taken = await client.take(turn)
                await meter.settle(call_id, taken.exchange)
                if taken.reply is None:
                    error = taken.exchange.error or "no reason was given"
                    raise OutsideError(error, status=taken.status, retry_after=taken.retry_after)
            if meter.attribution.purpose != "generate":  # which is sealed from its stored call
                bare = Exchange(request="", output_tokens=taken.exchange.output_tokens)
                kept = msgspec.json.encode(msgspec.structs.replace(taken, exchange=bare))
                backtests.save_turn(self.db, window_id, request, kept)
            return taken

        async def take_whole() -> TurnTaken:
            """An interruption waits for the reply, which is being paid for."""
            async with self._slots[meter.name]:
                taking = asyncio.ensure_future(take())
                try:
                    return await asyncio.shield(taking)
                except asyncio.CancelledError:
                    await asyncio.gather(taking, return_exceptions=True)
                    raise

        client = self.roster.clients[meter.name]
        await client.warm_up()
        return await retry(take_whole)
