"""The real clients, wired to a sandbox exchange over loopback, on a clock that tests move."""

import asyncio
from contextlib import asynccontextmanager

from aiohttp import web

from cruxd.sandbox.exchange import SOCKET_PATH, PolymarketServer
from cruxd.sandbox.server import serve
from cruxd.state.records.times import DAY, HOUR, MINUTE, parse_time
from cruxd.state.records.world import Market
from cruxd.streams.http import Http
from cruxd.streams.polymarket.gamma import Gamma
from cruxd.streams.polymarket.history import History
from cruxd.streams.polymarket.settings import PolymarketSettings
from cruxd.streams.polymarket.stream import PriceStream
from tests.support.waiting import until as eventually  # noqa: F401

NOON = parse_time("2026-03-02T12:00:00Z")


def at(hours):
    return NOON + round(hours * HOUR)


class PolymarketSetup:
    def __init__(self):
        self.time = NOON - MINUTE
        self.exchange = PolymarketServer(self.now)
        self.faults = self.exchange.faults

    def now(self):
        return self.time

    def listed(self, count=1, **fields):
        """Markets "1", "2"... with a midpoint of 0.4."""
        fields = {"price": 0.4, "volume_total": 20_000, "end": NOON + 90 * DAY} | fields
        return [
            self.exchange.list_market(Market(id=str(n), question=f"Will {n} happen?", **fields))
            for n in range(1, count + 1)
        ]

    async def following(self, count=1):
        markets = self.listed(count)
        self.stream.follow(markets)
        await self.stream.caught_up()
        return markets

    async def wait_until(self, time, step=4 * MINUTE):
        """Let time pass as it does under the daemon."""
        await self.stream.caught_up()
        while self.time < time:
            self.time = min(self.time + step, time)
            await self.stream.check_quiet()
            await self.stream.caught_up()

    async def quotes(self):
        await self.stream.caught_up()
        return {quote.market_id: quote.price for quote in self.stream.take_quotes()}

    def hours(self, market_id="1"):
        """Finished bars from noon on, by hours after noon."""
        return {
            (bar.hour - NOON) // HOUR: (bar.price, bar.volume, bar.source)
            for bar in self.stream.take_bars()
            if bar.market_id == market_id and bar.complete and bar.hour >= NOON
        }

    async def swept(self):
        return [market async for page in self.gamma.sweep(10_000, NOON) for market in page]


@asynccontextmanager
async def open_polymarket_setup(*parts, **settings):
    """Routes in `parts` take the place of the exchange's."""
    setup = PolymarketSetup()
    async with serve(*parts, setup.exchange) as url, Http(setup.now) as setup.http:
        setup.url = url
        setup.settings = PolymarketSettings(
            gamma_url=url,
            clob_url=url,
            data_url=url,
            ws_url=url.replace("http", "ws") + SOCKET_PATH,
            **settings,
        )
        setup.gamma = Gamma(setup.http, setup.settings, setup.now)
        setup.history = History(setup.http, setup.settings, setup.now)
        setup.stream = PriceStream(setup.http, setup.settings, setup.now)
        setup.running = asyncio.create_task(setup.stream.run())
        try:
            yield setup
        finally:
            setup.running.cancel()
            await asyncio.wait([setup.running])
            if not setup.running.cancelled():
                setup.running.result()


class Canned:
    """Answers each path with fixed JSON."""

    def __init__(self, answers):
        self.answers = answers

    def routes(self):
        return [web.route("*", path, self._answer) for path in self.answers]

    async def _answer(self, request):
        return web.json_response(self.answers[request.path])


def page(rows, cursor=None):
    return {"data": rows, "pagination": {"has_more": bool(cursor), "next_cursor": cursor}}


def events(logs, name):
    return [entry for entry in logs if entry["event"] == name]
