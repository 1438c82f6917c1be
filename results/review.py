"""What a person's review of some verdicts found, for the report's methods."""

from msgspec import Struct


class Review(Struct, frozen=True):
    reviewed: int
    agreed: int
    right_label: int
    skipped: int
    seed: int
    is_random: bool
    only_resolver: str | None
