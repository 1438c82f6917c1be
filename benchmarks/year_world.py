"""The outside world of `benchmarks.year`: an exchange, a feed of real headlines, and stand-ins.

The stand-ins judge nothing. They write as much as the budget expects, in random words, so
that no two replies share text.
"""

import asyncio
import json
from collections import deque
from collections.abc import Sequence
from random import Random

from aiohttp import web

from benchmarks.window_cases import criteria
from cruxd.sandbox import stand_ins
from cruxd.sandbox.exchange import PolymarketServer
from cruxd.sandbox.model_host import ModelHost, ModelResponse, Prompt
from cruxd.sandbox.publisher import Publisher
from cruxd.sandbox.server import serve
from cruxd.state.records.clock import VirtualClock
from cruxd.state.records.times import DAY, HOUR, Instant, parse_time
from cruxd.state.records.world import Article, Market

START = parse_time("2026-04-01")
MARKETS = 40_000
NEW_MARKETS_A_DAY = 480
SEARCHES = 4  # in each run of the resolver
PICKED = 0.1  # the share of the screener's calls that set off such a run


class World:
    def __init__(self, news: Sequence[Article]) -> None:
        self._random, self._clock = Random(0), VirtualClock(START - 40 * DAY)
        self._titles = [a.title for a in news if START - 14 * DAY < a.seen_at < START]
        self._words = " ".join(self._titles).split()
        self._coming = deque(a for a in news if a.seen_at > START - 3 * HOUR)
        self._exchange, self._publisher = PolymarketServer(self._clock), Publisher(self._clock)
        self._publisher.forget_after("news", 6 * HOUR)
        self._markets: list[Market] = []

    def prose(self, tokens: int) -> str:
        words = self._random.choices(self._words, k=tokens * 2 // 3)
        return "\n".join(" ".join(words[at : at + 60]) for at in range(0, len(words), 60))

    def market(self, number: int) -> Market:
        """A tenth of them have a price at which a window may open."""
        return Market(
            id=str(number),
            question=f"Will it turn out that {self._titles[number % len(self._titles)]}?",
            description=self.prose(250),
            event_id=str(number),
            start=START - 90 * DAY,
            end=START + 200 * DAY,
            volume_total=1e5,
            volume_month=1e4,
            price=0.03 if number % 10 else 0.5,
        )

    def crux(self, start: Instant, deadline: Instant) -> tuple[str, str]:
        titles = self._random.sample(self._titles, 2)
        condition = f"officials announce that {' or that '.join(titles)}"
        return f"Will officials confirm that {titles[0]}?", criteria(condition, start, deadline)

    async def run(self, announce) -> None:
        self._list(MARKETS)
        host = ModelHost()
        host.add("generator", self._generate)
        host.add("judge", self._judge)
        async with serve(self, self._exchange, self._publisher, host) as url:
            announce(url)
            await asyncio.Event().wait()

    def routes(self) -> list[web.RouteDef]:
        return [web.post("/clock/{time}", self._advance)]

    def _list(self, count: int) -> None:
        for number in range(len(self._markets), len(self._markets) + count):
            self._markets.append(self._exchange.list_market(self.market(number)))

    async def _advance(self, request: web.Request) -> web.Response:
        """An hour's news and listings, and a trade and a new price in each followed market."""
        now = self._clock.time = int(request.match_info["time"])
        while self._coming and self._coming[0].seen_at <= now:
            self._publisher.publish("news", self._coming.popleft())
        self._list(NEW_MARKETS_A_DAY // 24)
        followed = set().union(*(client.tokens for client in self._exchange.clients))
        for market in self._markets:
            if market.yes_token in followed:
                price = self._random.randrange(450, 550) / 1000
                await self._exchange.quote(market.id, price - 0.005, price + 0.005)
                await self._exchange.trade(market.id, price, 200)
        return web.Response()

    def _generate(self, prompt: Prompt) -> ModelResponse:
        today, last_day = (stand_ins.field_of(prompt, label) for label in ("Today", "Last day"))
        question, conditions = self.crux(parse_time(today), parse_time(last_day))
        crux = {"question": question, "resolution_criteria": conditions, "end_date": last_day}
        crux |= {"background_information": self.prose(400), "rationale": self.prose(200)}
        return ModelResponse(json.dumps([crux]), reasoning=self.prose(2_000))

    def _judge(self, prompt: Prompt) -> ModelResponse:
        if prompt.tools:
            return self._resolve(prompt)
        if not stand_ins.field_of(prompt, "Crux"):
            return ModelResponse(stand_ins.verifier(prompt).text, reasoning=self.prose(4_000))
        picks = {"Q1": [1]} if self._random.random() < PICKED else {}
        return ModelResponse(json.dumps({"may_settle": picks}), reasoning=self.prose(150))

    def _resolve(self, prompt: Prompt) -> ModelResponse:
        """It never finds an event, so that every crux stays open for its whole window."""
        closing = stand_ins.field_of(prompt, "Run") == "closing"
        thought = self.prose(500 if closing else 350)
        if len(prompt.tool_results) < SEARCHES:
            words = json.loads(stand_ins.field_of(prompt, "Crux"))["question"].split()[4:]
            query = " ".join(self._random.sample(words, min(5, len(words))))
            return ModelResponse(tool_calls=[("search_news", {"query": query})], reasoning=thought)
        shown = stand_ins.rows_of(*prompt.tool_results, *prompt.said[1:])
        finding = {
            "reason": self.prose(100),
            "decision": "no_deadline" if closing else "not_yet",
            "citations": [{"article_id": a["article_id"], "quote": a["title"]} for a in shown[-1:]],
        }
        return ModelResponse(json.dumps(finding), reasoning=thought)
