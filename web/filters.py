"""How the templates spell figures, times and the database's codes."""

import math
import re
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from functools import partial
from itertools import takewhile
from typing import Any

import msgspec
from markupsafe import Markup

from cruxd.results.output.wording import counted, figure, formatted, from_now, money, significance
from cruxd.state.records.text import printable

NOTHING = "\N{EN DASH}"

_CATEGORICAL = "Which one of these will resolve Yes? (1) "
_NAMED_OUTCOMES = 3
_TITLE_CHARACTERS = 140

_PHRASES = {
    "settling": "ended, not final",
    "market_closed": "the market closed",
    "price_gap": "a gap in the prices",
    "resolver_outage": "the resolver was down",
    "data_availability": "the data is not public",
    "temporal": "its timing cannot be established",
    "observability": "its event cannot be observed",
    "no_coverage": "our news never covered it",
    "restates_market": "restates the market",
    "asks_price": "asks about the price",
    "early_prior": "resolved too soon after it was written",
    "yes_event": "the event happened",
    "yes_state": "it stood so on the date",
    "yes_deadline": "it held until the deadline",
    "report": "reports that followed its subject",
    "page": "a page that it names",
    "search": "an outside search that found no such event",
    "no_deadline": "the deadline passed",
    "no_irreversible": "Yes became impossible",
    "interim": "an early verdict",
    "closing": "the closing verdict",
    "verifier": "its time checked",
    "recorded": "as recorded",
    "override": "an operator's override",
    "re-resolve": "resolved again",
    "event_held": "its event has a window already",
    "question_held": "its question has a window already",
    "not_drawn": "eligible, but not drawn",
    "not_chosen": "neither watched nor under an included tag",
    "excluded_tag": "an excluded tag",
    "topic": "an excluded topic",
    "price": "priced too near 0 or 1",
    "short_life": "planned to run for too short a time",
    "draw": "the daily draw",
    "closing_run": "a crux's closing run",
    "window_end": "a window ends",
    "window_final": "a window becomes final",
}


def printable_value(value: object) -> object:
    """Replace control codes, which escaping leaves alone and which can reverse later text."""
    if type(value) is str and not (value.isascii() and value.isprintable()):
        return printable(value)
    return value


def day(time: datetime | None) -> str:
    return NOTHING if time is None else f"{time.day}\xa0{time:%b}\xa0{time.year}"


def last_day(end: datetime) -> str:
    """Word the last day of a window, which ends at the midnight after it."""
    return day(end - timedelta(seconds=1))


def minute(time: datetime | None) -> str:
    return NOTHING if time is None else f"{day(time)}, {time:%H:%M}"


def relative(time: datetime, now: datetime) -> str:
    """Word a time as `in 3 days`, and more vaguely within two minutes, since pages are cached."""
    if abs(seconds := (time - now).total_seconds()) < 120:
        return "just now" if seconds <= 0 else "shortly"
    return from_now(seconds)


def letter(position: int) -> str:
    """A label that cannot be taken for a rank: A to Z, then AA."""
    rest, last = divmod(position - 1, 26)
    return (letter(rest) if rest else "") + chr(ord("A") + last)


def phrase(code: str) -> str:
    return _PHRASES.get(code, code.replace("_", " "))


def market_title(question: str) -> str:
    """Shorten a categorical window's question, which lists the question of every outcome."""
    if not question.startswith(_CATEGORICAL):
        return question
    choices = re.split(r" \(\d+\) ", question.removeprefix(_CATEGORICAL))
    words = [choice.removesuffix("?").split() for choice in choices]
    head = _shared_start(words)
    tail = _shared_start([each[len(head) :][::-1] for each in words])[::-1]
    names = [" ".join(each[len(head) : len(each) - len(tail)]) for each in words]
    if len(names) > _NAMED_OUTCOMES:
        names[_NAMED_OUTCOMES - 1 :] = [f"one of {len(names) - _NAMED_OUTCOMES + 1} others"]
    title = " ".join([*head, ", ".join(names[:-1]), "or", names[-1], *tail]) + "?"
    if len(names) > 1 and all(names) and head and tail and len(title) <= _TITLE_CHARACTERS:
        return title
    return f"{choices[0]} (one of {counted(len(choices), 'outcome')})"


def _shared_start(lists: list[list[str]]) -> list[str]:
    columns = zip(*lists, strict=False)
    return [words[0] for words in takewhile(lambda words: len(set(words)) == 1, columns)]


def ticks(values: Iterable[float | None]) -> list[float]:
    """Round numbers from zero, the last of which is at least the greatest value."""
    top = max([1e-4, *(value for value in values if value is not None)])
    power = 10 ** math.floor(math.log10(top / 5))
    step = next(size * power for size in (1, 2, 5, 10) if top / (size * power) <= 5)
    return [round(index * step, 10) for index in range(math.ceil(top / step) + 1)]


def script_json(value: object) -> Markup:
    """Encode JSON for a script element, which nothing but a `<` can end."""
    return Markup(msgspec.json.encode(value).decode().replace("<", "\\u003c"))


FILTERS: dict[str, Callable[..., Any]] = {
    **{f.__name__: f for f in (counted, day, last_day, letter, minute, phrase, script_json, ticks)},
    "fixed": partial(figure, none=NOTHING),
    "p_value": partial(significance, none=NOTHING),
    "percent": partial(formatted, form=".0%", none=NOTHING),
    "chance": partial(formatted, form=".1%", none=NOTHING),
    "market_title": market_title,
    "money": money,
    "relative": relative,
}
