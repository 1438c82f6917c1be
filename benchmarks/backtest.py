"""Time, memory and calls to back-test on 1,000 made-up windows: `python -m benchmarks.backtest`.

The real command runs in a process of its own, against stand-in models that take 5 s a call.
"""

import argparse
import asyncio
import json
import sys
import time
from contextlib import suppress
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import structlog

from benchmarks import year_database
from benchmarks.processes import cpu_seconds, peak_megabytes
from cruxd.daemon.services.budget import ASSUMED_USAGE
from cruxd.results.integrity import problems
from cruxd.sandbox import stand_ins
from cruxd.sandbox.model_host import ModelHost, ModelResponse, Prompt
from cruxd.sandbox.server import serve
from cruxd.state import backtests, windows
from cruxd.state.files import open_for_reading
from tests.support.shell import PROGRAM, query, write_config
from tests.support.tapes import answer, model

DAYS = 140  # after which about 1,000 windows are final
SEARCHES = 2  # in each closing run


def reply(prompt: Prompt) -> ModelResponse:
    """Every crux resolves Yes on a report, so that each costs a call to the verifier too."""
    if not prompt.tools:
        if stand_ins.field_of(prompt, "Last day"):
            return answer(f"Will {year_database.phrase(Random(prompt.said[0]))}?")
        return stand_ins.verifier(prompt)
    crux = json.loads(stand_ins.field_of(prompt, "Crux"))
    if len(prompt.tool_results) < SEARCHES:
        words = crux["question"].split()[1 + len(prompt.tool_results) :]
        return ModelResponse(tool_calls=[("search_news", {"query": " ".join(words)})])
    rows = stand_ins.rows_of(*prompt.tool_results)
    report = next(row for row in rows if crux["start_date"] < row["published"] < crux["deadline"])
    cited = [{"article_id": report["article_id"], "quote": report["title"]}]
    finding = {"decision": "yes", "time": report["published"], "precision": "stated"}
    return ModelResponse(json.dumps(finding | {"citations": cited}))


async def measure(folder: Path, source: Path, options: argparse.Namespace) -> None:
    async def slowly(prompt: Prompt) -> ModelResponse:
        await asyncio.sleep(options.seconds)
        return reply(prompt)

    host, out = ModelHost(), folder / "backtest.db"
    host.add("new", slowly)
    host.add("judge", slowly)
    async with serve(host) as url:
        both = {"concurrency": options.concurrency, "knowledge_cutoff": "2029-12-31"}
        tables = {
            "news": {"embedding_model": options.embedding_model},
            "models": [model("new", url) | both, model("judge", url, "resolver") | both],
        }
        config = write_config(folder / "cruxd.toml", tables)
        arguments = "backtest", "--db", source, "--config", config, "--model", "new", "--out", out
        started, cpu, peak = time.monotonic(), 0.0, 0.0
        with (folder / "log").open("w") as log:
            process = await asyncio.create_subprocess_exec(*PROGRAM, *arguments, stderr=log)
        while process.returncode is None:
            with suppress(OSError, IndexError):  # it has just ended
                cpu, peak = cpu_seconds(process.pid), peak_megabytes(process.pid)
            await asyncio.sleep(0.2)
        minutes = (time.monotonic() - started) / 60
    if process.returncode:
        sys.exit((folder / "log").read_text().splitlines()[-1])
    with open_for_reading(out) as db:
        count, calls = windows.counts(db)["final"], backtests.own_spending(db).calls
        faults = problems(db)
    recorded = (
        "SELECT crux_id, kl FROM crux_scores WHERE window_status = 'final' AND model != 'new'"
    )
    moved = query(source, f"{recorded} ORDER BY 1") != query(out, f"{recorded} ORDER BY 1")
    print(f"{count:,} windows in {minutes:.1f} minutes, {cpu:.0f} s of CPU, peak {peak:.0f} MB")
    live = sum(usage.calls for usage in ASSUMED_USAGE.values())
    print(f"{calls / count:.1f} calls a crux; a budget allows {live:.1f} for a live one")
    print(f"{len(faults)} faults found by `check`; recorded scores {'moved' if moved else 'kept'}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--source", type=Path, help="a file of year_database.py, to save its making"
    )
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--concurrency", type=int, default=32)
    parser.add_argument("--embedding-model", default="")
    options = parser.parse_args()
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    with TemporaryDirectory() as scratch:
        source = options.source or Path(scratch, "year.db")
        if not source.exists():
            year_database.build(source, days=DAYS)
        asyncio.run(measure(Path(scratch), source, options))


if __name__ == "__main__":
    main()
