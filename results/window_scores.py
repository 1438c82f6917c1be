"""Derives a window's baselines and scores from the stored facts."""

from collections.abc import Mapping

from cruxd.scoring.beliefs import Beliefs, Candidates
from cruxd.scoring.categorical import JointBeliefs
from cruxd.scoring.prices import longest_run, trusted_prices
from cruxd.state import cruxes, meta, prices, scores, windows
from cruxd.state.database import Database
from cruxd.state.prices import Series
from cruxd.state.records.benchmark import Window
from cruxd.state.records.times import HOUR, Instant, floor_hour
from cruxd.state.scores import Baselines, CruxScore


def pivot_of(resolved_at: Instant) -> Instant:
    """The last whole hour strictly before the resolution."""
    return floor_hour(resolved_at - 1)


def window_series(db: Database, window: Window, last_hour: Instant) -> list[Series]:
    """One for each of the window's markets, all from the first hour at which each has a price."""
    first_hour = window.rules.first_hour(window.start)
    found = [prices.series(db, market, first_hour, last_hour) for market in window.market_ids]
    shared = max(series.first_hour for series in found)
    cuts = ((s, slice(s.index(shared), None)) for s in found)
    return [Series(shared, s.prices[cut], s.volumes[cut], s.blind[cut]) for s, cut in cuts]


def has_price_gap(db: Database, window: Window, until: Instant | None = None) -> bool:
    """Whether its scores would rest on more unknown hours in a row than its rules allow."""
    rules, last_hour = window.rules, window.rules.last_scored_hour(window.end)
    last_hour = min(last_hour, until or last_hour)
    first_hour = window_series(db, window, last_hour)[0].first_hour
    hours = range(first_hour, last_hour + 1, HOUR)
    for market_id in window.market_ids:
        unknown = set(prices.unseen_hours(db, market_id, first_hour, last_hour))
        if longest_run(hour in unknown for hour in hours) > rules.blind_hours_allowed:
            return True
    return first_hour > last_hour


class WindowPrices:
    """A window's series as of `now`, under the settings that it opened with.

    `series` and `beliefs` are its own market's. A categorical window is scored on `joint`.
    """

    def __init__(self, db: Database, window: Window, now: Instant) -> None:
        self.window = window
        self.rules = rules = window.rules
        last_hour = floor_hour(min(now, rules.final_at(window.end)))
        self.all_series = window_series(db, window, last_hour)
        outcomes = [self._beliefs(series) for series in self.all_series]
        self.series, self.beliefs = self.all_series[0], outcomes[0]
        self.joint = JointBeliefs(outcomes, 1 / rules.price_steps) if window.alternatives else None
        latest = (prices.quote(db, market_id) for market_id in window.market_ids)
        self.quotes = [quote.price if quote else None for quote in latest]

    def _beliefs(self, series: Series) -> Beliefs:
        trusted = trusted_prices(
            series.prices,
            series.volumes,
            volume_hours=self.rules.volume_hours,
            trusted_volume=self.rules.trusted_volume,
            price_steps=self.rules.price_steps,
        )
        return Beliefs(trusted, self.rules.average_hours, self.rules.clip)

    def candidates(self) -> Candidates:
        first, last = floor_hour(self.window.start), pivot_of(self.window.end)
        beliefs = self.joint or self.beliefs
        return beliefs.candidates(self.series.index(first), self.series.index(last))

    def baselines(self) -> Baselines:
        candidates = self.candidates()
        if not len(candidates.kl):
            return Baselines(hours=0)
        best = int(candidates.kl.argmax())
        reaches_end = candidates.pivots[-1] == self.series.index(pivot_of(self.window.end))
        return Baselines(
            hours=len(candidates.kl),
            random_kl=float(candidates.kl.mean()),
            oracle_kl=float(candidates.kl[best]),
            oracle_pivot=self.series.hour(int(candidates.pivots[best])),
            deadline_kl=float(candidates.kl[-1]) if reaches_end else None,
        )

    def score(self, resolved_at: Instant | None, sealed_at: Instant) -> CruxScore:
        """Zero for a crux with no time, or with one at or before its seal."""
        if resolved_at is None or resolved_at <= sealed_at:
            return CruxScore()
        pivot = pivot_of(resolved_at)
        early_prior = pivot - (self.rules.average_hours - 1) * HOUR < sealed_at
        index = self.series.index(pivot)
        if self.joint:
            return CruxScore(pivot, kl=self.joint.kl(index, self.quotes), early_prior=early_prior)
        score = self.beliefs.score(index, self.quotes[0])
        return CruxScore(pivot, score.prior, score.posterior, score.kl, early_prior)


def compute(
    db: Database,
    window: Window,
    now: Instant,
    other_times: Mapping[int, Instant | None] | None = None,
) -> tuple[Baselines, dict[int, CruxScore]]:
    """`other_times` stands in for the times of the verdicts in force, by crux."""
    window_prices = WindowPrices(db, window, now)
    times = scores.resolution_times(db, window.id) | dict(other_times or {})
    return window_prices.baselines(), {
        crux.id: window_prices.score(times.get(crux.id), crux.sealed_at)
        for crux in cruxes.of_window(db, window.id)
        if crux.sealed_at is not None and (crux.id in times or crux.fault)
    }


def rescore(db: Database, window: Window, now: Instant) -> dict[int, CruxScore]:
    if meta.mode(db) == "backtest":  # its prices are whole, and its recorded scores must stand
        now = max(now, window.rules.final_at(window.end))
    baselines, crux_scores = compute(db, window, now)
    scores.save(db, window.id, baselines, crux_scores, now)
    return crux_scores


def rescore_unfinished(db: Database, now: Instant) -> None:
    with db.transaction():
        for window in windows.unfinished(db):
            rescore(db, window, now)
