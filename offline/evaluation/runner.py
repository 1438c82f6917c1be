"""Plays cases through the daemon's own resolving loops, on a virtual clock and a tape's news."""

import math
import tempfile
from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing
from operator import attrgetter
from pathlib import Path

from msgspec.structs import asdict, replace

from cruxd.daemon.app import open_context, resolution_loops
from cruxd.daemon.config.settings import BudgetSettings, Config
from cruxd.daemon.context import Context
from cruxd.daemon.lifecycle.settlement import void
from cruxd.daemon.runtime.loops import Service
from cruxd.daemon.services import budget
from cruxd.daemon.services.meter import CallMeter
from cruxd.daemon.services.roster import Roster
from cruxd.offline.evaluation.cases import Case
from cruxd.offline.evaluation.oracle import REGISTRATION, Oracle, deciding_articles
from cruxd.offline.evaluation.outside import FileSearch
from cruxd.offline.evaluation.report import CaseResult, Report, outcome_of, summarise
from cruxd.offline.evaluation.vector_cache import CachedEmbedder, cache_folder
from cruxd.offline.evaluation.watched_models import WatchedModels
from cruxd.results.output.wording import money
from cruxd.state import articles, cruxes, leads, markets, models, spending, windows
from cruxd.state.files import open_for_writing
from cruxd.state.records.benchmark import Answer, Window
from cruxd.state.records.clock import VirtualClock
from cruxd.state.records.errors import OverBudget, UserError
from cruxd.state.records.times import DAY, HOUR, Instant, floor_day, floor_hour
from cruxd.state.records.world import Article, Market
from cruxd.state.text_index import TextIndex

_SEEN_AT = attrgetter("seen_at")
_AUTHOR = models.Identity("(the cases)", "recorded", "cases")


class Evaluation:
    """Making one checks the configuration and the budget, before anything is read or spent."""

    def __init__(self, cases: Sequence[Case], config: Config, *, oracle: bool) -> None:
        self.cases = cases
        self._oracle = oracle
        config = config.without_outside_search()  # they know how the story ended
        self._config = _oracle_only(config) if oracle else _judges_only(config)
        self._roster = Roster(self._config)
        self.expected = budget.estimate(self._config, self._roster, {})  # for one case
        self._check_budget()
        self.first = min(case.start for case in cases)
        self.last = max(case.deadline for case in cases) + config.scoring.closing_hours * HOUR
        self.clock = VirtualClock(self.first)

    async def run(
        self,
        news: Sequence[Article],
        progress: Callable[[Instant], None] = lambda _: None,
        outside: Sequence[Article] = (),
    ) -> Report:
        """Raises only if a model or the budget gives out before any case has finished.

        The articles of `outside` are never played. They can be found only by searching.
        """
        embedder = CachedEmbedder(self._config.news.embedding_model, cache_folder())
        await embedder.open()
        deciding = deciding_articles(self.cases, [*news, *outside])

        def oracle(meter: CallMeter) -> Oracle:
            case = play.running[meter.attribution.window_id or 0]
            return Oracle(case, deciding[case.id], meter)

        with (
            tempfile.TemporaryDirectory(prefix="cruxd-eval-") as folder,
            open_for_writing(Path(folder, "evaluation.db"), "replay") as db,
            closing(TextIndex(outside)) as index,
        ):
            stand_in = oracle if self._oracle else None
            watched = WatchedModels(db, self._config, self._roster, self.clock, stand_in)
            async with open_context(watched, embedder=embedder) as ctx:
                ctx.search_services = [FileSearch(index, self.clock)] if outside else []
                play = _Play(ctx, watched, embedder, self.cases, news)
                await play.step()
                while not (watched.halted or play.is_over()):
                    self.clock.time = play.next_stop()
                    await play.step()
                    progress(min(self.clock.time, self.last - 1))
            if watched.halted and not play.outcomes:
                if isinstance(watched.halted, OverBudget):
                    raise UserError(
                        f"{watched.halted}, with no case finished; raise it under [budget]"
                    )
                raise watched.halted
            progress(self.last)
            return summarise(
                [play.outcomes[case.id] for case in self.cases if case.id in play.outcomes],
                spending.bills(db),
                oracle=self._oracle,
                resolver=self._roster.judge("resolver") or "",
                screener=self._roster.judge("screener") or "",
                embedding_model=embedder.model or None,
                unfinished=len(self.cases) - len(play.outcomes),
                stopped=str(watched.halted) if watched.halted else None,
            )

    def _check_budget(self) -> None:
        limits, each, count = self._config.budget, self.expected.total, len(self.cases)
        for limit, cost, word in (
            (limits.dollars, each.dollars, money),
            (limits.calls, each.calls, "{:,.0f} calls".format),
        ):
            if limit is not None and cost * count > limit:
                raise UserError(
                    f"the cases are expected to cost {word(cost * count)}, and the budget "
                    f"of {word(limit)} covers {math.floor(limit / cost)} of the {count:,}; "
                    "give fewer, or raise it under [budget]"
                )


