"""All four measures of a belief update, with intervals and ranks (the paper's Table 6)."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np

from cruxd.results.analysis import plots
from cruxd.results.analysis.dataset import NO_RESULTS, Dataset
from cruxd.results.output.columns import count, interval, number, p_value, text
from cruxd.results.output.tables import Figure, Record, Section, Table
from cruxd.results.window_scores import WindowPrices
from cruxd.scoring import categorical
from cruxd.scoring.metrics import METRICS, measure
from cruxd.scoring.t_test import paired_p_value, t_interval
from cruxd.scoring.voi import Floats
from cruxd.state import windows
from cruxd.state.analysis import Cell
from cruxd.state.database import Database

LABELS = {
    "kl": "KL",
    "entropy_drop": "entropy drop",
    "absolute_change": "absolute change",
    "squared_change": "squared change",
}
# In brackets, which tells them from models.
RANDOM, ORACLE = "(random timing)", "(oracle)"

_TITLE = "Metrics"
_JOINT_METRICS = ("kl", "entropy_drop")  # the two that Appendix B defines for several outcomes


def section(dataset: Dataset) -> Section:
    if not dataset.cells:
        return Section(_TITLE, [NO_RESULTS])
    rows = _rows(dataset)
    table = Table(
        "metrics",
        "Each metric by model",
        [
            replace(text("metric", labels=LABELS), heads_rows=True),
            text("model"),
            *([count("group")] if dataset.analysis.groups > 1 else []),
            count("n"),
            number("mean", form="z.5f"),
            interval("ci_low", "ci_high", "95% CI", "z.5f"),
            count("rank"),
            p_value(),
        ],
        rows,
        "As in the paper: t-intervals, ranks of the means, and uncorrected one-sided tests against "
        "random timing on a model's own windows. The baselines' rows cover all the windows.",
    )
    figure = Figure(
        "metrics",
        "Each metric by model, with t-intervals. The dashed line is random timing.",
        partial(_draw, rows, dataset.models),
        plots.height_for(len(dataset.models)) * (1 if dataset.board == "categorical" else 1.7),
    )
    intro = "The paper's Table 6. KL and the drop in entropy, in bits, estimate the same value. "
    intro += (
        "Both are taken over all of an event's outcomes, as in Appendix B."
        if dataset.board == "categorical"
        else "The squared change in price is VOI under variance instead of entropy, and the "
        "absolute change is a plain measure of how far the price moved."
    )
    return Section(_TITLE, [intro], [table], [figure])


def final_prices(db: Database, window_id: int) -> WindowPrices:
    window = windows.get(db, window_id)
    return WindowPrices(db, window, window.rules.final_at(window.end))


def _rows(dataset: Dataset) -> list[Record]:
    scores: dict[str, list[Floats]] = defaultdict(list)
    chances: dict[str, list[Floats]] = defaultdict(list)
    random, oracle = [], []
    for window_id, cells in dataset.by_window():
        hourly, measured = _measure(final_prices(dataset.db, window_id), cells)
        random.append(hourly.mean(axis=1))
        oracle.append(hourly.max(axis=1))
        for model in {cell.model for cell in cells}:
            scores[model].append(measured[:, [cell.model == model for cell in cells]].mean(axis=1))
            chances[model].append(random[-1])

    groups = {row.model: row.group for row in dataset.analysis.models}
    rows: list[Record] = []
    for index, metric in enumerate(_JOINT_METRICS if dataset.board == "categorical" else METRICS):
        own = {model: np.array(scores[model])[:, index] for model in dataset.models}
        means = {model: values.mean() for model, values in own.items()}
        for model, values in own.items():
            peers = (mean for other, mean in means.items() if groups[other] == groups[model])
            rows.append(
                _summary(metric, model, values)
                | {
                    "group": groups[model],
                    "rank": 1 + sum(bool(mean > means[model]) for mean in peers),
                    "p_value": paired_p_value(values, np.array(chances[model])[:, index]),
                }
            )
        rows.append(_summary(metric, RANDOM, np.array(random)[:, index]))
        rows.append(_summary(metric, ORACLE, np.array(oracle)[:, index]))
    return rows


def _measure(prices: WindowPrices, cells: list[Cell]) -> tuple[Floats, Floats]:
    """Metrics by candidate hours, and metrics by cruxes. A crux that lacks a belief scores 0."""
    hours = prices.candidates()
    if prices.joint is None:
        beliefs = np.array([(cell.prior, cell.posterior) for cell in cells], dtype=float)
        own = np.nan_to_num(measure(beliefs[:, 0], beliefs[:, 1], prices.rules.clip))
        return measure(hours.priors, hours.posteriors, prices.rules.clip), own
    drops = categorical.entropy_drop(hours.priors, hours.posteriors)
    drop_at = dict(zip(map(prices.series.hour, hours.pivots.tolist()), drops, strict=True))
    own = np.array([(cell.kl, drop_at.get(cell.pivot or 0, 0.0)) for cell in cells]).T
    return np.array([hours.kl, drops]), own


def _summary(metric: str, model: str, values: Floats) -> dict[str, object]:
    low, high = t_interval(values) or (None, None)
    figures = {"n": len(values), "mean": float(values.mean()), "ci_low": low, "ci_high": high}
    return {"metric": metric, "model": model, **figures}


def _draw(rows: list[Record], models: list[str], canvas: plots.Canvas) -> None:
    metrics = dict.fromkeys(row["metric"] for row in rows)
    # Two abreast, since ticks such as 0.00125 collide in a narrower panel.
    panels = canvas.subplots(len(metrics) // 2, 2, sharey=True)
    for axes, metric in zip(panels.flat, metrics, strict=True):
        *own, random, _ = (row for row in rows if row["metric"] == metric)
        axes.axvline(random["mean"], color="black", linestyle="--", linewidth=0.7)
        plots.bars(axes, [row["ci_low"] for row in own], [row["ci_high"] for row in own])
        axes.plot([row["mean"] for row in own], range(len(own)), "o", color=plots.BLUE)
        plots.name_rows(axes, models)
        axes.locator_params(axis="x", nbins=3)
        axes.set_xlabel(LABELS[metric])
