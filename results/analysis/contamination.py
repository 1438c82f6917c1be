"""A back-tested model's lead beside the lead that it has had live."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from cruxd.results.analysis.dataset import Dataset
from cruxd.results.model_scores import model_scores
from cruxd.results.output.columns import count, interval, number, text
from cruxd.results.output.tables import Section, Table
from cruxd.scoring.gap import gap_interval
from cruxd.state import analysis, backtests, models
from cruxd.state.analysis import Cell
from cruxd.state.backtests import Backtest

_TITLE = "Back-tested against live"
_METHOD = (
    "A model's lead in a window is its score less the mean of its rivals', who are the recorded "
    "models with windows in both periods, or less random timing if there are none. A back-tested "
    "lead above the live one is a sign that the model knew of events after its stated cutoff. "
    "Other news, judges or rivals can open a gap too."
)
_NO_LIVE = "{} has no live final window here; once it has, name the live database with --live."
_COLUMNS = (
    text("model"),
    count("backtest_n", "back-tested"),
    number("backtest_lead", "lead"),
    count("live_n", "live"),
    number("live_lead", "lead"),
    number("gap"),
    interval("gap_low", "gap_high", "95% interval", none="too few"),
    text("finding"),
    count("repeated_n", "repeated"),
    number("repeated_gap", "their gap"),
)
_NOTE = (
    "repeated: windows in which it answered both ways, which count only as live. Their gap shows "
    "what the method alone does."
)


def section(dataset: Dataset) -> Section:
    tested = backtests.every(dataset.db)
    if not tested:
        return Section(_TITLE, ["This analysis needs a database that `cruxd backtest` wrote."])
    source = dataset.live or dataset.db
    live = analysis.cells(source, dataset.board)
    here, there = models.registered(dataset.db), models.registered(source)
    rows, notes = [], []
    for each in tested:
        was_live = each.entry in there and (dataset.live or each.entry != each.model)
        if not (was_live and any(cell.model == each.entry for cell in live)):
            notes.append(_NO_LIVE.format(each.entry))
        elif there[each.entry].identity.model != here[each.model].identity.model:
            notes.append(f"{each.entry} is the name of another model in the live run.")
        else:
            rows.append(compare(each, dataset.cells, live, {other.model for other in tested}))
    if not rows:
        return Section(_TITLE, notes)
    table = Table("contamination", "Leads, in bits", _COLUMNS, rows, _NOTE)
    return Section(_TITLE, [_METHOD, *notes], [table])


def compare(
    tested: Backtest, back: list[Cell], live: list[Cell], not_rivals: Collection[str]
) -> dict[str, Any]:
    back, live = _one_each(back), _one_each(live)
    own_live = {cell.window_id: cell for cell in live if cell.model == tested.entry}
    own_back = {cell.window_id: cell for cell in back if cell.model == tested.model}
    # By market and end, since a tape's windows are numbered apart from the live run's.
    live_kl = {(cell.market_id, cell.end): cell.kl for cell in own_live.values()}
    repeated = [cell for cell in own_back.values() if (cell.market_id, cell.end) in live_kl]
    differences = [own_back.pop(c.window_id).kl - live_kl[c.market_id, c.end] for c in repeated]
    rivals = {cell.model for cell in back if cell.window_id in own_back}
    rivals &= {cell.model for cell in live if cell.window_id in own_live}
    rivals -= {tested.entry, *not_rivals}
    before, after = _leads(own_back.values(), back, rivals), _leads(own_live.values(), live, rivals)
    row: dict[str, Any] = {
        "model": tested.model,
        "backtest_n": len(before[0]),
        "backtest_lead": _mean(before[0]),
        "live_n": len(after[0]),
        "live_lead": _mean(after[0]),
        "repeated_n": len(repeated),
        "repeated_gap": _mean(differences),
        "finding": "undecided",
    }
    if before[0] and after[0]:
        row["gap"] = row["backtest_lead"] - row["live_lead"]
    if limits := gap_interval(*before, *after):
        row["gap_low"], row["gap_high"] = limits
        if not limits[0] <= 0 <= limits[1]:
            row["finding"] = "better back-tested" if limits[0] > 0 else "better live"
    return row


def _one_each(cells: Iterable[Cell]) -> list[Cell]:
    """A cell for each model and window, with the mean score of its samples."""
    return [replace(score.first, kl=score.kl) for score in model_scores(cells)]


def _leads(
    own: Iterable[Cell], cells: Iterable[Cell], rivals: Collection[str]
) -> tuple[list[float], list[str]]:
    """The lead in each window that a rival has too, and that window's event."""
    theirs = defaultdict(list)
    for cell in cells:
        if cell.model in rivals:
            theirs[cell.window_id].append(cell.kl)
    met = [cell for cell in own if cell.window_id in theirs or not rivals]
    leads = [cell.kl - fmean(theirs.get(cell.window_id, [cell.random_kl])) for cell in met]
    return leads, [cell.event for cell in met]


def _mean(values: list[float]) -> float | None:
    return fmean(values) if values else None
