"""News for a brief or for the resolver: our archive, widened by any outside searches."""

import asyncio
from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from weakref import WeakValueDictionary

import structlog
from msgspec import Struct, field
from msgspec.structs import replace

from cruxd.agents.brief_screener import CANDIDATES, screen_brief, topped_up
from cruxd.agents.resolver import Found
from cruxd.agents.terms import short_query, stems
from cruxd.daemon.config.search import SearchService
from cruxd.daemon.context import Context
from cruxd.state import articles, meta, schedule
from cruxd.state.calls import Attribution
from cruxd.state.database import to_json
from cruxd.state.records.benchmark import Crux, Exchange
from cruxd.state.records.errors import OutsideError, OverBudget
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import DAY, Instant, format_time
from cruxd.state.records.world import Article
from cruxd.streams.news.prediction_markets import LEFT_OUT, is_prediction_market

log = structlog.get_logger()

_RESULTS = 10
_BILL = ("dollars", "input_tokens", "output_tokens")
_PAGES_A_SEARCH = 3
_DEAD_AFTER = 2 * DAY
_ANY_QUERY = "government"  # a service may refuse a crux's own wording, however healthy it is
# A window's closing runs start together, and often want the same page.
_fetching: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


class Missed(Struct):
    """What some searches found and could not show."""

    unread: list[str] = []  # any of these pages may hold the news
    failing: list[str] = []  # those of them that a retry may read
    too_little: bool = False  # was read of some search for its silence to show anything
    unfinished: list[str] = []  # the services that failed after they had found something


class Answers(Struct, frozen=True):
    """What the outside services gave for one query."""

    articles: Sequence[Article] = ()  # as stored
    failed: Sequence[str] = ()  # the services that gave no answer, which is not the same as no news
    enough: bool = False  # of them answered
    missed: Missed = field(default_factory=Missed)

    @property
    def show_silence(self) -> bool:
        return self.enough and not self.missed.too_little


async def relevant_articles(
    ctx: Context, question: str, description: str, until: Instant | None = None
) -> list[Article]:
    """Enough to fill a brief and to tell whether a market is covered. `until` is now if None."""
    settings = ctx.config.windows
    since = (until or ctx.now()) - settings.article_days * DAY
    short = short_query(question)
    await search_outside(ctx, Attribution("search"), question, since, until or ctx.now(), short)
    limit = max(settings.brief_articles, settings.min_articles)
    find = partial(ctx.archive.relevant, question, description, since, until or ctx.now())
    found, screener = await find(limit, settings.min_articles), ctx.roster.judge("screener")
    # In a replay the screener may know what happened, and would pick with hindsight.
    is_fair = settings.screen_briefs and meta.mode(ctx.db) in ("live", "demo")
    if not (is_fair and screener and found and len(found) >= settings.min_articles):
        return found
    try:
        with ctx.model(screener, Attribution("search")) as model:
            candidates = await find(max(limit, CANDIDATES), CANDIDATES)
            picked = await screen_brief(model, question, description, candidates)
    except OutsideError as error:
        log.warning("search_failed", service=screener, error=str(error))
        return found
    return topped_up(picked[:limit], found, settings.min_articles)


