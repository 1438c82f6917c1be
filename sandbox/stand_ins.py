"""Stand-in models for the simulated world: a few rules each, and no judgement at all.

Like a real model, each sees only its prompt. Its reply depends on nothing else, such as the order
of calls, so a run that is disturbed and resumed gets the same answers.
"""

import json
import math
import re
from contextlib import suppress
from random import Random
from typing import Any, TypeAlias

from msgspec import Struct

from cruxd.sandbox import stories
from cruxd.sandbox.model_host import ModelResponse, Prompt, Responder

_Row: TypeAlias = dict[str, Any]

_PREVIEW = re.compile(rf"(.+) {stories.TO_RULE} (.+)")
_DUE = re.compile(r"due on (\d{4}-\d\d-\d\d)")
_CRUX = re.compile(r"Will the (.+) approve the (.+) by \S+\?")
_RAMBLE_SHARE = _VAGUE_SHARE = 0.15  # of the windows in which a generator's skill fails it
# In log odds: about how far the world moves a price at each kind of ruling.
_PIVOTAL, _MINOR, _UNKNOWN = 1.0, 0.1, 0.45
_APPROVED = 0.43  # some rulings are never held
_SURE = 1.8


class _Preview(Struct, frozen=True, order=True):
    due: str
    who: str
    what: str
    pivotal: bool
    url: str


def generator(skill: float, seed: int) -> Responder:
    """Asks about a pivotal ruling, where its brief previews one, with probability `skill`.

    Otherwise it settles for a minor ruling, or now and then for a vague crux or mere prose.
    """

    def respond(prompt: Prompt) -> ModelResponse:
        question, today, last_day = (
            field_of(prompt, label) for label in ("Main question", "Today", "Last day")
        )
        random = Random(f"{seed}/{question}/{today}")
        sharp, lapse = random.random() < skill, random.random()
        if not sharp and lapse < _RAMBLE_SHARE:
            return ModelResponse(
                "Many things could bear on this, and it is hard to single one out."
            )
        coming = [p for p in _previews(prompt) if today < p.due <= last_day]
        choices = [p for p in coming if p.pivotal == sharp] or (coming if sharp else [])
        if not choices or (not sharp and lapse < _RAMBLE_SHARE + _VAGUE_SHARE):
            crux = _vague_crux(today, last_day)
        else:
            crux = _crux_on(random.choice(choices), today, last_day)
        return ModelResponse(json.dumps([crux | {"start_date": today, "end_date": last_day}]))

    return respond


def screener(prompt: Prompt) -> ModelResponse:
    if "on_subject" in prompt.instructions:  # it is choosing a brief
        return ModelResponse(
            json.dumps({"on_subject": [r["number"] for r in rows_of(*prompt.said)]})
        )
    cruxes = map(json.loads, re.findall(r"^Crux: (.*)$", prompt.said[0], re.MULTILINE))
    rows = rows_of(prompt.said[0])
    picks = {
        crux["id"]: [row["number"] for row in rows if row["title"] in _deciding_titles(crux)]
        for crux in cruxes
    }
    return ModelResponse(json.dumps({"may_settle": picks}))


def resolver(prompt: Prompt) -> ModelResponse:
    crux = json.loads(field_of(prompt, "Crux"))
    asked = _CRUX.fullmatch(crux["question"])
    if not prompt.tool_results:
        query = " ".join(asked.groups()) if asked else crux["question"]
        return ModelResponse(tool_calls=[("search_news", {"query": query})])
    articles = sorted(
        (
            row
            for row in rows_of(prompt.said[0], *prompt.tool_results)
            if crux["start_date"] <= row["published"] <= crux["deadline"]
        ),
        key=lambda row: (row["published"], row["title"]),
    )
    deciding = _deciding_titles(crux)
    if report := next((row for row in articles if row["title"] in deciding), None):
        return _finding(
            deciding[report["title"]],
            "A report gives the ruling and its hour.",
            time=report["published"],
            precision="stated",
            citations=_citing(report),
        )
    if field_of(prompt, "Run") != "closing":
        return _finding("not_yet", "No report settles it so far.")
    if not asked:
        return _finding("unresolvable", "It names no event to look for.", failure="observability")
    who, what = asked.groups()
    followed = re.compile(f"{re.escape(who)} [^.]*{re.escape(what)}")
    if covering := [
        row for row in articles if followed.search(f"{row['title']}. {row['summary']}")
    ]:
        reason = f"The news followed the {what} and reported no such ruling."
        return _finding("no_deadline", reason, citations=_citing(covering[-1]))
    if "An outside search answered" in prompt.tool_results[0]:
        return _finding("no_deadline", "An outside search found no such ruling.")
    return _finding("unresolvable", f"No article mentions the {what}.", failure="no_coverage")


def verifier(prompt: Prompt) -> ModelResponse:
    """Cruxes that cite the same report share an event. It finds no fault with their times."""
    rulings = [
        {
            "number": case["number"],
            "event_group": _event_of(case),
            "rule": case["rule"],
            "time": case["time"],
            "precision": case["precision"],
        }
        for case in rows_of(prompt.said[0])
    ]
    return ModelResponse(json.dumps({"rulings": rulings}))


