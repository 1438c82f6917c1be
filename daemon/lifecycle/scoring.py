"""Derives a window's baselines and scores, and the scoreboard, from the stored facts."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import get_args

from cruxd.daemon.config.settings import ScoringSettings
from cruxd.scoring.beliefs import Beliefs, Candidates
from cruxd.scoring.categorical import JointBeliefs
from cruxd.scoring.prices import trusted_prices
from cruxd.scoring.t_test import paired_p_value, t_interval
from cruxd.state import cruxes, prices, scores, windows
from cruxd.state.database import Database
from cruxd.state.prices import Series
from cruxd.state.records.benchmark import Board, Window
from cruxd.state.records.times import HOUR, Instant, floor_hour
from cruxd.state.scores import Baselines, CruxScore, Result, Standing


def pivot_of(resolved_at: Instant) -> Instant:
    """The last whole hour strictly before the resolution."""
    return floor_hour(resolved_at - 1)


def window_series(db: Database, window: Window, last_hour: Instant) -> list[Series]:
    """One for each of the window's markets, all from the first hour at which each has a price."""
    first_hour = ScoringSettings.of(window).first_hour(window.start)
    found = [prices.series(db, market, first_hour, last_hour) for market in window.market_ids]
    shared = max(series.first_hour for series in found)
    cuts = ((s, slice(s.index(shared), None)) for s in found)
    return [Series(shared, s.prices[cut], s.volumes[cut], s.blind[cut]) for s, cut in cuts]


class WindowPrices:
    """A window's series as of `now`, under the settings that it opened with.

    `series` and `beliefs` are its own market's. A categorical window is scored on `joint`.
    """

    def __init__(self, db: Database, window: Window, now: Instant) -> None:
        self.window = window
        self.rules = rules = ScoringSettings.of(window)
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
    baselines, crux_scores = compute(db, window, now)
    scores.save(db, window.id, baselines, crux_scores, now)
    return crux_scores


def rescore_unfinished(db: Database, now: Instant) -> None:
    with db.transaction():
        for window in windows.unfinished(db):
            rescore(db, window, now)


def rank(db: Database) -> None:
    for board in get_args(Board):
        scores.save_standings(db, board, standings(scores.final_results(db, board)))


def standings(results: Iterable[Result]) -> list[Standing]:
    """The paper's Table 1, best first."""
    by_model = defaultdict(list)
    for result in results:
        by_model[result.model].append(result)
    table = [_standing(model, rows) for model, rows in by_model.items()]
    return sorted(table, key=lambda row: (row.voi_kl is None, -(row.voi_kl or 0), row.model))


def _standing(model: str, rows: list[Result]) -> Standing:
    counted = [row for row in rows if row.status != "missed"]
    kl, random_kl = [row.kl for row in counted], [row.random_kl for row in counted]
    ci_low, ci_high = t_interval(kl) or (None, None)
    return Standing(
        model=model,
        n=len(counted),
        voi_kl=_mean(kl),
        ci_low=ci_low,
        ci_high=ci_high,
        p_value=paired_p_value(kl, random_kl),
        random_kl=_mean(random_kl),
        oracle_kl=_mean([row.oracle_kl for row in counted]),
        resolved=sum(row.status == "resolved" for row in counted),
        missed=len(rows) - len(counted),
        voi_kl_audited=_mean([0.0 if row.flagged else row.kl for row in counted]),
        no_coverage=sum(row.no_coverage for row in counted),
    )


def _mean(values: list[float]) -> float | None:
    return fmean(values) if values else None
