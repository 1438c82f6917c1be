"""A stand-in for the models that judge inferability. It counts shared words, and knows nothing.

A headline that repeats a question's words points to Yes, unless it sounds like a setback.
"""

import json
import re
from typing import Any

from cruxd.sandbox.model_host import ModelResponse, Prompt, Responder
from cruxd.sandbox.stand_ins import field_of, rows_of

_WORD = re.compile(r"[^\W\d_]{3,}")
_EMPTY = frozenset({"will", "the", "and", "for", "before", "after", "with", "than", "any"})
_SETBACK = re.compile(r"\b(reject|den(y|ies)|refus|fail|stall|delay|rules out)", re.I)
_WEIGHTY = re.compile(r"decisive|hangs on|no way round|is final")
_DASH = " \N{EM DASH} "  # between a headline and its summary
_STEM_LETTERS = 5
_HAPPENS = 0.6
_BASE_RATE = 0.35


def assessor(prompt: Prompt) -> ModelResponse:
    return ModelResponse(json.dumps(_answer(prompt)))


def beside(other: Responder) -> Responder:
    """One model in two roles: `other` gets every prompt that is not for an assessor."""

    def respond(prompt: Prompt) -> Any:
        ours = re.match(r"(Question|Article|Later event|Statements|Period)\b", prompt.said[0])
        return assessor(prompt) if ours else other(prompt)

    return respond


def _answer(prompt: Prompt) -> dict[str, Any]:
    rows = rows_of(prompt.said[0])
    question, article, later, latest = (
        json.loads(field_of(prompt, label) or "null")
        for label in ("Question", "Article", "Later event", "Latest event")
    )
    if article and question:
        return {"rating": 1 + int(4.9 * _share(question, article["title"]))}
    if article:
        return {"summary": article["text"].partition(". ")[0]}
    if later:
        rows.sort(key=lambda row: -_share(later["event"], row["event"]))
        return {"events": [row["event"] for row in rows]}
    if field_of(prompt, "Period"):
        happened = sum(row["happened"] for row in rows)
        return {"probability": _HAPPENS**happened * (1 - _HAPPENS) ** (len(rows) - happened)}
    if not question:
        return {"summary": rows[0]["event"]}
    if latest:
        earlier = sum(_lean(question, row["event"], row["happened"]) for row in rows)
        own = _lean(question, latest["event"], latest["happened"])
        return _probability(0.5 + 0.5 * own + 0.03 * earlier)
    if '"precedents"' in prompt.said[0]:
        words = [word for word in _WORD.findall(question) if word.lower() not in _EMPTY]
        names = [word for word in words if word[0].isupper()]
        kinds = {"entities": names, "steps": words, "precedents": words[len(words) // 2 :]}
        return {kind: [" ".join(chosen)] for kind, chosen in kinds.items()}
    leans = [_lean(question, row["title"] + _DASH + row["summary"], True) for row in rows]
    return _probability(_BASE_RATE + 0.4 * sum(leans) / max(len(leans), 1))


def _lean(question: str, report: str, happened: bool) -> float:
    """From -1 to 1."""
    towards_yes = happened != bool(_SETBACK.search(report))
    headline = report.partition(_DASH)[0]
    weight = _share(question, headline) * (1.5 if _WEIGHTY.search(report) else 1)
    return min(weight, 1) * (1 if towards_yes else -1)


def _share(text: str, other: str) -> float:
    """Of the first text's words, how many the other has."""
    wanted, held = (
        {word[:_STEM_LETTERS] for word in _WORD.findall(each.lower()) if word not in _EMPTY}
        for each in (text, other)
    )
    return len(wanted & held) / max(len(wanted), 1)


def _probability(value: float) -> dict[str, float]:
    return {"probability": round(min(max(value, 0.01), 0.99), 3)}
