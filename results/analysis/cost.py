"""Each model's score against what it cost to ask."""

from collections import defaultdict
from functools import partial
from math import fsum

from msgspec.structs import asdict

from cruxd.results.analysis import plots
from cruxd.results.analysis.dataset import NO_RESULTS, UNLINKED, Dataset
from cruxd.results.output.columns import count, interval, number, text
from cruxd.results.output.tables import Figure, Record, Section, Table
from cruxd.state import methods

_TITLE = "Score against cost"


def section(dataset: Dataset) -> Section:
    if not dataset.cells:
        return Section(_TITLE, [NO_RESULTS])
    charges = defaultdict(list)
    for call in methods.generation_costs(dataset.db, dataset.board):
        charges[call["model"]].append(call["dollars"])
    rows: list[Record] = []
    for row in dataset.analysis.models:
        if row.n:
            own = charges[row.model]
            dollars = fsum(own) / row.n if own and None not in own else None
            rows.append(asdict(row) | {"dollars_per_window": dollars})
    if not (priced := [row for row in rows if row["dollars_per_window"] is not None]):
        return Section(_TITLE, ["The file records no generator's cost."])
    table = Table(
        "cost",
        "Score and cost by model",
        [
            text("model"),
            count("n"),
            number("dollars_per_window", "dollars a window"),
            number("voi_kl", "VOI"),
            interval("clustered_low", "clustered_high", "clustered CI", none="too few"),
            number("voi_share", "share", ".1%"),
        ],
        rows,
        "A dash means that a call's price is unknown, or that the file holds no call.",
    )
    intro = [
        "A model's cost is that of asking it for its cruxes, with every sample and retry. "
        "Resolving them is left out.",
        *([UNLINKED] if dataset.analysis.groups > 1 else []),
    ]
    caption = "VOI against cost, with clustered 95% intervals where there are enough windows."
    return Section(_TITLE, intro, [table], [Figure("cost", caption, partial(_draw, priced), 3.2)])


def _draw(rows: list[Record], canvas: plots.Canvas) -> None:
    axes, costs = canvas.subplots(), [row["dollars_per_window"] for row in rows]
    for place, (row, dollars) in enumerate(zip(rows, costs, strict=True)):
        colour = plots.stroke(place)["color"]
        axes.plot(dollars, row["voi_kl"], "os^Dv"[place % 5], color=colour)
        if row["clustered_low"] is not None:
            axes.vlines(dollars, row["clustered_low"], row["clustered_high"], color=colour)
    if max(costs) > 10 * min(costs) > 0:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(axis="x", which="minor", labelbottom=False)
    else:
        axes.set_xlim(0, 1.1 * max(costs) or 1)
    axes.set(xlabel="dollars a window", ylabel="VOI, bits", ylim=(0, None))
    names = [plots.label(row["model"]) for row in rows]
    canvas.legend(axes.lines, names, loc="outside lower center", ncols=3)
