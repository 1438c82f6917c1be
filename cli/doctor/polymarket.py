"""Checks Gamma, then follows one of its busy markets through the socket, the book and history."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import TypeAlias

from cruxd.cli.doctor.checks import Check, Setup, Skip
from cruxd.results.output.wording import counted
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import DAY, HOUR, Instant
from cruxd.state.records.world import Market
from cruxd.streams.http import without_secrets
from cruxd.streams.polymarket import frames
from cruxd.streams.polymarket.gamma import Gamma
from cruxd.streams.polymarket.history import History
from cruxd.streams.polymarket.stream import PriceStream

_Route: TypeAlias = Callable[[Market, Instant, Instant], Awaitable[dict[Instant, float]]]

_ENOUGH_MARKETS = 100
# A renamed field reads as an absent one, and would quietly skew the draw or empty it.
_NEEDED: dict[str, Callable[[Market], object]] = {
    "token ids": lambda market: market.yes_token and market.no_token,
    "a condition id": lambda market: market.condition_id,
    "a price": lambda market: market.price,
    "a planned end": lambda market: market.end,
    "a total volume": lambda market: market.volume_total,
    "a 30-day volume": lambda market: market.volume_month,
    "an event": lambda market: market.event_id,
    "tags": lambda market: market.tags,
    "an open order book": lambda market: market.tradable,
}


def checks(setup: Setup) -> Iterator[Check]:
    trial = _Trial(setup)
    history = History(setup.http, setup.config.polymarket, setup.now)
    yield Check("Gamma", trial.gamma, "polymarket.gamma_url")
    yield Check("price socket", trial.socket, "polymarket.ws_url")
    yield Check("order book", trial.book, "polymarket.clob_url")
    for name, route, what, setting in (
        ("price history", history.prices, "prices", "data_url"),
        ("legacy price history", history.legacy_prices, "prices", "clob_url"),
        ("trades", partial(_timely_volumes, history), "trades", "data_url"),
    ):
        yield Check(name, partial(trial.history, route, what), f"polymarket.{setting}")


class _Trial:
    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._settings = setup.config.polymarket
        self._listed = asyncio.Event()
        self._busiest: Market | None = None

    async def gamma(self) -> str:
        setup = self._setup
        gamma = Gamma(setup.http, self._settings, setup.now)
        markets: list[Market] = []
        try:
            async for page in gamma.sweep(setup.config.windows.min_volume, setup.now() + 7 * DAY):
                markets += page
                if len(markets) >= _ENOUGH_MARKETS:
                    break
            self._busiest = _busiest(markets, setup.now())
        finally:
            self._listed.set()
        if not markets:
            raise OutsideError("it lists no open market with windows.min_volume traded")
        read = counted(len(markets), "market")
        if lacking := [what for what, has in _NEEDED.items() if not any(map(has, markets))]:
            raise OutsideError(f"none of {read} has {' or '.join(lacking)}")
        if not await gamma.lookup([markets[0].id]):
            raise OutsideError(f"it lists market {markets[0].id}, but does not find it by id")
        return f"read {read}, and found one again by its id"

    async def socket(self) -> str:
        market = await self._market()
        stream = PriceStream(self._setup.http, self._settings, self._setup.now)
        stream.follow([market])
        running = asyncio.create_task(stream.run())
        try:
            while not (health := stream.health()).markets_seen:
                if health.last_error:
                    unread = f", and {counted(health.unreadable, 'unreadable frame')}"
                    raise OutsideError(health.last_error + (unread if health.unreadable else ""))
                if running.done():
                    running.result()
                await asyncio.sleep(0.05)
        finally:
            running.cancel()
            await asyncio.wait([running])
        return f"sent the book of market {market.id}"

    async def book(self) -> str:
        market = await self._market()
        url = f"{self._settings.clob_url.rstrip('/')}/books"
        reply = await self._setup.http.request(url, json=[{"token_id": market.yes_token}])
        try:
            tops = frames.decode_books(reply.body)
        except ValueError as error:
            raise OutsideError(f"{without_secrets(url)} sent no books: {error}") from None
        for top in tops:
            if top.token == market.yes_token and (top.bid, top.ask) != (0, 1):
                return f"market {market.id} is bid {top.bid:g}, offered at {top.ask:g}"
        raise OutsideError(f"{without_secrets(url)} sent no orders for the busy market {market.id}")

    async def history(self, route: _Route, what: str) -> str:
        market, now = await self._market(), self._setup.now()
        if not (hours := await route(market, now - DAY // 4, now)):
            raise OutsideError(f"it has no {what} for the busy market {market.id}")
        return f"read {counted(len(hours), 'hour')} of market {market.id}"

    async def _market(self) -> Market:
        await self._listed.wait()
        if self._busiest is None:
            raise Skip("it needs a tradable market from Gamma")
        return self._busiest


async def _timely_volumes(
    history: History, market: Market, first_hour: Instant, last_hour: Instant
) -> dict[Instant, float]:
    volumes = await history.volumes(market, first_hour, last_hour)
    if delay := history.delay(last_hour - 2 * HOUR):
        raise delay
    return volumes


def _busiest(markets: list[Market], now: Instant) -> Market | None:
    """One that is sure to have a book and a history, as far as Gamma can tell."""
    return max(
        (market for market in markets if market.tradable and market.yes_token),
        key=lambda m: (0.1 < (m.price or 0) < 0.9, (m.start or 0) < now - DAY, m.volume_month),
        default=None,
    )
