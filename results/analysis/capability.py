"""VOI against capability scores from the user's own file (the paper's Figure 2a)."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from cruxd.results.analysis import plots
from cruxd.results.analysis.dataset import NO_RESULTS, UNLINKED, Dataset
from cruxd.results.output.columns import count, number, p_value, text
from cruxd.results.output.tables import Figure, Record, Section, Table
from cruxd.scoring.correlation import pearson, spearman
from cruxd.state.records.errors import UserError
from cruxd.streams.rows import Row, read_rows

MAX_ROWS = 10_000

_TITLE = "Capability"
_LARGEST = 1e12
_MEASURES = {"voi_kl": "VOI", "adjusted_kl": "adjusted VOI"}
# The paper's models that Epoch AI names otherwise. A looser match could take another version's row.
_EPOCH_NAMES = {
    "Gemini 3.1 Pro": "gemini-3.1-pro-preview",
    "Qwen3-235B-A22B-Instruct (Jul 2025)": "Qwen3-235B-A22B-Instruct-2507-tput",
    "Llama 3.3 70B": "Llama-3.3-70B-Instruct-Turbo",
    "Llama 3.1-8B": "Llama-3.1-8B-Instruct",
    "GPT-3.5 Turbo (Nov 2023)": "gpt-3.5-turbo-1106",
}


def read_capability(path: Path, models: Sequence[str]) -> dict[str, float]:
    """The scores of those of `models` that the file names, whatever its case and punctuation."""
    named: dict[str, tuple[float, int]] = {}
    renamed: dict[str, tuple[float, int]] = {}  # a row under the board's own name comes first
    for place, (row, column) in enumerate(_rows(path)):
        if place >= MAX_ROWS:
            raise UserError(f"{path} has over {MAX_ROWS:,} rows; keep those of your own models")
        name = row.optional_text("model") or ""
        found, alike = named, _alike(name, models)
        if not alike and name in _EPOCH_NAMES:
            found, alike = renamed, _alike(_EPOCH_NAMES[name], models)
        if len(alike) > 1:
            raise row.error(f"{name} could be {' or '.join(alike)}; spell it as the board does")
        if not alike or (score := row.optional_number(column)) is None:
            continue
        if abs(score) > _LARGEST:
            raise row.error(f"{column} is over {_LARGEST:.0e}; scale the scores down")
        earlier, line = found.setdefault(alike[0], (score, row.line))
        if earlier != score:
            raise row.error(f"{alike[0]} has another score on line {line}; remove one")
    found = renamed | named
    if models and not found:
        raise UserError(
            f"{path} gives no score to a model on the board; name them as it does: "
            + ", ".join(models)
        )
    return {model: score for model, (score, _) in found.items()}


def section(dataset: Dataset) -> Section:
    if dataset.capability is None:
        reason = "To correlate VOI with capability, give --capability a CSV of model and score."
        return Section(_TITLE, [reason])
    if not dataset.models:
        return Section(_TITLE, [NO_RESULTS])
    rows: list[Record] = [
        {"model": row.model, "capability": dataset.capability[row.model]}
        | {key: getattr(row, key) for key in _MEASURES}
        for row in dataset.analysis.models
        if row.n and row.model in dataset.capability
    ]
    ratings = [row["capability"] for row in rows]
    fits = [
        {"measure": key, "method": method.__name__, **asdict(fit)}
        for key in _MEASURES
        for method in (pearson, spearman)
        if (fit := method(ratings, np.round([row[key] for row in rows], 12)))
    ]
    intro = [
        "The paper's Figure 2a, which has r = 0.90 against the Epoch Capabilities Index. Each "
        "model is one point, and its own uncertainty is not counted."
    ]
    if unrated := [model for model in dataset.models if model not in dataset.capability]:
        intro.append(f"The file has no score for {', '.join(unrated)}.")
    if dataset.analysis.groups > 1:
        intro.append(UNLINKED)
    points = Table(
        "capability_scores",
        "Capability and VOI by model",
        [
            text("model"),
            number("capability", form="g"),
            *(number(key, name) for key, name in _MEASURES.items()),
        ],
        rows,
    )
    if not fits:
        intro.append("Too few: a correlation needs three models, and scores that differ.")
        return Section(_TITLE, intro, [points])
    correlations = Table(
        "capability",
        "Correlation with capability",
        [
            text("measure", labels=_MEASURES),
            text("method", labels={"pearson": "Pearson", "spearman": "Spearman"}),
            number("r", form="z.2f"),
            p_value(),
            count("n", "models"),
        ],
        fits,
        "p: two-sided, from Student's t for Pearson and from a permutation test for Spearman.",
    )
    caption = "VOI against capability, with the least-squares line."
    figure = Figure("capability", caption, partial(_draw, rows), 3.0)
    return Section(_TITLE, intro, [correlations, points], [figure])


def _rows(path: Path) -> Iterator[tuple[Row, str]]:
    """Each row and its score's column, which Epoch AI's own file calls `eci`."""
    try:
        has_eci = "eci" in next(read_rows(path, ("model", "eci")))
    except (UserError, StopIteration):
        has_eci = False
    for row in read_rows(path, ("model", "eci" if has_eci else "score")):
        yield row, "eci" if has_eci and "score" not in row else "score"


def _alike(name: str, models: Sequence[str]) -> list[str]:
    if name in models:
        return [name]
    return [model for model in models if _words(model) == _words(name) != []]


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+|\+", name.casefold())


def _draw(rows: list[Record], canvas: plots.Canvas) -> None:
    axes = canvas.subplots()
    x, y = (np.array([row[key] for row in rows]) for key in ("capability", "voi_kl"))
    # A legend, since names beside the points would collide.
    for place, point in enumerate(zip(x, y, strict=True)):
        marker, colour = "osD^vPX"[place % 7], plots.stroke(place)["color"]
        axes.plot(*point, marker, color=colour, markersize=5, zorder=3)
    names = [plots.label(row["model"]) for row in rows]
    canvas.legend(list(axes.lines), names, loc="outside right center")
    ends = np.array([x.min(), x.max()])
    slope = np.cov(x, y)[0, 1] / x.var(ddof=1)
    axes.plot(ends, y.mean() + slope * (ends - x.mean()), "--", color=plots.GREY)
    axes.set(xlabel="capability", ylabel="VOI, bits")
