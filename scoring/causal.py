"""Causal Intervened Likelihood: PROPHET's equations 3 and 6, and its rule for L1 and L2."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Literal

# 0.8 - 0.1 is a hair over 0.7 in floating point, and models answer in such round numbers.
_PLACES = 12


def scenarios(events: int) -> list[tuple[bool, ...]]:
    """Every way in which so many earlier events could have happened or not."""
    return list(product((True, False), repeat=events))


def intervened(conditionals: Sequence[float], joints: Sequence[float]) -> float:
    """P(Y | do(X)), from P(Y | X, scenario) and P(scenario).

    The joints are estimated one at a time and need not add up to 1, so they are normalised.
    """
    if not all(0 <= value <= 1 for value in (*conditionals, *joints)):
        raise ValueError("a probability is outside 0 to 1")
    if not (total := math.fsum(joints)):
        raise ValueError("every scenario has probability 0")
    return math.fsum(p * weight for p, weight in zip(conditionals, joints, strict=True)) / total


def cil(
    yes_if_happened: Sequence[float],
    yes_if_not: Sequence[float],
    joints: Sequence[float],
    *,
    resolved_yes: bool,
) -> float:
    """How much likelier the true answer is when the event is made to happen than when prevented."""
    effect = intervened(yes_if_happened, joints) - intervened(yes_if_not, joints)
    return round(effect if resolved_yes else -effect, _PLACES) + 0.0  # never -0.0


def level(cils: Sequence[float], threshold: float, *, complete: bool) -> Literal["L1", "L2"] | None:
    """One article is enough for L1. L2 speaks of them all, so it needs every one's CIL."""
    if any(value > threshold for value in cils):
        return "L1"
    return "L2" if complete else None
