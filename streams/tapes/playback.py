"""Turns a tape into records as time advances, so that nothing is known before its time."""

from collections import deque

from msgspec import Struct
from msgspec.structs import replace

from cruxd.state.records.times import DAY, HOUR, Instant, floor_hour
from cruxd.state.records.world import Article, Bar, Market, Quote
from cruxd.streams.tapes.tape import Reading, Tape, TapeMarket

READING_HOLDS = 6 * HOUR
_MONTH = 30 * DAY


class TapeBatch(Struct, frozen=True):
    """What became known since the last advance."""

    markets: list[Market]  # newly known or newly closed
    bars: list[Bar]
    quotes: list[Quote]  # the latest of each market that has a new one
    articles: list[Article]


class _Track:
    """What has been played of one market."""

    def __init__(self, entry: TapeMarket, first: Reading) -> None:
        self.market = entry.market
        self._latest = first
        self._opening: Reading | None = None  # in force at the running hour's first instant
        self._priced = False  # some hour has opened with a price
        self._price: float | None = None
        self._volume_hour = 0.0
        self._volume_total = entry.volume_before
        self._month: deque[Reading] = deque()

    def closed_by(self, time: Instant) -> bool:
        return self.market.closed_at is not None and self.market.closed_at <= time

    def take(self, reading: Reading) -> None:
        self._latest = reading
        if reading.time % HOUR == 0:
            self._opening = reading
        if reading.price is not None:
            self._price = reading.price
        if reading.volume:
            self._volume_hour += reading.volume
            self._volume_total += reading.volume
            self._month.append(reading)

    def bar(self, hour: Instant, *, complete: bool) -> Bar | None:
        opening = self._opening
        if opening is None or opening.gap == "unwatched" or self.closed_by(hour - 1):
            return None
        seen = not opening.gap and hour - opening.time <= READING_HOLDS
        if seen and opening.price is not None:
            return Bar(self.market.id, hour, opening.price, self._volume_hour, "tape", complete)
        if not self._priced:
            return None
        if seen:
            return Bar(self.market.id, hour, None, self._volume_hour, "carried", complete)
        return Bar(self.market.id, hour, None, 0.0, "blind", complete)

    def finish(self, hour: Instant) -> Bar | None:
        bar = self.bar(hour, complete=True)
        self._priced = self._priced or bar is not None
        self._opening = self._latest
        self._volume_hour = 0.0
        return bar

    def as_of(self, now: Instant) -> Market:
        while self._month and self._month[0].time <= now - _MONTH:
            self._month.popleft()
        closed = self.closed_by(now)
        return replace(
            self.market,
            tradable=not closed,
            closed_at=self.market.closed_at if closed else None,
            outcome=self.market.outcome if closed else None,
            volume_total=self._volume_total,
            volume_month=sum((reading.volume for reading in self._month), 0.0),
            price=self._price if now - self._latest.time <= READING_HOLDS else None,
        )


class Playback:
    """Time only moves forward. How it is divided into steps changes no complete bar."""

    def __init__(self, tape: Tape) -> None:
        self._tape = tape
        self._hour = floor_hour(tape.first)
        self._played = 0
        self._articles = deque(tape.news)
        self._tracks: dict[str, _Track] = {}
        self._unfinished = {(w.market_id, w.start) for w in tape.windows or () if w.unfinished}
        self._closing: list[_Track] = []  # known, and with a closure still to be told

    def advance(self, now: Instant, running: bool = False) -> TapeBatch:
        """Play through `now`. With `running`, the unfinished hour's bars are included too."""
        changed: dict[str, _Track] = {}
        quoted: dict[str, Quote] = {}
        bars: list[Bar | None] = []
        while self._hour + HOUR <= now:
            self._play_readings(self._hour + HOUR - 1, changed, quoted)
            bars += [track.finish(self._hour) for track in self._tracks.values()]
            self._hour += HOUR
        self._play_readings(now, changed, quoted)
        if running:
            bars += [track.bar(self._hour, complete=False) for track in self._tracks.values()]
        for track in [track for track in self._closing if track.closed_by(now)]:
            self._closing.remove(track)
            changed[track.market.id] = track
        articles = []
        while self._articles and self._articles[0].seen_at <= now:
            articles.append(self._articles.popleft())
        return TapeBatch(
            markets=[track.as_of(now) for track in changed.values()],
            bars=[bar for bar in bars if bar is not None],
            quotes=list(quoted.values()),
            articles=articles,
        )

    def catalogue(self, now: Instant) -> list[Market]:
        """Every market known so far. Advance to `now` first."""
        return [track.as_of(now) for track in self._tracks.values()]

    def leaves_unfinished(self, market_id: str, window_start: Instant) -> bool:
        return (market_id, window_start) in self._unfinished

    def next_article_at(self) -> Instant | None:
        return self._articles[0].seen_at if self._articles else None

    def next_closure_at(self) -> Instant | None:
        return min(filter(None, (track.market.closed_at for track in self._closing)), default=None)

    def _play_readings(
        self, through: Instant, changed: dict[str, _Track], quoted: dict[str, Quote]
    ) -> None:
        readings = self._tape.readings
        while self._played < len(readings) and readings[self._played].time <= through:
            reading = readings[self._played]
            self._played += 1
            market_id = reading.market_id
            track = self._tracks.get(market_id)
            if track is None:
                track = _Track(self._tape.markets[market_id], reading)
                self._tracks[market_id] = changed[market_id] = track
                if track.market.closed_at is not None:
                    self._closing.append(track)
            if track.closed_by(reading.time - 1):
                continue
            track.take(reading)
            if reading.price is not None:
                quoted[market_id] = Quote(market_id, reading.price, reading.time)