class Searches:
    """The resolver's search tool for one run. It remembers how the outside searches went."""

    def __init__(
        self, ctx: Context, attribution: Attribution, gap: tuple[Instant, Instant] | None = None
    ) -> None:
        self._ctx = ctx
        self._attribution = attribution
        self._gap = gap
        self.gap_filled = gap is None
        self.complete = not ctx.search_services
        self.failing: list[str] = []  # pages that were found, and that a retry may read

    async def __call__(self, query: str, since: Instant, until: Instant) -> Found:
        ctx = self._ctx
        outside = await search_outside(ctx, self._attribution, query, since, until)
        self.complete |= outside.enough
        in_gap = Answers()
        if self._gap:  # searched apart, or the rest of the month would crowd its few reports out
            in_gap = await search_outside(ctx, self._attribution, query, *self._gap)
            self.gap_filled |= in_gap.show_silence
        self.failing += [*outside.missed.failing, *in_gap.missed.failing]
        stored = await ctx.archive.search(query, since, until, _RESULTS)
        ordered = [*stored.articles, *in_gap.articles[: _RESULTS // 2], *outside.articles]
        distinct = {a.id: a for a in ordered if not is_prediction_market(a.url)}
        shown = await with_text(ctx, list(distinct.values()), query)
        failed = [*outside.failed, *outside.missed.unread]
        return Found(shown, stored.unmentioned, outside.show_silence, failed)

    async def coverage(self, crux: Crux) -> list[Article]:
        reports = await self._ctx.archive.coverage(crux)
        return [report for report in reports if not is_prediction_market(report.url)]


async def outside_answers(
    ctx: Context, attribution: Attribution, since: Instant, until: Instant
) -> bool:
    """Whether a search of those dates would count just now. What it finds is not kept."""
    failed = []
    # The failing are tried first, so that the others are not paid for while they are still down.
    for service in sorted(ctx.search_services, key=lambda each: -_health(ctx, each).failures):
        try:
            await search_service(ctx, service, attribution, _ANY_QUERY, since, until)
        except OutsideError:
            if not _is_dead(ctx, service):
                return False
            failed.append(service)
    return is_enough(ctx, failed)


async def with_text(ctx: Context, found: Sequence[Article], query: str = "") -> list[Article]:
    """The same articles with any full text. If allowed, it is fetched for the closest few."""
    reader = ctx.pages if ctx.config.news.full_text else None
    wanted = stems(query)
    closest = sorted(found, key=lambda article: -len(wanted & stems(article.title)))
    for article in closest[:_PAGES_A_SEARCH]:
        async with _fetching.setdefault(article.url, asyncio.Lock()):
            if reader and not articles.text_was_sought(ctx.db, article.id):
                text = await reader.fetch(article.url)
                articles.save_text(ctx.db, article.id, text or "", ctx.now())
    return articles.get(ctx.db, (article.id for article in found))


async def search_outside(
    ctx: Context,
    attribution: Attribution,
    query: str,
    since: Instant,
    until: Instant,
    short: str = "",
) -> Answers:
    """Asks every service at once, so that one that hangs delays no other, and stores the finds.

    A service that matches every word is asked `short` instead, if that is given.
    """
    missed = Missed()

    async def ask(service: SearchService) -> list[Article] | None:
        words = short if short and service.matches_every_word else query
        try:
            found = await search_service(ctx, service, attribution, words, since, until, missed)
        except OutsideError as error:
            if isinstance(error, OverBudget):
                log.warning("search_failed", service=service.name, error=str(error))
            return None
        return articles.keep_found(ctx.db, found)

    services = ctx.search_services
    answers = await asyncio.gather(*map(ask, services))
    failed = [
        service
        for service, found in zip(services, answers, strict=True)
        if found is None or service.name in missed.unfinished
    ]
    # Each service's best come first, since the resolver is shown only so many.
    ranks = zip_longest(*filter(None, answers))
    return Answers(
        [article for rank in ranks for article in rank if article],
        [service.name for service in failed],
        is_enough(ctx, failed),
        missed,
    )


def is_enough(ctx: Context, failed: Sequence[SearchService]) -> bool:
    """Whether a search may count as made, though these services failed in it.

    One service's answer does not speak for another. But waiting for a dead one would lose windows.
    """
    return len(failed) < len(ctx.search_services) and all(_is_dead(ctx, each) for each in failed)


def _is_dead(ctx: Context, service: SearchService) -> bool:
    return _health(ctx, service).has_failed_for(_DEAD_AFTER, ctx.now())


def _health(ctx: Context, service: SearchService) -> schedule.Attempts:
    return schedule.get(ctx.db, Job("model", service.name))


async def search_service(
    ctx: Context,
    service: SearchService,
    attribution: Attribution,
    query: str,
    since: Instant,
    until: Instant,
    missed: Missed | None = None,
) -> list[Article]:
    """Makes one metered search, and stores no article. A failure is logged, and raised."""
    from cruxd.streams.news.search import Receipt  # slow to import, and a replay has no use for it

    meter, missed = ctx.meter(service.name, attribution), missed or Missed()
    request = to_json({"query": query, "since": format_time(since), "until": format_time(until)})
    exchange = Exchange(request=request, error="interrupted")
    unsettled: list[int] = []

    async def settle(ended: Exchange) -> None:
        bill = {name: getattr(receipt, name) for name in _BILL}
        receipt.dollars = receipt.input_tokens = receipt.output_tokens = None
        if unsettled:
            await meter.settle(unsettled.pop(), replace(ended, **bill))

    async def renew() -> None:
        await settle(replace(exchange, error="paused, to be continued in another call"))
        unsettled.append(await meter.reserve(None, service.dollars(since)))

    receipt = Receipt(renew=renew)
    with meter.watching():
        unsettled.append(await meter.reserve(None, service.dollars(since)))
        try:
            given = await service.search(query, since, until, _RESULTS, receipt)
            found = [article for article in given if not is_prediction_market(article.url)]
            if given and not found:
                receipt.unread.append(LEFT_OUT)
                receipt.too_little = True
            exchange = Exchange(request=request, response=to_json([a.url for a in found]))
        except OutsideError as error:
            log.warning("search_failed", service=service.name, error=str(error))
            exchange = replace(exchange, error=str(error))
            if error.status and receipt.dollars is None:
                receipt.dollars = 0.0  # it was refused
            raise
        finally:
            missed.failing += receipt.failing
            await settle(exchange)
    missed.unread += receipt.unread
    missed.too_little |= receipt.too_little or receipt.unfinished
    missed.unfinished += [service.name] * receipt.unfinished
    return found
