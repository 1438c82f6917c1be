"""Folds socket events into quotes and hourly bars, and knows which hours it saw throughout.

There is no I/O and no clock here: call `advance` with the time before anything else. An event
belongs to the second in which it arrives, so one that arrives at h:00:00 comes after the hour's
first instant.
"""

from dataclasses import dataclass, field

from cruxd.state.records.times import DAY, HOUR, MINUTE, Instant, floor_hour
from cruxd.state.records.world import Bar, Quote
from cruxd.streams.polymarket.frames import Top, Trade
from cruxd.streams.polymarket.units import MICROS

LONGEST_GAP = 7 * DAY  # of a longer jump of the clock, only this much is spelled out as blind bars
_CLOCK_WOBBLE = MINUTE  # a smaller step back is waited out
_REORDERING_MS = 5000  # kinds of event overtake each other; a larger step back is a bad stamp


@dataclass(slots=True, eq=False)
class Watch:
    """The evidence that one connection is telling us everything."""

    heard_at: Instant = 0  # its last market data, or agreement with the REST book
    broken_at: Instant = 0  # the last time at which it is known to have fallen short
    doubted: bool = False  # it may have missed changes, so its books want checking
    events: int = 0
    lag_seconds: float = 0.0


@dataclass(slots=True, eq=False)
class Track:
    """One market's state."""

    market_id: str
    tokens: tuple[str, ...]  # Yes, then No; none if they are not issued
    watch: Watch | None = None
    awaited: set[str] = field(default_factory=set)  # tokens whose snapshot has not come
    bid: float = 0.0
    ask: float = 1.0
    stamp_ms: int = 0
    price: float | None = None
    hour_price: float | None = None
    hour_micros: int = 0
    hour_unbroken: bool = False


