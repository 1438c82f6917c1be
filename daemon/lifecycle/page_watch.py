"""Watches the pages that open cruxes name, and holds back a closing run while one is failing."""

from functools import partial

from cruxd.daemon.context import Context
from cruxd.daemon.lifecycle.page_readings import read_page, watched_pages
from cruxd.daemon.runtime.jobs import Postponed
from cruxd.state import cruxes, pages, schedule, windows
from cruxd.state.records.benchmark import Crux
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import DAY, HOUR, MINUTE, Instant
from cruxd.streams.news.identity import digest, feed_key

_AT_ONCE = 4
_LAST_LOOK = 5 * MINUTE  # before a deadline, since a change seen after it dates nothing
_LONGEST_WAIT = 2 * DAY
_FAILING = "a page that the crux names is failing, so silence proves nothing yet"


class PageWatch:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._due: list[str] = []
        self._listed_at: Instant = 0

    async def tick(self) -> None:
        ctx, now = self._ctx, self._ctx.now()
        if not ctx.config.pages:
            return
        if not self._due and now >= self._listed_at + MINUTE:
            self._due, self._listed_at = self._list_due(now), now
        for _ in range(min(_AT_ONCE - ctx.jobs.depths().get("page", 0), len(self._due))):
            url = self._due.pop()
            ctx.jobs.start(Job("page", digest(url)), partial(self._read, url))

    def _list_due(self, now: Instant) -> list[str]:
        wanted_at: dict[str, Instant] = {}  # the latest moment that calls for a reading of its own
        for crux in cruxes.watched(self._ctx.db):
            last_look = crux.deadline - _LAST_LOOK
            for url in watched_pages(self._ctx, crux) if now <= crux.deadline else ():
                at = last_look if now >= last_look else crux.sealed_at
                wanted_at[url] = max(wanted_at.get(url, 0), at)
        return [
            state.url
            for state in (pages.state(self._ctx.db, url) for url in wanted_at)
            if now >= state.not_before
            and (now >= state.due_at or state.tried_at < wanted_at[state.url])
        ]

    async def _read(self, url: str) -> None:
        await read_page(self._ctx, url, by_author=True)


def refuse_silence(ctx: Context, crux: Crux) -> None:
    """Raise while a named page fails for a reason that may pass, but never until a window voids."""
    window = windows.get(ctx.db, cruxes.get(ctx.db, crux.id).window_id)
    closing_at = crux.deadline + window.rules.closing_hours * HOUR
    latest = window.end + (window.rules.outage_days - 1) * DAY
    for state in (pages.state(ctx.db, url) for url in watched_pages(ctx, crux)):
        until = min(max(state.failing_since or 0, closing_at) + _LONGEST_WAIT, latest)
        if state.passing and ctx.now() < until:
            raise OutsideError(f"{_FAILING}: {feed_key(state.url)}")


async def await_pages(ctx: Context, crux: Crux) -> None:
    """After a failed closing run, the pages are tried before another run is paid for."""
    if schedule.get(ctx.db, Job("close", crux.id)).failures:
        for url in watched_pages(ctx, crux):
            await read_page(ctx, url, by_author=True, wanted_by=crux)
        try:
            refuse_silence(ctx, crux)
        except OutsideError as error:
            raise Postponed(str(error)) from None
