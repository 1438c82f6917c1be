"""Whether posteriors equal their priors on average (the paper's Figure 5)."""

from dataclasses import asdict
from functools import partial

from cruxd.results.analysis import plots
from cruxd.results.analysis.dataset import Dataset
from cruxd.results.output.columns import count, number, p_value
from cruxd.results.output.tables import Figure, Section, Table
from cruxd.scoring.martingale import MartingaleCheck, martingale_check

_TITLE = "The martingale check"
_MIN_WINDOWS = 10  # one for each decile


def section(dataset: Dataset) -> Section:
    if reason := dataset.without_beliefs():
        return Section(_TITLE, [reason])
    scored = {
        cell: (cell.prior, cell.posterior)
        for cell in dataset.cells
        if cell.sample == 1 and cell.prior is not None and cell.posterior is not None
    }
    windows = len({cell.window_id for cell in scored})
    check = martingale_check(*zip(*scored.values(), strict=True)) if scored else None
    if check is None or windows < _MIN_WINDOWS:
        reason = (
            f"Too few: this needs resolved cruxes, at unlike prices, in {_MIN_WINDOWS} windows."
        )
        return Section(_TITLE, [reason])
    fit = Table(
        "martingale",
        "The posterior regressed on the prior",
        [
            count("n", "cruxes"),
            count("windows"),
            number("slope", form="z.3f"),
            p_value("slope_p_value", "p, slope"),
            number("intercept"),
            number("r_squared", "R squared", ".3f"),
            number("drift"),
            p_value("drift_p_value", "p, drift"),
            number("largest_decile_gap", "largest decile gap"),
        ],
        [asdict(check) | {"windows": windows}],
        "The slope is tested against 1, and the drift, which is the mean of posterior less prior, "
        "against 0. The tests and standard errors treat cruxes as independent, so they are too "
        "small where models share an event.",
    )
    deciles = Table(
        "martingale_deciles",
        "The mean posterior, by decile of the prior",
        [
            count("n", "cruxes"),
            number("prior"),
            number("posterior"),
            number("standard_error", "standard error"),
        ],
        [asdict(decile) for decile in check.deciles],
    )
    figure = Figure(
        "martingale",
        "The mean posterior in each decile of the prior, with one standard error either side.",
        partial(_draw, check),
        3.2,
    )
    intro = (
        "The paper's Figure 5. KL estimates VOI without bias only if the expected posterior is the "
        "prior: a slope of 1 and an intercept of 0. The paper found 1.00 and 0.0002."
    )
    return Section(_TITLE, [intro], [fit, deciles], [figure])


def _draw(check: MartingaleCheck, canvas: plots.Canvas) -> None:
    axes = canvas.subplots()
    axes.plot((0, 1), (0, 1), "--", color=plots.GREY, label="martingale")
    fitted = check.intercept, check.intercept + check.slope
    axes.plot((0, 1), fitted, color=plots.RED, label="least squares")
    axes.errorbar(
        [decile.prior for decile in check.deciles],
        [decile.posterior for decile in check.deciles],
        [decile.standard_error or 0 for decile in check.deciles],
        fmt="o",
        color=plots.BLUE,
        label="deciles",
    )
    axes.set(xlabel="prior", ylabel="posterior", xlim=(0, 1), ylim=(0, 1), aspect="equal")
    axes.legend(loc="upper left")
