"""The sandbox exchange's market websocket."""

import asyncio
from contextlib import suppress
from typing import Literal

import msgspec
from aiohttp import WSMsgType, web

from cruxd.sandbox.exchange_state import ExchangeState, Fill, ListedMarket

_EVENTS_PER_FRAME = 500


class _Subscription(msgspec.Struct):
    assets_ids: list[str]
    type: Literal["market"] | None = None
    operation: Literal["subscribe", "unsubscribe"] | None = None
    custom_feature_enabled: bool = False


class SocketClient:
    """One connection. Events that pile up between turns of the loop go out as one array."""

    def __init__(self, ledger: ExchangeState, request: web.Request) -> None:
        self._ledger = ledger
        self._request = request
        self._socket = web.WebSocketResponse(compress=False, timeout=0.1)
        self._events: list[str] = []
        self._pending = asyncio.Event()
        self._introduced = False
        self.tokens: set[str] = set()
        self.custom_features = False
        self.received: list[str] = []  # all but the heartbeats

    async def serve(self) -> web.WebSocketResponse:
        await self._socket.prepare(self._request)
        writer = asyncio.create_task(self._write())
        try:
            async for message in self._socket:
                if message.type is WSMsgType.TEXT:
                    await self._answer(message.data)
        finally:
            writer.cancel()
        return self._socket

    def publish(self, event: str) -> None:
        if not self._ledger.faults.mute:
            self._events += [event, event] if self._ledger.faults.stutter else [event]
            self._pending.set()

    async def send(self, frame: str) -> None:
        await self._flush()
        await self._send(frame)

    async def close(self, code: int, reason: str) -> None:
        await self._flush()
        await self._socket.close(code=code, message=reason.encode())

    def cut(self) -> None:
        """Drop the connection with no closing frame."""
        if self._request.transport:
            self._request.transport.abort()

    async def _answer(self, text: str) -> None:
        if text == "PING":
            if not self._introduced:
                await self.close(1008, "subscribe first")
            elif not self._ledger.faults.no_pong:
                await self.send("PONG")
            return
        self.received.append(text)
        try:
            request = msgspec.json.decode(text, type=_Subscription)
        except ValueError:
            await self.send("INVALID MESSAGE")
            return
        # The first message has a type, and only the first.
        in_turn = request.operation and not request.type if self._introduced else request.type
        self._introduced = self._introduced or bool(in_turn)
        if not in_turn or self._ledger.faults.refuse_subscriptions:
            await self.send("INVALID OPERATION")
        elif request.operation == "unsubscribe":
            self.tokens.difference_update(request.assets_ids)
        else:
            await self._subscribe(request)

    async def _subscribe(self, request: _Subscription) -> None:
        faults = self._ledger.faults
        self.custom_features = request.custom_feature_enabled  # the latest frame wins
        new = [token for token in request.assets_ids if token not in self.tokens]
        if len(request.assets_ids) > faults.max_tokens_per_frame:
            self.cut()
        elif not new:
            await self.send("NO NEW ASSETS")
        elif not faults.mute:
            await self._flush()
            books = []
            for token in new:
                listing = self._ledger.by_token.get(token)
                if listing and listing.is_open and len(self.tokens) < faults.max_tokens_per_socket:
                    self.tokens.add(token)
                    books.append(listing.book(token) | {"event_type": "book"})
            await self._send(msgspec.json.encode(books).decode() + "\n")

    async def _write(self) -> None:
        while await self._pending.wait():
            self._pending.clear()
            await self._flush()

    async def _flush(self) -> None:
        while self._events:
            events = self._events[:_EVENTS_PER_FRAME]
            del self._events[:_EVENTS_PER_FRAME]
            await self._send(events[0] if len(events) == 1 else f"[{','.join(events)}]")

    async def _send(self, frame: str) -> None:
        self._ledger.frames_sent += 1
        with suppress(ConnectionError):
            await self._socket.send_str(frame)


# Events are formatted by hand because the demo sends hundreds of thousands.
def price_change(listing: ListedMarket, now: int) -> str:
    market, bid, ask = listing.market, listing.bid, listing.ask
    yes_bid, no_ask = f"{bid:g}", f"{1 - bid:g}"
    return (
        f'{{"market":"{market.condition_id}","price_changes":['
        f'{{"asset_id":"{market.yes_token}","price":"{yes_bid}","size":"100","side":"BUY",'
        f'"hash":"0","best_bid":"{yes_bid}","best_ask":"{ask:g}"}},'
        f'{{"asset_id":"{market.no_token}","price":"{no_ask}","size":"100","side":"SELL",'
        f'"hash":"0","best_bid":"{1 - ask:g}","best_ask":"{no_ask}"}}],'
        f'"timestamp":"{now}000","event_type":"price_change"}}'
    )


def last_trade(listing: ListedMarket, fill: Fill) -> str:
    return (
        f'{{"market":"{listing.market.condition_id}","asset_id":"{fill.token}",'
        f'"price":"{fill.price}","size":"{fill.size}","fee_rate_bps":"0","side":"BUY",'
        f'"timestamp":"{fill.at}000","event_type":"last_trade_price",'
        f'"transaction_hash":"{fill.transaction_hash}"}}'
    )


def market_resolved(listing: ListedMarket, now: int) -> str:
    market = listing.market
    winner = {"Yes": market.yes_token, "No": market.no_token}.get(market.outcome or "", "")
    event = {
        "id": market.id,
        "market": market.condition_id,
        "assets_ids": listing.tokens,
        "winning_asset_id": winner,
        "winning_outcome": market.outcome if winner else "",
        "event_message": None,
        "timestamp": f"{now}000",
        "event_type": "market_resolved",
        "tags": market.tags,
    }
    return msgspec.json.encode(event).decode()
