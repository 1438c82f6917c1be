"""What does screening cost with eight cruxes a window, and how soon does it catch their events?

    python -m benchmarks.screening TAPE [--cases FILE] [--apart]

The tape's headlines go through the daemon's routing and its real prompts, to a stand-in that picks
exactly the deciding ones. A crux is settled as soon as it has a pick. The windows are those of
`routing_windows.toml`, or else the file's cases, taken eight at a time in the order of their dates.
`--apart` gives each crux a window of its own. Tokens are counted by GPT-2's tokenizer, over the
instructions and the message, with a few more for each request's framing.
"""

import asyncio
import json
import tempfile
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from statistics import median

import click
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from benchmarks.window_cases import written_cases
from cruxd.agents.llm.chat import Reply
from cruxd.agents.relevance import RoutingSettings
from cruxd.agents.screener import screen
from cruxd.daemon.config.settings import NewsSettings
from cruxd.daemon.lifecycle.routing import Routing
from cruxd.offline.evaluation.cases import Case, read_cases
from cruxd.offline.evaluation.oracle import deciding_articles
from cruxd.offline.evaluation.shown_articles import shown_in
from cruxd.offline.evaluation.vector_cache import CachedEmbedder, cache_folder
from cruxd.state import articles, leads, verdicts
from cruxd.state.files import open_for_writing
from cruxd.state.records.benchmark import Verdict
from cruxd.state.records.times import DAY, HOUR, MINUTE, floor_day
from cruxd.state.records.world import Article
from cruxd.streams.tapes.reader import read_news
from tests.support.news_archive import NewsArchive

FRAMING_TOKENS = 10
SEEN_AT = attrgetter("seen_at")


class CountingScreener:
    """A model, and its one conversation, that knows each question's deciding headlines."""

    def __init__(self, deciding: dict[str, set[str]]) -> None:
        self.calls = self.tokens = self.headlines = 0
        self._deciding = deciding
        self._instructions = ""
        self._tokenizer = Tokenizer.from_file(
            hf_hub_download("openai-community/gpt2", "tokenizer.json")
        ).compile()

    def chat(self, template, instructions, tools=()):
        self._instructions = instructions
        return self

    async def say(self, text: str) -> Reply:
        rows = shown_in(text)
        [encoded] = self._tokenizer.encode_batch([f"{self._instructions}\n{text}"])
        self.calls += 1
        self.headlines += len(rows)
        self.tokens += len(encoded.ids) + FRAMING_TOKENS
        picks = {
            crux["id"]: [
                r["number"] for r in rows if r["title"] in self._deciding[crux["question"]]
            ]
            for crux in shown_in(text.replace("Crux: ", "").split("\n\n")[0])
        }
        return Reply(json.dumps({"may_settle": picks}))


async def play(
    stored: NewsArchive,
    cases: Sequence[Case],
    news: Sequence[Article],
    screener: CountingScreener,
    size: int,
) -> list[int]:
    """The delay of each case that was caught."""
    embedder = CachedEmbedder(NewsSettings().embedding_model, cache_folder())
    await embedder.open()
    if not embedder.model:
        raise click.ClickException("the embedding model cannot be had")
    db, routing = stored.db, Routing(stored.db, embedder, RoutingSettings(), stored.now)
    waiting, windows, sealed, delays = list(enumerate(cases)), {}, {}, []
    stored.time, last, day = cases[0].start, max(case.deadline for case in cases), None
    played = bisect_left(news, stored.time - 7 * DAY, key=SEEN_AT)
    while stored.time <= last:
        now = stored.time
        while waiting and waiting[0][1].start <= now:
            place, case = waiting.pop(0)
            beside = windows.get(place // size)
            days = (case.deadline + 1 - case.start) // DAY
            crux = stored.seal(case.question, days, case.criteria, beside)
            windows[place // size], sealed[crux.id] = crux, case
        if day != floor_day(now):
            day = floor_day(now)
            first, end = (bisect_left(news, t, key=SEEN_AT) for t in (day, day + DAY))
            await embedder.expect([article.title for article in news[first:end]])
        seen = bisect_right(news, now, key=SEEN_AT)
        articles.add(db, news[played:seen])
        played = seen
        while await routing.tick():
            pass
        while batches := routing.due():
            for batch in batches:
                routing.screened(batch, await screen(screener, batch.cruxes, batch.headlines))
        for crux, _ in routing.promising():
            delays.append(now - sealed[crux.id].first_seen_at)
            verdicts.add(
                db, crux.id, Verdict(resolution="Yes", resolved_at=now), "interim", "", now
            )
        stops = [day + DAY, leads.next_due(db, now), *map(SEEN_AT, news[played : played + 1])]
        stored.time = min(filter(None, stops))
    return delays


@click.command(help=__doc__)
@click.argument("tape", type=click.Path(exists=True, path_type=Path))
@click.option("--cases", "file", type=click.Path(exists=True, path_type=Path))
@click.option("--apart", is_flag=True)
def main(tape: Path, file: Path | None, apart: bool) -> None:
    news = read_news(tape)
    cases = sorted(read_cases(file) if file else written_cases(news), key=attrgetter("start"))
    deciding = deciding_articles(cases, news)
    screener = CountingScreener({c.question: {a.title for a in deciding[c.id]} for c in cases})
    with (
        tempfile.TemporaryDirectory() as folder,
        open_for_writing(Path(folder, "screening.db"), "replay") as db,
    ):
        delays = asyncio.run(play(NewsArchive(db), cases, news, screener, 1 if apart else 8))
    count, decidable = len(cases), sum(bool(case.evidence_urls) for case in cases)
    print(f"{count} cruxes, {decidable} with evidence, {len(delays)} caught")
    print(f"a crux: {screener.calls / count:.1f} calls, {screener.tokens / count:,.0f} tokens in")
    print(f"a call: {screener.headlines / screener.calls:.1f} headlines")
    if delays:
        soon = sum(delay <= 30 * MINUTE for delay in delays)
        middle, longest = median(delays) / MINUTE, max(delays) / HOUR
        print(f"delay: median {middle:.0f} min, longest {longest:.1f} h; {soon} within 30 min")


if __name__ == "__main__":
    main()