class Fold:
    def __init__(self, now: Instant, *, max_spread: float, silence_seconds: int) -> None:
        self._max_spread = max_spread + 1e-9  # 0.55 - 0.30 is a shade over 0.25
        self._silence = silence_seconds
        self.now = now
        self._hour = floor_hour(now)
        self.tracks: dict[str, Track] = {}
        self.by_token: dict[str, Track] = {}
        self._finished: list[Bar] = []
        self._running: list[Bar] = []
        self._quotes: dict[str, Quote] = {}
        self._trades: set[int] = set()
        self._earlier_trades: set[int] = set()

    def add(self, market_id: str, tokens: tuple[str, ...]) -> Track:
        if any(token in self.by_token for token in tokens):
            tokens = ()  # another market's: this one stays blind
        track = self.tracks[market_id] = Track(market_id, tokens)
        self.by_token.update(dict.fromkeys(tokens, track))
        return track

    def remove(self, track: Track) -> None:
        del self.tracks[track.market_id]
        self._quotes.pop(track.market_id, None)
        for token in track.tokens:
            del self.by_token[token]

    def attach(self, track: Track, watch: Watch | None) -> None:
        """Forget the book, and wait for snapshots from this connection, if there is one."""
        track.watch = watch
        track.awaited = set(track.tokens)
        track.bid, track.ask, track.stamp_ms, track.price = 0.0, 1.0, 0, None
        track.hour_unbroken = False

    def advance(self, now: Instant) -> None:
        if now < self.now - _CLOCK_WOBBLE:
            self._rewind(now)
        elif now > self.now:
            if now - self.now > self._silence:  # we were not running, so nothing was heard
                for track in self.tracks.values():
                    track.hour_unbroken = False
                    if track.watch is not None:
                        track.watch.broken_at = now
            self.now = now
            while now >= self._hour + HOUR:
                self._finish_hour()
                self._hour = max(self._hour + HOUR, floor_hour(now) - LONGEST_GAP)
                self._begin_hour()

    def top(self, watch: Watch, top: Top) -> None:
        track = self.by_token.get(top.token)
        if track is None or track.watch is not watch:
            return
        is_yes = top.token == track.tokens[0]  # the No book only mirrors the Yes book
        if top.whole_book:
            track.awaited.discard(top.token)
            self._hear(watch, 0)
        elif is_yes:
            self._hear(watch, top.stamp_ms)
        if not is_yes or 0 < track.stamp_ms - top.stamp_ms <= _REORDERING_MS:
            return
        track.stamp_ms = top.stamp_ms
        bid, ask = top.bid, top.ask
        if bid == track.bid and ask == track.ask:
            return
        track.bid, track.ask = bid, ask
        if not 0 < bid < ask < 1 or ask - bid > self._max_spread:
            track.price = None
        elif (price := round((bid + ask) * (MICROS / 2)) / MICROS) != track.price:
            track.price = price
            self._quotes[track.market_id] = Quote(track.market_id, price, self.now)

    def trade(self, watch: Watch, trade: Trade) -> None:
        track = self.by_token.get(trade.token)
        if track is None or track.watch is not watch:
            return
        self._hear(watch, trade.stamp_ms)
        key = hash(trade.key)  # a fraction of the key's size, and an hour can hold many
        if key in self._trades or key in self._earlier_trades:
            return
        self._trades.add(key)
        if trade.micros is None:
            track.hour_unbroken = False
        else:
            track.hour_micros += trade.micros

    def vouch(self, watch: Watch) -> None:
        """There is evidence that the connection is up to date now."""
        if self.now - watch.heard_at > self._silence:
            watch.broken_at = self.now
        watch.heard_at = self.now

    def retract(self, watch: Watch) -> None:
        """The connection went stale at some time after it was last heard: unsay those hours."""
        first = floor_hour(max(watch.heard_at, self.now - self._silence - HOUR))
        stale = [t.market_id for t in self.tracks.values() if t.watch is watch and not t.awaited]
        ids = set(stale)
        self._running = [bar for bar in self._running if bar.market_id not in ids]
        self._finished = [b for b in self._finished if b.hour < first or b.market_id not in ids]
        self._finished += [
            Bar(market_id, hour, None, 0.0, "blind")
            for hour in range(first, self._hour, HOUR)
            for market_id in stale
        ]
        watch.broken_at = self.now

    def is_seen(self, track: Track, at: Instant) -> bool:
        watch = track.watch
        return watch is not None and not track.awaited and at - watch.heard_at <= self._silence

    def take_bars(self) -> list[Bar]:
        bars = self._finished + self._running
        self._finished, self._running = [], []
        return bars

    def take_quotes(self) -> list[Quote]:
        quotes, self._quotes = self._quotes, {}
        return list(quotes.values())

    def _hear(self, watch: Watch, stamp_ms: int) -> None:
        watch.events += 1
        if stamp_ms:
            lag = watch.lag_seconds = self.now - stamp_ms / 1000
            if not -self._silence <= lag <= self._silence:
                watch.broken_at = self.now  # a stale feed or a wrong clock: either mislabels hours
                return
        if watch.heard_at != self.now:
            if watch.heard_at and self.now - watch.heard_at > self._silence:
                watch.doubted = True
            self.vouch(watch)

    def _finish_hour(self) -> None:
        hour = self._hour
        for track in self.tracks.values():
            if (
                track.hour_unbroken
                and track.watch is not None
                and track.watch.broken_at < hour
                and self.is_seen(track, hour + HOUR)
            ):
                price, volume = track.hour_price, track.hour_micros / MICROS
                bar = Bar(track.market_id, hour, price, volume, "stream" if price else "carried")
            else:
                bar = Bar(track.market_id, hour, None, 0.0, "blind")
            self._finished.append(bar)

    def _begin_hour(self) -> None:
        self._running = []
        self._earlier_trades, self._trades = self._trades, set()
        for track in self.tracks.values():
            track.hour_unbroken = self.is_seen(track, self._hour)
            track.hour_price, track.hour_micros = track.price, 0
            if track.hour_unbroken and track.price:
                bar = Bar(track.market_id, self._hour, track.price, 0.0, "stream", complete=False)
                self._running.append(bar)

    def _rewind(self, now: Instant) -> None:
        """Believe the new time: nothing stamped after it stands, and this hour is blind."""
        self.now, self._hour = now, floor_hour(now)
        self._finished = [bar for bar in self._finished if bar.hour < self._hour]
        self._running = []
        self._quotes = {
            market_id: Quote(market_id, quote.price, min(quote.observed_at, now))
            for market_id, quote in self._quotes.items()
        }
        for track in self.tracks.values():
            track.hour_unbroken = False
            if track.watch is not None:
                track.watch.heard_at, track.watch.broken_at = 0, now
