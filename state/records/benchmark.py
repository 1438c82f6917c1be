"""What the benchmark makes: windows, cruxes, verdicts and model calls."""

import hashlib
from typing import Literal, TypeAlias

from msgspec import Struct, convert

from cruxd.state.records.rules import ScoringSettings
from cruxd.state.records.times import Instant, floor_day

WindowStatus: TypeAlias = Literal["open", "settling", "final", "void"]
VoidReason: TypeAlias = Literal["market_closed", "price_gap", "resolver_outage"]
CruxStatus: TypeAlias = Literal["asking", "open", "resolved", "unresolvable", "invalid", "missed"]
Resolution: TypeAlias = Literal["Yes", "No"]
Rule: TypeAlias = Literal[
    "yes_event", "yes_state", "yes_deadline", "no_deadline", "no_irreversible"
]
# What shows that nothing happened: reports that followed the subject, a page that the crux names,
# or an outside search that answered and found no such event.
Basis: TypeAlias = Literal["report", "page", "search"]
Precision: TypeAlias = Literal["stated", "convention", "date_only", "deadline"]
# The paper's three kinds (Appendix L), and one for subjects that our sources never mention.
Failure: TypeAlias = Literal["data_availability", "temporal", "observability", "no_coverage"]
Role: TypeAlias = Literal["generator", "resolver", "screener", "verifier", "forecaster"]
# Scores on one board are never ranked against those on another. `closed` is the paper's.
Board: TypeAlias = Literal["closed", "open", "categorical"]


class Alternative(Struct, frozen=True):
    """One of an event's mutually exclusive outcomes, and the market that prices it."""

    market_id: str
    label: str


class Window(Struct, frozen=True, kw_only=True):
    """`[start, end)` on one market, whose text and planned end are frozen at the opening."""

    market_id: str
    start: Instant
    end: Instant
    question: str
    description: str = ""
    planned_end: Instant | None = None
    event_id: str | None = None
    settings: dict[str, float] = {}  # the scoring settings that it opened under
    alternatives: tuple[Alternative, ...] = ()  # of a categorical window, its own market first
    status: WindowStatus = "open"
    void_reason: VoidReason | None = None
    id: int = 0

    @property
    def rules(self) -> ScoringSettings:
        return convert(self.settings, ScoringSettings)

    @property
    def last_day(self) -> Instant:
        return floor_day(self.end - 1)

    @property
    def market_ids(self) -> list[str]:
        return [each.market_id for each in self.alternatives] or [self.market_id]


class Answer(Struct, frozen=True, kw_only=True):
    """A generator's reply, as read. It is sealed whether or not it is usable."""

    question: str = ""
    criteria: str = ""
    background: str = ""
    rationale: str = ""
    deadline: Instant | None = None
    invalid: str | None = None  # why it is unusable
    repair: str | None = None  # what had to be done to read it


class Crux(Struct, frozen=True, kw_only=True):
    """A sealed crux as the resolver may see it: without its author, market or prices."""

    id: int
    question: str
    criteria: str
    start: Instant  # its window's
    sealed_at: Instant
    deadline: Instant


class Citation(Struct, frozen=True):
    article_id: int
    quote: str


class Verdict(Struct, frozen=True, kw_only=True):
    resolution: Resolution | None  # None: unresolvable
    resolved_at: Instant | None = None
    rule: Rule | None = None
    precision: Precision | None = None
    failure: Failure | None = None
    event_group: str | None = None
    reason: str = ""
    citations: tuple[Citation, ...] = ()
    basis: Basis | None = None  # only at the deadline, and not where an operator ruled

    @property
    def at_deadline(self) -> bool:
        """Whether it holds because nothing had happened by the deadline."""
        return self.rule in ("no_deadline", "yes_deadline")

    @property
    def rests_on_silence(self) -> bool:
        """Whether it says that no deciding report exists, which news that we missed could undo."""
        return self.resolution is None or self.at_deadline


class Template(Struct, frozen=True):
    """A prompt template. Each call records the digest of the one that it used."""

    name: str
    text: str

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()


class Exchange(Struct, frozen=True, kw_only=True):
    """One request to a model and its reply, whole and without headers, which carry the key."""

    request: str
    response: str | None = None
    text: str | None = None  # what the model said; None unless the reply was a completed one
    finish_reason: str | None = None
    error: str | None = None
    served_model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    dollars: float | None = None  # None is unknown, which is not zero
    searched_web: bool = False
