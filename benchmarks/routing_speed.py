"""Can one core route 100,000 articles a day against 5,000 open cruxes?

    python -m benchmarks.routing_speed TAPE [--no-embedding]

The tape's headlines are played at that rate, with the daemon's calls made every five seconds. The
cruxes are made from other headlines of the tape. The hour measured is their first, which is the
dearest: no bar has risen yet. No model screens anything.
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

import click
from msgspec.structs import replace

from cruxd.agents.routing import RoutingSettings
from cruxd.daemon.embedding import Embedder
from cruxd.daemon.lifecycle.routing import Routing
from cruxd.state import articles
from cruxd.state.files import open_for_writing
from cruxd.state.records.times import DAY, HOUR
from cruxd.state.records.world import Article
from cruxd.streams.tapes.reader import read_tape
from tests.daemon.newsroom import START, Newsroom

CRUXES = 5_000
ARTICLES_A_DAY = 100_000
ARCHIVE = 20_000
TICK_S = 5


class StallWatch:
    """The most processor time that the event loop spent without letting another task run."""

    longest = 0.0

    async def run(self) -> None:
        while True:
            before = time.thread_time()
            await asyncio.sleep(0.001)
            self.longest = max(self.longest, time.thread_time() - before)


async def measure(room: Newsroom, news: Sequence[Article], model: str) -> bool:
    with room.db.transaction():
        for article in random.Random(0).sample(news[:ARCHIVE], CRUXES):
            room.seal(f"Will {article.title} by 30 March 2026?")
    articles.add(room.db, (replace(a, seen_at=START - 1) for a in news[:ARCHIVE]))
    embedder = Embedder(model)
    if model and await embedder.embed(["ready"]) is None:
        raise click.ClickException("the embedding model cannot be had; try --no-embedding")
    routing = Routing(room.db, embedder, RoutingSettings(), room.now)
    watch = StallWatch()
    watching = asyncio.create_task(watch.run())
    played, costs, screens = ARCHIVE, [], 0
    for room.time in range(START + TICK_S, START + HOUR + 2 * TICK_S, TICK_S):
        upto = ARCHIVE + (room.time - START) * ARTICLES_A_DAY // DAY
        began = time.process_time()
        articles.add(room.db, (replace(a, seen_at=room.time) for a in news[played:upto]))
        while await routing.tick():
            await asyncio.sleep(0)
        for crux, batch in routing.due():
            routing.screened(crux, batch, [])
            screens += 1
            await asyncio.sleep(0)
        routing.promising()
        costs.append(time.process_time() - began)
        played = upto
    watching.cancel()
    share = sum(costs[1:]) / HOUR
    print(f"{played - ARCHIVE:,} articles against {CRUXES:,} cruxes, in {screens:,} batches")
    print(f"start-up: {costs[0]:.1f} s of processor time")
    print(f"then: {share:.1%} of one core")
    print(f"longest stall of the event loop: {watch.longest * 1000:.0f} ms")
    return share < 1


@click.command(help=__doc__)
@click.argument("tape", type=click.Path(exists=True, path_type=Path))
@click.option("--no-embedding", is_flag=True)
def main(tape: Path, no_embedding: bool) -> None:
    news = read_tape(tape).news
    if len(news) < ARCHIVE + ARTICLES_A_DAY // 23:
        raise click.ClickException("the tape needs 25,000 headlines")
    model = "" if no_embedding else RoutingSettings().embedding_model
    with (
        tempfile.TemporaryDirectory() as folder,
        open_for_writing(Path(folder, "speed.db"), "replay") as db,
    ):
        sys.exit(not asyncio.run(measure(Newsroom(db), news, model)))


if __name__ == "__main__":
    main()
