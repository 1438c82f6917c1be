"""News for a brief or for the resolver: our archive, widened by any outside searches."""

import asyncio
from collections.abc import Sequence
from weakref import WeakValueDictionary

import msgspec
import structlog

from cruxd.agents.terms import stems
from cruxd.daemon.config.search import SearchService
from cruxd.daemon.context import Context
from cruxd.daemon.runtime.jobs import Postponed
from cruxd.state import articles
from cruxd.state.calls import Attribution
from cruxd.state.database import to_json
from cruxd.state.records.benchmark import Exchange
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import DAY, Instant, format_time
from cruxd.state.records.world import Article

log = structlog.get_logger()

_RESULTS = 10
_PAGES_A_SEARCH = 3
_ANY_QUERY = "government"  # a service may refuse a crux's own wording, however healthy it is
# A window's closing runs start together, and often want the same page.
_fetching: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


async def relevant_articles(
    ctx: Context, question: str, description: str, until: Instant | None = None
) -> list[Article]:
    """Enough to fill a brief and to tell whether a market is covered. `until` is now if None."""
    settings = ctx.config.windows
    since = (until or ctx.now()) - settings.article_days * DAY
    await _search_outside(ctx, Attribution("search"), question, since, until or ctx.now())
    limit = max(settings.brief_articles, settings.min_articles)
    return await ctx.archive.relevant(question, description, since, until or ctx.now(), limit)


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

    async def __call__(self, query: str, since: Instant, until: Instant) -> list[Article]:
        ctx = self._ctx
        outside = await _search_outside(ctx, self._attribution, query, since, until)
        self.complete |= outside is not None
        in_gap = None
        if self._gap:  # searched apart, or the rest of the month would crowd its few reports out
            in_gap = await _search_outside(ctx, self._attribution, query, *self._gap)
            self.gap_filled |= in_gap is not None
        stored = await ctx.archive.search(query, since, until, _RESULTS)
        ordered = [*stored, *(in_gap or [])[: _RESULTS // 2], *(outside or [])]
        distinct = {article.id: article for article in ordered}
        return await with_text(ctx, list(distinct.values()), query)


async def outside_answers(
    ctx: Context, attribution: Attribution, since: Instant, until: Instant
) -> bool:
    """Whether any service will search those dates just now. What it finds is not kept."""
    for service in ctx.search_services:
        if await _try_search(ctx, service, attribution, _ANY_QUERY, since, until) is not None:
            return True
    return False


async def with_text(ctx: Context, found: Sequence[Article], query: str = "") -> list[Article]:
    """The same articles with any full text. If allowed, it is fetched for the closest few."""
    wanted = stems(query)
    closest = sorted(found, key=lambda article: -len(wanted & stems(article.title)))
    for article in closest[:_PAGES_A_SEARCH]:
        async with _fetching.setdefault(article.url, asyncio.Lock()):
            if ctx.pages and not articles.text_was_sought(ctx.db, article.id):
                text = await ctx.pages.fetch(article.url)
                articles.save_text(ctx.db, article.id, text or "", ctx.now())
    return articles.get(ctx.db, (article.id for article in found))


async def _search_outside(
    ctx: Context, attribution: Attribution, query: str, since: Instant, until: Instant
) -> list[Article] | None:
    """The results, as stored; None if no service answered, which is not the same as no news."""
    found: list[Article] | None = None
    for service in ctx.search_services:
        if (
            results := await _try_search(ctx, service, attribution, query, since, until)
        ) is not None:
            found = [*(found or []), *articles.keep_found(ctx.db, results)]
    return found


async def _try_search(
    ctx: Context,
    service: SearchService,
    attribution: Attribution,
    query: str,
    since: Instant,
    until: Instant,
) -> list[Article] | None:
    try:
        return await _metered_search(ctx, service, attribution, query, since, until)
    except OutsideError as error:
        if not isinstance(error, Postponed):
            log.warning("search_failed", service=service.name, error=str(error))
        return None


async def _metered_search(
    ctx: Context,
    service: SearchService,
    attribution: Attribution,
    query: str,
    since: Instant,
    until: Instant,
) -> list[Article]:
    meter = ctx.meter(service.name, attribution)
    request = to_json({"query": query, "since": format_time(since), "until": format_time(until)})
    exchange = Exchange(request=request, error="interrupted")
    with meter.watching():
        call_id = await meter.reserve(None, service.dollars(since))
        try:
            results = await service.search(query, since, until, _RESULTS)
            exchange = Exchange(request=request, response=to_json([a.url for a in results]))
        except OutsideError as error:
            refused = 0.0 if error.status else None
            exchange = msgspec.structs.replace(exchange, error=str(error), dollars=refused)
            raise
        finally:
            await meter.settle(call_id, exchange)
    return results
