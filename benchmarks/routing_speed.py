"""Can one core route 100,000 articles a day against thousands of open cruxes?

    python -m benchmarks.routing_speed TAPE [--no-embedding] [--cruxes N]

The tape's headlines are played at that rate, with the daemon's calls made every two seconds. The
cruxes, eight a window and of realistic length, are made from other headlines of the tape. The time
measured is their first quarter of an hour, the dearest, since the bars start low. Routing then
restarts, and meets a backlog. No model screens anything.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import asyncio
import gc
import random
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import click
from msgspec.structs import replace

from benchmarks.window_cases import criteria
from cruxd.agents.embedding import Embedder
from cruxd.agents.relevance import RoutingSettings
from cruxd.daemon.config.settings import NewsSettings
from cruxd.daemon.lifecycle.routing import Routing
from cruxd.state import articles
from cruxd.state.files import open_for_writing
from cruxd.state.records.times import DAY, MINUTE
from cruxd.state.records.world import Article
from cruxd.streams.tapes.reader import read_news
from tests.support.news_archive import START, NewsArchive

ARTICLES_A_DAY = 100_000
ARCHIVE = 20_000
TICK_S = 2
PLAYED_S = 15 * MINUTE
TURNS = 200
BACKLOG = 1_000


class StallWatch:
    """The most processor time that the event loop spent without letting another task run."""

    longest = 0.0

    async def run(self) -> None:
        while True:
            before = time.thread_time()
            await asyncio.sleep(0.001)
            self.longest = max(self.longest, time.thread_time() - before)


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def seal_cruxes(stored: NewsArchive, news: Sequence[Article], count: int) -> None:
    rng, crux = random.Random(0), None
    with stored.db.transaction():
        for n, article in enumerate(rng.sample(news, count)):
            condition = " or that ".join(a.title for a in (article, *rng.sample(news, 3)))
            wanted = criteria(f"officials announce that {condition}", START, START + 29 * DAY)
            question = f"Will officials confirm that {article.title} by 30 March 2026?"
            crux = stored.seal(question, criteria=wanted, beside=crux if n % 8 else None)


async def follow_news(routing: Routing) -> int:
    """One turn of the daemon's loop. Returns the number of batches for the screener."""
    more = True
    while more:
        more = await routing.tick()
        await asyncio.sleep(0)
    batches = routing.due()
    for batch in batches:
        routing.screened(batch, {})
        await asyncio.sleep(0)
    routing.promising()
    return len(batches)


async def turn_ms(
    stored: NewsArchive, routing: Routing, arrivals: Sequence[Sequence[Article]]
) -> float:
    """The median processor time of a turn, less the storing of its articles."""
    costs = []
    for arrived in arrivals:
        for article in arrived:
            articles.add(stored.db, [replace(article, seen_at=stored.time)])
            await asyncio.sleep(0)
        began = time.process_time()
        await follow_news(routing)
        costs.append(time.process_time() - began)
    return median(costs) * 1000


async def measure(stored: NewsArchive, news: Sequence[Article], model: str, count: int) -> bool:
    seal_cruxes(stored, news[:ARCHIVE], count)
    articles.add(stored.db, (replace(a, seen_at=START - 1) for a in news[:ARCHIVE]))
    memory = resident_mb()
    embedder = Embedder(model, download_wait_s=600)
    if model and await embedder.embed(["ready"]) is None:
        raise click.ClickException("the embedding model cannot be had; try --no-embedding")
    routing = Routing(stored.db, embedder, RoutingSettings(), stored.now)
    watch = StallWatch()
    watching = asyncio.create_task(watch.run())
    played, costs, screens = ARCHIVE, [], 0
    for now in range(START + TICK_S, START + PLAYED_S + 2 * TICK_S, TICK_S):
        stored.time = now
        upto = ARCHIVE + (now - START) * ARTICLES_A_DAY // DAY
        began = time.process_time()
        articles.add(stored.db, (replace(a, seen_at=stored.time) for a in news[played:upto]))
        screens += await follow_news(routing)
        costs.append(time.process_time() - began)
        played = upto
    share = sum(costs[1:]) / PLAYED_S
    print(f"{played - ARCHIVE:,} articles against {count:,} cruxes, in {screens:,} batches")
    print(f"first start, with every crux to embed: {costs[0]:.1f} s of processor time")
    print(f"then: {share:.1%} of one core")
    print(f"resident memory, with the embedding model: {resident_mb() - memory:.0f} MB more")
    idle = await turn_ms(stored, routing, [[]] * TURNS)
    single = await turn_ms(stored, routing, [[a] for a in news[played : played + TURNS]])
    print(f"a turn: {idle:.3f} ms with no new article, {single:.2f} ms with one")
    played += TURNS
    routing = Routing(stored.db, Embedder(model), RoutingSettings(), stored.now)
    restart = await turn_ms(stored, routing, [news[played : played + 1]])
    print(f"from a restart to the first routed article: {restart / 1000:.1f} s")
    backlog = await turn_ms(stored, routing, [news[played + 1 : played + 1 + BACKLOG]])
    print(f"a backlog of {BACKLOG:,} articles: {backlog / 1000:.1f} s")
    watching.cancel()
    print(f"longest stall of the event loop: {watch.longest * 1000:.0f} ms")
    return share < 1


@click.command(help=__doc__)
@click.argument("tape", type=click.Path(exists=True, path_type=Path))
@click.option("--no-embedding", is_flag=True)
@click.option("--cruxes", type=click.IntRange(1, ARCHIVE), default=2_480)
def main(tape: Path, no_embedding: bool, cruxes: int) -> None:
    news = read_news(tape)
    gc.freeze()  # the daemon holds no tape for the collector to walk
    if len(news) < ARCHIVE + 3_000:
        raise click.ClickException("the tape needs 23,000 headlines")
    model = "" if no_embedding else NewsSettings().embedding_model
    with (
        tempfile.TemporaryDirectory() as folder,
        open_for_writing(Path(folder, "speed.db"), "replay") as db,
    ):
        sys.exit(not asyncio.run(measure(NewsArchive(db), news, model, cruxes)))


if __name__ == "__main__":
    main()
