"""A seeded, simulated world in which the news moves prices. Plain data: no clock and no sockets.

Each market follows a plan of one made-up country. Rulings on it are previewed some weeks ahead;
a pivotal one moves the price a long way, a minor one barely, and some never come. A preview's
wording tells which kind it is, so a model that reads its brief with care can beat random timing.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import cycle, pairwise
from random import Random
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from cruxd.sandbox import stories
from cruxd.state.records.times import (
    DAY,
    HOUR,
    MINUTE,
    Instant,
    floor_day,
    floor_hour,
    format_day,
    format_time,
)
from cruxd.state.records.world import Article, Market, Outcome

FEEDS = ("world", "politics", "business")
HISTORY = 14 * DAY

_COVERAGE_GAP = 108 * HOUR  # three of these fit in 14 days
_NEWS_GAP = 12 * HOUR
_PIVOTAL_SHARE = 0.4
_CALLED_OFF_SHARE = 0.15
_HALF_SPREAD = 0.005

_Kind: TypeAlias = Literal["plain", "late", "closes", "ends", "sport", "coin", "thin", "long_shot"]
# Markets take these in turn, by position, so that the first few of any world are plain ones.
_KINDS: dict[int, _Kind] = {
    **{5: "late", 14: "late", 23: "late", 32: "late", 41: "late", 7: "closes", 29: "closes"},
    **{9: "sport", 19: "coin", 27: "thin", 37: "long_shot"},
}
_KINDS_PERIOD = 45
_FIRST_ENDING_DAY = 40


class MarketListing(Struct, frozen=True):
    at: Instant
    market: Market


class PriceMove(Struct, frozen=True):
    """The Yes token's new best bid and ask."""

    at: Instant
    market_id: str
    bid: float
    ask: float


class WorldTrade(Struct, frozen=True):
    """`size` shares of the Yes token, at `price` each."""

    at: Instant
    market_id: str
    price: float
    size: float


class Publication(Struct, frozen=True):
    at: Instant
    feed: str
    article: Article


class Closure(Struct, frozen=True):
    at: Instant
    market_id: str
    outcome: Outcome


Happening: TypeAlias = MarketListing | PriceMove | WorldTrade | Publication | Closure


class World:
    """`markets` as each was listed, and `happenings` in time order, always at minute 30.

    They run from 14 days before `start`, which gives the first windows their prices and briefs.
    With `endings`, half of the plain markets reach their planned end and resolve, from day 40 on.
    """

    def __init__(
        self, seed: int, start: Instant, days: int, markets: int, *, endings: bool = False
    ) -> None:
        if not 1 <= markets <= len(stories.PLACES) or days < 1:
            raise ValueError(f"a world has 1 to {len(stories.PLACES)} markets and a day or more")
        origin = floor_hour(start) - HISTORY + 30 * MINUTE
        horizon = origin + HISTORY + days * DAY
        random = Random(seed)
        places = random.sample(stories.PLACES, len(stories.PLACES))[:markets]
        plots = [
            _Plot(Random(f"{seed}/{index}"), index, place, origin, horizon, endings)
            for index, place in enumerate(places)
        ]
        happenings = [happening for plot in plots for happening in plot.unfold()]
        published = [h.at for h in happenings if isinstance(h, Publication)]
        for at, story in zip(_gaps(published, origin, horizon, _NEWS_GAP), cycle(stories.FILLER)):
            title = f"{story} ({format_day(at)})"
            happenings.append(_publication(random, at, title, "A quiet day elsewhere."))
        self.markets: list[Market] = [plot.market for plot in plots]
        # The sort is stable, so within an instant a listing still comes before its first price.
        self.happenings: list[Happening] = sorted(happenings, key=lambda h: h.at)


class _OfficialRuling(Struct, frozen=True):
    body: str
    matter: str
    previewed_at: Instant
    due_at: Instant
    pivotal: bool
    held: bool


