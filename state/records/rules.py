"""The `[scoring]` table, and the timeline that it gives a window."""

from typing import Annotated, Self

from msgspec import Meta
from msgspec.structs import replace

from cruxd.state.records.settings import SettingsTable, about
from cruxd.state.records.times import DAY, HOUR, Instant, floor_hour

WINDOW_DAYS = 30  # the paper's
MOST_SAMPLES = 20  # of one model in one window
_TAPE_BLIND_HOURS = 6  # a tape's readings are uneven, and no backfill can fill them in


class ScoringSettings(SettingsTable, frozen=True, kw_only=True):
    """A window keeps the ones that it opened under."""

    lead_hours: Annotated[int, about("How long before a window its prices start.", 1, 360)] = 96
    tail_hours: Annotated[int, about("How long after its end a window is final.", 1, 720)] = 72
    average_hours: Annotated[int, about("The hours in the prior and the posterior.", 1, 168)] = 24
    volume_hours: Annotated[
        int, about("Trades within this many hours count towards trust in a price.", 0, 168)
    ] = 12
    trusted_volume: Annotated[float, about("The volume that earns full trust.", 1e-6, 1e12)] = 1000
    price_steps: Annotated[int, about("Prices are rounded to one part in this.", 1, 10**9)] = 1000
    clip: Annotated[float, about("Beliefs are kept this far from 0 and 1.", 1e-15, 0.1)] = 1e-9
    max_blind_hours: Annotated[
        Annotated[int, Meta(ge=0)] | None,
        about("More blind hours in a row void a window. Unset, it is 0, or 6 in a replay."),
    ] = None
    closing_hours: Annotated[
        int, about("The wait from a crux's deadline to its closing run.", 0, 720)
    ] = 24
    outage_days: Annotated[
        int, about("How long after its end a window waits for a failing resolver.", 1, 365)
    ] = 14

    def __post_init__(self) -> None:
        if self.tail_hours < self.average_hours + self.volume_hours:
            raise ValueError("tail_hours must be at least average_hours plus volume_hours")
        if self.lead_hours < self.average_hours:
            raise ValueError("lead_hours must be at least average_hours")

    @property
    def blind_hours_allowed(self) -> int:
        return _TAPE_BLIND_HOURS if self.max_blind_hours is None else self.max_blind_hours

    def in_mode(self, mode: str) -> Self:
        """These settings as a window stores them, with none left unset."""
        strict = self.max_blind_hours is None and mode != "replay"
        return replace(self, max_blind_hours=0 if strict else self.blind_hours_allowed)

    def first_hour(self, start: Instant) -> Instant:
        return floor_hour(start) - self.lead_hours * HOUR

    def last_scored_hour(self, end: Instant) -> Instant:
        """The last hour that can touch a score: the last posterior's, and the volume near it."""
        return floor_hour(end - 1) + (self.average_hours + self.volume_hours) * HOUR

    def final_at(self, end: Instant) -> Instant:
        return end + self.tail_hours * HOUR

    def given_up_at(self, end: Instant) -> Instant:
        return max(end + self.outage_days * DAY, self.final_at(end))
