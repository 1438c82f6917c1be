"""The figures of the forecasts. Whatever is compared is compared on the same windows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import cached_property
from statistics import fmean
from typing import TypeVar, get_args

import numpy as np

from cruxd.results.output.tables import Record
from cruxd.scoring.correlation import pearson, rank_correlation
from cruxd.scoring.forecasts import auc, brier, calibration, gain_interval, squared_errors
from cruxd.scoring.voi import Floats
from cruxd.state import forecast_results
from cruxd.state.database import Database
from cruxd.state.forecast_results import CruxForecast, Scored
from cruxd.state.records.forecasts import NewsMode

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

MARKET = "market"
STATUSES = ("scored", "waiting", "failed", "missed", "late", "no_branch", "split")

_MODES = (*get_args(NewsMode), "crux")


class Results:
    def __init__(self, db: Database) -> None:
        self._counts = forecast_results.counts(db)
        self._scored = forecast_results.scored(db)
        self._cruxes = forecast_results.of_cruxes(db)
        self._voi = forecast_results.voi_by_generator(db)
        self.events = len({forecast.event for forecast in self._scored})

    def counts(self) -> Iterator[Record]:
        groups = _grouped(self._counts, lambda r: (r["forecaster"], r["forecast_mode"]))
        for name, mode in sorted(groups, key=lambda key: (key[0], _MODES.index(key[1]))):
            rows = groups[name, mode]
            steps, stepped, thought = (
                sum(row[key] or 0 for row in rows) for key in ("steps", "stepped", "thought")
            )
            statuses = Counter({row["status"]: row["n"] for row in rows})
            yield (
                {"forecaster": name, "forecast_mode": mode}
                | {status: statuses[status] for status in STATUSES}
                | {"steps": steps / stepped if stepped else None}
                | {"thought_characters": thought / steps if steps else None}
            )

    def modes(self) -> Iterator[Record]:
        for name, (windows, beliefs) in self._at_the_opening.items():
            outcomes, events = [w.happened for w in windows], [w.event for w in windows]
            errors = {mode: squared_errors(each, outcomes) for mode, each in beliefs.items()}
            for mode, each in beliefs.items():
                row = {"forecaster": name, "forecast_mode": mode, "n": len(windows)}
                row |= {"brier": brier(each, outcomes), "auc": auc(each, outcomes)}
                for rival in ("no_news", MARKET):
                    if windows and rival in errors and mode not in (rival, MARKET):
                        row |= _gain(f"over_{rival}", errors[rival] - errors[mode], events)
                yield row

    def calibration(self) -> list[Record]:
        return [
            {"forecaster": name, "forecast_mode": mode, **asdict(each)}
            for name, (windows, beliefs) in self._at_the_opening.items()
            for mode in beliefs
            for each in calibration(beliefs[mode], [window.happened for window in windows])
        ]

    def over_time(self) -> Iterator[Record]:
        """Each repeat beside the opening forecasts of the same windows."""
        opening = {(f.forecaster, f.mode, f.window_id): f for f in self._scored if not f.day}
        repeats = _grouped(
            (f for f in self._scored if f.day and (f.forecaster, f.mode, f.window_id) in opening),
            lambda f: (f.forecaster, _MODES.index(f.mode), f.day),
        )
        for (name, _, day), later in sorted(repeats.items()):
            outcomes = [f.happened for f in later]
            first = [opening[name, f.mode, f.window_id].probability for f in later]
            yield (
                {"forecaster": name, "forecast_mode": later[0].mode, "day": day, "n": len(later)}
                | {"opening_brier": brier(first, outcomes)}
                | {"brier": brier([f.probability for f in later], outcomes)}
                | {"market_brier": brier([f.market_price for f in later], outcomes)}
            )

    @cached_property
    def gains(self) -> list[Record]:
        counted = (each for each in self._cruxes if each.gain is not None)
        groups = _grouped(counted, lambda each: each.generator)
        found = [self._gains_of(name, rows) for name, rows in groups.items()]
        return sorted(found, key=lambda row: (-(row["voi_kl"] or 0), row["generator"]))

    @cached_property
    def own_skill(self) -> list[Record]:
        """Each generator's own forecasts from the brief, as a gain over the market's price."""
        own = (f for f in self._scored if f.mode == "brief" and f.forecaster in self._voi)
        found: list[Record] = []
        for name, rows in sorted(_grouped(own, lambda f: f.forecaster).items()):
            outcomes = [f.happened for f in rows]
            mine, market = [f.probability for f in rows], [f.market_price for f in rows]
            found.append(
                {"generator": name, "n": len(rows), "voi_kl": self._voi[name]}
                | {"brier": brier(mine, outcomes), "auc": auc(mine, outcomes)}
                | {"gain": _less(brier(market, outcomes), brier(mine, outcomes))}
                | {"auc_gain": _less(auc(mine, outcomes), auc(market, outcomes))}
            )
        return found

    def correlations(self) -> Iterator[Record]:
        """Correlate by gains, which on shared windows are the paper's scores less a constant."""
        for figure, rows in (("2b", self.own_skill), ("3", self.gains)):
            for measure, key in (("brier", "gain"), ("auc", "auc_gain")):
                known = [(r["voi_kl"], r[key]) for r in rows if None not in (r["voi_kl"], r[key])]
                if known and (fit := pearson(*np.round(known, 12).T)):
                    yield {"figure": figure, "measure": measure, **asdict(fit)}

    def predicted_voi(self) -> Iterator[Record]:
        for name, rows in sorted(_grouped(self._predictions, lambda e: e.generator).items()):
            by_crux = _by_crux(rows)
            yield (
                {"generator": name, "n": len(by_crux)}
                | {
                    "predicted_voi": fmean(
                        known_mean(e.predicted_voi for e in c) or 0 for c in by_crux
                    )
                }
                | {"kl": fmean(crux[0].kl for crux in by_crux)}
            )

    def coherence(self) -> Iterator[Record]:
        for name, rows in sorted(_grouped(self._predictions, lambda e: e.forecaster).items()):
            settled = [each for each in rows if each.resolution]
            came_true = [each.resolution == "Yes" for each in settled]
            fit = rank_correlation([each.predicted_voi or 0 for each in rows], [e.kl for e in rows])
            yield (
                {"forecaster": name, "n": len(rows), "spearman": fit}
                | {"incoherence": known_mean(each.incoherence for each in rows)}
                | {"crux_brier": brier([each.p_crux or 0 for each in settled], came_true)}
            )

    @cached_property
    def _predictions(self) -> list[CruxForecast]:
        firsts = (each for each in self._cruxes if each.sample == 1)
        return [each for each in firsts if each.final and each.predicted_voi is not None]

    @cached_property
    def _at_the_opening(self) -> dict[str, tuple[list[Scored], dict[str, list[float]]]]:
        """For each forecaster, the windows that all of its modes share, and the beliefs on them."""
        found = {}
        openings = _grouped((f for f in self._scored if not f.day), lambda f: f.forecaster)
        for name, rows in sorted(openings.items()):
            # A mode with no score at all is absent here, and so empties no other's share.
            by_mode = _grouped(rows, lambda f: f.mode)
            answered = Counter(f.window_id for f in rows)
            beliefs: dict[str, list[float]] = {}
            for mode in sorted(by_mode, key=_MODES.index):
                shared = [f for f in by_mode[mode] if answered[f.window_id] == len(by_mode)]
                beliefs[mode] = [f.probability for f in shared]
            found[name] = shared, beliefs | {MARKET: [f.market_price for f in shared]}
        return found

    def _gains_of(self, generator: str, rows: Sequence[CruxForecast]) -> Record:
        """A window counts once, by the mean over its forecasters and samples.

        AUC is a mean over the forecasters, on first samples.
        """
        windows = list(_grouped(rows, lambda each: each.window_id).values())
        gains = [fmean(each.gain or 0 for each in window) for window in windows]
        without = fmean(_brier_of(window, "baseline") for window in windows)
        firsts = [each for each in rows if each.sample == 1]
        auc_without, auc_with = (
            known_mean(
                auc([getattr(each, belief) for each in own], [each.happened for each in own])
                for own in _grouped(firsts, lambda each: each.forecaster).values()
            )
            for belief in ("baseline", "informed")
        )
        return {
            "generator": generator,
            "voi_kl": self._voi.get(generator),
            "n": len(windows),
            "used": sum(any(crux[0].used for crux in _by_crux(window)) for window in windows),
            "brier_without": without,
            "brier": fmean(_brier_of(window, "informed") for window in windows),
            **_gain("gain", gains, [window[0].event for window in windows]),
            "audited_gain": fmean(map(_audited_gain, windows)),
            "auc_without": auc_without,
            "auc": auc_with,
            "auc_gain": _less(auc_with, auc_without),
        }


def _gain(name: str, gains: Sequence[float] | Floats, events: Sequence[str]) -> Record:
    low, high = gain_interval(gains, events) or (None, None)
    return {name: fmean(gains), f"{name}_low": low, f"{name}_high": high}


def _audited_gain(window: Sequence[CruxForecast]) -> float:
    cruxes = _by_crux(window)
    gains = [(fmean(each.gain or 0 for each in crux), crux[0].flagged) for crux in cruxes]
    audited = [min(gain, 0) if flagged else gain for gain, flagged in gains]
    return fmean(audited, [len(crux) for crux in cruxes])


def _by_crux(rows: Iterable[CruxForecast]) -> list[list[CruxForecast]]:
    return list(_grouped(rows, lambda each: each.crux_id).values())


def _brier_of(rows: Sequence[CruxForecast], belief: str) -> float:
    """Without NumPy, whose overhead on a window's few rows took seconds over a year."""
    return fmean([(getattr(each, belief) - each.happened) ** 2 for each in rows])


def _grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def known_mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _less(one: float | None, other: float | None) -> float | None:
    return None if one is None or other is None else one - other
