"""`cruxd inferability`: did the news hold enough to forecast a question that has resolved?"""

import asyncio
import math
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import click
import structlog
from msgspec.structs import replace

from cruxd.agents.embedding import Embedder
from cruxd.cli import options
from cruxd.cli.paid_work import run_or_follow, while_daemon_runs
from cruxd.daemon.app import inbox_loop, open_context
from cruxd.daemon.config.load import find_config, load_config
from cruxd.daemon.config.settings import Config
from cruxd.daemon.context import Context
from cruxd.daemon.inferability import queue
from cruxd.daemon.inferability.assessor import has_news
from cruxd.daemon.inferability.cost import CostEstimate, quote
from cruxd.daemon.inferability.question_file import load_news, read_questions
from cruxd.daemon.inferability.queue import Assess, Queued, StopAssessing
from cruxd.daemon.runtime import inbox, logs
from cruxd.daemon.runtime.loops import Service
from cruxd.daemon.runtime.retries import retry
from cruxd.daemon.services import budget
from cruxd.daemon.services.models import Models
from cruxd.daemon.services.roster import GuestRoster, Roster
from cruxd.results.output.terminal import plain, say, say_mode, say_table
from cruxd.results.output.wording import counted, estimate, figure, spent
from cruxd.state import inferability, meta, schedule, site_queries, spending
from cruxd.state.database import Database
from cruxd.state.files import open_for_reading, open_for_writing
from cruxd.state.records.errors import OutsideError, UserError
from cruxd.streams.tapes.reader import read_news

log = structlog.get_logger()

_PROGRESS_SECONDS = 30
_FAILURES_TO_WATCH = 3  # of a daemon's job, which goes on trying after we leave
_QUESTION_CHARACTERS = 70
_Outcome = tuple[Queued, int, str | None]  # the last call before it began, and what stopped it


@click.command("inferability")
@click.option(
    "--market", "markets", metavar="ID", multiple=True, help="Assess this resolved market."
)
@click.option(
    "--crux",
    "cruxes",
    metavar="NUMBER",
    type=options.ROW_ID,
    multiple=True,
    help="Assess this resolved crux.",
)
@click.option(
    "--all",
    "every",
    is_flag=True,
    help="Assess every question of the kinds that the setting `of` lists.",
)
@click.option("--questions", type=options.FILE, help="Assess the resolved questions in this file.")
@click.option(
    "--tape",
    metavar="TAPE",
    type=options.PATH,
    help="Use this tape's news for --questions, in a database of their own.",
)
@click.option("--dry-run", is_flag=True, help="State the calls and the cost, and spend nothing.")
@options.db_option
@options.config_option
def inferability_command(
    markets: tuple[str, ...],
    cruxes: tuple[int, ...],
    every: bool,
    questions: Path | None,
    tape: Path | None,
    dry_run: bool,
    db: Path | None,
    config: Path | None,
) -> None:
    """Judge whether earlier news pointed to an answer."""
    if tape and (markets or cruxes or every or not (questions and db)):
        raise UserError("--tape is for a file alone; give --questions and a --db of its own")
    if not (markets or cruxes or every or questions):
        raise UserError("no question is named; give --market, --crux, --all or --questions")
    listed = tuple(read_questions(questions)) if questions else ()
    request = Assess(markets=markets, cruxes=cruxes, listed=listed, every=every)
    path = options.database_path(db, config)
    if dry_run:
        with nullcontext() if tape and not path.exists() else open_for_reading(path) as database:
            _print_dry_run(database, load_config(find_config(config)), request)
        return

    def cancel(queued: Queued) -> None:
        inbox.submit(path, StopAssessing(ids=tuple(queued.waiting)), bool, queue.mark_stopped)

    here, follow = partial(_run_here, path, request, config, tape), partial(_follow, path)
    outcome = here() if tape else run_or_follow(path, request, Queued, here, follow, cancel)
    queued, last_call, stopped_by = outcome
    with open_for_reading(path) as database, database.transaction():
        _print_results(database, queued.ids, last_call)
        left = [each for each in queued.ids if inferability.get(database, each).state != "done"]
    if left:
        cause = plain(stopped_by or "the log says why")
        say(f"Unfinished: {counted(len(left), 'question')}; {cause}.", "bold red")
        say("Repeat the command to go on. No reply is paid for twice.")
        raise SystemExit(1)


def _follow(path: Path, queued: Queued, last_call: int) -> _Outcome:
    with open_for_reading(path) as db:
        say_mode(meta.mode(db))
    _print_start(queued)
    for progress_due in while_daemon_runs(path, _PROGRESS_SECONDS):
        with open_for_reading(path) as db:
            left, job = inferability.waiting_among(db, queued.waiting), schedule.get(db, queue.JOB)
        if not left:
            return queued, last_call, None
        if job.failures >= _FAILURES_TO_WATCH:
            return queued, last_call, f"the daemon will keep trying, after: {job.error}"
        if progress_due:
            log.info("inferability_progress", questions_left=len(left), error=job.error)
    return queued, last_call, "the daemon has stopped, and goes on with them when it starts"


