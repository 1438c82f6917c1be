"""Keeps a released file's columns in their places, since a program may read them by position."""

from collections.abc import Iterable

_SETTLED = ("settled_share", "paper_settled_low", "paper_settled_high")
_BOARD = ("voi_share", *_SETTLED, "feeds_only", "searched", "cruxes")
_LIVE_BOARD = ("settled_share", "feeds_only")

# The columns that a view or an analysis's table has gained since its release.
_ADDED = {
    "boards": _BOARD,
    "boards_live": _LIVE_BOARD,
    "crux_scores": ("rule", "basis", "repair", "feeds_only", "sample"),
    "martingale": ("slope_p_value",),
    "model_calls": ("repair",),
    "news": ("article_id", "origin", "revises"),
    "scoreboard": _BOARD,
    "scoreboard_categorical": _SETTLED,
    "scoreboard_live": _LIVE_BOARD,
    "scoreboard_open": _SETTLED,
    "verdict_history": ("basis",),
}


def released_first(table: str, columns: Iterable[str]) -> list[str]:
    """Move the newer columns behind the released ones, of which `mode` was among the last."""
    added = (*_ADDED.get(table, ()), "caveats")
    return sorted(columns, key=lambda column: column in added)
