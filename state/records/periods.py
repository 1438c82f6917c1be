"""Periods of time, each from its first instant up to its second."""

from collections.abc import Iterable
from typing import TypeAlias

from cruxd.state.records.times import Instant

Period: TypeAlias = tuple[Instant, Instant]


def without(periods: Iterable[Period], removed: Iterable[Period]) -> list[Period]:
    """What is left of the periods, in order."""
    left = sorted(periods)
    for start, end in removed:
        parts = (((a, min(b, start)), (max(a, end), b)) for a, b in left)
        left = [(a, b) for pair in parts for a, b in pair if a < b]
    return left


def joined(periods: Iterable[Period], most: int) -> list[Period]:
    """At most so many periods that hold them all. The nearest are joined first."""
    left = sorted(periods)
    while len(left) > 1:
        apart, at = min((left[i + 1][0] - left[i][1], i) for i in range(len(left) - 1))
        if apart > 0 and len(left) <= most:
            break
        left[at : at + 2] = [(left[at][0], max(left[at][1], left[at + 1][1]))]
    return left


def length(periods: Iterable[Period]) -> int:
    return sum(end - start for start, end in periods)
