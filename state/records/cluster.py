"""What the daemon knows of its workers and collectors."""

from msgspec import Struct


class Cluster(Struct, frozen=True, kw_only=True):
    error: str | None  # why the broker cannot be used
    workers: int
    collectors: int
    unserved: list[str]  # remote models whose jobs no worker is taking
