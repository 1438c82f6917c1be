"""Whether the results depend on the length of the averaging window (the paper's Appendix H)."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from cruxd.results.analysis import plots
from cruxd.results.analysis.dataset import UNLINKED, Dataset
from cruxd.results.analysis.metrics import LABELS, RANDOM, final_prices
from cruxd.results.output.columns import count, number, p_value, text
from cruxd.results.output.tables import Figure, Record, Section, Table
from cruxd.results.window_scores import pivot_of
from cruxd.scoring.correlation import pearson, rank_correlation
from cruxd.scoring.metrics import METRICS
from cruxd.scoring.sweep import SPANS, sweep
from cruxd.scoring.voi import Floats
from cruxd.state.records.times import floor_hour

_TITLE = "The averaging window"
_REFERENCE = 24
_SHOWN = (1, 3, 6, 12, 24, 36, 48)
_X_LABEL = "averaging window, hours"
_SAME = 12  # decimal places; beyond them, two models' means differ by rounding alone


def section(dataset: Dataset) -> Section:
    if reason := dataset.without_beliefs():
        return Section(_TITLE, [reason])
    means, random = _means(dataset)
    series = [*means.items(), (RANDOM, random)]
    agreement = list(_agreement(means, dataset.capability or {}))
    everything = Table(
        "sweep",
        "Each metric by model and averaging window",
        [count("hours"), text("model"), *(number(metric) for metric in METRICS)],
        [
            {"hours": int(hours), "model": model}
            | {metric: _known(values[m, h]) for m, metric in enumerate(METRICS)}
            for model, values in series
            for h, hours in enumerate(SPANS)
        ],
        shown=False,
    )
    brief = Table(
        "sweep_kl",
        "VOI in bits, by averaging window",
        [text("model"), *(number(f"hours_{hours}", f"{hours} h") for hours in _SHOWN)],
        [
            {"model": model} | {f"hours_{h}": _known(values[0, h - 1]) for h in _SHOWN}
            for model, values in series
        ],
    )
    correlations = Table(
        "sweep_agreement",
        "Agreement with the ranking at 24 hours, and with capability",
        [
            count("hours"),
            text("metric"),
            number("spearman"),
            number("capability_r"),
            p_value("capability_p_value"),
        ],
        agreement,
        shown=False,
    )
    figure = Figure(
        "sweep", "Each metric against the averaging window.", partial(_draw, means, random), 4.6
    )
    figures = [figure]
    intro = [
        "The paper's Appendix H. The prior and the posterior are mean prices over the hours before "
        "and after a crux resolves. Here every crux is scored again with 1 to 48 hours in each, "
        "and scores 0 where its market has too short a history."
    ]
    if ranked := [r for r in agreement if r["metric"] == "kl" and r["spearman"] is not None]:
        least = min(row["spearman"] for row in ranked)
        intro.append(
            f"At its lowest, Spearman's correlation with the KL ranking at {_REFERENCE} hours is "
            f"{least:.2f}."
        )
        caption = "How far the models' order holds as the averaging window changes."
        draw = partial(_draw_agreement, agreement)
        figures.append(Figure("sweep_agreement", caption, draw))
    if dataset.analysis.groups > 1:
        intro.append(UNLINKED)
    return Section(_TITLE, intro, [everything, brief, correlations], figures)


def _means(dataset: Dataset) -> tuple[dict[str, Floats], Floats]:
    """Metrics by spans, for each model and for random timing."""
    totals = {model: np.zeros((len(METRICS), len(SPANS))) for model in dataset.models}
    random, priced = np.zeros((len(METRICS), len(SPANS))), np.zeros(len(SPANS))
    for window_id, cells in dataset.by_window():
        prices = final_prices(dataset.db, window_id)
        window, index = prices.window, prices.series.index
        hours = range(index(floor_hour(window.start)), index(pivot_of(window.end)) + 1)
        timed = [(cell.model, index(cell.pivot)) for cell in cells if cell.pivot is not None]
        pivots = [*hours, *(pivot for _, pivot in timed)]
        swept = sweep(prices.beliefs.trusted, pivots, prices.rules.clip)
        candidates = (~np.isnan(swept[0, :, : len(hours)])).sum(axis=1)
        swept[np.isnan(swept)] = 0  # as on the board, a crux that lacks a belief scores 0
        random += swept[..., : len(hours)].sum(axis=2) / np.maximum(candidates, 1)
        priced += candidates > 0
        samples = Counter(cell.model for cell in cells)
        for place, (model, _) in enumerate(timed, start=len(hours)):
            totals[model] += swept[..., place] / samples[model]
    means = {row.model: totals[row.model] / row.n for row in dataset.analysis.models if row.n}
    return means, random / np.where(priced, priced, np.nan)


def _agreement(means: Mapping[str, Floats], capability: Mapping[str, float]) -> Iterator[Record]:
    table = np.array(list(means.values())).round(_SAME)
    rated = [place for place, model in enumerate(means) if model in capability]
    ratings = [capability[model] for model in means if model in capability]
    for m, metric in enumerate(METRICS):
        for h, hours in enumerate(SPANS):
            fit = pearson(table[rated, m, h], ratings)
            yield {
                "hours": int(hours),
                "metric": metric,
                "spearman": rank_correlation(table[:, m, h], table[:, m, _REFERENCE - 1]),
                "capability_r": fit and fit.r,
                "capability_p_value": fit and fit.p_value,
            }


def _known(value: Any) -> float | None:
    return None if np.isnan(value) else float(value)


def _draw(means: Mapping[str, Floats], random: Floats, canvas: plots.Canvas) -> None:
    panels = canvas.subplots(2, 2, sharex=True)
    for m, (axes, metric) in enumerate(zip(panels.flat, METRICS, strict=True)):
        for place, values in enumerate(means.values()):
            axes.plot(SPANS, values[m], **plots.stroke(place))
        axes.plot(SPANS, random[m], "--", color=plots.GREY)
        axes.set(ylabel=LABELS[metric], xticks=(1, 12, 24, 36, 48))
    for axes in panels[1]:
        axes.set_xlabel(_X_LABEL)
    names = [*map(plots.label, means), "random timing"]
    canvas.legend(panels[0, 0].lines, names, loc="outside lower center", ncols=3)


def _draw_agreement(rows: list[Record], canvas: plots.Canvas) -> None:
    measures = {"spearman": f"Spearman with {_REFERENCE} hours"}
    if any(row["capability_r"] is not None for row in rows):
        measures["capability_r"] = "Pearson with capability"
    panels = canvas.subplots(1, len(measures), squeeze=False)[0]
    for axes, (key, name) in zip(panels, measures.items(), strict=True):
        for place, metric in enumerate(METRICS):
            values = np.array([row[key] for row in rows if row["metric"] == metric], dtype=float)
            # Each line is thinner than the last, so that lines which coincide can all be seen.
            axes.plot(SPANS, values, linewidth=3 - 0.7 * place, **plots.stroke(place))
        axes.set(xlabel=_X_LABEL, ylabel=name, xticks=(1, 12, 24, 36, 48))
        axes.set_ylim(min(0, axes.get_ylim()[0]), 1.05)
    canvas.legend(panels[0].lines, LABELS.values(), loc="outside lower center", ncols=4)
