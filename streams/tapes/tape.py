"""A recorded stretch of the world, held in memory."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, TypeAlias

from msgspec import Struct

from cruxd.state.records.benchmark import (
    Alternative,
    Basis,
    Board,
    Failure,
    Precision,
    Resolution,
    Rule,
    VoidReason,
)
from cruxd.state.records.choice import PLAIN, Choice
from cruxd.state.records.times import Instant
from cruxd.state.records.world import Article, Market

# Until its next reading, the market's hours are blind, or it has none.
GapKind: TypeAlias = Literal["blind", "unwatched"]


class TapeMarket(Struct, frozen=True):
    market: Market  # with hindsight: its closure and outcome are filled in
    volume_before: float = 0.0


class Reading(Struct, frozen=True, gc=False):
    market_id: str
    time: Instant
    price: float | None  # None: the market was seen, and had no quote
    volume: float
    gap: GapKind | None = None


class TapeForecast(Struct, frozen=True, omit_defaults=True):
    """The chance that a window's market resolves Yes, judged from its brief."""

    forecaster: str
    probability: float | None  # None: the forecaster gave none
    generator: str | None = None  # whose crux it was also told, with the verdict


class TapeWindow(Struct, frozen=True, kw_only=True):
    market_id: str
    start: Instant
    end: Instant
    void_reason: VoidReason | None = None
    settings: dict[str, float] = {}  # as written: the daemon knows which names are valid
    unfinished: bool = False  # it was not final when the tape was made, so it does not become so
    alternatives: tuple[Alternative, ...] = ()
    brief: tuple[Article, ...] | None = None  # None: it is chosen from the news
    forecasts: tuple[TapeForecast, ...] = ()
    choice: Choice = PLAIN
    # As frozen at the opening, where that is not what the market says now.
    question: str | None = None
    description: str | None = None
    event_id: str | None = None
    planned_end: Instant | None = None
    line: int = 0


class TapeCrux(Struct, frozen=True, kw_only=True):
    market_id: str
    window_start: Instant
    model: str
    sample: int = 1
    identity: dict[str, Any] = {}  # what the name meant; empty if the tape does not say
    question: str
    criteria: str
    end_date: str | None  # as written, readable or not
    sealed_at: Instant
    status: Literal["invalid", "missed"] | None = None
    recorded: bool = False  # the tape gives the verdict, so no resolver is asked
    resolution: Resolution | None = None  # recorded and None: unresolvable
    resolved_at: Instant | None = None
    board: Board = "closed"
    flags: tuple[str, ...] | None = None  # None: the audit decides
    background: str = ""
    rationale: str = ""
    rule: Rule | None = None
    basis: Basis | None = None
    evidence: Literal["feeds_only", "search"] | None = None
    precision: Precision | None = None
    failure: Failure | None = None
    event_group: str | None = None
    reason: str = ""  # for the verdict, or for the status


class Tape(Struct, frozen=True, kw_only=True):
    folder: Path
    markets: dict[str, TapeMarket]
    readings: list[Reading]  # in time order, at most one for a market and an instant; never empty
    news: list[Article] = []  # in the order seen
    windows: list[TapeWindow] | None = None  # None: the daemon chooses
    cruxes: list[TapeCrux] = []
    skipped: int = 0  # malformed rows of prices and news

    @property
    def first(self) -> Instant:
        return self.readings[0].time

    @property
    def last(self) -> Instant:
        return self.readings[-1].time

    def articles(self) -> Iterator[Article]:
        return iter(self.news)
