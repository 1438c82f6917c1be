"""Follows markets over as many websockets as they need, and hands out their quotes and bars."""

import asyncio
from collections.abc import Iterable

import structlog
from msgspec import Struct

from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import MINUTE, Instant, Now
from cruxd.state.records.world import Bar, Market, Quote
from cruxd.streams.http import Http, without_secrets
from cruxd.streams.polymarket import frames
from cruxd.streams.polymarket.connection import MarketSocket
from cruxd.streams.polymarket.fold import Fold, Track
from cruxd.streams.polymarket.frames import Pong, Refused, Resolved, Top, Trade, Unreadable
from cruxd.streams.polymarket.settings import PolymarketSettings

log = structlog.get_logger()

SNAPSHOT_SECONDS = 20  # after this, a market with no snapshot is looked into
SURGE_PER_MINUTE = 50  # so many unreadable events mean that the protocol has changed
_RECHECK_SECONDS = 30  # after a check that failed or settled nothing
_ROUND_TRIP_SECONDS = 5  # real time
_BOOKS_PER_REQUEST = 100


class StreamHealth(Struct, frozen=True, kw_only=True):
    connections_up: int
    connections_wanted: int
    markets_followed: int
    markets_seen: int
    frames: int
    unreadable: int
    last_data_at: Instant | None
    lag_seconds: float  # on the connection that is furthest behind the exchange's stamps
    last_error: str | None  # None again once every market is seen
    unseen: tuple[str, ...] = ()  # the ids of the followed markets that are not


class _MinuteCount:
    """Counts within the current minute, so that a flood is logged once in each."""

    _minute = _count = 0

    def add(self, now: Instant) -> int:
        self._count = self._count + 1 if now // MINUTE == self._minute else 1
        self._minute = now // MINUTE
        return self._count


