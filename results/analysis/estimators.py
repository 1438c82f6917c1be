"""Which estimator varies less, in simulation (the paper's Appendix I). It reads no data."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

import numpy as np

from cruxd.results.analysis import plots
from cruxd.results.output.columns import count, number, text
from cruxd.results.output.tables import Figure, Section, Table
from cruxd.scoring.monte_carlo import GridCell, estimator_study

_PAPER = {"cells": 121, "kl_wins": 78, "median_ratio": 1.031, "geometric_mean_ratio": 1.247}


def section(_study: object = None) -> Section:
    study = estimator_study(seed=0)
    summary = Table(
        "monte_carlo",
        "Simulation: the cells in which KL varies less than the drop in entropy",
        [
            text("run"),
            count("cells"),
            count("kl_wins", "KL wins"),
            number("median_ratio", "median ratio", ".3f"),
            number("geometric_mean_ratio", "geometric mean", ".3f"),
        ],
        [
            {"run": "the paper, as printed", **_PAPER},
            {"run": "ours, alpha above 0", **asdict(study.defined)},
            {"run": "ours, alpha between 0 and 1", **asdict(study.interior)},
        ],
        "ratio: the variance of the drop in entropy over that of KL.",
    )
    cells = Table(
        "monte_carlo_cells",
        "Simulation: every cell",
        [
            text("prior"),
            text("noise"),
            *map(number, ("alpha", "mean_kl", "mean_entropy_drop", "variance_ratio")),
        ],
        [asdict(cell) for cell in study.cells],
        shown=False,
    )
    figure = Figure(
        "monte_carlo",
        "Simulation: the ratio of variances in each cell. KL varies less where it is above 1.",
        partial(_draw, study.cells),
        3.2,
    )
    intro = (
        "The paper's Appendix I, run again: 11 pairs of distributions by 11 values of alpha, the "
        "chance that a crux reveals the outcome, each with 1,000 samples of 200. It uses none of "
        "the database. At alpha 0 both estimators are exactly 0, and only rounding error could "
        "pick a winner, so those 11 cells are left out. At alpha 1 the drop in entropy is that of "
        "the prior whatever the sample, so the tally is also given without those."
    )
    return Section("The two estimators", [intro], [summary, cells], [figure])


def _draw(cells: Sequence[GridCell], canvas: plots.Canvas) -> None:
    defined = [cell for cell in cells if cell.variance_ratio is not None]
    names = list(dict.fromkeys(f"{cell.prior} / {cell.noise}" for cell in defined))
    alphas = sorted({cell.alpha for cell in defined})
    ratios = np.array([cell.variance_ratio for cell in defined]).reshape(len(names), len(alphas))
    axes = canvas.subplots()
    axes.pcolormesh(alphas, range(len(names)), np.log2(ratios), cmap="RdBu_r", vmin=-1.5, vmax=1.5)
    for (y, x), ratio in np.ndenumerate(ratios):
        colour = "white" if abs(np.log2(ratio)) > 0.9 else "black"
        axes.text(alphas[x], y, f"{ratio:.2f}", ha="center", va="center", fontsize=7, color=colour)
    plots.name_rows(axes, names)
    axes.set(xlabel="alpha", ylabel="prior / noise", xticks=alphas)
    axes.spines[:].set_visible(False)
