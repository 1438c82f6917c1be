"""What really happened in a simulated world, worked out with none of the daemon's code."""

import math
import re
from collections import Counter, defaultdict
from statistics import fmean

from cruxd.sandbox import stories
from cruxd.sandbox.world import Closure, PriceMove, Publication, WorldTrade

HOUR = 3600
_WIDEST_SPREAD = 0.25
_CRUX = re.compile(r"Will the (.+) approve the (.+) by \S+\?")


class Truth:
    def __init__(self, world):
        self._moves = defaultdict(list)
        self._cash = defaultdict(Counter)
        self._reported_at = {}  # by title, as the publisher dates it
        self.public_at = {}  # by address: when a feed first carried it
        self.closed_at = {}
        for happening in world.happenings:
            match happening:
                case PriceMove(at, market, bid, ask) if ask - bid <= _WIDEST_SPREAD:
                    self._moves[market].append((at, (bid + ask) / 2))
                case WorldTrade(at, market, price, size):
                    self._cash[market][at - at % HOUR] += price * size
                case Publication(at, _, article):
                    self._reported_at.setdefault(article.title, article.published_at)
                    self.public_at.setdefault(article.url, at)
                case Closure(at, market, _):
                    self.closed_at[market] = at

    def verdict(self, question, deadline):
        """A stand-in's crux's resolution and its time. One that names no ruling has neither."""
        if not (asked := _CRUX.fullmatch(question)):
            return None, None
        for verb, resolution in ((stories.APPROVES, "Yes"), (stories.REJECTS, "No")):
            at = self._reported_at.get(f"{asked[1]} {verb} {asked[2]}", math.inf)
            if at <= deadline:
                return resolution, at
        return "No", deadline

    def volume(self, market, hour):
        return self._cash[market][hour]

    def price(self, market, hour):
        return next((round(p, 3) for at, p in reversed(self._moves[market]) if at < hour), None)

    def scores(self, market, start, end):
        """The score of each pivot of a final window, under the default settings."""
        first = start - start % HOUR
        span = range(first - 96 * HOUR, end + 73 * HOUR, HOUR)
        prices = {hour: price for hour in span if (price := self.price(market, hour))}
        hours, volumes = list(prices), [self.volume(market, hour) for hour in prices]
        trusted = []
        for index, price in enumerate(prices.values()):
            weight = min(1, sum(volumes[max(index - 12, 0) : index + 13]) / 1000)
            trusted.append(weight * price + (1 - weight) * trusted[-1] if trusted else price)
        return {
            hour: _kl(fmean(trusted[i + 1 : i + 25]), fmean(trusted[i - 23 : i + 1]))
            for i, hour in enumerate(hours)
            if i >= 23 and first <= hour < end
        }


def _kl(posterior, prior):
    yes = posterior * math.log2(posterior / prior)
    return max(0, yes + (1 - posterior) * math.log2((1 - posterior) / (1 - prior)))
