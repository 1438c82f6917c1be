"""Checks each feed, each search service and the embedding model."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from cruxd.agents import embedding
from cruxd.cli.doctor.checks import Check, CheckWarning, Setup
from cruxd.daemon.config.search import SearchTable
from cruxd.daemon.config.settings import FEEDS_ONLY, Config
from cruxd.daemon.services.roster import Roster
from cruxd.results.output.wording import counted, when
from cruxd.state.records.errors import OutsideError, UserError
from cruxd.state.records.times import DAY
from cruxd.state.records.world import FeedState
from cruxd.streams.news import feeds
from cruxd.streams.news.page_settings import PageSettings
from cruxd.streams.news.pages import PageReader
from cruxd.streams.news.search import Receipt
from cruxd.streams.news.settings import FeedSettings

_ALWAYS_IN_THE_NEWS = "government"


def checks(setup: Setup) -> Iterator[Check]:
    config = setup.config
    hosts: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
    for feed in config.feeds:
        turn = hosts[feeds.host(FeedState(url=feed.key))]
        yield Check(f"feed {feed.key}", partial(_feed, setup, feed, turn))
    for name, table in config.searches().items():
        setting = f"{name}.url" if hasattr(table, "url") else f"{name}.model"
        yield Check(table.title, partial(_search, setup, table), setting)
    if not config.searches():
        yield Check("outside search", _feeds_only)
    if config.news.embedding_model:
        yield Check("embedding model", partial(_embedding, config))


async def _feed(setup: Setup, feed: FeedSettings, turn: asyncio.Lock) -> str:
    async with turn:  # one request to a host at a time, as the daemon does
        poll = await feeds.poll(setup.http, feed, FeedState(url=feed.key), setup.now)
    if error := poll.state.error:
        raise OutsideError(f"{error}; check the network and its url, or drop it from [[feeds]]")
    if not poll.articles:
        raise CheckWarning("it answers, but holds no article")
    newest_at = poll.state.newest_at
    newest = f", the newest from {when(newest_at, setup.now())}" if newest_at else ""
    return counted(len(poll.articles), "article") + newest


async def _search(setup: Setup, table: SearchTable) -> str:
    config, now = setup.config, setup.now
    async with PageReader(now, config.pages or PageSettings(), config.news.contact) as pages:
        service = table.connect(setup.http, now, lambda n: Roster(config).clients[n], pages.read)
        receipt = Receipt()
        found = await service.search(_ALWAYS_IN_THE_NEWS, now() - DAY, now(), 10, receipt)
    if receipt.unfinished or receipt.too_little:
        raise CheckWarning("its search did not finish, or too few of its pages could be read")
    if not found:
        raise CheckWarning(f"it found nothing on {_ALWAYS_IN_THE_NEWS!r} in the last day")
    return f"found {counted(len(found), 'article')}"


async def _feeds_only() -> str:
    raise CheckWarning(FEEDS_ONLY)


async def _embedding(config: Config) -> str:
    model = config.news.embedding_model
    try:
        vectors = await asyncio.to_thread(embedding.try_local, model)
    except Exception as error:  # the hub, the tokenizer and the runtime share no narrower base
        raise UserError(
            f'cannot load {model}: {error}; mend news.embedding_model, or set it to ""'
        ) from None
    if vectors is None:
        raise CheckWarning(
            f"{model} is not downloaded yet; the daemon fetches it from Hugging Face when it "
            "first needs it, and uses full-text search alone until then"
        )
    return f"{model} gives vectors of {vectors.shape[1]} numbers"
