"""One week's windows, judged by stand-in models over real sockets, on a clock moved by hand."""

import asyncio
import itertools
import json
from contextlib import asynccontextmanager, suppress

from cruxd.daemon.app import Lifecycle, open_context, request_loops
from cruxd.daemon.lifecycle.draw import open_window
from cruxd.daemon.runtime.loops import Service
from cruxd.daemon.services.models import Models
from cruxd.daemon.services.roster import Roster
from cruxd.results.integrity import problems
from cruxd.sandbox import stand_ins
from cruxd.sandbox.model_host import ModelHost, ModelResponse
from cruxd.sandbox.publisher import Publisher
from cruxd.state import articles, markets, meta, prices
from cruxd.state.files import open_for_writing
from cruxd.state.records.clock import VirtualClock
from cruxd.state.records.times import DAY, HOUR, format_time
from cruxd.state.records.world import Article, Bar
from tests.support import tapes
from tests.support.shell import cruxd, query, write_config
from tests.support.tapes import END, FINAL, START

EVENT = START + 3 * DAY + 14 * HOUR + 1800  # the price jumps at the next whole hour
DEADLINE = END - 1
CLOSING = END + DAY
FUNDING = "Will the Arden Senate approve the funding by 2031-03-07?"
PETITION = "Will the Arden Cabinet approve the petition by 2031-03-07?"
APPROVED = "Arden Senate approves funding"
PUT_OFF_AT = START + 5 * DAY + 18 * HOUR


def finding(decision, **fields):
    return ModelResponse(json.dumps({"decision": decision, "reason": "As reported."} | fields))


def shown(prompt):
    """The articles or cases that a judge has been given."""
    lines = "\n".join([prompt.said[0], *prompt.tool_results]).splitlines()
    return [json.loads(line) for line in lines if line.startswith('{"')]


def judge(resolver=stand_ins.resolver, screener=stand_ins.screener, verifier=stand_ins.verifier):
    def respond(prompt):
        if prompt.tools:
            return resolver(prompt)
        return (verifier if prompt.said[0].startswith("Main question") else screener)(prompt)

    return respond


def blind(_):
    return ModelResponse('{"may_settle": []}')


def after_a_search(decide):
    """A resolver that searches as the stand-in does, and then decides in its own way."""
    return lambda prompt: decide(prompt) if prompt.tool_results else stand_ins.resolver(prompt)


def never_happened(prompt):
    """Misses the event, and cites whatever it was shown as coverage."""
    cited = [{"article_id": each["article_id"], "quote": each["title"]} for each in shown(prompt)]
    return finding("no_deadline", citations=cited)


