"""An archive, a model on a loopback port, and the real loops over them."""

import json
from contextlib import asynccontextmanager

from cruxd.daemon.app import open_context, request_loops
from cruxd.daemon.inferability import queue
from cruxd.daemon.inferability.queue import Assess
from cruxd.daemon.runtime.loops import Service
from cruxd.daemon.services.models import Models
from cruxd.daemon.services.roster import Roster
from cruxd.sandbox.model_host import ModelHost, ModelResponse
from cruxd.sandbox.stand_in_assessor import assessor
from cruxd.state import articles, meta
from cruxd.state.inferability import ResolvedQuestion
from cruxd.state.records.clock import VirtualClock
from cruxd.state.records.times import DAY, HOUR
from tests.support import tapes

RESOLVED = tapes.START + 5 * DAY + 15 * HOUR
CUTOFF = tapes.START + 4 * DAY
NOW = tapes.FINAL + DAY
QUESTION = "Will Arden build the bridge?"
SMALL = {"candidates": 6, "articles": 3, "clusters": 1, "repeats": 1, "forecasts": 1}
NEWS = [
    tapes.article("Arden harvest is in", CUTOFF - 5 * DAY),
    tapes.article("Bridge funding stalls in Arden", CUTOFF - 3 * DAY),
    tapes.article("Arden votes to build a bridge", CUTOFF - DAY),
]


def question(**changes):
    fields = {"id": "q", "question": QUESTION, "outcome": "Yes", "resolved_at": RESOLVED}
    return ResolvedQuestion(kind="file", **fields | changes)


def says(**fields):
    return ModelResponse(json.dumps(fields))


def step_of(prompt):
    """Which of the shipped prompts it is."""
    marks = {
        '"precedents"': "queries",
        '"rating"': "rating",
        "Later event:": "extract",
        "Statements,": "merge",
        "Period:": "joint",
        "Latest event:": "conditional",
        "Today:": "forecast",
    }
    return next((step for mark, step in marks.items() if mark in prompt.said[0]), "summary")


class AssessmentSetup:
    """`answers` holds, by step, what replaces the stand-in. It may return None to pass."""

    def __init__(self, db):
        self.db = db
        self.url = None
        self.clock = VirtualClock(NOW)
        self.prompts = []
        self.answers = {}
        self.others = []  # more [[models]]
        self.host = ModelHost()
        self.host.add("seer", self.respond)

    def respond(self, prompt):
        self.prompts.append(prompt)
        own = self.answers.get(step_of(prompt))
        return (own and own(prompt)) or assessor(prompt)

    def said(self, step=None):
        return [each.said[0] for each in self.prompts if step in (None, step_of(each))]

    def stock(self, news=NEWS):
        meta.put(self.db, "clock", NOW)
        return articles.add(self.db, news)

    def tables(self, budget=None, windows=None, **settings):
        model = tapes.model("seer", self.url, "forecaster") | {"input_price": 1, "output_price": 5}
        return {
            "news": {"embedding_model": ""},
            "models": [model, *self.others],
            "windows": windows or {},
            "budget": budget or {},
            "inferability": SMALL | settings,
        }

    @asynccontextmanager
    async def daemon(self, embedder=None, **settings):
        config = tapes.config(**self.tables(**settings))
        models = Models(self.db, config, Roster(config), self.clock)
        async with open_context(models, embedder=embedder) as ctx:
            inbox, _, assessing = request_loops(ctx)
            inbox.seconds = assessing.seconds = 0.05
            yield ctx, Service([inbox, assessing], ctx.jobs)

    async def run(self, request=None, **settings):
        """Start a daemon, let it do all that is due, and stop it. Gives the view's rows."""
        async with self.daemon(**settings) as (ctx, service):
            if request:
                queue.queue(ctx, self.db, request, self.clock())
            await service.step()
        return self.view("inferability")

    async def assess(self, subject=None, **settings):
        (row,) = await self.run(Assess(listed=(subject or question(),)), **settings)
        return row

    def view(self, name, key=None):
        return tapes.view(self.db, name, key)

    async def replay(self):
        """Two final windows, whose markets then resolve Yes and No."""
        closed = {"closed_at": tapes.FINAL + HOUR}
        markets = [
            tapes.market(0, outcome="Yes", **closed),
            tapes.market(1, outcome="No", **closed),
        ]
        news = [
            *NEWS[:2],
            tapes.article("Senate to vote on the toll", CUTOFF - 2 * DAY),
            NEWS[2],
            tapes.article("Belmar hopes to build a bridge", CUTOFF + DAY),
        ]
        price = tapes.step(RESOLVED)
        recorded = tapes.tape(
            markets,
            [each for m in markets for each in tapes.readings(m.id, price, last=NOW)],
            news=news,
            windows=[tapes.window("m0"), tapes.window("m1")],
            cruxes=[
                tapes.crux("sharp", RESOLVED, question="Will the senate vote on the toll?"),
                tapes.crux("dull", None, None),
                tapes.crux("sharp", tapes.END - 1, "No", market_id="m1"),
            ],
        )
        await tapes.play(self.db, recorded)
