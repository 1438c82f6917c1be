"""A stand-in forecaster for the simulated world. It adds up the rulings that it has been shown."""

import json
import math

from cruxd.sandbox import stories
from cruxd.sandbox.model_host import ModelResponse, Prompt
from cruxd.sandbox.stand_ins import field_of, rows_of

# In log odds: about how far the world moves a price at each kind of ruling.
_PIVOTAL, _MINOR, _UNKNOWN = 1.0, 0.1, 0.45
_APPROVED = 0.43  # some rulings are never held
_SURE = 1.8


def forecaster(prompt: Prompt) -> ModelResponse:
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


def _weight(preview: str | None) -> float:
    if preview is None:
        return _UNKNOWN
    return _PIVOTAL if any(cue in preview for cue in stories.PIVOTAL_CUES) else _MINOR


def _probability(belief: float) -> float:
    return round(1 / (1 + math.exp(-max(-_SURE, min(belief, _SURE)))), 3)
