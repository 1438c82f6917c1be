"""The figures' look, and the strokes that several share. Only drawing imports matplotlib."""

import io
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from cruxd.results.output.tables import Figure
from cruxd.results.output.terminal import plain

if TYPE_CHECKING:
    import matplotlib.figure
    from matplotlib.axes import Axes

Canvas: TypeAlias = "matplotlib.figure.Figure"

BLUE, RED, GREY = "#0072b2", "#d55e00", "#777777"
# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
_COLOURS = (BLUE, RED, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999933")
_DASHES = ("-", "-.", ":")
_WIDTH = 6.5  # inches: the text of a one-column paper
_LONGEST_LABEL = 30
_STYLE: dict[Any, Any] = {
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.linewidth": 0.6,
    "axes.titlesize": 8,
    "font.size": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "cruxd",  # the same figure makes the same bytes
    "text.parse_math": False,  # a dollar sign in a model's name is a dollar sign
}


def render(figure: Figure, stamp: str) -> tuple[bytes, bytes]:
    """As SVG and as PDF. The stamp marks simulated data wherever the figure is pasted."""
    import matplotlib.figure
    import matplotlib.style

    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        canvas = matplotlib.figure.Figure(figsize=(_WIDTH, figure.height), layout="constrained")
        figure.draw(canvas)
        if stamp:
            canvas.suptitle(stamp, x=0.995, ha="right", fontsize=6, color=GREY)
        svg, pdf = io.BytesIO(), io.BytesIO()
        canvas.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        canvas.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return svg.getvalue(), pdf.getvalue()


def label(name: str) -> str:
    """Shortened in the middle, since the names of one family differ at their ends."""
    name, half = plain(name), _LONGEST_LABEL // 2
    return name if len(name) <= _LONGEST_LABEL else f"{name[: half - 1]}…{name[-half:]}"


def stroke(index: int) -> dict[str, Any]:
    lap, colour = divmod(index, len(_COLOURS))
    return {"color": _COLOURS[colour], "linestyle": _DASHES[lap % len(_DASHES)]}


def name_rows(axes: "Axes", names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), [label(name) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)


def bars(
    axes: "Axes", lows: Sequence[float | None], highs: Sequence[float | None], **style: Any
) -> None:
    """One interval a row, where the row has one."""
    known = [(y, *ends) for y, ends in enumerate(zip(lows, highs, strict=True)) if None not in ends]
    if known:
        rows, starts, stops = zip(*known, strict=True)
        axes.hlines(rows, starts, stops, color=BLUE, **style)


def height_for(rows: int) -> float:
    return 1.1 + 0.22 * rows
