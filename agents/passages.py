"""Picks the passages of a long text that bear on a crux."""

import calendar
import math
import re
import textwrap
import unicodedata
from collections import Counter

from cruxd.agents import terms
from cruxd.state.records.benchmark import Crux
from cruxd.state.records.pages import CELL_BREAK, CUT, HEADING

GAP = "[...]"
_PASSAGE_CHARACTERS = 700
_ADDRESS = re.compile(r"https?://\S+|\S+\.[a-z]{2,}/\S*")


def subject(crux: Crux) -> set[str]:
    """The stems of what it asks about, without its dates, figures and addresses."""
    texts = (terms.without_dates(_ADDRESS.sub("", t)) for t in (crux.question, crux.criteria))
    return {stem for text in texts for stem in terms.stems(text) if not stem.isdigit()}


def passages(text: str, crux: Crux, query: str, limit: int) -> str:
    """About `limit` characters in their own order, each passage with its heading.

    A word weighs by how few passages hold it. Ties go to the text's ends, where a series is newest.
    """
    if len(text) <= limit:
        return text
    parts = [part for line in text.splitlines() for part in _split(line)]
    scores = _scores(parts, [(crux.question, 2), (crux.criteria, 1), (query, 3)])
    headings, last = [], -1
    for number, part in enumerate(parts):
        last = number if part.startswith(HEADING) else last
        headings.append(last)
    chosen = {number for number, part in enumerate(parts) if part == CUT}
    room = limit
    for number in sorted(range(len(parts)), key=lambda n: (-scores[n], min(n, len(parts) - n))):
        # A PDF breaks its sentences across lines, so a short line brings its neighbours.
        whole = CELL_BREAK in parts[number] or len(parts[number]) > _PASSAGE_CHARACTERS / 4
        around = () if whole else (number - 1, number + 1)
        wanted = {n for n in (number, headings[number], *around) if 0 <= n < len(parts)} - chosen
        room -= sum(len(parts[n]) + 1 for n in wanted)
        if room < 0 and chosen:
            break
        chosen |= wanted
    shown = (f"{GAP}\n" * (n > 0 and n - 1 not in chosen) + parts[n] for n in sorted(chosen))
    return "\n".join(shown) + f"\n{GAP}" * (len(parts) - 1 not in chosen)


def _split(line: str) -> list[str]:
    if len(line) <= _PASSAGE_CHARACTERS:
        return [line]
    return textwrap.wrap(line, _PASSAGE_CHARACTERS, break_on_hyphens=False)


def _scores(parts: list[str], texts: list[tuple[str, int]]) -> list[float]:
    weights: Counter[tuple[str, str]] = Counter()  # by a term's letters and its whole pattern
    for text, weight in texts:
        for term in _terms(_ADDRESS.sub("", text)):
            weights[term] += weight
    folded = [_folded(part) for part in parts]
    scores = [0.0] * len(parts)
    for (letters, pattern), weight in sorted(weights.items()):
        search = re.compile(pattern).search
        holding = [n for n, part in enumerate(folded) if letters in part and search(part)]
        for number in holding:
            scores[number] += weight * math.log((len(parts) + 1) / len(holding))
    return scores


def _terms(text: str) -> set[tuple[str, str]]:
    """A month matches its number too, since tables write March 2031 as 2031-03."""
    months = [name.lower() for name in calendar.month_name]
    words = [word.lower() for word in terms.tokens(text)]
    named = {months.index(word) for word in words if word in months}
    named |= {int(number) for number in re.findall(r"\d{4}-(0[1-9]|1[0-2])\b", text)}
    found = {("", rf"\b{months[n][:3]}(?:{months[n][3:]})?\b|\d{{4}}-{n:02}\b") for n in named}
    for stem in terms.stems(" ".join(word for word in words if word not in months)):
        found.add((stem, rf"(?<!\d)0?{stem}(?!\d)" if stem.isdigit() else rf"\b{stem}"))
    return found | {(day, day) for day in re.findall(r"\d{4}-\d\d-\d\d", text)}


def _folded(text: str) -> str:
    plain = text if text.isascii() else unicodedata.normalize("NFKD", text)
    return re.sub(r"[\u0300-\u036f]", "", plain).lower()
