"""Whether news and cruxes improve forecasts: CruxBench's 4.4 and 4.5, and PROPHET's 4.3 to 4.5."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from cruxd.results.analysis import plots
from cruxd.results.analysis.dataset import Dataset
from cruxd.results.analysis.forecast_figures import MARKET, STATUSES, Results
from cruxd.results.output.columns import Column, count, interval, number, p_value, text, times_100
from cruxd.results.output.tables import Figure, Record, Section, Table
from cruxd.results.output.wording import NOTHING, counted
from cruxd.scoring.forecasts import MIN_EVENTS

MODE_NAMES = {
    "no_news": "no news",
    "brief": "the brief",
    "naive_rag": "naive RAG",
    "agentic_rag": "agentic RAG",
    "crux": "given a crux",
    MARKET: "(the market)",
}

_TITLE = "Forecasts"
_FEW_EVENTS = 60
_OFF = (
    "No forecast has been made. To ask for them, add a [forecasts] table to the configuration, "
    'and "forecaster" to a model\'s roles.'
)
_ABOUT = (
    "Each forecaster gives the probability that a window's market resolves Yes, and never sees its "
    "price. A Brier score is the mean squared error, so lower is better and 0.25 is a coin; a gain "
    "is a fall in it."
)
_FIGURES = {"2b": "own forecasts (Figure 2b)", "3": "others' gains (Figure 3)"}
_FORECASTER = replace(text("forecaster"), heads_rows=True)
_MODE = text("forecast_mode", "mode", MODE_NAMES)


def section(dataset: Dataset) -> Section:
    if dataset.board != "closed":
        return Section(_TITLE, ["Forecasts belong to the closed board."])
    return describe(Results(dataset.db))


def describe(results: Results) -> Section:
    counts = list(results.counts())
    if not counts:
        return Section(_TITLE, [_OFF])
    modes, correlations = list(results.modes()), list(results.correlations())
    bins = results.calibration()
    paragraphs = [_ABOUT]
    if modes:
        paragraphs.append(
            "Only markets that have resolved are scored, void windows included. Those that resolve "
            "early are no random sample, so judge a score against the market's on the same windows."
        )
        if results.events < _FEW_EVENTS:
            paragraphs.append(
                f"These scores rest on {counted(results.events, 'event')}, so most differences "
                "between them are chance. Read the intervals."
            )
        shown = {row["figure"] for row in correlations}
        if "2b" not in shown:
            paragraphs.append(
                "The paper's Figure 2b needs three generators that are forecasters too."
            )
        if "3" not in shown:
            paragraphs.append("The paper's Figure 3 needs three generators whose gains differ.")
    else:
        paragraphs.append("No market with a forecast has resolved yet, so there is no Brier score.")
    tables = (
        _MODES.of(modes),
        _MODE_GAINS.of([row for row in modes if "over_market" in row]),
        _GAINS.of(results.gains),
        _OWN_SKILL.of(results.own_skill),
        _CORRELATIONS.of(correlations),
        _PREDICTED_VOI.of(results.predicted_voi()),
        _COHERENCE.of(results.coherence()),
        _OVER_TIME.of(results.over_time()),
        _COUNTS.of(counts),
        _CALIBRATION.of(bins),
    )
    figures = []
    if bins:
        caption = "Calibration at the opening. A point's area is its share of the forecasts."
        figures.append(Figure("forecast_calibration", caption, partial(_draw_bins, bins), 2.3))
    if correlations:
        caption = "Each generator's VOI against the gains in the tables below."
        figures.append(Figure("forecast_voi", caption, partial(_draw_gains, results)))
    return Section(_TITLE, paragraphs, [table for table in tables if table.rows], figures)


def _score(key: str, heading: str) -> Column:
    return number(key, heading, "z.3f")


def _change(key: str, heading: str) -> Column:
    def show(before: float | None, after: float | None) -> str:
        return NOTHING if before is None else f"{before:.3f} to {after:.3f}"

    return Column(heading, (f"{key}_without", key), show)


def _gain(key: str, heading: str) -> list[Column]:
    return [number(key, heading, "+z.3f"), interval(f"{key}_low", f"{key}_high", "95% CI", "z.3f")]


_MODES = Table(
    "forecast_modes",
    "Forecasts at the opening",
    [
        *(_FORECASTER, _MODE, count("n", "windows")),
        *(_score("brier", "Brier"), times_100("brier", "x100"), _score("auc", "AUC")),
    ],
    note="A forecaster's rows share their windows: those that it answered in every mode. Two "
    "forecasters' windows may differ. x100: the Brier score times 100.",
)

_MODE_GAINS = Table(
    "forecast_mode_gains",
    "Gains at the opening",
    [
        *(_FORECASTER, _MODE),
        *_gain("over_no_news", "over no news"),
        *_gain("over_market", "over market"),
    ],
    note=f"Intervals, here and below, are clustered by event, and need {MIN_EVENTS} events.",
)

_GAINS = Table(
    "forecast_gains",
    "What each generator's cruxes add to the brief",
    [
        *(text("generator"), number("voi_kl", "VOI"), count("n", "windows"), count("used")),
        _change("brier", "Brier"),
        *_gain("gain", "gain"),
        number("audited_gain", "audited", "+z.3f"),
        _change("auc", "AUC"),
    ],
    note="Without the crux and with it, averaged over the forecasters. used: cruxes that "
    "resolved before their market did; the rest gain 0. audited: a flagged crux gains nothing.",
)

_OWN_SKILL = Table(
    "forecast_skill",
    "The generators' own forecasts, from the brief",
    [
        *(text("generator"), number("voi_kl", "VOI"), count("n", "windows")),
        *(_score("brier", "Brier"), number("gain", "over market", "+z.3f")),
        *(_score("auc", "AUC"), number("auc_gain", "over market", "+z.3f")),
    ],
)

_CORRELATIONS = Table(
    "forecast_correlations",
    "Correlation of VOI with forecasting",
    [
        replace(text("figure", "VOI against", _FIGURES), heads_rows=True),
        text("measure", "gain in", {"brier": "Brier", "auc": "AUC"}),
        *(number("r", form="z.2f"), p_value(), count("n", "generators")),
    ],
    note="Pearson's r, with a two-sided p. Each generator is one point, and its own uncertainty is "
    "not counted. The paper has 0.76 and 0.85 in Figure 2b, and 0.65 and 0.68 in Figure 3.",
)

_PREDICTED_VOI = Table(
    "forecast_predicted_voi",
    "Predicted and realised VOI, in bits",
    [
        *(text("generator"), count("n", "cruxes")),
        *(number("predicted_voi", "predicted"), number("kl", "realised")),
    ],
    note="Over the usable cruxes of final windows. Predicted: how far the forecasters expected the "
    "answer to move them. Realised: how far the market moved.",
)

_COHERENCE = Table(
    "forecast_coherence",
    "How far to trust a forecaster's predicted VOI",
    [
        *(text("forecaster"), count("n", "cruxes"), _score("incoherence", "incoherence")),
        *(_score("crux_brier", "crux Brier"), number("spearman", "with realised", "z.2f")),
    ],
    note="incoherence: the mean gap between the belief that its two branches imply and its "
    "forecast from the brief. crux Brier: on the cruxes themselves. with realised: Spearman's "
    "correlation over cruxes.",
)

_OVER_TIME = Table(
    "forecast_repeats",
    "Brier score through the window",
    [
        *(_FORECASTER, _MODE, count("day"), count("n", "windows")),
        _score("opening_brier", "at the opening"),
        *(_score("brier", "on the day"), _score("market_brier", "market on the day")),
    ],
    note="Compare along a row: the windows that last to a later day are fewer, and others.",
)

_COUNTS = Table(
    "forecast_counts",
    "Every forecast, by status",
    [
        *(_FORECASTER, _MODE),
        *(count(status, status.replace("_", " ")) for status in STATUSES),
        *(number("steps", form=".1f"), number("thought_characters", "thought", ",.0f")),
    ],
    note="failed: no usable probability. missed: no reply in time. late: sealed after the event. "
    "no branch: the crux did not resolve before its market. split: the market ended 50/50. "
    "steps and thought: a forecast's rounds of searching, and the characters written in each.",
)

_CALIBRATION = Table(
    "forecast_calibration",
    "Calibration",
    [_FORECASTER, _MODE, count("n"), *map(number, ("low", "high", "forecast", "observed"))],
    shown=False,
)


def _draw_bins(bins: Sequence[Record], canvas: plots.Canvas) -> None:
    names = list(dict.fromkeys(row["forecaster"] for row in bins))
    modes = [mode for mode in MODE_NAMES if any(row["forecast_mode"] == mode for row in bins)]
    panels = canvas.subplots(1, len(modes), sharey=True, squeeze=False)[0]
    keys = {}
    for axes, mode in zip(panels, modes, strict=True):
        axes.plot((0, 1), (0, 1), ":", color=plots.GREY)
        for place, name in enumerate(names):
            own = [r for r in bins if (r["forecaster"], r["forecast_mode"]) == (name, mode)]
            x, y, sizes = ([row[key] for row in own] for key in ("forecast", "observed", "n"))
            style = {"color": plots.stroke(place)["color"], "alpha": 0.75}
            areas = [120 * size / sum(sizes) for size in sizes]
            axes.scatter(x, y, areas, linewidths=0, clip_on=False, **style)
            keys[name] = axes.plot([], [], "o", **style)[0]
        ticks = (0, 0.5, 1)
        axes.set(title=MODE_NAMES[mode], xlabel="forecast", xticks=ticks, yticks=ticks, aspect=1)
    panels[0].set_ylabel("came true")
    labels = [plots.label(name) for name in keys]
    canvas.legend(list(keys.values()), labels, loc="outside lower center", ncols=4)


def _draw_gains(results: Results, canvas: plots.Canvas) -> None:
    kinds = (
        ("own Brier gain over the market (2b)", results.own_skill),
        ("others' Brier gain from its cruxes (3)", results.gains),
    )
    shown = [(title, [r for r in rows if r["voi_kl"] is not None]) for title, rows in kinds if rows]
    names = sorted({row["generator"] for _, rows in shown for row in rows})
    panels = canvas.subplots(1, len(shown), squeeze=False)[0]
    keys = {}
    for axes, (title, rows) in zip(panels, shown, strict=True):
        axes.axhline(0, linestyle=":", color=plots.GREY)
        for row in rows:
            place = names.index(row["generator"])
            point, colour = (row["voi_kl"], row["gain"]), plots.stroke(place)["color"]
            if row.get("gain_low") is not None:
                axes.vlines(row["voi_kl"], row["gain_low"], row["gain_high"], color=colour)
            keys[place] = axes.plot(*point, "osD^vPX"[place % 7], color=colour, markersize=5)[0]
        axes.set(xlabel="VOI, bits", ylabel=title)
    labels = [plots.label(name) for name in names]
    canvas.legend([keys[place] for place in sorted(keys)], labels, loc="outside right center")
