"""What routing remembers."""

from msgspec import Struct

from cruxd.state.records.times import Instant


class Spending(Struct, frozen=True):
    """How far a crux is ahead of its allowances at a time, each as a share of the whole."""

    headlines: float = 0.0
    screens: float = 0.0
    at: Instant = 0


class Lead(Struct, frozen=True, kw_only=True):
    """An article that the screener should see for a crux."""

    crux_id: int
    article_id: int
    wording: str  # equal for repeats
    score: float
    found_at: Instant
    due_at: Instant
    excerpt: str = ""  # the passage that matched; without one, the screener gets the opening
