"""Each two models on the windows that they share."""

from collections.abc import Iterable

from msgspec.structs import asdict

from cruxd.results.analysis.dataset import Dataset
from cruxd.results.board import HeadToHead
from cruxd.results.output.columns import Column, count, number, text
from cruxd.results.output.tables import Section, Table
from cruxd.results.output.wording import NOTHING, rough
from cruxd.scoring.evidence import ALPHA, pair_threshold
from cruxd.scoring.means import MIN_WINDOWS

_TITLE = "Head to head"


def section(dataset: Dataset) -> Section:
    if not dataset.analysis.pairs:
        return Section(_TITLE, ["No two models share a final window yet."])
    intro = (
        "Verdicts use audited scores on the windows that both models have. A win needs an e-value "
        f"of {pair_threshold(len(dataset.models)):,.0f}, which keeps the chance of any false win "
        f"on this board under {ALPHA:.0%}, for each score, however often it is read. A tie says "
        "that the evidence is not in, not that two models are equal."
    )
    in_bits = table(dataset.analysis.pairs, "Every pair of models")
    in_shares = table(
        dataset.analysis.share_pairs, "Every pair, by share of the oracle", share=True
    )
    return Section(_TITLE, [intro], [in_bits, in_shares])


def table(pairs: Iterable[HeadToHead], caption: str, *, share: bool = False) -> Table:
    return Table(
        "share_pairs" if share else "pairs",
        caption,
        [
            text("leader", "ahead"),
            text("trailer", "behind"),
            count("n", "shared"),
            number("gap", form="z.1%" if share else "z.4f"),
            Column("e-value", ("e_value",), _e_value),
            Column("verdict", ("won",), lambda won: "wins" if won else "tie"),
            Column("to settle", ("more_windows", "n"), _wait),
        ],
        [asdict(pair) for pair in pairs],
        f"gap: in audited {'share' if share else 'VOI'}. "
        "to settle: more shared windows, if results go on alike.",
    )


def _e_value(value: float) -> str:
    return ">1,000,000" if value > 1e6 else f"{value:,.{0 if value >= 100 else 1}f}"


def _wait(more_windows: int | None, n: int) -> str:
    if more_windows is None:
        return "too few" if n < MIN_WINDOWS else "not in sight"
    return f"{rough(more_windows):,}" if more_windows else NOTHING
