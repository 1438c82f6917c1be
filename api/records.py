"""The API's values and errors. A later release may add fields, and removes none."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal


class Error(Exception):
    """A file, setting or argument is wrong. The message gives the cause."""


class Undecided(Error):
    """The resolver, a search or the budget failed. The reply has no score, which is not 0."""


@dataclass(frozen=True, kw_only=True)
class Task:
    """A final window, with the system prompt and the message that ask a model for its crux."""

    window_id: int
    market_id: str
    event_id: str | None
    question: str
    start: datetime
    end: datetime
    instructions: str
    message: str
    prompt_of: str | None  # the registered model whose template this is; None for cruxd's own


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """An article or a page that the resolver cited, with the words that it quoted."""

    url: str
    title: str
    quote: str
    first_seen: datetime


@dataclass(frozen=True, kw_only=True)
class Score:
    """What a reply earned. One that is `invalid` or `unresolvable` earns 0."""

    status: Literal["resolved", "unresolvable", "invalid"]
    question: str  # the crux, as it was read from the reply
    resolution: Literal["Yes", "No"] | None
    resolved_at: datetime | None
    reason: str  # the resolver's, or why the reply is invalid
    evidence: tuple[Evidence, ...]
    prior: float | None
    posterior: float | None
    kl: float  # in bits
    share: float  # of the window's oracle
    flags: tuple[str, ...]  # the audit's
