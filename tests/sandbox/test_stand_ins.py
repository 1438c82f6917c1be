"""The real agents and the stand-ins together, on the simulated world."""

import json
from collections import Counter

import numpy as np
import pytest
from msgspec.structs import replace

from cruxd.agents.audit import audit
from cruxd.agents.generator import generate, read_answer
from cruxd.agents.llm.chat import Reply, ToolCall
from cruxd.agents.llm.client import Client
from cruxd.agents.llm.providers import ModelSettings
from cruxd.agents.resolver import Found, resolve
from cruxd.agents.screener import Headline, screen
from cruxd.agents.templates import builtin
from cruxd.agents.terms import stems, without_dates
from cruxd.agents.verifier import VerifierCase, verify
from cruxd.sandbox import stand_ins
from cruxd.sandbox.model_host import ModelHost, Prompt
from cruxd.sandbox.server import serve
from cruxd.sandbox.world import PriceMove, Publication, World
from cruxd.scoring.beliefs import Beliefs
from cruxd.scoring.t_test import paired_p_value
from cruxd.state.records.benchmark import Crux, Window
from cruxd.state.records.times import DAY, HOUR, parse_time

START = parse_time("2026-01-01")
END = START + 30 * DAY
LEAD_HOURS = 96


class Direct:
    """A responder as a Model, without the sockets, for running hundreds of windows."""

    def __init__(self, responder):
        self._responder = responder

    def chat(self, template, instructions, tools=()):
        self._prompt = Prompt(instructions=instructions, tools=[tool.name for tool in tools])
        return self

    async def say(self, text):
        self._prompt.said.append(text)
        return await self.answer({})

    async def answer(self, results):
        self._prompt.tool_results.extend(results.values())
        response = self._responder(self._prompt)
        calls = [ToolCall(name, name, json.dumps(args)) for name, args in response.tool_calls]
        return Reply(response.text, tuple(calls))


class Unmetered:
    async def reserve(self, template, dollars):
        return 0

    async def settle(self, call_id, exchange):
        pass


class Trial:
    """One 30-day window on one market of a world."""

    def __init__(self, world, market, first_id=1):
        place = market.question.split()[1] + " "
        news = [h.article for h in world.happenings if isinstance(h, Publication)]
        news = [article for article in news if article.title.startswith(place)]
        self.news = [replace(article, id=n) for n, article in enumerate(news, first_id)]
        self.window = Window(market_id=market.id, start=START, end=END, question=market.question)
        moves = [h for h in world.happenings if isinstance(h, PriceMove)]
        moves = [move for move in moves if move.market_id == market.id]
        hours = np.arange(START - LEAD_HOURS * HOUR, END + 72 * HOUR, HOUR)
        latest = np.searchsorted([move.at for move in moves], hours) - 1
        self.beliefs = Beliefs(np.array([(move.bid + move.ask) / 2 for move in moves])[latest])
        self.random_kl = self.beliefs.candidates(LEAD_HOURS, LEAD_HOURS + 719).kl.mean()

    async def __call__(self, query, since, until):
        found = [article for article in self.news if since <= article.seen_at <= until]
        found.sort(
            key=lambda a: (
                -len(set(query.split()) & set(f"{a.title} {a.summary}".replace(".", "").split()))
            )
        )
        return Found(found[:10])

    async def coverage(self, crux):
        asked = stems(without_dates(crux.question)) - stems("approve")
        return [
            article for article in self.news if asked <= stems(f"{article.title} {article.summary}")
        ]

    async def play(self, writer, judge):
        brief = [article for article in self.news if article.seen_at <= START]
        reply = await generate(writer, builtin("generator"), self.window, brief)
        answer = read_answer(reply.text, reply.finish_reason, self.window)
        if answer.invalid:
            return None
        assert not audit(answer.question, answer.criteria, self.window.question)
        text = {"question": answer.question, "criteria": answer.criteria}
        crux = Crux(id=1, **text, start=START, sealed_at=START, deadline=answer.deadline)
        verdict = await resolve(judge, crux, self, now=END + DAY, closing=True)
        cited = {citation.article_id for citation in verdict.citations}
        return VerifierCase(
            crux, verdict, [article for article in self.news if article.id in cited]
        )

    def score(self, case):
        if case is None or case.verdict.resolution is None:
            return 0.0
        return self.beliefs.score(LEAD_HOURS + (case.verdict.resolved_at - 1 - START) // HOUR).kl


def trials_of(world):
    plain = [m for m in world.markets if m.start < START and 0.1 < m.price < 0.9]
    return [Trial(world, market) for market in plain[:60]]


async def play_all(trials, skill, seed=1):
    writer, judge = Direct(stand_ins.generator(skill, seed)), Direct(stand_ins.judge)
    return [await trial.play(writer, judge) for trial in trials]


@pytest.fixture(scope="module")
def world():
    return World(1, START, 34, 72)


@pytest.fixture(scope="module")
def trials(world):
    return trials_of(world)


async def test_skill_beats_random_timing_and_its_lack_does_not(trials):
    baseline = [trial.random_kl for trial in trials]
    skilled, weak = [
        paired_p_value(list(map(Trial.score, trials, await play_all(trials, skill))), baseline)
        for skill in (0.9, 0.0)
    ]
    assert skilled < 0.001
    assert weak > 0.05


async def test_every_kind_of_outcome_occurs(trials):
    cases = await play_all(trials, 0.5)
    kinds = Counter(case and (case.verdict.rule or case.verdict.failure) for case in cases)
    assert kinds.keys() == {None, "yes_event", "no_irreversible", "no_deadline", "observability"}


async def test_answers_depend_on_neither_call_order_nor_article_ids(world, trials):
    def outcomes(cases):
        return [c and (c.crux, replace(c.verdict, citations=())) for c in cases]

    markets = {market.id: market for market in world.markets}
    renumbered = [Trial(world, markets[t.window.market_id], first_id=500) for t in trials[:12]]
    backwards = await play_all(renumbered[::-1], 0.5)
    assert outcomes(await play_all(trials[:12], 0.5)) == outcomes(backwards[::-1])


async def test_all_four_roles_work_over_http(trials):
    cases = await play_all(trials, 1.0)
    trial, expected = next(
        pair for pair in zip(trials, cases, strict=True) if pair[1].verdict.rule == "yes_event"
    )
    host = ModelHost()
    host.add("writer", stand_ins.generator(1.0, 1))
    host.add("judge", stand_ins.judge)
    async with serve(host) as url:
        provider = {"provider": "openai-compatible", "base_url": f"{url}/v1"}
        clients = [
            Client(ModelSettings(name=name, model=name, **provider), None)
            for name in ("writer", "judge")
        ]
        writer, judge = (client.metered(Unmetered()) for client in clients)
        try:
            case = await trial.play(writer, judge)
            [report] = case.articles
            shown = [Headline(each, {case.crux.id: ""}) for each in trial.news]
            [picked] = (await screen(judge, [case.crux], shown)).values()
            too_soon = report.seen_at - 1
            early = await resolve(judge, case.crux, trial, now=too_soon, closing=False)
            verified = await verify(judge, trial.window.question, [case])
        finally:
            for client in clients:
                await client.aclose()
    assert case == expected
    assert (picked, early) == ([report], None)
    assert (verified[1].resolved_at, verified[1].precision) == (report.published_at, "stated")
