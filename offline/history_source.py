"""Fetches what a tape of the past needs, and keeps each answer so that a second run can resume."""

import asyncio
import hashlib
import shutil
from collections.abc import Awaitable, Callable, Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import NoReturn, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from cruxd.agents import terms
from cruxd.daemon.config.search import GdeltTable, SearchService, SearchTable
from cruxd.daemon.config.settings import Config
from cruxd.state.records.errors import OutsideError, UserError
from cruxd.state.records.times import DAY, MINUTE, Instant, Now
from cruxd.state.records.world import Article, Market
from cruxd.streams.http import Http
from cruxd.streams.news.prediction_markets import is_prediction_market
from cruxd.streams.polymarket.gamma import Gamma
from cruxd.streams.polymarket.history import History

T = TypeVar("T")

MONTH = 30 * DAY
_SEARCH_TRIES = 3  # GDELT turns many requests away, however they are spaced
_LONGEST_REST = 2 * MINUTE


class Trades(Struct, frozen=True):
    cash: dict[Instant, float]  # by hour; one that is left out is unknown
    shares: dict[Instant, float]

    def shares_between(self, since: Instant, until: Instant) -> float:
        return sum(shares for hour, shares in self.shares.items() if since <= hour < until)


class AnswerCache:
    """A folder of answers, each named by its question, so that a changed setting asks afresh."""

    def __init__(self, tape: Path) -> None:
        target = tape.resolve()
        self._folder = target.parent / f".cruxd-history-{target.name}"

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    async def get(self, question: object, shape: type[T], ask: Callable[[], Awaitable[T]]) -> T:
        path = self._folder / hashlib.sha256(msgspec.json.encode(question)).hexdigest()
        try:
            return msgspec.msgpack.decode(path.read_bytes(), type=shape)
        except (FileNotFoundError, msgspec.DecodeError):  # not asked yet, or its writing was cut
            answer = await ask()
        self._folder.mkdir(exist_ok=True)
        path.write_bytes(msgspec.msgpack.encode(answer))
        return answer


def dated_searches(config: Config) -> Sequence[SearchTable]:
    """The configured services that search by date, or else GDELT, which needs no key."""
    return [each for each in (config.asknews, config.exa, config.gdelt) if each] or [GdeltTable()]


class PastSource:
    """Serves windows that open in `[since, until)`. A failure is an OutsideError."""

    def __init__(
        self,
        http: Http,
        config: Config,
        answers: AnswerCache,
        now: Now,
        since: Instant,
        until: Instant,
    ) -> None:
        self._config, self._answers = config, answers
        self._gamma = Gamma(http, config.polymarket, now)
        self._history = History(http, config.polymarket, now)
        tables = dated_searches(config)
        self._services = [each.connect(http, now, _unused, _unused) for each in tables]
        self._period = since, until
        self._first_hour = config.scoring.first_hour(since)
        self._last_hour = config.scoring.final_at(until - DAY + config.windows.days * DAY)
        self._scope = config.polymarket, self._first_hour, self._last_hour
        self.searches, self.dollars = 0, 0.0  # of this run and of those that it resumes

    async def catalogue(self, is_wanted: Callable[[Market], bool]) -> list[Market]:
        """Today's volume only prunes: a market that lacks it now lacked it then."""
        settings = self._config.windows

        async def ask() -> list[Market]:
            pages = self._gamma.listed_between(settings.min_volume, *self._period)
            found = {m.id: m async for page in pages for m in page if is_wanted(m)}
            return list(found.values())

        return await self._answers.get(("markets", self._scope, settings), list[Market], ask)

    async def prices(self, market: Market) -> dict[Instant, float]:
        """Only hours for which Polymarket has a price of that hour or the one before."""
        return await self._answers.get(
            ("prices", market.id, self._scope),
            dict[Instant, float],
            lambda: self._history.prices_by_either_route(market, self._first_hour, self._last_hour),
        )

    async def trades(self, market: Market) -> Trades:
        """They reach far enough back to tell whether the market had the volume on each day."""
        first_hour = min(self._first_hour, self._period[0] - MONTH)
        reach = first_hour, self._last_hour, self._config.windows.min_volume

        async def ask() -> Trades:
            cash, walk = await self._history.trades(market, *reach)
            trades = Trades(cash, dict(walk.shares))
            if delay := self._history.delay(self._last_hour):
                raise OutsideError(str(delay).partition(";")[0])  # its advice is for the daemon
            if not trades.shares:
                raise OutsideError(f"Polymarket lacks the trades of market {market.id}")
            return trades

        return await self._answers.get(("trades", market.id, self._scope, reach), Trades, ask)

    async def relevant(self, market: Market, start: Instant) -> list[Article]:
        """Reports dated before `start`, best first. A bare date on that day may hide any hour."""
        found = [await self._search(service, market, start) for service in self._services]
        distinct: dict[str, Article] = {}
        for article in filter(None, chain(*zip_longest(*found))):
            if (article.published_at or start) < start and not is_prediction_market(article.url):
                seen = replace(article, seen_at=start, text="")
                distinct.setdefault(terms.wording(article.title), seen)
        return list(distinct.values())

    async def _search(
        self, service: SearchService, market: Market, start: Instant
    ) -> list[Article]:
        settings, budget = self._config.windows, self._config.budget
        query = terms.without_dates(market.question)
        if service.matches_every_word:  # the other words tell of what may not have happened yet
            query = " ".join(chain(*terms.names(query))) or query
        since = start - settings.article_days * DAY
        search = query, since, start - 1, max(settings.brief_articles, settings.min_articles, 1)
        self.searches += 1
        self.dollars += service.dollars(since)
        for spent, limit in (self.searches, budget.calls), (self.dollars, budget.dollars):
            if limit is not None and spent > limit:
                raise UserError("the searches would pass [budget]; raise it, and run this again")

        async def ask() -> list[Article]:
            for _ in range(_SEARCH_TRIES - 1):
                try:
                    return await service.search(*search)
                except OutsideError as error:
                    if error.kind != "passing" or (error.retry_after or 0) > _LONGEST_REST:
                        raise
                    await asyncio.sleep(error.retry_after or 0)
            return await service.search(*search)

        return await self._answers.get((service.name, search), list[Article], ask)


def _unused(name: str) -> NoReturn:
    raise AssertionError(f"a dated search needs no model and no page, but asked for {name}")
