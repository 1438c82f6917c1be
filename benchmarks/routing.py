"""How many decidable cruxes does routing catch, how soon, and for how much?

    python -m benchmarks.routing CASES TAPE

Runs `cruxd eval-resolver --oracle` with and without the embedding model, beside three plain rules
on the cosine of question and headline. Every row stops screening a case once it is caught.
These are routing figures: an oracle stands in for every model.
"""

import asyncio
import logging
import sys
from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import groupby
from pathlib import Path
from statistics import fmean, median

import click
import numpy as np
import structlog
from msgspec import Struct

from cruxd.daemon.config.settings import Config, NewsSettings
from cruxd.offline.evaluation.cases import Case, read_cases
from cruxd.offline.evaluation.oracle import deciding_articles
from cruxd.offline.evaluation.report import Report
from cruxd.offline.evaluation.runner import Evaluation
from cruxd.offline.evaluation.vector_cache import CachedEmbedder, cache_folder
from cruxd.results.output.terminal import say_table
from cruxd.state.records.times import DAY, HOUR, MINUTE, Instant
from cruxd.state.records.world import Article
from cruxd.streams.tapes.reader import read_news

Scored = list[tuple[float, Article]]
Calls = list[tuple[Instant, list[Article]]]  # when each is made, and what it shows

LOWEST_COSINE = 0.35


class Screened(Struct):
    delay: int | None
    headlines: int
    calls: int


def over(threshold: float) -> Callable[[Scored], Calls]:
    def rule(scored: Scored) -> Calls:
        chosen = (article for cosine, article in scored if cosine > threshold)
        return [(at, list(batch)) for at, batch in groupby(chosen, lambda a: a.seen_at)]

    return rule


def best_three_in_six_hours(scored: Scored) -> Calls:
    return [
        ((n + 1) * 6 * HOUR - 1, [a for _, a in sorted(block, key=lambda pair: -pair[0])[:3]])
        for n, block in groupby(scored, lambda pair: pair[1].seen_at // (6 * HOUR))
    ]


BASELINES = {
    "cosine over 0.35": over(LOWEST_COSINE),
    "cosine over 0.45": over(0.45),
    "best 3 in 6 hours, over 0.35": best_three_in_six_hours,
}


async def cosines(cases: Sequence[Case], news: Sequence[Article]) -> list[Scored]:
    """For each case, the headlines between its dates that any baseline could choose."""
    embedder = CachedEmbedder(NewsSettings().embedding_model, cache_folder())
    await embedder.open()
    questions = await embedder.embed([case.question for case in cases])
    if questions is None:
        raise click.ClickException("the embedding model cannot be had")
    found: list[Scored] = [[] for _ in cases]
    times = [article.seen_at for article in news]
    for day in sorted({day for case in cases for day in range(case.start, case.deadline, DAY)}):
        todays = news[bisect_left(times, day) : bisect_left(times, day + DAY)]
        titles = [article.title for article in todays]
        await embedder.expect(titles)
        if (vectors := await embedder.embed(titles)) is None:
            continue
        for case, scored, row in zip(cases, found, questions @ vectors.T, strict=True):
            if case.start <= day <= case.deadline:
                scored += [(row[i], todays[i]) for i in np.flatnonzero(row > LOWEST_COSINE)]
    return found


def screened(case: Case, deciding: Sequence[Article], calls: Calls) -> Screened:
    shown = 0
    for made, (at, batch) in enumerate(calls, 1):
        shown += len(batch)
        if any(article in deciding for article in batch):
            return Screened(at - (case.first_seen_at or 0), shown, made)
    return Screened(None, shown, len(calls))


def row(name: str, results: Sequence[Screened]) -> list[object]:
    delays = [each.delay for each in results if each.delay is not None]
    return [
        name,
        len(delays),
        f"{median(delays) / MINUTE:.0f}" if delays else None,
        sum(delay <= 30 * MINUTE for delay in delays),
        f"{fmean(each.headlines for each in results):.0f}",
        f"{fmean(each.calls for each in results):.0f}",
    ]


def routed_row(name: str, report: Report) -> list[object]:
    results = [
        Screened(each.delay_s, each.articles.get("screen", 0), each.calls.get("screen", 0))
        for each in report.results
    ]
    return [
        *row(name, results),
        f"{report.articles_per_crux:.0f} ({report.max_articles})",
        f"{report.calls_per_crux:.0f} ({report.max_calls})",
    ]


def targets(report: Report) -> dict[str, bool]:
    delay = report.median_delay_s
    return {
        "at least 92% caught": report.caught >= 0.92 * report.decidable,
        "at most 150 headlines a crux": report.articles_per_crux <= 150,
        "at most 60 calls a crux": report.calls_per_crux <= 60,
        "a median delay of at most 30 minutes": delay is not None and delay <= 30 * MINUTE,
    }


async def measure(cases: Sequence[Case], news: Sequence[Article]) -> bool:
    deciding = deciding_articles(cases, news)
    scored = list(zip(cases, await cosines(cases, news), strict=True))
    rows = [
        row(name, [screened(case, deciding[case.id], rule(found)) for case, found in scored])
        for name, rule in BASELINES.items()
    ]
    no_model = Config(news=NewsSettings(embedding_model=""))
    words_alone = await Evaluation(cases, no_model, oracle=True).run(news)
    report = await Evaluation(cases, Config(), oracle=True).run(news)
    rows += [routed_row("cruxd, full text alone", words_alone), routed_row("cruxd", report)]
    print(f"{report.cases} cases, {report.decidable} with evidence. Costs are means a crux (most).")
    headings = ("Rule", "Caught", "Median min", "In 30 min", "Screened", "Screens")
    say_table((*headings, "All headlines", "All calls"), rows)
    for target, met in targets(report).items():
        print(f"{'met' if met else 'MISSED'}: {target}")
    return all(targets(report).values())


@click.command(help=__doc__)
@click.argument("cases", type=click.Path(exists=True, path_type=Path))
@click.argument("tape", type=click.Path(exists=True, path_type=Path))
def main(cases: Path, tape: Path) -> None:
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
    sys.exit(not asyncio.run(measure(read_cases(cases), read_news(tape))))


if __name__ == "__main__":
    main()
