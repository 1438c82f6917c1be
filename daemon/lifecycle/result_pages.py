"""Holds back a verdict while a page that a search found is failing for a reason that may pass.

The pages are remembered, since the next search may not find them, and since trying them again
costs nothing, unlike another run.
"""

import asyncio
from collections.abc import Sequence

from cruxd.daemon.context import Context
from cruxd.daemon.runtime.jobs import Postponed
from cruxd.state import articles, cruxes, pages, windows
from cruxd.state.records.benchmark import Crux
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import DAY, HOUR
from cruxd.state.records.world import Article
from cruxd.streams.news.identity import feed_key

_LONGEST_WAIT = 12 * HOUR  # with the last retry, still a day before a window is due to be final
_FAILING = "a page that a search found is failing, and is awaited for up to 12 hours"


def are_awaited(ctx: Context, crux: Crux) -> bool:
    """Once they are not, a failing page counts as one that refuses. The wait voids no window."""
    window = windows.get(ctx.db, cruxes.get(ctx.db, crux.id).window_id)
    since = pages.awaited(ctx.db, crux.id)[0] or ctx.now()
    return ctx.now() < min(since + _LONGEST_WAIT, window.rules.given_up_at(window.end) - DAY)


def wait_for(ctx: Context, crux: Crux, urls: Sequence[str]) -> OutsideError:
    pages.save_awaited(ctx.db, crux.id, sorted(set(urls)), ctx.now())
    return OutsideError(f"{_FAILING}: {feed_key(urls[0])}")


async def try_again(ctx: Context, crux: Crux) -> None:
    """Stores those that can now be read, and raises Postponed while another is awaited."""
    urls = pages.awaited(ctx.db, crux.id)[1]
    if not urls or not ctx.pages:
        return
    from cruxd.daemon.config.web_search import may_pass, read_result  # slow to import

    read = await asyncio.gather(*(read_result(ctx.pages.read, url, ctx.now) for url in urls))
    left = [url for url, result in zip(urls, read, strict=True) if may_pass(result)]
    with ctx.db.transaction():
        articles.keep_found(ctx.db, (each for each in read if isinstance(each, Article)))
        pages.save_awaited(ctx.db, crux.id, left, ctx.now())
    if left and are_awaited(ctx, crux):
        raise Postponed(f"{_FAILING}: {feed_key(left[0])}")