class PriceStream:
    def __init__(self, http: Http, settings: PolymarketSettings, now: Now) -> None:
        self._http = http
        self._settings = settings
        self._now = now
        self._silence = settings.silence_minutes * MINUTE
        self._fold = Fold(now(), max_spread=settings.max_spread, silence_seconds=self._silence)
        self._followed: dict[str, tuple[str, ...]] = {}
        self._connections: dict[MarketSocket, asyncio.Task[None] | None] = {}
        self._homes: dict[Track, MarketSocket] = {}
        self._parked: set[Track] = set()  # settled or unknown: unsubscribed until they have a book
        self._parked_checked_at = 0
        self._next_check = range(0)  # the span of time in which no check is to be made
        self._tasks: asyncio.TaskGroup | None = None
        self._resolved: dict[str, None] = {}
        self._frames = 0
        self._unreadable = 0
        self._recently_unreadable = _MinuteCount()
        self._refusals = _MinuteCount()
        self._last_data_at: Instant | None = None
        self._last_error: str | None = None

    async def run(self) -> None:
        """Until cancelled."""
        try:
            async with asyncio.TaskGroup() as self._tasks:
                for connection in self._connections:
                    self._start(connection)
                try:
                    await asyncio.Future()
                finally:
                    self._tasks = None
        finally:
            self._fold.advance(self._now())
            for track, connection in self._homes.items():
                self._fold.attach(track, connection.watch)

    def follow(self, markets: Iterable[Market]) -> None:
        """Follow these and no others."""
        wanted: dict[str, tuple[str, ...]] = {
            m.id: (m.yes_token, m.no_token) if m.yes_token and m.no_token else () for m in markets
        }
        if wanted == self._followed:
            return
        self._fold.advance(self._now())
        for market_id, tokens in self._followed.items():
            if wanted.get(market_id) != tokens:
                track = self._fold.tracks[market_id]
                self._unplace(track)
                self._parked.discard(track)
                self._fold.remove(track)
        for market_id, tokens in wanted.items():
            if market_id not in self._fold.tracks:
                self._place(self._fold.add(market_id, tokens))
        self._followed = wanted

    def take_bars(self) -> list[Bar]:
        """The hours finished since the last call, and the running hour once, if it has a price."""
        self._fold.advance(self._now())
        return self._fold.take_bars()

    def take_quotes(self) -> list[Quote]:
        """The latest quote of each market whose price has changed since the last call."""
        self._fold.advance(self._now())
        return self._fold.take_quotes()

    def take_resolved(self) -> list[str]:
        """Markets that the socket called resolved. It misses some, and Gamma has the last word."""
        resolved, self._resolved = self._resolved, {}
        return list(resolved)

    async def caught_up(self) -> None:
        """Return once all subscriptions are answered and all that was sent has been folded."""
        await _round_trips(self._connections)

    async def check_quiet(self) -> None:
        """Ask the REST book about whatever the sockets leave in doubt. Call every few seconds."""
        self._fold.advance(self._now())
        now = self._fold.now
        if now in self._next_check:
            return
        try:
            for connection in list(self._connections):
                asked_at = connection.subscribed_at
                if asked_at is not None and abs(now - asked_at) >= SNAPSHOT_SECONDS:
                    await self._count_snapshots(connection)
            # The other half of the silence is for retries. Markets that are nearly due come along.
            if self._quiet(self._silence / 2):
                self._next_check = range(now, now + _RECHECK_SECONDS)
                await self._compare_books(self._quiet(self._silence / 4))
            if self._parked and abs(now - self._parked_checked_at) >= self._silence / 2:
                await self._revive_parked()
                self._parked_checked_at = now
        except OutsideError as error:
            self._next_check = range(now, now + int(max(_RECHECK_SECONDS, error.retry_after or 0)))
            self._last_error = str(error)
            log.warning("book_check_failed", error=str(error))

    def health(self) -> StreamHealth:
        fold = self._fold
        fold.advance(self._now())
        unseen = [key for key, track in fold.tracks.items() if not fold.is_seen(track, fold.now)]
        seen = len(fold.tracks) - len(unseen)
        return StreamHealth(
            connections_up=sum(connection.up for connection in self._connections),
            connections_wanted=len(self._connections),
            markets_followed=len(self._followed),
            markets_seen=seen,
            frames=self._frames,
            unreadable=self._unreadable,
            last_data_at=self._last_data_at,
            lag_seconds=max([0.0, *(each.watch.lag_seconds for each in self._connections)]),
            last_error=self._last_error if seen < len(self._homes) else None,
            unseen=tuple(unseen),
        )

    def _on_frame(self, connection: MarketSocket, frame: bytes) -> None:
        fold, watch = self._fold, connection.watch
        if (now := self._now()) != fold.now:
            fold.advance(now)
        self._frames += 1
        events_before = watch.events
        for event in frames.decode(frame):
            if type(event) is Top:
                fold.top(watch, event)
            elif type(event) is Trade:
                fold.trade(watch, event)
            elif type(event) is Pong:
                connection.pong()
            elif type(event) is Resolved:
                self._on_resolved(event.tokens)
            elif type(event) is Refused:
                self._last_error = f"the socket refused a subscription: {event.reason}"
                if self._refusals.add(now) == 1:
                    log.warning("subscription_refused", error=event.reason)
            elif type(event) is Unreadable:
                self._on_unreadable(connection, event.cause)
        if watch.events != events_before:
            self._last_data_at = now
            if not events_before:
                log.info("stream_connected", markets=len(connection.tracks))

    def _on_resolved(self, tokens: list[str]) -> None:
        for token in tokens:
            if (track := self._fold.by_token.get(token)) and track in self._homes:
                self._resolved[track.market_id] = None
                self._park(track)

    def _on_unreadable(self, connection: MarketSocket, cause: str) -> None:
        self._unreadable += 1
        count = self._recently_unreadable.add(self._fold.now)
        if count == 1:
            log.warning("frame_unreadable", error=cause, total=self._unreadable)
        if count >= SURGE_PER_MINUTE:
            # Whatever we cannot read may hold the prices, so the hour is left to the backfill.
            connection.watch.broken_at = self._fold.now
            if count == SURGE_PER_MINUTE:
                for track in connection.tracks:
                    track.doubted = True
                log.error("frames_unreadable_surge", error=cause, total=self._unreadable)

    def _on_lost(self, connection: MarketSocket, cause: str, all_resolved: bool) -> None:
        self._fold.advance(self._now())
        for track in list(connection.tracks):
            if all_resolved and not track.awaited:
                self._on_resolved(list(track.tokens))
            else:
                self._fold.attach(track, connection.watch)
        if connection.tracks:
            self._last_error = cause
            log.warning("stream_disconnected", markets=len(connection.tracks), error=cause)

    async def _count_snapshots(self, connection: MarketSocket) -> None:
        """The server says nothing when it leaves a token out, whether settled or one too many."""
        watch, asked_at = connection.watch, connection.subscribed_at
        missing = [track for track in connection.tracks if track.awaited]
        books = await self._books(missing)
        if connection.watch is not watch or connection.subscribed_at != asked_at:
            return
        connection.subscribed_at = None
        missing = [track for track in missing if track.awaited and track.watch is watch]
        overlooked = [track for track in missing if track in books]
        for track in missing:
            if track not in books:
                self._park(track)
        if missing:
            log.warning("snapshots_missing", markets=len(missing), with_books=len(overlooked))
        if overlooked and len(overlooked) == len(connection.tracks):
            connection.reconnect("sent no snapshot of books that exist")
        elif overlooked:
            connection.capacity = len(connection.tracks) - len(overlooked)
            for track in overlooked:
                self._unplace(track)
            for track in overlooked:
                self._place(track)

    def _quiet(self, seconds: float) -> list[Track]:
        """The subscribed markets whose books are in doubt, or have gone unconfirmed for so long."""
        since = self._fold.now - seconds
        return [t for t in self._homes if not t.awaited and (t.doubted or t.confirmed_at <= since)]

    async def _compare_books(self, tracks: list[Track]) -> None:
        """A market for which REST has no book is left unconfirmed, and so goes blind in time."""
        before = {track: (track.watch, track.told_at, track.bid, track.ask) for track in tracks}
        books = await self._books(tracks)
        if len(books) < len(tracks):
            self._last_error = "the socket is silent on a market, and REST has no book for it"
        differing = (t for t, top in books.items() if t in self._homes and not _agree(t, top))
        await _round_trips({self._homes[track] for track in differing})  # it may be on its way
        self._fold.advance(self._now())
        frozen = []
        for track, top in books.items():
            if track.watch is not before[track][0] or track.awaited:
                continue
            if _agree(track, top):
                self._fold.confirm(track)
            elif (track.watch, track.told_at, track.bid, track.ask) == before[track]:
                frozen.append(track)
        if frozen:
            self._resubscribe(frozen)

    def _resubscribe(self, frozen: list[Track]) -> None:
        """The other markets of a connection are left alone, since a reconnection blinds them."""
        self._last_error = "the socket's book of a market disagrees with the REST book"
        for track in frozen:
            if not track.frozen:
                log.warning("market_frozen", market=track.market_id)
            self._fold.retract(track)
        for track in frozen:
            home = self._homes[track]
            if all(each.frozen for each in home.tracks):
                home.reconnect("disagrees with the REST book")
            else:
                self._unplace(track)
                self._place(track)

    async def _revive_parked(self) -> None:
        for track in await self._books(list(self._parked)):
            if track in self._parked:
                self._parked.remove(track)
                self._place(track)

    async def _books(self, tracks: list[Track]) -> dict[Track, Top]:
        """The Yes books that exist."""
        url = f"{self._settings.clob_url.rstrip('/')}/books"
        books: dict[Track, Top] = {}
        for first in range(0, len(tracks), _BOOKS_PER_REQUEST):
            batch = {track.tokens[0]: track for track in tracks[first : first + _BOOKS_PER_REQUEST]}
            reply = await self._http.request(url, json=[{"token_id": token} for token in batch])
            try:
                tops = frames.decode_books(reply.body)
            except ValueError as error:
                raise OutsideError(f"{without_secrets(url)} sent no books: {error}") from None
            books |= {batch[top.token]: top for top in tops if top.token in batch}
        self._fold.advance(self._now())
        return books

    def _place(self, track: Track) -> None:
        if not track.tokens:
            return
        home = next((c for c in self._connections if len(c.tracks) < c.capacity), None)
        if home is None:
            home = MarketSocket(self._settings, self._now, self._on_frame, self._on_lost)
            self._start(home)
        home.add(track)
        self._homes[track] = home
        self._fold.attach(track, home.watch)

    def _unplace(self, track: Track) -> None:
        self._fold.attach(track, None)
        if home := self._homes.pop(track, None):
            home.remove(track)
            if not home.tracks and (task := self._connections.pop(home)):
                task.cancel()

    def _park(self, track: Track) -> None:
        self._unplace(track)
        if not self._parked:
            self._parked_checked_at = self._fold.now
        self._parked.add(track)

    def _start(self, connection: MarketSocket) -> None:
        task = self._tasks.create_task(connection.run()) if self._tasks else None
        self._connections[connection] = task


async def _round_trips(connections: Iterable[MarketSocket]) -> None:
    if answers := [connection.round_trip() for connection in connections]:
        await asyncio.wait(answers, timeout=_ROUND_TRIP_SECONDS)


def _agree(track: Track, top: Top) -> bool:
    return (track.bid, track.ask) == (top.bid, top.ask)
