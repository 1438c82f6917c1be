"""A stand-in for Polymarket, with the real one's traps, that its owner drives by hand."""

from collections import Counter
from collections.abc import Iterable
from functools import partial

import msgspec
from aiohttp import web
from msgspec.structs import replace

from cruxd.sandbox import exchange_rest, exchange_socket
from cruxd.sandbox.exchange_socket import SocketClient
from cruxd.sandbox.exchange_state import ExchangeState, ListedMarket
from cruxd.state.records.times import Instant, Now
from cruxd.state.records.world import Market, Outcome

SOCKET_PATH = "/ws/market"
_DEPRECATION = {"Deprecation": "true", "Sunset": "Fri, 01 May 2026 00:00:00 GMT"}


class PolymarketServer:
    """Serves Gamma, the order book and the Data API from one address. See also `faults`."""

    def __init__(self, now: Now) -> None:
        self._now = now
        self._ledger = ExchangeState(now)
        self.faults = self._ledger.faults
        self.clients: list[SocketClient] = []
        self.requests: Counter[str] = Counter()  # by path

    def routes(self) -> Iterable[web.RouteDef]:
        yield web.get(SOCKET_PATH, self._serve_socket)
        for method, path, route in exchange_rest.ROUTES:
            yield web.route(method, path, partial(self._serve_json, route))

    @property
    def frames_sent(self) -> int:
        return self._ledger.frames_sent

    @property
    def down(self) -> bool:
        """While it is set, sockets are cut and every request gets 503. Trading goes on."""
        return self.faults.down

    @down.setter
    def down(self, down: bool) -> None:
        self.faults.down = down
        if down:
            for client in self.clients:
                client.cut()

    def list_market(self, market: Market) -> Market:
        """List or amend a market, and return it with its ids. A `price` opens its book."""
        is_new = market.id not in self._ledger.listings
        listing = self._ledger.enter(market)
        if is_new and market.price is not None:
            half_spread = min(0.005, market.price / 2, (1 - market.price) / 2)
            bid, ask = market.price - half_spread, market.price + half_spread
            self._quote(listing, bid, ask, self._now())
        return listing.market

    async def quote(
        self, market_id: str, bid: float | None, ask: float | None, at: Instant | None = None
    ) -> None:
        """Set the Yes book. An `at` before its last change seeds history.

        A side of None is empty, which makes a one-sided book: `quote(id, None, 0.001)`.
        """
        listing = self._ledger.listings[market_id]
        if at is None:
            listing.changed_at = at = self._now()  # even if the clock has been set back
        self._quote(listing, bid or 0.0, ask or 1.0, at)

    async def trade(
        self,
        market_id: str,
        price: float,
        size: float,
        *,
        yes: bool = True,
        at: Instant | None = None,
    ) -> None:
        """Trade `size` shares of one token at that token's `price`. A past `at` seeds history."""
        listing, now = self._ledger.listings[market_id], self._now()
        fill = self._ledger.fill(listing, now if at is None else at, price, size, yes=yes)
        if fill.at >= now and market_id not in self.faults.frozen:
            for client in self.clients:
                if fill.token in client.tokens:  # a trade prints on its own token only
                    client.publish(exchange_socket.last_trade(listing, fill))

    async def close(self, market_id: str, outcome: Outcome | None) -> None:
        """Empty the book, announce the result, and hang up on sockets with nothing left."""
        listing, now = self._ledger.listings[market_id], self._now()
        await self.quote(market_id, None, None)
        listing.amend(replace(listing.market, closed_at=now, outcome=outcome))
        for client in self._subscribers(listing):
            client.tokens.difference_update(listing.tokens)
            if not self.faults.silent_resolution:
                if client.custom_features:
                    client.publish(exchange_socket.market_resolved(listing, now))
                if not client.tokens:
                    await client.close(1000, "all subscribed assets resolved")

    def reopen(self, market_id: str) -> None:
        """Undo `close`. The book stays empty until the next quote."""
        listing = self._ledger.listings[market_id]
        listing.amend(replace(listing.market, closed_at=None, outcome=None))

    async def drop_connections(self, code: int | None = None, reason: str = "") -> None:
        """With no code, there is no closing frame."""
        for client in list(self.clients):
            if code is None:
                client.cut()
            else:
                await client.close(code, reason)

    async def send_frame(self, frame: str) -> None:
        """Send this text, as it is, on every socket."""
        for client in list(self.clients):
            await client.send(frame)

    def _quote(self, listing: ListedMarket, bid: float, ask: float, at: Instant) -> None:
        # Six places survive the trip through text, so the socket and the history agree.
        bid, ask = round(bid * 1e6) / 1e6, round(ask * 1e6) / 1e6
        changed = listing.record_quote(at, bid, ask, any_book=self.faults.samples_any_book)
        if changed and listing.market.id not in self.faults.frozen:
            for client in self._subscribers(listing):
                client.publish(exchange_socket.price_change(listing, self._now()))

    def _subscribers(self, listing: ListedMarket) -> list[SocketClient]:
        yes, no = listing.market.yes_token, listing.market.no_token
        return [client for client in self.clients if yes in client.tokens or no in client.tokens]

    async def _serve_socket(self, request: web.Request) -> web.StreamResponse:
        if (failure := self._failure(request)) is not None:
            return failure
        client = SocketClient(self._ledger, request)
        self.clients.append(client)
        try:
            return await client.serve()
        finally:
            self.clients.remove(client)

    async def _serve_json(self, route: exchange_rest.Route, request: web.Request) -> web.Response:
        if (failure := self._failure(request)) is not None:
            return failure
        try:
            answer = await route(self._ledger, request)
        except (KeyError, TypeError, ValueError) as error:
            return web.json_response({"error": f"bad parameter: {error}"}, status=400)
        return web.Response(
            body=msgspec.json.encode(answer),
            content_type="application/json",
            headers=_DEPRECATION if self.faults.deprecated else None,
        )

    def _failure(self, request: web.Request) -> web.Response | None:
        self.requests[request.path] += 1
        status = 503 if self.down else self.faults.statuses.get(request.path)
        if status is None:
            return None
        return web.Response(
            status=status,
            text="<!DOCTYPE html><html><title>Attention required</title></html>",
            content_type="text/html",
            headers={"Retry-After": "120"} if status == 429 else None,
        )