class _Plot:
    """One market's life."""

    def __init__(
        self,
        random: Random,
        index: int,
        place: str,
        origin: Instant,
        horizon: Instant,
        endings: bool,
    ) -> None:
        self._random = random
        self._place = place
        self._origin = origin
        self._kind = kind = _KINDS.get(index % _KINDS_PERIOD, "plain")
        self._theme = {"sport": stories.SPORT, "coin": stories.COIN}.get(
            kind, stories.THEMES[index % len(stories.THEMES)]
        )
        start, hours = origin + HISTORY, (horizon - origin - HISTORY) // HOUR
        self._listed_at = origin
        self._ends_at = horizon
        if kind == "late":
            self._listed_at = start + random.randint(hours // 20, hours // 2) * HOUR
        if kind == "closes":
            self._ends_at = start + random.randint(hours // 4, hours * 3 // 4) * HOUR
        if endings and kind == "plain" and index % 2 and hours // 24 > _FIRST_ENDING_DAY:
            self._kind = "ends"
            self._ends_at = start + random.randrange(_FIRST_ENDING_DAY, hours // 24) * DAY
        # The price is held as log odds, between bounds that keep it eligible, or keep it out.
        self._bounds = (-4.0, -2.6) if kind == "long_shot" else (-1.8, 1.8)
        self._belief = sum(self._bounds) / 2 + random.uniform(-0.6, 0.6)
        self.market = self._describe(index, horizon)

    def unfold(self) -> list[Happening]:
        rulings = list(self._rulings())
        happenings: list[Happening] = [MarketListing(self._listed_at, self.market)]
        happenings += map(self._preview, rulings)
        happenings += self._trading({r.due_at: r for r in rulings if r.held})
        published = [h.at for h in happenings if isinstance(h, Publication)]
        angles = cycle(self._random.sample(stories.BACKGROUND, len(stories.BACKGROUND)))
        for at in _gaps(published, self._origin, self._ends_at, _COVERAGE_GAP):
            title = f"{self._place} {next(angles)} the {self._theme.topic}"
            happenings.append(self._publish(at, title, "Nothing has been decided."))
        if self._kind in ("closes", "ends"):
            happenings += self._closing()
        overdue = [ruling for ruling in rulings if not ruling.held]
        return [
            self._recalling(h, overdue) if isinstance(h, Publication) else h for h in happenings
        ]

    def _recalling(self, news: Publication, overdue: list[_OfficialRuling]) -> Publication:
        """The news goes on following a ruling that never comes, so its silence means something."""
        notes = [
            f"The {self._headline(ruling, stories.PUTS_OFF)}."
            for ruling in overdue
            if ruling.previewed_at < news.at < ruling.due_at + 30 * DAY
        ]
        summary = " ".join([news.article.summary, *notes])
        return replace(news, article=replace(news.article, summary=summary))

    def _describe(self, index: int, horizon: Instant) -> Market:
        random = self._random
        end = floor_day(horizon) + random.randint(60, 240) * DAY
        age = 0 if self._kind == "late" else random.randint(10, 120) * DAY
        if self._kind == "ends":
            end, age = floor_day(self._ends_at), age + 60 * DAY
        volume = 300 if self._kind == "thin" else random.randint(60_000, 2_000_000)
        return Market(
            id=str(900_001 + index),
            question=f"Will {self._place} {self._theme.aim} by {format_day(end)}?",
            description=(
                f"A simulated market. It resolves Yes if {self._place} is officially confirmed "
                f"to {self._theme.aim} by {format_day(end)}, and otherwise No."
            ),
            event_id=str(70_001 + index),
            tags=(self._theme.tag,),
            start=self._listed_at - age,
            end=end,
            volume_total=float(volume),
            volume_month=float(volume // 4),
            price=self._price(),
            condition_id=f"0x{random.getrandbits(256):064x}",
            yes_token=str(random.getrandbits(250)),
            no_token=str(random.getrandbits(250)),
        )

    def _rulings(self) -> Iterator[_OfficialRuling]:
        random = self._random
        # No preview is over a week ahead of the listing, so that no ruling comes before it.
        at = max(self._origin, self._listed_at - 7 * DAY) + random.randint(0, 72) * HOUR
        for body, matter in cycle(random.sample(stories.RULINGS, len(stories.RULINGS))):
            if at >= self._ends_at:
                return
            due_at = at + random.randint(9 * 24, 27 * 24) * HOUR
            pivotal = random.random() < _PIVOTAL_SHARE
            held = random.random() >= _CALLED_OFF_SHARE and due_at < self._ends_at
            yield _OfficialRuling(body, matter, at, due_at, pivotal, held)
            at += random.randint(84, 156) * HOUR

    def _trading(self, rulings: dict[Instant, _OfficialRuling]) -> Iterator[Happening]:
        """A small move each day, whose trade keeps the price trusted, and a jump at each ruling."""
        random = self._random
        daily = range(self._listed_at + random.randint(1, 24) * HOUR, self._ends_at, DAY)
        for at in sorted({self._listed_at, *daily, *rulings}):
            if ruling := rulings.get(at):
                size = random.uniform(0.7, 1.3) if ruling.pivotal else random.uniform(0.06, 0.14)
                yield self._report(ruling, approved=self._move(size))
            elif at != self._listed_at:
                self._move(random.uniform(0, 0.05))
            yield from self._quote_and_trade(at, self._price())

    def _move(self, size: float) -> bool:
        """Step up or down at random, turning back at a bound. Returns whether it was up."""
        low, high = self._bounds
        size = min(size, (high - low) / 2)
        step = self._random.choice((size, -size))
        if not low <= self._belief + step <= high:
            step = -step
        self._belief += step
        return step > 0

    def _price(self) -> float:
        return round(1 / (1 + math.exp(-self._belief)), 3)

    def _quote_and_trade(self, at: Instant, price: float) -> Iterator[Happening]:
        bid, ask = round(price - _HALF_SPREAD, 3), round(price + _HALF_SPREAD, 3)
        cash = 3 if self._kind == "thin" else self._random.randint(1_200, 6_000)
        yield PriceMove(at, self.market.id, bid, ask)
        yield WorldTrade(at, self.market.id, ask, round(cash / ask, 2))

    def _closing(self) -> Iterator[Happening]:
        done = self._random.random() < self._price()
        news = "goes ahead with" if done else "gives up for good on"
        title = f"{self._place} {news} the {self._theme.topic}"
        yield self._publish(self._ends_at, title, "The matter is closed.")
        yield from self._quote_and_trade(self._ends_at, 0.99 if done else 0.01)
        yield Closure(self._ends_at, self.market.id, "Yes" if done else "No")

    def _preview(self, ruling: _OfficialRuling) -> Publication:
        cue = self._random.choice(stories.PIVOTAL_CUES if ruling.pivotal else stories.MINOR_CUES)
        summary = f"A decision is due on {format_day(ruling.due_at)}. {cue}"
        return self._publish(ruling.previewed_at, self._headline(ruling, stories.TO_RULE), summary)

    def _report(self, ruling: _OfficialRuling, approved: bool) -> Publication:
        title = self._headline(ruling, stories.APPROVES if approved else stories.REJECTS)
        summary = f"The decision came at {format_time(ruling.due_at)[11:16]} UTC and is final."
        return self._publish(ruling.due_at, title, summary)

    def _headline(self, ruling: _OfficialRuling, verb: str) -> str:
        return f"{self._place} {ruling.body} {verb} {self._theme.topic} {ruling.matter}"

    def _publish(self, at: Instant, title: str, summary: str) -> Publication:
        # Each article repeats the market's words, so that plain full-text search finds it.
        summary += f" At issue is whether {self._place} will {self._theme.aim}."
        return _publication(self._random, at, title, summary)


def _gaps(times: Sequence[Instant], first: Instant, last: Instant, longest: int) -> list[Instant]:
    """The times to add so that no stretch between `first` and `last` is longer than `longest`."""
    return [
        at
        for before, after in pairwise(sorted([first, *times, last]))
        for at in range(before + longest, after, longest)
    ]


def _publication(random: Random, at: Instant, title: str, summary: str) -> Publication:
    feed = random.choice(FEEDS)
    slug = "-".join("".join(filter(str.isalnum, word)) for word in title.lower().split())
    article = Article(
        url=f"https://{feed}.example/{format_day(at)}/{slug}",
        source=f"{feed}.example",
        title=title,
        summary=summary,
        published_at=at,
        seen_at=at,
    )
    return Publication(at, feed, article)
