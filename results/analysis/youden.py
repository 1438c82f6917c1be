"""How much a crux's answer says about its market's outcome (the paper's Appendix J)."""

from collections.abc import Sequence
from dataclasses import asdict

from cruxd.results.analysis.dataset import Dataset
from cruxd.results.output.columns import count, interval, number, p_value, text
from cruxd.results.output.tables import Record, Section, Table
from cruxd.scoring.proportions import youden
from cruxd.state.analysis import Cell

_TITLE = "Youden's J"


def section(dataset: Dataset) -> Section:
    if reason := dataset.without_beliefs():
        return Section(_TITLE, [reason])
    known = [
        cell
        for cell in dataset.cells
        if cell.sample == 1 and cell.status == "resolved" and cell.market_outcome in ("Yes", "No")
    ]
    if len({cell.market_outcome for cell in known}) < 2:
        return Section(_TITLE, ["Too few: this needs markets that have resolved both Yes and No."])
    rows = [_row(model, [c for c in known if c.model == model]) for model in dataset.models]
    table = Table(
        "youden",
        "Youden's J by model",
        [
            text("model"),
            number("j", "J", "z.3f"),
            interval("ci_low", "ci_high", "95% CI", "z.3f"),
            p_value(),
            number("true_positive_rate", "TPR", ".3f"),
            number("false_positive_rate", "FPR", ".3f"),
            count("positives", "market Yes"),
            count("negatives", "market No"),
        ],
        [*rows, _row("(pooled)", known)],
        "Wald intervals and two-sided tests, as in the paper. They treat cruxes as independent, "
        "though one market can have many windows and models.",
    )
    decided, windows = ({cell.window_id for cell in cells} for cells in (known, dataset.cells))
    intro = (
        "The paper's Appendix J. J is how much more often a crux resolves Yes when its market "
        f"does than when it does not; the paper's pooled value is 0.030. It rests here on "
        f"{len(decided):,} of {len(windows):,} final windows: those with a resolved crux and a "
        "market that has resolved. Markets that resolve early are no random sample."
    )
    return Section(_TITLE, [intro], [table])


def _row(model: str, cells: Sequence[Cell]) -> Record:
    market_yes = [cell.market_outcome == "Yes" for cell in cells]
    result = youden([cell.resolution == "Yes" for cell in cells], market_yes)
    if result is None:
        return {"model": model, "positives": sum(market_yes), "negatives": market_yes.count(False)}
    low, high = result.interval or (None, None)
    return {"model": model, "ci_low": low, "ci_high": high, **asdict(result)}
