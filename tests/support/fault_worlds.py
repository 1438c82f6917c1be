"""The worlds of the fault simulation. Runs share them, and so share their undisturbed runs."""

from dataclasses import dataclass
from itertools import cycle
from random import Random

from msgspec.structs import replace

from cruxd.offline.demo import START
from cruxd.sandbox.world import FEEDS, MarketListing, PriceMove, Publication, World
from cruxd.state.records.times import DAY, HOUR, MINUTE, format_day
from cruxd.state.records.world import Article
from tests.support.simulated_daemon import close

WORLDS = 10
BUSY = FEEDS[0]
BUSY_KEEPS = 18 * HOUR
_MARKETS = 4
_LATEST_NEWS = 20 * HOUR  # a closing run waits a day, and promises nothing for later reports
# Who reports on a market: each story goes to the next group of feeds in turn.
_BEATS = ([FEEDS[:1]], [FEEDS[1:2]], [FEEDS[:1], FEEDS[2:]], [FEEDS[1:]])


@dataclass(frozen=True)
class Scale:
    window_days: int
    draw_days: int  # windows open on so many days
    draws_a_day: int
    faults: range  # in one run

    @property
    def days(self):
        """By then every window of an undisturbed run is final."""
        return self.draw_days + self.window_days + 3

    @property
    def last(self):
        """By then every window must have ended, however long it waited."""
        return START + (self.days + 25) * DAY


WEEK = Scale(window_days=7, draw_days=2, draws_a_day=2, faults=range(2, 6))
SEASON = Scale(window_days=30, draw_days=57, draws_a_day=1, faults=range(15, 30))


def world_of(seed, scale):
    """In every third world, one market closes on the way."""
    number = seed % WORLDS
    random, world = Random(number), World(number, START, scale.days, _MARKETS)
    _end_markets(world, START + scale.days * DAY)
    _give_beats(world)
    _thin_books(world, random)
    for at in range(START - BUSY_KEEPS + 7 * MINUTE, scale.last, 4 * HOUR):
        title = f"Ferry {at // HOUR} sails on time on {format_day(at)}"
        url = f"https://{BUSY}.example/{at}"
        article = Article(url=url, source=BUSY, title=title, published_at=at, seen_at=at)
        world.happenings.append(Publication(at, BUSY, article))
    world.happenings.sort(key=lambda each: each.at)
    if number % 3 == 1:
        at = START + random.randrange(3, scale.days - 3) * DAY + 30 * MINUTE
        close(world, world.markets[0].id, at, "Yes")
    return world


def with_unruly_news(world, random):
    """Some articles reach their feed late, and some come again under another address."""
    happenings = []
    for each in world.happenings:
        if isinstance(each, Publication) and each.at > START and each.article.summary:
            if random.random() < 0.25:
                each = replace(each, at=each.at + random.randrange(MINUTE, _LATEST_NEWS))
            if random.random() < 0.15:
                copy = replace(each.article, url=f"{each.article.url}?utm_source=again")
                again_at = each.at + random.randrange(2 * DAY)
                happenings.append(Publication(again_at, random.choice(FEEDS), copy))
        happenings.append(each)
    world.happenings = sorted(happenings, key=lambda each: each.at)
    return world


def _end_markets(world, end):
    """A planned end keeps later windows from opening. The markets trade on past it."""
    world.happenings = [
        replace(h, market=replace(h.market, start=START - 90 * DAY, end=end, question=_undated(h)))
        if isinstance(h, MarketListing)
        else h
        for h in world.happenings
    ]


def _undated(listing):
    return listing.market.question.rpartition(" by ")[0] + "?"


def _give_beats(world):
    places = (market.question.split()[1] for market in world.markets)
    beats = dict(zip(places, map(cycle, _BEATS), strict=True))
    happenings = []
    for each in world.happenings:
        if isinstance(each, Publication) and (beat := beats.get(each.article.title.split()[0])):
            happenings += [replace(each, feed=feed) for feed in next(beat)]
        else:
            happenings.append(each)
    world.happenings = happenings


def _thin_books(world, random):
    """Between trades, some books lose a side, at their price or at an extreme, and some drift."""
    for move in [h for h in world.happenings if isinstance(h, PriceMove) and h.at > START + DAY]:
        sides = (0, move.ask + 0.2), (0, 0.002), (0.998, 1), (move.bid + 0.02, move.ask + 0.02)
        if random.random() < 0.25:
            bid, ask = random.choice(sides)
            at = move.at + random.randrange(1, 12) * HOUR + MINUTE
            world.happenings.append(PriceMove(at, move.market_id, bid, min(ask, 1)))
