"""What assessments can cost, before any is made."""

import math

from msgspec import Struct

from cruxd.agents.inferability import GROUP_SIZE
from cruxd.daemon.config.inferability import Method
from cruxd.daemon.services.roster import Roster
from cruxd.state import spending
from cruxd.state.database import Database
from cruxd.state.spending import Cost

# Guesses at a call's tokens in and out, which a model's own means replace after so many calls.
_READING, _ESTIMATING = (900, 100), (600, 150)
_MEASURED_AFTER = 200


class Step(Struct, frozen=True):
    name: str
    model: str
    calls: int
    dollars: float | None  # None is unknown


class CostEstimate(Struct, frozen=True):
    """For one question that reaches every cap, with nothing cached and every reply usable."""

    steps: list[Step]
    measured: bool

    @property
    def priced(self) -> bool:
        return all(step.dollars is not None for step in self.steps)

    @property
    def total(self) -> Cost:
        return sum((Cost(step.dollars or 0.0, step.calls) for step in self.steps), Cost())


def most_calls(method: Method) -> tuple[dict[str, int], dict[str, int]]:
    """The reader's and the model's, by step."""
    before = range(method.articles)  # how many articles each one follows
    events = [min(count, method.clusters) for count in before]
    reading = {
        "queries": 1,
        "ratings": method.candidates,
        "summaries": method.articles,
        "extracts": sum(math.ceil(count / GROUP_SIZE) for count in before),
        "merges": sum(min(count // 2, method.clusters) for count in before),
    }
    estimating = {
        "joint probabilities": method.repeats * sum(2**k for k in events if k),
        "conditional probabilities": method.repeats * sum(2 * 2**k for k in events),
        "forecasts": 2 * method.forecasts,
    }
    return reading, estimating


def quote(db: Database | None, roster: Roster, method: Method) -> CostEstimate:
    measured = {
        bill.name: (bill.input_tokens // answered, bill.output_tokens // answered)
        for bill in (spending.bills_for(db, "inferability", 0) if db else ())
        if bill.input_tokens and (answered := bill.calls - bill.failed) >= _MEASURED_AFTER
    }
    names = method.reader, method.model
    steps = []
    for name, guess, calls in zip(names, (_READING, _ESTIMATING), most_calls(method), strict=True):
        price = roster.clients[name].price(*measured.get(name, guess))
        steps += [Step(step, name, n, price and price * n) for step, n in calls.items()]
    return CostEstimate(steps, all(name in measured for name in names))
