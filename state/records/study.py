"""The `[study]` table: an experiment whose tests, last day and total are fixed beforehand."""

import calendar
import difflib
import math
import re
from collections.abc import Collection
from datetime import date
from itertools import combinations
from typing import Annotated, Literal, TypeAlias

from cruxd.state.records.settings import SettingsTable, about
from cruxd.state.records.times import DAY, Instant

Sides: TypeAlias = tuple[tuple[str, ...], tuple[str, ...]]  # of a comparison, each a model or more

_VERSUS = re.compile(r"\s+(?:vs\.?|versus)\s+", re.IGNORECASE)


class StudySettings(SettingsTable, frozen=True, kw_only=True):
    name: Annotated[
        str, about("The study's name, which a later one must not share.", max_length=100)
    ] = "study"
    models: Annotated[tuple[str, ...], about("The names of the generators to compare.")]
    score: Annotated[Literal["bits", "share"], about("The score that the tests are made on.")]
    comparisons: Annotated[
        tuple[str, ...], about('Each as "a vs b", or as "a, b vs c, d". With none, every pair.')
    ] = ()
    last_day: Annotated[date, about("The last day on which windows open, in UTC.")]
    dollars: Annotated[float, about("What the whole study may cost.", 0)]

    def __post_init__(self) -> None:
        if not self.name.strip() or not self.name.isprintable():
            raise ValueError("name must be printable text")
        if len(set(self.models)) < max(2, len(self.models)):
            raise ValueError("models must list at least two names, and none twice")
        if not math.isfinite(self.dollars):
            raise ValueError("dollars must be an amount, such as 2000")
        planned = self.planned()
        if len({frozenset(map(frozenset, sides)) for sides in planned}) < len(planned):
            raise ValueError(
                "comparisons lists the same test twice; each is two-sided, so keep one"
            )

    @property
    def closes_at(self) -> Instant:
        """No window opens from this time on."""
        return calendar.timegm(self.last_day.timetuple()) + DAY

    def planned(self) -> list[Sides]:
        listed = [self._sides(comparison) for comparison in self.comparisons]
        return listed or [((one,), (other,)) for one, other in combinations(self.models, 2)]

    def _sides(self, comparison: str) -> Sides:
        sides = [
            (side,) if side in self.models else tuple(name.strip() for name in side.split(","))
            for side in _VERSUS.split(comparison.strip())
        ]
        if len(sides) != 2:
            raise ValueError(f'comparisons holds {comparison!r}; write each as "a vs b"')
        names = [name for side in sides for name in side]
        for name in names:
            if name not in self.models:
                cure = nearest(name, self.models)
                raise ValueError(f"comparisons names {name!r}, which is not in models; {cure}")
        if len(set(names)) < len(names):
            raise ValueError(f"comparisons holds {comparison!r}, which names a model twice")
        return sides[0], sides[1]


def nearest(name: str, known: Collection[str]) -> str:
    """The cure for a name that is not known."""
    folded = {each.casefold(): each for each in known}
    if close := difflib.get_close_matches(name.casefold(), folded, n=1):
        return f"did you mean {folded[close[0]]!r}?"
    return f"choose from {', '.join(sorted(known))}" if known else "add it under [[models]]"
