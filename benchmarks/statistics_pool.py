"""Real windows to draw from, and simulated ways of timing a crux in them."""

import csv
import gzip
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.random import Generator

from cruxd.daemon.config.settings import Config
from cruxd.results.window_scores import WindowPrices
from cruxd.scoring.contests import Entrant, Ints, Windows
from cruxd.scoring.shares import oracle_share
from cruxd.scoring.voi import Floats, kl_bits
from cruxd.state import meta, windows
from cruxd.state.files import open_for_reading
from cruxd.state.records.times import HOUR, floor_hour

MONTH = 720  # hours in a full window
WEEK = 168
_DAYS = MONTH // 24
FIRST_AUDITED = 23  # an earlier pivot's prior includes an hour before the seal
SCORES = "bits", "share"
FLAT = 1e-12  # stands for 0 as a divisor, in a window where nothing moved
YEAR = 3650  # windows
_PASSES = 3  # of the tape's calendar, to make about a year
_COPIES = 8  # of each event in a pass, to make about ten windows a day


@dataclass(frozen=True)
class Pool:
    kl: Floats  # windows by hours since the opening; NaN past a window's end
    starts: Ints  # hours since the epoch
    events: Ints
    stir: Floats  # the mean KL that could be seen in the days before the opening

    def __post_init__(self) -> None:
        if not len(self.kl):
            raise SystemExit("the database has no final window; replay a longer tape")


