"""How alike two models' cruxes for one window are (the paper's section 4.6 and Appendix K)."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from statistics import fmean, median

import numpy as np

from cruxd.agents.embedding import Embedder
from cruxd.results.analysis import plots
from cruxd.results.analysis.crux_features import source_kind, thresholds
from cruxd.results.analysis.dataset import Dataset
from cruxd.results.output.columns import Column, count, number, text
from cruxd.results.output.tables import Figure, Record, Section, Table
from cruxd.results.output.wording import NOTHING, counted
from cruxd.scoring.proportions import wilson_interval
from cruxd.state import analysis
from cruxd.state.analysis import Cell
from cruxd.state.records.times import DAY

MAX_WINDOWS = 500  # embedding is slow, and the paper has 293

_TITLE = "Similarity of cruxes"
_DOWNLOAD_WAIT_S = 120
_BANDS = {
    "under 0.6": (-2, 0.6),
    "0.6 to 0.7": (0.6, 0.7),
    "0.7 to 0.8": (0.7, 0.8),
    "0.8 or more": (0.8, 2),
}
_AGREEMENTS = {
    "same_answer": "same answer",
    "same_threshold": "same threshold",
    "same_source": "same source kind",
}


@dataclass(frozen=True)
class _Pair:
    """Two cruxes of one window. A comparison is None unless both have the thing compared."""

    models: tuple[str, str]
    cosine: float | None
    same_answer: bool | None
    same_threshold: bool | None
    same_source: bool
    days_apart: float | None


def section(dataset: Dataset) -> Section:
    firsts = ([cell for cell in cells if cell.sample == 1] for _, cells in dataset.by_window())
    shared = [cells for cells in firsts if len(cells) > 1]
    size = min(len(shared), MAX_WINDOWS)
    sample = [shared[place * len(shared) // size] for place in range(size)]
    words = analysis.wordings(dataset.db, (cell.crux_id for cells in sample for cell in cells))
    matches = [
        match
        for cells in sample
        for match in combinations((cell for cell in cells if cell.crux_id in words), 2)
    ]
    if not matches:
        return Section(_TITLE, ["No two models have a crux in the same final window yet."])

    model = dataset.embedding_model()
    pairs = list(_compare(matches, words, model))
    cosines = [pair.cosine for pair in pairs if pair.cosine is not None]
    among = f", evenly spaced among {len(shared):,}" if size < len(shared) else ""
    intro = [
        f"The paper's section 4.6 and Appendix K, on {counted(len(pairs), 'pair')} of cruxes from "
        f"{counted(size, 'window')}{among}. Cruxes that read alike can still differ in the "
        "threshold or the source that settles them."
    ]
    if not cosines:
        why = f"{model} could not be loaded" if model else "news.embedding_model is empty"
        intro.append(f"There are no cosines, because {why}. The rest needs no model.")
        return Section(_TITLE, intro, [_agreement_table([_agreement("all", pairs)])])

    intro.append(
        f"The mean cosine of question and criteria is {fmean(cosines):.2f}, by {model}. The "
        "paper's 0.75 comes from another embedding model, and so is on another scale."
    )
    bands = [
        _agreement(name, [p for p in pairs if p.cosine is not None and low <= p.cosine < high])
        for name, (low, high) in _BANDS.items()
    ]
    by_models = _by_models(pairs)
    models = Table(
        "similarity_models",
        "Mean cosine for each two models",
        [text("model"), text("other"), count("n", "windows"), number("cosine", form="z.2f")],
        by_models,
        shown=False,
    )
    figures = [
        Figure(
            "similarity_models",
            "The mean cosine between two models' cruxes for the same window.",
            partial(_draw_models, by_models, dataset.models),
            plots.height_for(len(dataset.models)) + 1.2,
        ),
        Figure(
            "similarity",
            "Agreement between two cruxes by their cosine, with Wilson's 95% intervals.",
            partial(_draw_bands, bands),
        ),
    ]
    agreement = _agreement_table([*bands, _agreement("all", pairs)])
    return Section(_TITLE, intro, [agreement, models], figures)


def _compare(
    matches: Sequence[tuple[Cell, Cell]], words: Mapping[int, tuple[str, str]], model: str
) -> Iterator[_Pair]:
    texts = {crux_id: " ".join(parts).strip() for crux_id, parts in words.items()}
    distinct = sorted(set(texts.values()))
    vectors = asyncio.run(Embedder(model, _DOWNLOAD_WAIT_S).embed(distinct))
    vector = {} if vectors is None else dict(zip(distinct, vectors, strict=True))
    cutoffs = {crux_id: thresholds(question) for crux_id, (question, _) in words.items()}
    sources = {crux_id: source_kind(criteria) for crux_id, (_, criteria) in words.items()}
    for first, second in matches:
        a, b = first.crux_id, second.crux_id
        settled = first.status == second.status == "resolved"
        apart = abs((first.resolved_at or 0) - (second.resolved_at or 0)) / DAY
        yield _Pair(
            models=(first.model, second.model),
            cosine=round(float(vector[texts[a]] @ vector[texts[b]]), 5) if vector else None,
            same_answer=first.resolution == second.resolution if settled else None,
            same_threshold=cutoffs[a] == cutoffs[b] if cutoffs[a] and cutoffs[b] else None,
            same_source=sources[a] == sources[b],
            days_apart=apart if settled else None,
        )


def _agreement(band: str, pairs: Sequence[_Pair]) -> Record:
    gaps = [pair.days_apart for pair in pairs if pair.days_apart is not None]
    row = {"cosine": band, "pairs": len(pairs), "days_apart": median(gaps) if gaps else None}
    for key in _AGREEMENTS:
        known = [same for pair in pairs if (same := getattr(pair, key)) is not None]
        low, high = wilson_interval(sum(known), len(known)) or (None, None)
        rate = fmean(known) if known else None
        row |= {key: rate, f"{key}_low": low, f"{key}_high": high, f"{key}_n": len(known)}
    return row


def _agreement_table(rows: Sequence[Record]) -> Table:
    def rate(value: float | None, low: float, high: float, _n: int) -> str:
        return NOTHING if value is None else f"{value:.2f} [{low:.2f}, {high:.2f}]"

    return Table(
        "similarity",
        "Agreement between two cruxes of one window",
        [
            text("cosine"),
            count("pairs"),
            *(
                Column(heading, (key, f"{key}_low", f"{key}_high", f"{key}_n"), rate)
                for key, heading in _AGREEMENTS.items()
            ),
            number("days_apart", "days apart", ".1f"),
        ],
        rows,
        "Answers and the median days apart count pairs in which both resolved; thresholds, those "
        "in which both questions have one. Two cruxes that name no known source agree in kind. "
        "Wilson's intervals treat pairs as independent.",
    )


def _by_models(pairs: Sequence[_Pair]) -> list[Record]:
    cosines = defaultdict(list)
    for pair in pairs:
        if pair.cosine is not None:
            cosines[pair.models].append(pair.cosine)
    return [
        {"model": model, "other": other, "n": len(values), "cosine": fmean(values)}
        for (model, other), values in sorted(cosines.items())
    ]


def _draw_models(rows: Sequence[Record], models: list[str], canvas: plots.Canvas) -> None:
    grid = np.full((len(models), len(models)), np.nan)
    axes = canvas.subplots()
    for row in rows:
        x, y = sorted(models.index(row[key]) for key in ("model", "other"))
        grid[y, x] = cosine = row["cosine"]
        colour = "white" if cosine > 0.6 else "black"
        axes.text(x, y - 1, f"{cosine:z.2f}", ha="center", va="center", color=colour, fontsize=7)
    # The lower triangle alone, in which the first model has no row and the last no column.
    columns, edges = range(len(models) - 1), np.arange(len(models)) - 0.5
    mesh = axes.pcolormesh(edges, edges, grid[1:, :-1], cmap="Blues", vmin=0, vmax=1)
    canvas.colorbar(mesh, label="cosine")
    plots.name_rows(axes, models[1:])
    axes.set_xticks(columns, [plots.label(name) for name in models[:-1]], rotation=30, ha="right")
    axes.spines[:].set_visible(False)


def _draw_bands(rows: Sequence[Record], canvas: plots.Canvas) -> None:
    axes = canvas.subplots()
    for place, (key, name) in enumerate(_AGREEMENTS.items()):
        rate, low, high = (
            np.array([row[key + end] for row in rows], dtype=float) for end in ("", "_low", "_high")
        )
        x = np.arange(len(rows)) + (place - 1) * 0.08
        errors = np.abs([rate - low, high - rate])
        axes.errorbar(x, rate, errors, marker="os^"[place], label=name, **plots.stroke(place))
    axes.set_xticks(range(len(rows)), list(_BANDS))
    axes.set(xlabel="cosine", ylabel="share of pairs", ylim=(-0.03, 1.03), xlim=(-0.4, 3.4))
    canvas.legend(loc="outside lower center", ncols=3)
