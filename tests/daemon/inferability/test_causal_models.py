"""CIL against the truth, through the real prompts, provider client, reader and database.

The model knows a small causal model's observational probabilities, and nothing of interventions.
The truth is worked out apart from equation 6, by cutting the arrows into a variable.
"""

import json
import math
from itertools import product
from random import Random

import pytest

from cruxd.sandbox.stand_ins import field_of, rows_of
from cruxd.state.records.times import DAY
from tests.support import tapes
from tests.support.assessment_setup import CUTOFF, question, says

HEADLINES = {
    "drought": "Arden drought worsens",
    "strike": "Arden dockers strike",
    "loan": "Arden secures loan",
    "tender": "Arden opens tender",
}
NAMES = {headline: name for name, headline in HEADLINES.items()}


class CausalModel:
    def __init__(self, parents, seed):
        random = Random(seed)
        self.parents = parents
        self.tables = {
            name: {k: random.uniform(0.02, 0.98) for k in product((False, True), repeat=len(own))}
            for name, own in parents.items()
        }

    def probability(self, facts, forced=None):
        total = 0.0
        for values in product((False, True), repeat=len(self.parents)):
            world = dict(zip(self.parents, values, strict=True))
            if facts.items() <= world.items():
                total += math.prod(self._factor(name, world) for name in world if name != forced)
        return total

    def _factor(self, name, world):
        chance = self.tables[name][tuple(world[parent] for parent in self.parents[name])]
        return chance if world[name] else 1 - chance

    def yes_given(self, facts):
        return self.probability(facts | {"yes": True}) / self.probability(facts)

    def effect(self, name):
        made, prevented = (self.probability({name: x, "yes": True}, name) for x in (True, False))
        return made - prevented

    def plain_difference(self, name):
        return self.yes_given({name: True}) - self.yes_given({name: False})


def facts(*rows):
    return {NAMES[row["event"]]: row["happened"] for row in rows}


# Each: the arrows, each event's days before the cut-off, the dependency window, who is confounded.
MODELS = {
    "fork": (
        {"drought": (), "loan": ("drought",), "yes": ("drought", "loan")},
        (3, 1),
        30,
        ["loan"],
    ),
    "two confounders and a mediator": (
        {
            "drought": (),
            "strike": ("drought",),
            "loan": ("drought", "strike"),
            "tender": ("loan",),
            "yes": ("drought", "strike", "loan", "tender"),
        },
        (9, 7, 4, 1),
        30,
        ["strike", "loan", "tender"],
    ),
    "a confounder outside the window, and an event with no effect": (
        {"drought": (), "strike": ("drought",), "loan": ("strike",), "yes": ("drought", "strike")},
        (7, 4, 1),
        3,
        ["strike", "loan"],
    ),
}


@pytest.mark.parametrize(("outcome", "sign"), [("Yes", 1), ("No", -1)])
@pytest.mark.parametrize("name", MODELS)
async def test_cil_is_the_interventional_effect(assessed, name, outcome, sign):
    parents, days, window, confounded = MODELS[name]
    truth = CausalModel(parents, seed=5)
    events = dict(zip(parents, days, strict=False))
    assessed.stock([tapes.article(HEADLINES[e], CUTOFF - ago * DAY) for e, ago in events.items()])

    def conditional(prompt):
        latest = json.loads(field_of(prompt, "Latest event"))
        return says(probability=truth.yes_given(facts(*rows_of(prompt.said[0]), latest)))

    assessed.answers = {
        "joint": lambda p: says(probability=truth.probability(facts(*rows_of(p.said[0])))),
        "conditional": conditional,
    }
    settings = {"articles": 4, "clusters": 3, "dependency_days": window, "forecasts": 0}
    await assessed.assess(question(outcome=outcome), **settings)

    found = {NAMES[row["title"]]: row for row in assessed.view("inferability_articles")}
    assert found.keys() == events.keys()
    for event, row in found.items():
        assert row["cil"] == pytest.approx(sign * truth.effect(event), abs=1e-9)
        near = {HEADLINES[e] for e, ago in events.items() if 0 < ago - events[event] <= window}
        assert set(json.loads(row["earlier_events"])) == near
    for event in confounded:
        assert abs(found[event]["cil"] - sign * truth.plain_difference(event)) > 0.005
