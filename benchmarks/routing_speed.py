"""Can one core route 100,000 articles a day against 5,000 open cruxes?

    python -m benchmarks.routing_speed TAPE [--no-embedding] [--cruxes N]

The tape's headlines are played at that rate, with the daemon's calls made every two seconds. The
cruxes are made from other headlines of the tape. The time measured is their first quarter of an
hour, the dearest, since the bars start low. No model screens anything.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import asyncio
import random
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import click
from msgspec.structs import replace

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


class StallWatch:
    """The most processor time that the event loop spent without letting another task run."""

    longest = 0.0

    async def run(self) -> None:
        while True:
            before = time.thread_time()
            await asyncio.sleep(0.001)
            self.longest = max(self.longest, time.thread_time() - before)


async def follow_news(routing: Routing) -> int:
    """One turn of the daemon's loop. Returns the number of batches for the screener."""
    more = True
    while more:
        more = await routing.tick()
        await asyncio.sleep(0)
    batches = routing.due()
    for crux, batch in batches:
        routing.screened(crux, batch, [])
        await asyncio.sleep(0)
    routing.promising()
    return len(batches)


async def turn_ms(
    stored: NewsArchive, routing: Routing, arrivals: Sequence[Sequence[Article]]
) -> float:
    """The median processor time of a turn, less the storing of its articles."""
    costs = []
    for arrived in arrivals:
        articles.add(stored.db, (replace(a, seen_at=stored.time) for a in arrived))
        began = time.process_time()
        await follow_news(routing)
        costs.append(time.process_time() - began)
    return median(costs) * 1000


async def measure(stored: NewsArchive, news: Sequence[Article], model: str, count: int) -> bool:
    with stored.db.transaction():
        for article in random.Random(0).sample(news[:ARCHIVE], count):
            stored.seal(f"Will {article.title} by 30 March 2026?")
    articles.add(stored.db, (replace(a, seen_at=START - 1) for a in news[:ARCHIVE]))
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
    watching.cancel()
    share = sum(costs[1:]) / PLAYED_S
    print(f"{played - ARCHIVE:,} articles against {count:,} cruxes, in {screens:,} batches")
    print(f"start-up: {costs[0]:.1f} s of processor time")
    print(f"then: {share:.1%} of one core")
    print(f"longest stall of the event loop: {watch.longest * 1000:.0f} ms")
    idle = await turn_ms(stored, routing, [[]] * TURNS)
    single = await turn_ms(stored, routing, [[a] for a in news[played : played + TURNS]])
    print(f"a turn: {idle:.3f} ms with no new article, {single:.2f} ms with one")
    return share < 1


@click.command(help=__doc__)
@click.argument("tape", type=click.Path(exists=True, path_type=Path))
@click.option("--no-embedding", is_flag=True)
@click.option("--cruxes", type=click.IntRange(1, ARCHIVE), default=5_000)
def main(tape: Path, no_embedding: bool, cruxes: int) -> None:
    news = read_news(tape)
    if len(news) < ARCHIVE + 2_000:
        raise click.ClickException("the tape needs 22,000 headlines")
    model = "" if no_embedding else NewsSettings().embedding_model
    with (
        tempfile.TemporaryDirectory() as folder,
        open_for_writing(Path(folder, "speed.db"), "replay") as db,
    ):
        sys.exit(not asyncio.run(measure(NewsArchive(db), news, model, cruxes)))


if __name__ == "__main__":
    main()