def _run_here(path: Path, request: Assess, config_file: Path | None, tape: Path | None) -> _Outcome:
    config = _assessors_only(load_config(find_config(config_file)))
    roster = GuestRoster(config)
    news = read_news(tape) if tape else None
    with open_for_writing(path, "replay" if tape else None) as db:
        if news:
            load_news(db, news)
            del news
        logs.configure(meta.clock_of(db), meta.mode(db))
        return asyncio.run(_assess(db, config, roster, request))


def _assessors_only(config: Config) -> Config:
    """So that no other model's key or price is needed."""
    queue.settings_of(config)
    return replace(config, models=tuple(m for m in config.models if m.name in config.assessors()))


async def _assess(db: Database, config: Config, roster: Roster, request: Assess) -> _Outcome:
    models = Models(db, config.without_outside_search(), roster, meta.clock_of(db))
    embedder = Embedder(config.news.embedding_model, download_wait_s=math.inf)
    async with open_context(models, embedder=embedder) as ctx:
        last_call = site_queries.last_call(db)
        with db.transaction():
            queued = queue.queue(ctx, db, request, ctx.now())
        # This may take hours, so corrections are served too.
        serving = asyncio.create_task(Service([inbox_loop(ctx)], ctx.jobs).run())
        try:
            say_mode(meta.mode(db))
            _print_start(queued)
            for assessment_id in queued.waiting:
                await _assess_one(ctx, assessment_id)
        except OutsideError as error:
            return queued, last_call, str(error)
        finally:
            serving.cancel()
            queue.mark_stopped(db, StopAssessing(ids=tuple(queued.waiting)), ctx.now())
    return queued, last_call, None


async def _assess_one(ctx: Context, assessment_id: int) -> None:
    """Assess a question, retrying on real time, since a replay's clock stands still."""

    async def attempt() -> None:
        if meta.mode(ctx.db) != "live":
            schedule.hasten_kinds(ctx.db, "model")
        await queue.assess(ctx, inferability.get(ctx.db, assessment_id))

    def announce(error: OutsideError) -> None:
        log.warning("inferability_retried", assessment=assessment_id, error=str(error))

    await retry(attempt, before_wait=announce, progress=lambda: inferability.cached_replies(ctx.db))


def _print_dry_run(db: Database | None, config: Config, request: Assess) -> None:
    config = _assessors_only(config)
    settings = queue.settings_of(config)
    method = settings.method(config.models)
    asked = to_do = queue.subjects(db, request, settings) if db else list(request.listed)
    say_mode(meta.mode(db) if db else "replay")
    if db:
        to_do = [
            subject
            for subject in asked
            if not ((found := queue.standing(db, subject, method)) and found.status)
            and has_news(db, method.cutoff(subject.resolved_at))
        ]
    each = quote(db, Roster(config, needs_keys=False), method)
    say("The most for one question", "bold")
    rows = [(s.name, s.model, f"{s.calls:,}", figure(s.dollars, 2)) for s in each.steps]
    total = f"{each.total.calls:,.0f}", figure(each.total.dollars if each.priced else None, 2)
    say_table(("step", "model", "calls", "dollars"), [*rows, ("in all", "", *total)], left=2)
    sizes = "the means of these models' calls so far" if each.measured else "assumed"
    say(f"Tokens a call are {sizes}. Cached replies are free; unusable ones can add calls.", "dim")
    say()
    if len(to_do) < len(asked):
        say(f"{counted(len(asked) - len(to_do), 'question')}: assessed already, or without news.")
    say(f"To assess: {_in_words(len(to_do), each)}.")
    if db:
        funds = budget.remaining(db, config.budget, meta.now(db))
        if not budget.covers(config.budget, funds, each.total * len(to_do)):
            say("That is more than the budget has left, so the work may stop early.", "bold yellow")
    say("Dry run: nothing was asked or changed.")


def _print_start(queued: Queued) -> None:
    if queued.waiting:
        say(f"Assessing {_in_words(len(queued.waiting), queued.quote)}. Ctrl-C stops it.")


def _in_words(questions: int, each: CostEstimate) -> str:
    cost = each.total * questions
    dollars = estimate(cost.dollars, each.priced)
    return f"{counted(questions, 'question')}, in at most {cost.calls:,.0f} calls, for {dollars}"


def _print_results(db: Database, ids: list[int], last_call: int) -> None:
    if not ids:
        say("No question of the kinds that the setting `of` lists has resolved yet.")
        return
    wanted = set(ids)
    rows = [
        (
            f"crux {row['crux_id']}" if row["crux_id"] else row["market_id"] or "file",
            _shortened(row["question"]),
            row["outcome"],
            row["status"].replace("_", " "),
            figure(row["max_cil"], 2),
            row["articles"],
            row["failures"],
        )
        for row in inferability.results(db)
        if row["assessment_id"] in wanted
    ]
    if rows:
        headings = "of", "question", "outcome", "level", "top CIL", "articles", "failures"
        say_table(headings, rows, left=4)
    say(spent(spending.bills_for(db, "inferability", last_call)))
    if rows:
        say(f"For the tests and statistics: cruxd analyse inferability --db {db.path}", "dim")


def _shortened(text: str) -> str:
    return text if len(text) <= _QUESTION_CHARACTERS else f"{text[: _QUESTION_CHARACTERS - 3]}..."
