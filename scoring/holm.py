"""Holm's correction for several tests, which holds however they depend on each other."""

from collections.abc import Sequence


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """None is a test that could not be made. It stays None, and counts as one that failed."""
    corrected: list[float | None] = [None] * len(p_values)
    made = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    highest = 0.0
    for rank, (p, index) in enumerate(made):
        corrected[index] = highest = min(1.0, max(highest, p * (len(p_values) - rank)))
    return corrected
