"""Whether silence shows that nothing happened: only where our sources would have spoken."""

import math
import re
from collections.abc import Sequence

from cruxd.agents import standing, terms
from cruxd.state.records.benchmark import Crux, Verdict
from cruxd.state.records.times import DAY, floor_day
from cruxd.state.records.world import Article

_MOST_DAYS_NEEDED = 3
_NO_SUBJECT = re.compile(r" ?\([^()]*\)| (?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b")


def in_period(article: Article, crux: Crux) -> bool:
    """Whether it appeared while the crux ran, or on the day that reports the last one."""
    return floor_day(crux.start) <= article.public_at <= crux.deadline + DAY


def descriptions(crux: Crux) -> list[str]:
    """The question, and the criteria's condition if it has names: it may use the press's own.

    A name in brackets only repeats the one before it, and a weekday is no name.
    """
    question, condition = (
        _NO_SUBJECT.sub("", text)
        for text in (terms.without_dates(crux.question), terms.condition(crux.criteria))
    )
    return [question, condition] if terms.names(condition.partition(" ")[2]) else [question]


def follow_the_subject(reports: Sequence[Article], crux: Crux) -> bool:
    """Whether reports on the crux's subject run through its period.

    They must fall on one day for each week of it, up to three, and one must fall in its second
    half. If it turns on a figure, only those that give figures count.
    """
    if standing.turns_on_a_figure(crux):
        reports = [r for r in reports if standing.gives_a_figure(f"{r.title} {r.summary}")]
    times = [report.public_at for report in reports if in_period(report, crux)]
    life = crux.deadline - floor_day(crux.start)
    needed = min(_MOST_DAYS_NEEDED, math.ceil(life / (7 * DAY)))
    return len(set(map(floor_day, times))) >= needed and max(times) >= crux.deadline - life / 2


def no_coverage(why: str) -> Verdict:
    """What is left of a verdict at the deadline that has no basis."""
    reason = f"No event settled it. {why}, so that proves nothing."
    return Verdict(resolution=None, failure="no_coverage", reason=reason)


def asks_about(query: str, crux: Crux) -> bool:
    """Whether a query holds most of the crux's names, and a word for what was to happen."""
    asked = terms.stems(query)
    for description in descriptions(crux):
        names = [terms.stems(" ".join(run)) for run in terms.names(description)]
        others = terms.stems(description).difference(*names)
        most = not names or sum(bool(name & asked) for name in names) > len(names) / 2
        if most and (asked & others or not others):
            return True
    return False
