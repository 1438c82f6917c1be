"""Prints the briefs of 30 real windows whose subject the archive covers, for a judge to label.

    python -m benchmarks.briefs TAPE [--held-out] [--words-alone] [--json] [--config FILE]

A window is a market on a day when its price and planned end would let the draw open it. It is
covered if five headlines of the two weeks before match its patterns in brief_subjects.toml, so
the brief's own search has no say. Every second covered subject is held out from development.
With a configuration that sets `screen_briefs`, its screener picks; see benchmarks/relay.py.
"""

import asyncio
import json
import random
import re
import tempfile
import tomllib
from bisect import bisect_left
from collections import defaultdict
from itertools import zip_longest
from pathlib import Path

import click
from msgspec.structs import replace

from cruxd.daemon.app import open_context
from cruxd.daemon.config.load import load_config
from cruxd.daemon.config.settings import Config, NewsSettings, WindowSettings
from cruxd.daemon.lifecycle.news_search import relevant_articles
from cruxd.daemon.runtime import logs
from cruxd.daemon.services.models import Models
from cruxd.daemon.services.roster import Roster
from cruxd.state import articles
from cruxd.state.files import open_for_writing
from cruxd.state.records.times import DAY, Instant, floor_day, format_day
from cruxd.state.records.world import Market
from cruxd.streams.tapes.reader import read_tape
from cruxd.streams.tapes.tape import Tape

Opening = tuple[Market, Instant]

WINDOWS = 30
COVERING_HEADLINES = 5
SHORTEST_DAYS = 7
RULES = WindowSettings()
REACH = RULES.article_days * DAY
SUBJECTS = tomllib.loads(Path(__file__).with_name("brief_subjects.toml").read_text())


def openings(tape: Tape) -> dict[str, list[Opening]]:
    """By subject."""
    prices = {(each.market_id, floor_day(each.time) + DAY): each.price for each in tape.readings}
    by_market = defaultdict(list)
    for (market_id, day), price in prices.items():
        market = tape.markets[market_id].market
        lasts = (market.end or 0) - day >= (SHORTEST_DAYS + RULES.buffer_days) * DAY
        if lasts and RULES.min_price < (price or 0) < RULES.max_price:
            by_market[market].append((market, day))
    found = defaultdict(list)
    for market, days in by_market.items():
        found[next((key for key in SUBJECTS if re.search(key, market.question)), "")] += days
    return {key: found[key] for key in SUBJECTS if key in found}


def covered(tape: Tape, subject: str, candidates: list[Opening]) -> list[Opening]:
    """In a seeded order, and far enough apart that no two could share an article."""
    news = {article.title.lower(): article.seen_at for article in reversed(tape.news)}
    for pattern in map(re.compile, SUBJECTS[subject]):
        news = {title: seen_at for title, seen_at in news.items() if pattern.search(title)}
    times = sorted(news.values())
    chosen: list[Opening] = []
    for market, day in random.Random(1).sample(candidates, len(candidates)):
        headlines = bisect_left(times, day) - bisect_left(times, day - REACH)
        if headlines >= COVERING_HEADLINES and all(abs(day - at) > REACH for _, at in chosen):
            chosen.append((market, day))
    return chosen


def choose(tape: Tape, held_out: bool) -> list[Opening]:
    """A window of each subject in turn."""
    subjects = [days for each in openings(tape).items() if (days := covered(tape, *each))]
    return [each for turn in zip_longest(*subjects[held_out::2]) for each in turn if each][:WINDOWS]


async def print_briefs(tape: Tape, chosen: list[Opening], config: Config, as_json: bool) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        open_for_writing(Path(folder, "news.db"), "demo") as db,
    ):
        last = max(day for _, day in chosen)
        articles.add(db, (article for article in tape.news if article.seen_at <= last))
        async with open_context(Models(db, config, Roster(config), lambda: last)) as ctx:
            for market, day in chosen:
                brief = await relevant_articles(ctx, market.question, market.description, day)
                titles, date = [article.title for article in brief], format_day(day)
                if as_json:
                    print(json.dumps({"question": market.question, "day": date, "brief": titles}))
                else:
                    print(f"{date} {market.question}", *titles, sep="\n    ")


@click.command(help=__doc__)
@click.argument("folder", metavar="TAPE", type=click.Path(exists=True, path_type=Path))
@click.option("--held-out", is_flag=True)
@click.option("--words-alone", is_flag=True, help="Use no embedding model.")
@click.option("--json", "as_json", is_flag=True)
@click.option("--config", "path", type=click.Path(exists=True, path_type=Path))
def main(folder: Path, held_out: bool, words_alone: bool, as_json: bool, path: Path | None) -> None:
    logs.configure()
    tape, config = read_tape(folder), load_config(path).without_outside_search()
    if words_alone:
        config = replace(config, news=NewsSettings(embedding_model=""))
    asyncio.run(print_briefs(tape, choose(tape, held_out), config, as_json))


if __name__ == "__main__":
    main()
