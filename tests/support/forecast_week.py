"""The judged week of windows, with a forecaster whose beliefs a test can set."""

import json

from cruxd.sandbox.model_host import ModelResponse
from cruxd.state import markets
from tests.support import tapes
from tests.support.judged_week import JudgedWeek

MODES = ("no_news", "brief", "naive_rag", "agentic_rag")
GIVEN_CRUX = {"p_crux": 0.5, "p_if_yes": 0.9, "p_if_no": 0.3}


def says(**answer):
    return ModelResponse(json.dumps(answer))


def is_on_a_crux(prompt):
    return "\nCrux: " in prompt.said[0]


def steady(prompt):
    if prompt.tools and not prompt.tool_results:
        search = {"query": "Arden bridge", "top_k": 50}
        return ModelResponse("Look it up.", tool_calls=[("search_articles", search)])
    return says(**GIVEN_CRUX) if is_on_a_crux(prompt) else says(probability=0.5)


class ForecastWeek(JudgedWeek):
    def __init__(self, folder):
        super().__init__(folder)
        self.respond = steady
        self.prompts = []
        self.host.add("seer", self._ask)

    def _ask(self, prompt):
        self.prompts.append(prompt)
        return self.respond(prompt)

    def tables(self, price=None, **tables):
        made = super().tables(price, **{"forecasts": {}} | tables)
        seer = tapes.model("seer", self.url, "forecaster") | {"max_tokens": 32_000}
        made["models"].append(made["models"][0] | seer)
        return {name: table for name, table in made.items() if table is not None}

    def close(self, outcome, number=0):
        """With no outcome, the market is opened again."""
        closed_at = outcome and self.clock()
        markets.save(
            self.db, [tapes.market(number, closed_at=closed_at, outcome=outcome)], self.clock()
        )

    def forecasts(self, column="status"):
        """By mode, or for a crux by its generator."""
        rows = self.rows("SELECT * FROM forecast_scores ORDER BY forecast_id")
        return {row["generator"] or row["forecast_mode"]: row[column] for row in rows}

    def on_cruxes(self, column):
        return {row["generator"]: row[column] for row in self.rows("SELECT * FROM crux_forecasts")}
