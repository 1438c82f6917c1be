"""Folds socket events into quotes and hourly bars, and knows which hours it saw throughout.

There is no I/O and no clock here: call `advance` with the time before anything else. An event
belongs to the second in which it arrives, so one that arrives at h:00:00 comes after the hour's
first instant.
"""

from dataclasses import dataclass, field

from cruxd.state.records.times import DAY, HOUR, MINUTE, Instant, floor_hour
from cruxd.state.records.world import Bar, BarSource, Quote
from cruxd.streams.polymarket.frames import Top, Trade
from cruxd.streams.polymarket.units import MICROS, NEAR, TELLING_MICROS

LONGEST_GAP = 7 * DAY  # of a longer freeze or jump of the clock, only this much becomes blind bars
_CLOCK_TOLERANCE = MINUTE  # a smaller step back is waited out
_REORDERING_MS = 5000  # kinds of event overtake each other; a larger step back is a bad stamp


@dataclass(slots=True, eq=False)
class Watch:
    """What is known of one connection. That it is busy says nothing for any one of its markets."""

    broken_at: Instant = 0  # the last time at which it is known to have fallen short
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
    told_at: Instant = 0  # when the socket last gave its best prices
    confirmed_at: Instant = 0  # that, or its last agreement with the REST book
    doubted: bool = False  # it may have missed a change, so its book wants checking now
    frozen: bool = False  # it disagreed with the REST book, and has not been confirmed since
    price: float | None = None  # None while the book has no quote
    held: float = 0.0  # the last quote, or the price of later trades that no quote accounts for
    held_is_new: bool = False  # it was set in this hour, and with no break since
    stray_micros: int = 0  # the cash of such trades that are not yet in `held`
    stray_sum: float = 0.0  # and that times their Yes prices
    hour_price: float | None = None
    hour_source: BarSource = "blind"
    hour_micros: int = 0
    hour_unbroken: bool = False

    def hold(self, price: float) -> None:
        self.held, self.held_is_new, self.stray_micros, self.stray_sum = price, True, 0, 0.0

    def rules_out(self, price: float) -> bool:
        """Even a wide or a crossed book bounds the price."""
        low, high = sorted((self.bid, self.ask))
        return round(max(low - price, price - high), 6) > NEAR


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
        track.held_is_new, track.confirmed_at, track.hour_unbroken = False, 0, False

    def advance(self, now: Instant) -> None:
        if now < self.now - _CLOCK_TOLERANCE:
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
        if top.whole_book:
            track.awaited.discard(top.token)
            watch.events += 1
        if top.token != track.tokens[0]:  # the No book only mirrors the Yes book
            return
        timely = top.whole_book or self._hear(watch, top.stamp_ms)
        if 0 < track.stamp_ms - top.stamp_ms <= _REORDERING_MS:
            return
        track.stamp_ms = top.stamp_ms
        bid, ask = top.bid, top.ask
        if bid is None or ask is None:
            # A side that goes unmentioned stands, unless the other has moved past it.
            track.doubted = True
            if bid is None:
                bid = track.bid if ask is None or track.bid < ask else 0.0
            if ask is None:
                ask = track.ask if top.bid is None or bid < track.ask else 1.0
        elif timely:
            track.told_at = self.now
            if not (top.whole_book and track.frozen):  # a frozen market's snapshot may be stale too
                self.confirm(track)
        if bid == track.bid and ask == track.ask:
            return
        track.bid, track.ask = bid, ask
        price = round((bid + ask) * (MICROS / 2)) / MICROS
        if not (0 < ask - bid < 1 and ask - bid <= self._max_spread and 0 < price < 1):
            track.price = None
            track.held = track.held or price  # as the history has it, for the hours before ours
            return
        track.hold(price)
        if price != track.price:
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
            return
        track.hour_micros += trade.micros
        if trade.price is not None and 0 < trade.price < 1:
            price = trade.price if trade.token == track.tokens[0] else 1 - trade.price
            # A trade that sweeps the book can print before the book is told to be empty.
            if track.price is None or track.rules_out(price):
                self._stray_trade(track, price, trade.micros)

    def confirm(self, track: Track) -> None:
        """There is evidence that the market's book is up to date now."""
        if self.now - track.confirmed_at > self._silence:
            track.hour_unbroken = False
        track.confirmed_at, track.doubted, track.frozen = self.now, False, False

    def retract(self, track: Track) -> None:
        """Take back the hours since the socket last told of a market that has proved frozen.

        The REST book may have agreed for a while after the freeze, but trades do not show in it.
        """
        market_id, first = track.market_id, floor_hour(max(track.told_at, self.now - LONGEST_GAP))
        self._running = [bar for bar in self._running if bar.market_id != market_id]
        self._finished = [b for b in self._finished if b.hour < first or b.market_id != market_id]
        self._finished += [
            Bar(market_id, hour, None, 0.0, "blind") for hour in range(first, self._hour, HOUR)
        ]
        track.frozen, track.hour_unbroken = True, False

    def is_seen(self, track: Track, at: Instant) -> bool:
        if track.watch is None or track.awaited or track.frozen:
            return False
        return at - track.confirmed_at <= self._silence

    def take_bars(self) -> list[Bar]:
        bars = self._finished + self._running
        self._finished, self._running = [], []
        return bars

    def take_quotes(self) -> list[Quote]:
        quotes, self._quotes = self._quotes, {}
        return list(quotes.values())

    def _hear(self, watch: Watch, stamp_ms: int) -> bool:
        """Return whether the event is timely. A stale feed or a wrong clock mislabels hours."""
        watch.events += 1
        if stamp_ms:
            lag = watch.lag_seconds = self.now - stamp_ms / 1000
            if not -self._silence <= lag <= self._silence:
                watch.broken_at = self.now
                return False
        return True

    def _stray_trade(self, track: Track, price: float, micros: int) -> None:
        track.stray_micros += micros
        track.stray_sum += micros * price
        if track.stray_micros >= TELLING_MICROS:
            track.hold(min(max(round(track.stray_sum / track.stray_micros, 6), 1e-6), 1 - 1e-6))
            if track.price is None:
                self._quotes[track.market_id] = Quote(track.market_id, track.held, self.now)

    def _finish_hour(self) -> None:
        hour = self._hour
        for track in self.tracks.values():
            if (
                track.hour_unbroken
                and track.watch is not None
                and track.watch.broken_at < hour
                and self.is_seen(track, hour + HOUR)
            ):
                volume = track.hour_micros / MICROS
                bar = Bar(track.market_id, hour, track.hour_price, volume, track.hour_source)
            else:
                bar = Bar(track.market_id, hour, None, 0.0, "blind")
            self._finished.append(bar)

    def _begin_hour(self) -> None:
        self._running = []
        self._earlier_trades, self._trades = self._trades, set()
        for track in self.tracks.values():
            if track.price:
                track.hold(track.price)
            # A book that has left the held price behind shows a move, but only history says where.
            moved = track.rules_out(track.held)
            track.hour_unbroken = self.is_seen(track, self._hour) and not moved
            track.hour_price, track.held_is_new = track.held if track.held_is_new else None, False
            track.hour_source, track.hour_micros = "stream" if track.price else "carried", 0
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
            track.told_at, track.confirmed_at, track.hour_unbroken = now, 0, False
            if track.watch is not None:
                track.watch.broken_at = now
