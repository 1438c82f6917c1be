"""Cruxes that ask how things stand, which silence cannot settle.

The press reports events. It does not announce that a tally has passed a crux's own threshold, or
that something goes on as before. So such a crux needs a report of how things stood at its end.
"""

import re

from cruxd.agents import terms
from cruxd.state.records.benchmark import Crux, Rule
from cruxd.state.records.times import DAY, floor_day
from cruxd.state.records.world import Article

_LAST_SHARE = 0.1  # of the period. A month's last three days reach back over a weekend
# "At least one" asks for an event, and "one" and "first" are seldom figures in a headline.
_SPELLED = "two|three|four|five|six|seven|eight|nine|ten|eleven|twelve"
_FIGURE = re.compile(
    rf"(?<![\w-])\d|\b(?:{_SPELLED}|third|(?:four|fif|six|seven|eigh|nin|ten)th)\b", re.IGNORECASE
)
_THRESHOLD = re.compile(
    r"(?:\b(?:above|below|over|under|exceed\w*|surpass\w*|than|at least|at most|reach\w*|hits?|top)"
    rf" |[<>\u2264\u2265]=? ?)(?!1 )\W?(?:\d|(?:{_SPELLED})\b)"
    rf"|(?:\d\S*|\b(?:{_SPELLED}))(?: \w+)? or (?:more|less|fewer|higher|lower|above|below)|\d%?\+",
    re.IGNORECASE,
)
# After "to" it is what an event would bring about: "vote to keep the government open".
_LASTING = re.compile(
    r"(?<!\bto )\b(?:still|remain|continue|keep|retain|maintain|stay(?! (?:the|an?|of)\b))\b"
)


def turns_on_a_figure(crux: Crux) -> bool:
    return bool(_THRESHOLD.search(terms.without_dates(crux.question)))


def gives_a_figure(text: str) -> bool:
    return bool(_FIGURE.search(terms.without_dates(text)))


def needs_a_last_report(crux: Crux, rule: Rule) -> bool:
    """If it asks whether something lasts, silence speaks for Yes, and so never for No."""
    return turns_on_a_figure(crux) or (
        rule == "no_deadline" and bool(_LASTING.search(crux.question))
    )


def can_show(rule: Rule, crux: Crux, report: Article, words: str) -> bool:
    """Whether these words of a report on the crux's subject can bear a verdict at the deadline."""
    if not needs_a_last_report(crux, rule):
        return True
    last_days = max(DAY, _LAST_SHARE * (crux.deadline - floor_day(crux.start)))
    is_late = report.public_at >= crux.deadline - last_days
    return is_late and (gives_a_figure(words) or not turns_on_a_figure(crux))