class JudgedWeek:
    """It is also the daemon's market source, with every price stored beforehand."""

    def __init__(self, folder):
        self.path = folder / "week.db"
        self.clock = VirtualClock(START)
        self.host = ModelHost()
        self.publisher = Publisher(self.clock)
        self.url = None
        self.price_jumps_at = EVENT
        self.silent = range(0)  # when our feeds bring nothing
        self.questions = {"ada": FUNDING, "bo": PETITION}
        self._coming = []
        self._numbers = itertools.count()
        self.host.add("judge", judge())
        self.host.add("fresh", judge())
        for name in self.questions:
            self.host.add(name, lambda _, name=name: tapes.answer(self.questions[name]))

    def tables(self, price=None, resolvers=("judge", "fresh"), **tables):
        """`price` is every model's, in dollars a million tokens."""
        priced = {} if price is None else {"input_price": price, "output_price": price}
        roles = dict.fromkeys(self.questions, "generator") | dict.fromkeys(resolvers, "resolver")
        return {
            "database": str(self.path),
            "polymarket": dict.fromkeys(("gamma_url", "clob_url", "data_url"), self.url)
            | {"ws_url": self.url.replace("http", "ws")},
            "news": {"embedding_model": ""},
            "models": [
                tapes.model(name, self.url, role) | priced | {"max_tokens": 500}
                for name, role in roles.items()
            ],
        } | tables

    def config_file(self, **tables):
        return write_config(self.path.with_name("week.toml"), self.tables(**tables))

    def outside(self):
        return {"url": self.url, "spacing_seconds": 0}

    @asynccontextmanager
    async def running(self, reader=None, **tables):
        config = tapes.config(**self.tables(**tables))
        with open_for_writing(self.path, "demo") as self.db:
            models = Models(self.db, config, Roster(config), self.clock)
            async with open_context(models, pages=reader) as self.ctx:
                inbox, rerunning, _ = request_loops(self.ctx)
                inbox.seconds = rerunning.seconds = 0.02
                lifecycle = Lifecycle(self.ctx, self, rescore_every=365 * DAY)
                self.service = Service([inbox, rerunning, *lifecycle.loops()], self.ctx.jobs)
                yield
            assert problems(self.db) == []

    @asynccontextmanager
    async def serving(self):
        """The loops run by themselves, as in the live daemon."""
        loops = asyncio.create_task(self.service.run())
        try:
            yield
        finally:
            loops.cancel()
            with suppress(asyncio.CancelledError):
                await loops

    def list_market(self, number=0):
        market, price = tapes.market(number), tapes.step(self.price_jumps_at)
        hours = range(START - 4 * DAY, FINAL + 1, HOUR)
        markets.save(self.db, [market], self.clock())
        prices.save_bars(self.db, (Bar(market.id, h, price(h), 1000.0, "tape") for h in hours))
        return market

    async def open(self, number=0):
        open_window(self.ctx, self.list_market(number), START, END, [], self.ctx.config.scoring)
        await self.service.step()

    def article(self, title, at, **fields):
        url = f"{self.url}/articles/{next(self._numbers)}"
        return Article(url=url, source="news.example", title=title, seen_at=at, **fields)

    def report(self, title=APPROVED, at=EVENT, **fields):
        """Our feeds bring it at that time."""
        self._coming.append(self.article(title, at, **fields))
        return self._coming[-1]

    async def go_to(self, *times):
        for time in times:
            for at in range(START + 6 * HOUR, time + 1, 12 * HOUR):
                if at > self.clock.time and at not in self.silent:
                    filler = f"Arden harvest fair enters hour {(at - START) // HOUR}"
                    self.report(
                        "Arden Cabinet puts off petition" if at == PUT_OFF_AT else filler, at
                    )
            self._coming.sort(key=lambda article: article.seen_at)
            articles.add(self.db, (a for a in self._coming if a.seen_at <= time))
            self._coming = [article for article in self._coming if article.seen_at > time]
            self.clock.time = time
            meta.put(self.db, "clock", time)
            await self.service.step()

    async def run_week(self, windows=1, **tables):
        """The senate approves, and the cabinet never rules."""
        async with self.running(**tables):
            for number in range(windows):
                await self.open(number)
            self.report()
            await self.go_to(CLOSING, FINAL)

    async def cruxd(self, *arguments):
        return await asyncio.to_thread(cruxd, *arguments)

    def rows(self, sql):
        return query(self.path, sql)

    def column(self, sql):
        return [next(iter(row.values())) for row in self.rows(sql)]

    def crux(self, model="ada"):
        return self.rows(f"SELECT * FROM crux_scores WHERE model = '{model}' ORDER BY crux_id")[0]

    def verdict(self, model="ada"):
        crux = self.crux(model)
        return crux["status"], crux["resolution"], crux["resolved_at"]

    def stages(self, model="ada"):
        crux_id = self.crux(model)["crux_id"]
        return self.column(f"SELECT stage FROM verdict_history WHERE crux_id = {crux_id}")

    def board(self):
        return {row["model"]: row for row in self.rows("SELECT * FROM scoreboard")}

    def statuses(self):
        return self.column("SELECT coalesce(void_reason, status) FROM window_scores")

    def calls(self, purpose):
        return len(self.rows(f"SELECT 1 FROM model_calls WHERE purpose = '{purpose}'"))

    def catalogue(self):
        return [self.list_market(number) for number in range(len(tapes.PLACES))]

    async def prepare(self, market):
        return market

    def flush(self):
        pass

    def has_told_all(self, window):
        return True


def resolved(label, at):
    return "resolved", label, format_time(at)


OPEN = "open", None, None