def _oracle_only(config: Config) -> Config:
    return replace(config, models=(REGISTRATION,), budget=BudgetSettings())


def _judges_only(config: Config) -> Config:
    """Generators need no key here."""
    if not config.models_in("resolver"):
        raise UserError(
            'no model has roles = ["resolver"]; name a configuration that has one with --config, '
            "or measure routing alone with --oracle"
        )
    judges = tuple(
        replace(model, roles=roles, prompt=None)
        for model in config.models
        if (roles := tuple(r for r in model.roles if r in ("resolver", "screener", "verifier")))
    )
    return replace(config, models=judges)


class _Play:
    """Each case is the one crux of a window of its own, sealed as its first day begins."""

    def __init__(
        self,
        ctx: Context,
        watched: WatchedModels,
        embedder: CachedEmbedder,
        cases: Sequence[Case],
        news: Sequence[Article],
    ) -> None:
        self.running: dict[int, Case] = {}  # by window
        self.outcomes: dict[str, CaseResult] = {}
        self._ctx = ctx
        self._watched = watched
        self._embedder = embedder
        self._waiting = deque(sorted(cases, key=attrgetter("start")))
        self._news = news
        self._played = 0
        self._embedded_day: Instant | None = None
        self._author = models.register(ctx.db, _AUTHOR, [], None, ctx.now())
        self._service = Service(resolution_loops(ctx), ctx.jobs)

    def is_over(self) -> bool:
        return not (self.running or self._waiting)

    def next_stop(self) -> Instant:
        if not self.running:
            return self._waiting[0].start
        now = self._ctx.now()
        stops = [floor_hour(now) + HOUR, leads.next_due(self._ctx.db, now)]
        stops += [article.seen_at for article in self._news[self._played : self._played + 1]]
        return min(stop for stop in stops if stop is not None)

    async def step(self) -> None:
        ctx, now = self._ctx, self._ctx.now()
        while self._waiting and self._waiting[0].start <= now:
            self._open(self._waiting.popleft())
        await self._embed_day(floor_day(now))
        seen = bisect_right(self._news, now, key=_SEEN_AT)
        articles.add(ctx.db, self._news[self._played : seen])
        self._played = seen
        await self._service.step()
        for window_id, case in list(self.running.items()):
            if now > case.deadline:
                self._collect(window_id, case)

    def _open(self, case: Case) -> None:
        db, now = self._ctx.db, self._ctx.now()
        window = Window(
            market_id=case.id,
            start=case.start,
            end=case.deadline + 1,
            question=case.question,
            settings=asdict(self._ctx.config.scoring),
        )
        answer = Answer(question=case.question, criteria=case.criteria, deadline=case.deadline)
        with db.transaction():
            markets.save(db, [Market(id=case.id, question=case.question)], now)
            window = windows.add(db, window, [], now)
            cruxes.seal(db, cruxes.add(db, window.id, self._author), answer, now)
        self.running[window.id] = case

    async def _embed_day(self, day: Instant) -> None:
        """Only the vectors are made ahead of time: no article is stored before it is seen."""
        if day != self._embedded_day and cruxes.watched(self._ctx.db):
            first, end = (bisect_left(self._news, t, key=_SEEN_AT) for t in (day, day + DAY))
            await self._embedder.expect([article.title for article in self._news[first:end]])
            self._embedded_day = day

    def _collect(self, window_id: int, case: Case) -> None:
        """A failing closing run is paid for at each try, so it gets days rather than weeks."""
        ctx, rules = self._ctx, self._ctx.config.scoring
        if not windows.is_verified(ctx.db, window_id):
            if (
                self._watched.halted
                or ctx.now() < case.deadline + rules.closing_hours * HOUR + 2 * DAY
            ):
                return
            void(ctx.db, windows.get(ctx.db, window_id), "resolver_outage", ctx.now())
        del self.running[window_id]
        self.outcomes[case.id] = outcome_of(
            ctx.db, window_id, case, self._watched.headlines[window_id]
        )
