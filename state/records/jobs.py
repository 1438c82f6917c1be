"""The names of outside work. They are stored, and appear in logs, metrics and `status`."""

from typing import Literal, TypeAlias, cast, get_args

from msgspec import Struct
from msgspec.structs import force_setattr

CruxKind: TypeAlias = Literal["generate", "seal", "screen", "resolve", "close", "gap"]
WindowKind: TypeAlias = Literal[
    "verify", "settle", "score", "unusable", "backfill", "history", "recount"
]
Kind: TypeAlias = (
    CruxKind
    | WindowKind
    | Literal["draw", "forecast", "rerun", "inferability", "stamp", "model", "feed", "mqtt"]
    | Literal["seal_forecast"]
    | Literal["probe", "page"]
    | Literal["gamma", "gamma_discovery", "gamma_closures", "gamma_outcomes", "search"]
)
# Work on stored rows alone, whose failure can only be our own.
ROW_KINDS: tuple[Kind, ...] = ("seal", "seal_forecast", "settle", "score")

_LABELS: dict[Kind, str] = {
    "gamma": "Gamma",
    "history": "price backfill",
    "recount": "recounting trades",
    "draw": "the draw",
    "generate": "asking a generator",
    "forecast": "asking a forecaster",
    "seal": "sealing a crux",
    "seal_forecast": "sealing a forecast",
    "settle": "ending a window",
    "score": "scoring a window",
    "screen": "screening",
    "resolve": "resolving",
    "close": "closing runs",
    "verify": "verifying",
    "unusable": "verifying",
    "search": "searching for open cruxes",
    "page": "reading a named page",
    "gap": "searching a gap in the news",
    "rerun": "resolving again",
    "inferability": "assessing inferability",
    "mqtt": "the MQTT broker",
    "stamp": "the timestamp authority",
}


class Job(Struct, frozen=True):
    """One piece of outside work, or one service whose health is kept. `str` gives its name."""

    kind: Kind
    subject: str | int = ""

    def __post_init__(self) -> None:
        force_setattr(self, "subject", str(self.subject))  # so that it equals its parsed name

    def __str__(self) -> str:
        return f"{self.kind}:{self.subject}" if self.subject else self.kind

    @classmethod
    def parse(cls, name: str) -> "Job":
        kind, _, subject = name.partition(":")
        return cls(cast(Kind, kind), subject)

    @property
    def label(self) -> str:
        """What `status` says is failing."""
        return str(self.subject) if self.kind == "model" else _LABELS.get(self.kind, self.kind)

    @property
    def crux_id(self) -> int | None:
        return int(self.subject) if self.kind in get_args(CruxKind) else None

    @property
    def window_id(self) -> int | None:
        """The window of a job for a whole window, or for one of its markets (`window:market`)."""
        return int(str(self.subject).split(":")[0]) if self.kind in get_args(WindowKind) else None


BROKER_NEWS = Job("mqtt", "news")  # succeeds whenever a broker that brings news has none waiting
