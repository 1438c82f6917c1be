"""`cruxd doctor`: what is wrong with the sources and the models, and the cure."""

import asyncio
from collections import Counter
from pathlib import Path

import click
from rich.text import Text

from cruxd.cli.doctor.checks import Result
from cruxd.cli.doctor.run import checkup
from cruxd.cli.options import config_option
from cruxd.daemon.config.load import find_config, load_config
from cruxd.daemon.config.settings import Config
from cruxd.results.output.terminal import console, plain, say
from cruxd.results.output.wording import counted
from cruxd.state.records.clock import system_time

_STYLES: dict[Result, str] = {
    "ok": "green",
    "warning": "yellow",
    "failed": "bold red",
    "skipped": "dim",
}


@click.command()
@config_option
def doctor(config: Path | None) -> None:
    """Try all that is configured, and say what is wrong.

    It takes at most 50 seconds and stores nothing, but model calls and searches are billed, outside
    the budget. A warning does not change the exit status.
    """
    path = find_config(config)
    settings = load_config(path)
    say(f"Checking {path or 'the default configuration'}; this takes at most a minute.", "dim")
    results = asyncio.run(_report(settings))
    say(
        f"\n{results['ok']} ok, {counted(results['warning'], 'warning')}, "
        f"{results['failed']} failed, {results['skipped']} skipped."
    )
    if results["failed"]:
        raise click.exceptions.Exit(1)


async def _report(config: Config) -> Counter[Result]:
    results: Counter[Result] = Counter()
    async for finding in checkup(config, system_time):
        results[finding.result] += 1
        line = Text.assemble(
            (f"{finding.result:<8}", _STYLES[finding.result]),
            (f"{plain(finding.name)}: ", "bold"),
            plain(finding.detail),
        )
        console().print(line, soft_wrap=True)
        if finding.cure:
            say(f"{'':<8}Cure: {finding.cure}.")
    return results
