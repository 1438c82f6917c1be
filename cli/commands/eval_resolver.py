"""`cruxd eval-resolver`: labelled cases through the real pipeline, before a resolver is trusted."""

import asyncio
from collections.abc import Iterator
from pathlib import Path

import click
import structlog

from cruxd.cli.options import FILE, PATH, json_option
from cruxd.daemon.config.load import load_config
from cruxd.daemon.runtime import logs
from cruxd.offline.evaluation.cases import check_against, read_cases
from cruxd.offline.evaluation.report import PURPOSES, CaseResult, Report
from cruxd.offline.evaluation.runner import Evaluation
from cruxd.results.output.terminal import plain, print_json, say, say_fields, say_mode, say_table
from cruxd.results.output.wording import counted, duration, money
from cruxd.streams.tapes.reader import read_articles, read_news

log = structlog.get_logger()

_PURPOSE_NAMES = ("screening", "interim runs", "closing run", "verifier")
_QUESTION_CHARACTERS = 80


@click.command("eval-resolver")
@click.argument("cases_file", metavar="CASES", type=FILE)
@click.option("--tape", metavar="TAPE", type=PATH, required=True, help="Play this tape's news.")
@click.option(
    "--outside", type=FILE, help="Use this file of articles in place of an outside search."
)
@click.option(
    "--config",
    type=FILE,
    help="Read this configuration, and pay for its resolver's calls.",
)
@click.option("--oracle", is_flag=True, help="Call no model, and measure routing alone.")
@json_option
def eval_resolver(
    cases_file: Path,
    tape: Path,
    outside: Path | None,
    config: Path | None,
    oracle: bool,
    as_json: bool,
) -> None:
    """Measure a resolver on labelled cases."""
    cases = read_cases(cases_file)
    trial = Evaluation(cases, load_config(config), oracle=oracle)
    news, searchable = read_news(tape), read_articles(outside) if outside else []
    trial.cases = check_against(cases, news, searchable)
    logs.configure(trial.clock, "replay")
    expected = trial.expected.total * len(cases)
    log.info(
        "evaluation_started",
        cases=len(cases),
        expected_calls=round(expected.calls),
        expected_dollars=None if trial.expected.unpriced else round(expected.dollars, 2),
    )
    with logs.progress(trial.first, trial.last) as reached:
        report = asyncio.run(trial.run(news, reached, searchable))
    if as_json:
        print_json(report)
    else:
        _print(report)
    if report.stopped:
        raise click.exceptions.Exit(1)


def _print(report: Report) -> None:
    say_mode("replay")
    if report.oracle:
        say("Routing alone: an oracle stood in for every model, so this says nothing of any.")
    if report.stopped:
        left_out = counted(report.unfinished, "unfinished case")
        say(f"Stopped early, leaving out {left_out}: {plain(report.stopped)}.", "bold red")
    say()
    say_fields(_findings(report))
    if faults := [(each, fault) for each in report.results if (fault := _fault(each))]:
        say()
        rows = [(each.id, fault, each.question[:_QUESTION_CHARACTERS]) for each, fault in faults]
        say_table(("Case", "Fault", "Question"), rows, left=3)


def _findings(report: Report) -> Iterator[tuple[str, object]]:
    if not report.oracle:
        yield "Resolver", report.resolver
        yield "Screener", report.screener
    embedding = f"and {report.embedding_model}" if report.embedding_model else "alone"
    yield "Matching", f"full-text search {embedding}"
    low, high = report.label_accuracy_ci or (0, 1)
    accuracy = f"{report.label_accuracy:.1%}; 95% interval {low:.0%} to {high:.0%}"
    undecided = f"; {report.undecided} undecided" if report.undecided else ""
    yield "Labels", f"{report.correct} of {report.cases} right ({accuracy}){undecided}"
    if report.median_time_error_s is not None:
        timed = f"{report.timed_within_hour} of {report.timed}"
        gap = duration(report.median_time_error_s, 1)
        yield "Times", f"{timed} within an hour of the first deciding headline; median gap {gap}"
    if report.decidable:
        caught, share = f"{report.caught} of {report.decidable}", report.caught / report.decidable
        yield "Caught", f"{caught} with evidence, as the news arrived ({share:.1%})"
    else:
        yield "Caught", "no case has evidence to catch"
    if report.median_delay_s is not None:
        longest = duration(report.max_delay_s or 0, 1)
        yield "Delay", f"median {duration(report.median_delay_s, 1)}, longest {longest}"
    if report.premature:
        cases = counted(report.premature, "case")
        yield "Premature", f"{cases} settled early without the evidence for it"
    yield (
        "Headlines",
        _use(report.articles_per_crux, report.max_articles, report.articles_by_purpose),
    )
    yield "Calls", _use(report.calls_per_crux, report.max_calls, report.calls_by_purpose)
    if not report.oracle:
        yield "Cost", _cost(report)


def _use(mean: float, most: int, by_purpose: dict[str, float]) -> str:
    names = dict(zip(PURPOSES, _PURPOSE_NAMES, strict=True))
    parts = ", ".join(f"{names[purpose]} {each:.1f}" for purpose, each in by_purpose.items())
    return f"{mean:.1f} a crux ({parts}); at most {most:,}"


def _cost(report: Report) -> str:
    if report.dollars is None:
        return "unknown; set each model's input_price and output_price"
    return f"{money(report.dollars)} in all, {money(report.dollars_per_crux, 4)} a crux"


def _fault(outcome: CaseResult) -> str | None:
    if outcome.label != outcome.expected:
        return f"{outcome.label}, not {outcome.expected}"
    if outcome.premature:
        return "premature"
    return "left to the closing run" if outcome.decidable and not outcome.caught else None
