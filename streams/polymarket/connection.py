"""Keeps one websocket subscribed to a changing set of tokens, through every kind of drop."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import NoReturn

import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.frames import DATA_OPCODES, Frame
from websockets.protocol import Event

from cruxd.state.records.backoff import Backoff
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import MINUTE, Instant, Now
from cruxd.streams.http import without_secrets
from cruxd.streams.polymarket.fold import Track, Watch
from cruxd.streams.polymarket.settings import PolymarketSettings

MAX_FRAME_BYTES = 16 * 2**20
TOKENS_PER_FRAME = 100  # the server hangs up on much larger subscriptions
_MISSED_HEARTBEATS = (
    3  # heartbeats to wait for a PONG, which queues behind data, or for a first snapshot
)
_ALL_RESOLVED = "all subscribed assets resolved"


class _Socket(ClientConnection):
    """Hands over each message as it is parsed: the queue behind `recv` costs more than the fold."""

    on_message: Callable[[bytes], None] | None = None
    failure: Exception | None = None  # ours, which asyncio would only log
    _fragments: bytearray | None = None

    def process_event(self, event: Event) -> None:
        if not isinstance(event, Frame) or event.opcode not in DATA_OPCODES:
            super().process_event(event)
        elif not event.fin:
            self._fragments = self._fragments or bytearray()
            self._fragments += event.data
        else:
            message = bytes(self._fragments + event.data if self._fragments else event.data)
            self._fragments = None
            try:
                if self.on_message:
                    self.on_message(message)
            except Exception as error:
                self.failure, self.on_message = error, None
                self.transport.abort()


class MarketSocket:
    def __init__(
        self,
        settings: PolymarketSettings,
        now: Now,
        on_frame: Callable[["MarketSocket", bytes], None],
        on_lost: Callable[["MarketSocket", str, bool], None],
    ) -> None:
        """`on_lost` is told the cause, and whether it is that all the markets have resolved."""
        self._url = settings.ws_url
        self._heartbeat = settings.heartbeat_seconds
        self._now = now
        self._on_frame = on_frame
        self._on_lost = on_lost
        self.capacity = settings.tokens_per_connection // 2  # in markets
        self.tracks: dict[Track, None] = {}  # an ordered set
        self.watch = Watch()  # a new one for each socket
        self.up = False
        self.subscribed_at: Instant | None = None  # None once its snapshots have been counted
        self._subscribed: set[Track] = set()
        self._unwanted: list[str] = []
        self._abandon: str | None = None
        self._retry_at: Instant | None = None
        self._wake = asyncio.Event()
        self._waiting: list[asyncio.Future[None]] = []
        self._pings: deque[tuple[float, list[asyncio.Future[None]]]] = deque()

    def add(self, track: Track) -> None:
        self.tracks[track] = None
        self._wake_if_up()

    def remove(self, track: Track) -> None:
        del self.tracks[track]
        if track in self._subscribed:
            self._subscribed.remove(track)
            self._unwanted += track.tokens
            self._wake_if_up()

    def reconnect(self, cause: str) -> None:
        if self.up:
            self._abandon = cause
            self._wake.set()

    def round_trip(self) -> asyncio.Future[None]:
        """Done when a PING sent after all wanted subscriptions is answered, or we are down."""
        answered = asyncio.get_running_loop().create_future()
        # The pause before a retry also ends by the injected clock, which may run much faster.
        if self._retry_at is not None and 0 < self._retry_at - self._now() <= self._longest_pause:
            answered.set_result(None)
        else:
            self._waiting.append(answered)
            self._wake.set()
        return answered

    def pong(self) -> None:
        if self._pings:
            _release(self._pings.popleft()[1])

    async def run(self) -> None:
        """Until cancelled. There must be a market to follow: an idle socket is closed on us."""
        first, longest = round(100 * self._heartbeat), round(1000 * self._longest_pause)
        retry_ms, failures = Backoff(first, longest, jitter=-0.5), 0
        try:
            while True:
                began = self._now()
                cause, all_resolved = await self._attempt()
                delivered = self.watch.events > 0
                self.watch = Watch()
                self._on_lost(self, cause, all_resolved)
                if not self.tracks:
                    return
                if delivered:  # a socket that opens proves nothing; only data resets the backoff
                    failures = 0
                    if abs(self._now() - began) >= MINUTE:
                        continue
                token = next(iter(self.tracks)).tokens[0]  # so that each socket has its own jitter
                await self._pause(retry_ms.delay(failures, token) / 1000)
                failures += 1
        finally:
            _release(self._waiting)

    @property
    def _longest_pause(self) -> float:
        return max(6 * self._heartbeat, 1)

    async def _pause(self, seconds: float) -> None:
        _release(self._waiting)
        self._retry_at = self._now() + max(int(seconds), 1)
        self._wake.clear()
        await self._woken(asyncio.get_running_loop().time() + seconds)
        self._retry_at = None

    async def _attempt(self) -> tuple[str, bool]:
        """One socket's life. Returns why it ended, and whether its markets had all resolved."""
        place = without_secrets(self._url)
        try:
            socket = await connect(
                self._url,
                compression=None,
                proxy=None,  # like the HTTP client
                ping_interval=None,  # the server wants its own PING, as text
                close_timeout=1,
                max_size=MAX_FRAME_BYTES,
                create_connection=_Socket,
            )
        except (OSError, ValueError, WebSocketException) as error:
            cause = str(error).replace(self._url, place) or type(error).__name__
            return f"cannot reach {place}: {cause[:200]}", False
        assert isinstance(socket, _Socket)
        self.up = True
        socket.on_message = partial(self._on_frame, self)
        closed = asyncio.create_task(socket.wait_closed())
        closed.add_done_callback(lambda _: self._wake_if_up())
        try:
            await self._write(socket, closed)
        except ConnectionClosed as error:
            if socket.failure:
                raise socket.failure from None
            all_resolved = error.rcvd is not None and error.rcvd.reason == _ALL_RESOLVED
            return f"{place} closed: {error}", all_resolved
        except OutsideError as error:
            return f"{place} {error}", False
        finally:
            socket.on_message = None
            closed.cancel()
            self._forget_socket()
            await socket.close()

    def _forget_socket(self) -> None:
        self.up, self.subscribed_at, self._abandon = False, None, None
        self._subscribed.clear()
        self._unwanted.clear()
        while self._pings:
            self._waiting += self._pings.pop()[1]

    async def _write(self, socket: _Socket, closed: asyncio.Task[None]) -> NoReturn:
        clock = asyncio.get_running_loop().time
        timeout = _MISSED_HEARTBEATS * self._heartbeat
        opened = clock()
        next_ping = opened + self._heartbeat
        first = True
        while True:
            self._wake.clear()
            if closed.done():
                raise socket.protocol.close_exc
            if self._abandon:
                raise OutsideError(self._abandon)
            if self._pings and clock() - self._pings[0][0] >= timeout:
                raise OutsideError(f"answered no heartbeat in {timeout:g} s")
            if not self.watch.events and clock() - opened >= timeout:
                raise OutsideError(f"sent no snapshot in {timeout:g} s")
            # Subscribing comes first: a PING before it gets the socket closed.
            while messages := self._subscription_changes(first):
                first = False
                for message in messages:
                    await socket.send(msgspec.json.encode(message), text=True)
            if self._waiting or clock() >= next_ping:
                self._pings.append((clock(), self._waiting))
                self._waiting = []
                next_ping = clock() + self._heartbeat
                await socket.send("PING")
            await self._woken(next_ping)

    def _subscription_changes(self, first: bool) -> list[dict[str, object]]:
        messages: list[dict[str, object]] = [
            {"operation": "unsubscribe", "assets_ids": chunk} for chunk in _chunks(self._unwanted)
        ]
        self._unwanted = []
        if len(self._subscribed) < len(self.tracks):
            new = [track for track in self.tracks if track not in self._subscribed]
            self._subscribed.update(new)
            self.subscribed_at = self._now()
            for chunk in _chunks([token for track in new for token in track.tokens]):
                kind = {"type": "market"} if first else {"operation": "subscribe"}
                options = {"initial_dump": True, "custom_feature_enabled": True}
                messages.append({**kind, "assets_ids": chunk, **options})
                first = False
        return messages

    async def _woken(self, deadline: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                await self._wake.wait()

    def _wake_if_up(self) -> None:
        if self.up:
            self._wake.set()


def _chunks(tokens: list[str]) -> Iterable[list[str]]:
    return (tokens[i : i + TOKENS_PER_FRAME] for i in range(0, len(tokens), TOKENS_PER_FRAME))


def _release(waiting: list[asyncio.Future[None]]) -> None:
    for answered in waiting:
        if not answered.done():
            answered.set_result(None)
    waiting.clear()
