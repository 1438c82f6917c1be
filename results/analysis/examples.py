"""Example cruxes, chosen by a rule so that nobody picks the ones that read well."""

from collections.abc import Iterator

from cruxd.results.analysis.dataset import NO_RESULTS, Dataset
from cruxd.results.output.columns import count, number, text
from cruxd.results.output.tables import Record, Section, Table
from cruxd.results.output.terminal import plain
from cruxd.state import cruxes, windows
from cruxd.state.records.times import format_day

_TITLE = "Example cruxes"


def section(dataset: Dataset) -> Section:
    if not (rows := list(_examples(dataset))):
        return Section(_TITLE, ["No crux has resolved yet." if dataset.cells else NO_RESULTS])
    words = "model", "example", "market", "question", "criteria", "resolution", "resolved_on"
    columns = [count("crux_id"), *map(text, words), *map(number, ("prior", "posterior", "kl"))]
    intro = (
        "Each model's best and median crux by score, among those that resolved and have no flag. "
        "Most of a mean comes from a few windows, so the median is the more typical."
    )
    table = Table("examples", _TITLE, columns, rows, shown=False)
    return Section(_TITLE, [intro], [table], points=[plain(_worded(row)) for row in rows])


def _examples(dataset: Dataset) -> Iterator[Record]:
    resolved = [cell for cell in dataset.cells if cell.status == "resolved" and not cell.flagged]
    resolved.sort(key=lambda cell: (-cell.kl, cell.crux_id))
    for model in dataset.models:
        own = [cell for cell in resolved if cell.model == model]
        for example, place in (("best", 0), ("median", len(own) // 2))[: len(own)]:
            cell = own[place]
            crux = cruxes.get(dataset.db, cell.crux_id)
            yield {
                "crux_id": cell.crux_id,
                "model": model,
                "example": example,
                "market": windows.get(dataset.db, cell.window_id).question,
                "question": crux.question,
                "criteria": crux.criteria,
                "resolution": cell.resolution,
                "resolved_on": format_day(cell.resolved_at or 0),
                "prior": cell.prior,
                "posterior": cell.posterior,
                "kl": cell.kl,
            }


def _worded(row: Record) -> str:
    move = ""
    if row["prior"] is not None and row["posterior"] is not None:
        move = f", and the market went from {row['prior']:.1%} to {row['posterior']:.1%}"
    return (
        f"{row['model']}, {row['example']} (crux {row['crux_id']}). For “{row['market']}” it asked "
        f"“{row['question']}” That resolved {row['resolution']} on {row['resolved_on']}{move}: "
        f"{row['kl']:.4f} bits."
    )