def judge(prompt: Prompt) -> ModelResponse:
    """The resolver, the screener or the verifier: whichever the prompt asks for."""
    if "search_news" in prompt.tools:
        return resolver(prompt)
    return screener(prompt) if field_of(prompt, "Crux") else verifier(prompt)


def forecaster(prompt: Prompt) -> ModelResponse:
    """Adds up the rulings that it has been shown."""
    question = json.loads(field_of(prompt, "Question"))
    place = question.split()[1]
    if prompt.tools and not prompt.tool_results:
        search = {"query": f"{place} {stories.APPROVES} {stories.REJECTS}", "top_k": 10}
        thought = f"I need the latest rulings in {place}."
        return ModelResponse(thought, tool_calls=[("search_articles", search)])
    news = {
        row["title"]: row["summary"]
        for row in rows_of(prompt.said[0], *prompt.tool_results)
        if row["title"].split()[0] == place
    }
    belief = sum(
        sign * _weight(news.get(title.replace(verb, stories.TO_RULE)))
        for verb, sign in ((stories.APPROVES, 1), (stories.REJECTS, -1))
        for title in news
        if f" {verb} " in title
    )
    if not (crux := field_of(prompt, "Crux")):
        return ModelResponse(json.dumps({"probability": _probability(belief)}))
    asked = json.loads(crux)["question"].replace("approve the", stories.TO_RULE)
    step = next((_weight(news[title]) for title in news if title in asked), 0)
    answer = {
        "p_crux": _APPROVED,
        "p_if_yes": _probability(belief + step),
        "p_if_no": _probability(belief - step * _APPROVED / (1 - _APPROVED)),
    }
    return ModelResponse(json.dumps(answer))


def field_of(prompt: Prompt, label: str) -> str:
    found = re.search(rf"^{label}: (.*)$", prompt.said[0], re.MULTILINE)
    return found[1] if found else ""


def rows_of(*texts: str) -> list[_Row]:
    """The articles or cases in a prompt, which come as one JSON object a line."""
    rows = []
    for line in "\n".join(texts).split("\n"):
        if line.startswith('{"'):
            with suppress(ValueError):  # an operator's template may sketch the reply that it wants
                rows.append(json.loads(line))
    return rows


def _previews(prompt: Prompt) -> list[_Preview]:
    previews = []
    for row in rows_of(prompt.said[0]):
        summary = row.get("summary", "")
        if (title := _PREVIEW.fullmatch(row.get("title", ""))) and (due := _DUE.search(summary)):
            pivotal = any(cue in summary for cue in stories.PIVOTAL_CUES)
            previews.append(_Preview(due[1], title[1], title[2], pivotal, row["url"]))
    return sorted(previews)


def _crux_on(preview: _Preview, today: str, last_day: str) -> dict[str, str]:
    return {
        "question": f"Will the {preview.who} approve the {preview.what} by {last_day}?",
        "background_information": f"A decision is due on {preview.due}.\nSources:\n{preview.url}",
        "resolution_criteria": (
            f"Resolves Yes if the news reports that the {preview.who} approved the {preview.what} "
            f"from {today} through {last_day}. A final rejection, or no decision, resolves No."
        ),
        "rationale": "The plan hangs on it." if preview.pivotal else "It is easy to check.",
    }


def _vague_crux(today: str, last_day: str) -> dict[str, str]:
    return {
        "question": f"Will the mood around the plan improve by {last_day}?",
        "background_information": "Opinions differ.",
        "resolution_criteria": f"Resolves Yes if things look better from {today} to {last_day}.",
        "rationale": "Mood matters.",
    }


def _deciding_titles(crux: _Row) -> dict[str, str]:
    """The headlines that would settle a crux, each with the decision that it calls for."""
    asked = _CRUX.fullmatch(crux["question"])
    if not asked:
        return {}
    return {
        f"{asked[1]} {stories.APPROVES} {asked[2]}": "yes",
        f"{asked[1]} {stories.REJECTS} {asked[2]}": "no_irreversible",
    }


def _finding(decision: str, reason: str, **details: object) -> ModelResponse:
    return ModelResponse(json.dumps({"reason": reason, "decision": decision, **details}))


def _citing(article: _Row) -> list[_Row]:
    return [{"article_id": article["article_id"], "quote": article["title"]}]


def _event_of(case: _Row) -> str:
    if case["rule"] == "no_deadline":
        return "deadline"
    return str(case["articles"][0]["title"] if case["articles"] else case["time"])


def _weight(preview: str | None) -> float:
    if preview is None:
        return _UNKNOWN
    return _PIVOTAL if any(cue in preview for cue in stories.PIVOTAL_CUES) else _MINOR


def _probability(belief: float) -> float:
    return round(1 / (1 + math.exp(-max(-_SURE, min(belief, _SURE)))), 3)