def read_pool(path: Path) -> Pool:
    """Score every hour of every final window, as the daemon does."""
    rows, starts, events, stir = [], [], [], []
    with open_for_reading(path) as db:
        for window in windows.every(db):
            if window.status != "final":
                continue
            prices = WindowPrices(db, window, meta.clock(db))
            start = floor_hour(window.start)
            kl = prices.candidates().kl
            if not len(kl) == (window.end - start) // HOUR <= MONTH:
                raise SystemExit("these windows are not the usual ones; replay with the defaults")
            before = prices.beliefs.candidates(0, prices.series.index(start) - 24).kl
            rows.append(np.pad(kl, (0, MONTH - len(kl)), constant_values=np.nan))
            starts.append(start // HOUR)
            events.append(window.event_id or window.market_id)
            stir.append(before.mean() if len(before) else 0.0)
    labels = np.unique(events, return_inverse=True)[1]
    return Pool(np.array(rows), np.array(starts), labels, np.array(stir))


def read_daily_pool(path: Path, half: int) -> Pool:
    """Thirty-day windows of the even or the odd markets, in which each hour scores its day's move.

    A market's windows follow each other. As at the draw, each needs a day's history and a price
    that is undecided.
    """
    series, draw = defaultdict(list), Config().windows
    with gzip.open(path, "rt") as file:
        for market, day, price in list(csv.reader(file))[1:]:
            if int(market) % 2 == half:
                series[int(market)].append((day, float(price)))
    rows, starts, events, stir = [], [], [], []
    for market, readings in series.items():
        days, prices = zip(*readings, strict=True)
        moves = kl_bits(prices[:-1], prices[1:])
        for at in range(1, len(moves) - _DAYS + 1, _DAYS):
            if draw.min_price < prices[at] < draw.max_price:
                rows.append(moves[at : at + _DAYS])
                starts.append(days[at])
                events.append(market)
                stir.append(moves[max(at - 3, 0) : at].mean())
    hours = np.array(starts, dtype="datetime64[h]").astype(np.int64)
    labels = np.unique(events, return_inverse=True)[1]
    return Pool(np.repeat(rows, 24, axis=1), hours, labels, np.array(stir))


class Sampler:
    def __init__(self, pool: Pool, rng: Generator) -> None:
        self.pool, self.rng = pool, rng
        self.hours: Ints = (~np.isnan(pool.kl)).sum(axis=1)
        self.best: Ints = np.nanargmax(pool.kl, axis=1)
        self.random: Floats = np.nanmean(pool.kl, axis=1)
        self.oracle: Floats = np.nanmax(pool.kl, axis=1)
        self.sizes: Ints = np.bincount(pool.events)
        self._by_event: Ints = np.argsort(pool.events, kind="stable")

    def draw(self, rows: Ints, events: Ints, shifts: Ints | int = 0) -> "Draw":
        starts, hours = self.pool.starts[rows] + shifts, self.hours[rows]
        last_days = (starts + hours - 1) // 24
        deadline = self.pool.kl[rows, hours - 1]
        drawn = Windows(self.random[rows], deadline, self.oracle[rows], events, last_days)
        looks = np.flatnonzero(np.diff(last_days, append=-1)) + 1
        return Draw(self, rows, starts, hours, drawn, looks)

    def single_windows(self, n: int) -> "Draw":
        return self.draw(self.rng.integers(len(self.hours), size=n), np.arange(n))

    def whole_events(self, n: int) -> "Draw":
        rows, events = self._events(n)
        return self.draw(rows[:n], events[:n])

    def few_events(self, n: int) -> "Draw":
        """The same 25 events come back again and again, however many windows there are."""
        rows, events = self._events(25)
        picks = self.rng.integers(len(rows), size=n)
        return self.draw(rows[picks], events[picks])

    def year(self, n: int = YEAR) -> "Draw":
        """Windows in order of finality, keeping the real calendar so that shocks stay shared."""
        rows = self.rng.integers(len(self.hours), size=n)
        span = -(-int(np.ptp(self.pool.starts) + 1) // WEEK) * WEEK
        shifts = self.rng.integers(_PASSES, size=n) * span
        events = self.pool.events[rows] * _COPIES + self.rng.integers(_COPIES, size=n)
        order = np.argsort(self.pool.starts[rows] + shifts + self.hours[rows], kind="stable")
        return self.draw(rows[order], events[order], shifts[order])

    def unrelated_year(self, n: int = YEAR) -> "Draw":
        """Ten windows a day, which share no event or shock: wins, true or false, come soonest."""
        rows = self.rng.integers(len(self.hours), size=n)
        draw = self.draw(rows, np.arange(n), np.arange(n) * 1000 * WEEK)
        return replace(draw, looks=np.arange(10, n + 1, 10))

    def hit_rate(self, multiple: float) -> float:
        """How often a model must find the best hour to score this multiple of random timing."""
        return float((multiple - 1) / (self.oracle.mean() / self.random.mean() - 1))

    def _events(self, count: int) -> tuple[Ints, Ints]:
        picked = self.rng.integers(len(self.sizes), size=count)
        events = np.repeat(np.arange(count), self.sizes[picked])
        shifts = self.sizes.cumsum()[picked] - self.sizes[picked].cumsum()
        return self._by_event[np.arange(len(events)) + shifts[events]], events


@dataclass(frozen=True)
class Draw:
    sampler: Sampler
    rows: Ints
    starts: Ints
    hours: Ints
    windows: Windows
    looks: Ints  # how many windows are final on each day that adds some

    def scored(self, score: str, *entrants: Entrant) -> tuple["Draw", Sequence[Entrant]]:
        """These windows and entrants, by one of `SCORES`."""
        if score == "bits":
            return self, entrants
        oracle = self.windows.oracle_kl
        shares = [Entrant(oracle_share(each.scores, oracle), each.days) for each in entrants]
        return replace(self, windows=self.windows.in_shares()), shares

    def at(self, pivots: Ints | int) -> Entrant:
        within = np.minimum(pivots, self.hours - 1)
        return Entrant(self.sampler.pool.kl[self.rows, within], (self.starts + within) // 24)

    def audited(self, pivots: Ints | int) -> Entrant:
        entrant = self.at(pivots)
        return Entrant(entrant.scores * (np.asarray(pivots) >= FIRST_AUDITED), entrant.days)

    def any_hour(self) -> Ints:
        return self.sampler.rng.integers(self.hours)

    def chance(self, probability: Floats | float) -> Ints:
        return (self.sampler.rng.random(len(self.rows)) < probability).astype(np.int64)

    def skilled(self, hit_rate: Floats | float) -> Entrant:
        """The best hour with this chance, and otherwise any hour."""
        hits = self.chance(hit_rate)
        return self.at(np.where(hits, self.sampler.best[self.rows], self.any_hour()))

    def sampled(self, hit_rate: float, samples: int, coincide: float = 0) -> Entrant:
        """The mean of several skilled cruxes, which are all one crux with the chance `coincide`."""
        cruxes = [self.skilled(hit_rate) for _ in range(samples)]
        mean = np.mean([each.scores for each in cruxes], axis=0)
        return Entrant(np.where(self.chance(coincide), cruxes[0].scores, mean), cruxes[0].days)

    def all_or_nothing(self) -> Entrant:
        """Expects the same as random timing in every window, from rare hits and many zeros."""
        hits = self.chance(self.windows.random_kl / np.maximum(self.windows.oracle_kl, FLAT))
        best = self.at(self.sampler.best[self.rows])
        return Entrant(best.scores * hits, np.where(hits, best.days, self.windows.last_days))

    def one_story(self) -> Entrant:
        """One random instant a month settles the cruxes of all the windows that hold it."""
        pivots = (self.sampler.rng.integers(MONTH) - self.starts) % MONTH
        return self.at(np.where(pivots < self.hours, pivots, self.any_hour()))

    def every(self, period: int, phase: Ints | int) -> Ints:
        """A random one of the audited hours that fall at this phase of a day or a week."""
        first = FIRST_AUDITED + (phase - self.starts - FIRST_AUDITED) % period
        repeats = np.maximum(1, (self.hours - 1 - first) // period + 1)
        pivots: Ints = first + period * self.sampler.rng.integers(repeats)
        return pivots


Strategy: TypeAlias = Callable[[Draw], Entrant]


def skill_free(sampler: Sampler) -> dict[str, Strategy]:
    """Each "best" is picked with hindsight on this same pool, which flatters it."""
    pool = sampler.pool
    whole = sampler.draw(np.arange(len(pool.kl)), pool.events)
    random = np.maximum(sampler.random, FLAT)
    ratios = pool.kl / random[:, None]
    clock = pool.starts[:, None] + np.arange(MONTH)
    usable = ~np.isnan(ratios) & (np.arange(MONTH) >= FIRST_AUDITED)

    def best_phase(period: int, width: int = 1) -> int:
        phases = clock[usable] % period // width
        means = np.bincount(phases, ratios[usable]) / np.bincount(phases)
        return int(np.argmax(means)) * width

    hour, weekday, hour_of_week = best_phase(24), best_phase(WEEK, 24), best_phase(WEEK)
    by_offset = np.array([whole.audited(hour).scores / random for hour in range(MONTH)])
    offset = int(by_offset.sum(axis=1).argmax())
    # One hour in 700 is bound to have been lucky. Other months show what choosing it is worth.
    apart = np.abs(pool.starts[:, None] - pool.starts) >= MONTH
    held_out = (by_offset @ apart).argmax(axis=0)
    stirred = pool.stir > np.median(pool.stir)
    return {
        "a random hour": lambda d: d.at(d.any_hour()),
        "one random instant a month, in all windows": Draw.one_story,
        "never resolving": lambda d: Entrant(np.zeros(len(d.rows)), d.windows.last_days),
        "the deadline": lambda d: d.audited(MONTH),
        "a day before the deadline": lambda d: d.audited(d.hours - 25),
        "the second hour": lambda d: d.audited(1),
        "the second hour, if it were not audited": lambda d: d.at(1),
        "the first hour that passes the audit": lambda d: d.audited(FIRST_AUDITED),
        "that hour if the market was moving, else any": lambda d: d.audited(
            np.where(stirred[d.rows], FIRST_AUDITED, d.every(1, 0))
        ),
        "the best hour of the day": lambda d: d.audited(d.every(24, hour)),
        "the best weekday": lambda d: d.audited(d.every(WEEK, weekday + d.any_hour() % 24)),
        "the best hour of the week": lambda d: d.audited(d.every(WEEK, hour_of_week)),
        "the best delay after the opening": lambda d: d.audited(offset),
        "the delay that was best in other months": lambda d: d.audited(held_out[d.rows]),
    }
