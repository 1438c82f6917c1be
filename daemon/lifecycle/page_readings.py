"""Reads a page, stores it if it has really changed, and tells the cruxes that name it."""

import asyncio
import math
from collections.abc import Sequence
from weakref import WeakValueDictionary

import structlog
from msgspec.structs import replace

from cruxd.agents import named_pages, page_changes
from cruxd.daemon.context import Context
from cruxd.state import articles, cruxes, pages
from cruxd.state.records.backoff import Backoff
from cruxd.state.records.benchmark import Crux
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.pages import Page, PageState
from cruxd.state.records.times import DAY, HOUR, MINUTE
from cruxd.state.records.world import Article
from cruxd.streams.news.identity import feed_key, publisher
from cruxd.streams.news.page_settings import PageSettings

log = structlog.get_logger()

_FRESH = 4 * MINUTE  # a window's closing runs start together, and often want the same page
_RETRY = Backoff(10 * MINUTE, 6 * HOUR)
_LEADS_A_CRUX = 8
_VERSIONS_SHOWN = 10
_LONG_PAUSE = 12 * HOUR
_PAUSES_KEPT = 5
_CHARACTERS_A_DAY = 2_000_000  # of a watched page, so that one that keeps changing fills no disk
_reading: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


def watched_pages(ctx: Context, crux: Crux) -> Sequence[str]:
    settings = ctx.config.pages
    return named_pages.addresses(crux)[: settings.watched_per_crux] if settings else ()


class CruxPages:
    """The pages, as one run of the resolver reaches them."""

    def __init__(self, ctx: Context, crux: Crux) -> None:
        self._ctx = ctx
        self._crux = crux
        self.max_reads = ctx.config.pages.max_reads if ctx.config.pages else 0
        self.named = watched_pages(ctx, crux)

    async def read(self, url: str, *, by_author: bool) -> PageState:
        return await read_page(self._ctx, url, by_author=by_author, wanted_by=self._crux)

    def versions(self, url: str) -> list[Article]:
        return pages.versions(self._ctx.db, url, _VERSIONS_SHOWN)

    def is_doubtful(self, article: Article) -> bool:
        """The operator chose the feeds, so their articles are doubted only at a named address."""
        db, settings = self._ctx.db, self._ctx.config.pages or PageSettings()
        trusted = [*settings.trusted_hosts, *named_pages.OFFICIAL_HOSTS * settings.trust_official]
        named = named_pages.addresses(self._crux, likely=False)
        reached = [*named, *(target for url in named for target in pages.redirects(db, url))]
        if article.origin == "feed":
            is_named = named_pages.normal(article.url) in map(named_pages.normal, reached)
            return is_named and not named_pages.is_on(article.url, trusted)
        sites = set(map(named_pages.site, reached))
        # A page that one crux brought into the archive must not settle another.
        return any(
            not named_pages.is_on(url, trusted)
            and (named_pages.site(url) in sites or pages.is_named(db, url))
            for url in (article.url, *pages.redirects(db, article.url))
        )


async def read_page(
    ctx: Context, url: str, *, by_author: bool, wanted_by: Crux | None = None
) -> PageState:
    """A failure is stored and returned, since a page's fault must cost nothing else."""
    assert ctx.pages and ctx.config.pages
    async with _reading.setdefault(url, asyncio.Lock()):
        state = pages.state(ctx.db, url)
        if ctx.now() < max(state.not_before, state.tried_at + _FRESH):
            return state
        # A change that was passed over would hide behind "not modified".
        is_stored = not state.changing and pages.versions(ctx.db, state.target, 1)
        poll = ctx.config.pages.poll_minutes * MINUTE
        try:
            page = await ctx.pages.read_if_changed(url, state.conditions if is_stored else {})
        except OutsideError as error:
            log.info("page_unavailable", url=feed_key(url), error=str(error))
            now, passing = ctx.now(), error.kind == "passing"
            state = replace(
                state,
                tried_at=now,
                due_at=now + (_RETRY.delay(state.failures, url) if passing else poll),
                not_before=now + math.ceil(error.retry_after or 0),
                error=str(error),
                passing=passing,
                failing_since=state.failing_since or now,
                failures=state.failures + 1,
            )
        else:
            if page:
                state = await _keep(ctx, state, page, by_author, wanted_by)
            state = replace(state, error="", passing=False, failing_since=None, failures=0)
            now = ctx.now()
            if state.read_at and now > state.read_at + poll + _LONG_PAUSE:
                state = replace(state, unread=(*state.unread, (state.read_at, now))[-_PAUSES_KEPT:])
            state = replace(state, tried_at=now, read_at=now, due_at=now + poll)
        pages.save(ctx.db, state)
        return state


async def _keep(
    ctx: Context, state: PageState, page: Page, by_author: bool, wanted_by: Crux | None
) -> PageState:
    """Stores a change at once if it bears on a crux, and any other once it has lasted.

    A place that changes at every reading is looked at once a day.
    """
    db, now = ctx.db, ctx.now()
    last = next(iter(pages.versions(db, page.url, 1)), None)
    found = await asyncio.to_thread(page_changes.changes, last.text if last else "", page.text)
    streaks = page_changes.streaks(found, state.changing) if last else {}
    calm = [streak for _, streak in streaks.values() if not page_changes.is_restless(streak)]
    is_old = not last or now >= last.seen_at + DAY
    told = []
    has_room = pages.characters_stored(db, page.url, now - DAY) < _CHARACTERS_A_DAY
    if found and has_room and (calm or is_old):
        told = [
            crux
            for crux in cruxes.watched(db)
            if now <= crux.deadline
            and state.url in watched_pages(ctx, crux)
            and page_changes.bear_on(found, crux, in_context=bool(calm))
        ]
    if not last or told or (calm and wanted_by) or (is_old and 0 in calm):
        version = Article(
            url=page.url, source=publisher(page.url), title=page.title, seen_at=now, text=page.text
        )
        with db.transaction():
            (version,) = articles.keep_found(db, [version], "page")
            if by_author:
                pages.mark_named(db, page.url)
            # A first reading is no change, unless the page was missing or elsewhere before.
            for crux in told if last or state.tried_at else ():
                if crux != wanted_by:
                    pages.add_lead(db, crux.id, version.id, now, _LEADS_A_CRUX)
        log.info("page_stored", url=feed_key(page.url), article=version.id)
    return replace(
        state, target=page.url, conditions=page.conditions, links=page.links, changing=streaks
    )
