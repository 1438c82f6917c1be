"""The whole of `cruxd inferability`, on real questions, headlines and embeddings.

    python -m benchmarks.inferability QUESTIONS TAPE FOLDER [--count 20]

A stand-in that counts shared words plays the model, so the levels and Brier scores say nothing of
any real one. What this measures is that the path holds on real text, what it costs, and that no
prompt holds a later headline. It exits with 1 if one does.
"""

import argparse
import asyncio
import json
import resource
import sqlite3
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path
from random import Random

from cruxd.sandbox.model_host import ModelHost, ModelResponse, Prompt
from cruxd.sandbox.server import serve
from cruxd.sandbox.stand_in_assessor import assessor
from cruxd.sandbox.stand_ins import field_of, rows_of
from cruxd.state.records.times import parse_time
from cruxd.streams.rows import read_rows
from cruxd.streams.tapes.reader import read_news

CONFIG = """
[inferability]
candidates = 20
articles = 8
clusters = 2
repeats = 1
top_articles = 3
forecasts = 1

[[models]]
name = "stand-in"
provider = "openai-compatible"
model = "stand-in"
base_url = "{url}/v1"
roles = ["forecaster"]
input_price = 1
output_price = 5
"""
FLAGS = ("political", "in_news_window")
FIELDS = ("id", "question", "background", "resolution_criteria", "outcome", "resolution_date")


def sample(path: Path, count: int) -> list[dict[str, str | None]]:
    """At random, from the political questions that fall within the headlines' dates."""
    rows = [
        row
        for row in read_rows(path)
        if all(row.optional_choice(key, ("true", "false")) == "true" for key in FLAGS)
    ]
    return [
        {key: row.optional_text(key) for key in FIELDS} for row in Random(0).sample(rows, count)
    ]


async def cruxd(*arguments: object) -> None:
    program = (sys.executable, "-m", "cruxd.daemon", *map(str, arguments))
    if await (await asyncio.create_subprocess_exec(*program)).wait():
        raise SystemExit(f"cruxd {arguments[0]} failed")


async def assess(folder: Path, tape: Path) -> list[Prompt]:
    prompts: list[Prompt] = []

    def listen(prompt: Prompt) -> ModelResponse:
        prompts.append(prompt)
        return assessor(prompt)

    host = ModelHost()
    host.add("stand-in", listen)
    async with serve(host) as url:
        (folder / "cruxd.toml").write_text(CONFIG.format(url=url))
        files = ("--db", folder / "study.db", "--config", folder / "cruxd.toml")
        command = (
            "inferability",
            "--questions",
            folder / "questions.jsonl",
            "--tape",
            tape,
            *files,
        )
        await cruxd(*command, "--dry-run")
        await cruxd(*command)
        await cruxd("analyse", "inferability", *files)
    return prompts


def headlines_shown(prompts: list[Prompt], cutoffs: dict[str, int], tape: Path) -> Counter[str]:
    """Judged from what the server received and from the tape, not from cruxd's own account."""
    first_seen: dict[str, int] = {}
    for article in read_news(tape):
        for wording in (
            article.title[:400],
            f"{article.title} \N{EM DASH} {article.summary}"[:800],
        ):
            first_seen.setdefault(wording.strip(), article.seen_at)
    tally: Counter[str] = Counter()
    cutoff = 0
    for prompt in prompts:  # one question at a time, and each begins by naming itself
        if question := field_of(prompt, "Question"):
            cutoff = cutoffs[json.loads(question)]
        labelled = (field_of(prompt, label) for label in ("Article", "Later event", "Latest event"))
        for row in rows_of(prompt.said[0], *labelled):
            seen = first_seen.get((row.get("title") or row["event"]).strip())
            tally[
                "not on the tape" if seen is None else "late" if seen >= cutoff else "in time"
            ] += 1
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("questions", "tape", "folder"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--count", type=int, default=20)
    options = parser.parse_args()
    options.folder.mkdir(parents=True)
    lines = map(json.dumps, sample(options.questions, options.count))
    (options.folder / "questions.jsonl").write_text("\n".join(lines))
    prompts = asyncio.run(assess(options.folder, options.tape))
    used = resource.getrusage(resource.RUSAGE_CHILDREN)

    with closing(sqlite3.connect(options.folder / "study.db")) as db:
        cutoffs = db.execute("SELECT question, cutoff FROM inferability").fetchall()
        clustered = db.execute(
            "SELECT clustered_by, count(*) FROM inferability_articles GROUP BY 1"
        )
        print(f"\nSTAND-IN MODEL. Articles by what clustered their past: {dict(clustered)}")
    tally = headlines_shown(prompts, {text: parse_time(at) for text, at in cutoffs}, options.tape)
    print(f"{len(prompts):,} calls; {used.ru_utime + used.ru_stime:.0f} CPU-seconds in cruxd")
    print(f"Headlines in prompts: {dict(tally)}")
    sys.exit(set(tally) != {"in time"})


if __name__ == "__main__":
    main()
