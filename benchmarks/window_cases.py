"""Cruxes of realistic length for the routing benchmarks, from `routing_windows.toml`."""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path

from cruxd.offline.evaluation.cases import Case
from cruxd.state.records.times import DAY, Instant, format_day, parse_time
from cruxd.state.records.world import Article

# With this, criteria have about 1,200 characters, as the paper's recorded ones do.
_SMALL_PRINT = (
    "The event must both occur and be publicly reported within that period; anything earlier or "
    "later does not count. Official statements, press releases and verified social media accounts "
    "of the governments concerned are the primary source for resolution. Where none is available, "
    "a consensus of at least two credible and independent news organisations will be used, such "
    "as Reuters (https://www.reuters.com), the Associated Press (https://apnews.com), AFP "
    "(https://www.afp.com) or the BBC (https://www.bbc.com/news). Rumours, opinion pieces, leaked "
    "drafts and statements of mere willingness or intent are not sufficient. A qualifying event "
    "still counts if it is later reversed, retracted or disputed. If reports contradict each other "
    "and no authoritative clarification has appeared, the strongest official source prevails. All "
    "dates are in UTC. If no qualifying event has been reported when the period ends, or the "
    "evidence is inconclusive, the question resolves No."
)


def criteria(condition: str, start: Instant, deadline: Instant) -> str:
    period = f"between {format_day(start)} and {format_day(deadline)} (inclusive)"
    return f"This question resolves Yes if, {period}, {condition}. {_SMALL_PRINT}"


def written_cases(news: Sequence[Article]) -> list[Case]:
    """Eight for each window, in order."""
    cases: list[Case] = []
    text = Path(__file__).with_name("routing_windows.toml").read_text("utf-8")
    for window in tomllib.loads(text)["windows"]:
        start = parse_time(f"{window['start']}T00:00:00Z")
        deadline = start + 30 * DAY - 1
        during = [article for article in news if start <= article.seen_at <= deadline]
        for question, condition, *patterns in window["cruxes"]:
            found = [a for p in patterns for a in during if re.search(p, a.title, re.IGNORECASE)]
            case = Case(
                id=str(len(cases)),
                question=f"{question} by {format_day(deadline)}?",
                criteria=criteria(condition, start, deadline),
                start=start,
                deadline=deadline,
                resolution=None,  # routing needs only the evidence
                evidence_urls=tuple(article.url for article in found),
                first_seen_at=found[0].seen_at if found else None,
            )
            cases.append(case)
    return cases
