"""Scores replies as a back-test does, in a scratch copy of the database."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cruxd.agents import templates
from cruxd.api.records import Evidence, Score, Task, Undecided
from cruxd.daemon.config.settings import Config
from cruxd.daemon.context import Context
from cruxd.offline.backtest.plan import settings_for
from cruxd.offline.backtest.replies import score_reply
from cruxd.offline.backtest.run import open_backtest
from cruxd.scoring.shares import oracle_share
from cruxd.state import articles, backtests, backups, models, scores, windows
from cruxd.state.database import Database
from cruxd.state.files import open_for_writing
from cruxd.state.records.benchmark import Template
from cruxd.state.records.errors import OutsideError, UserError
from cruxd.state.records.times import Instant


@asynccontextmanager
async def open_scratch_copy(source: Path, config: Config) -> AsyncIterator[Context]:
    settings = settings_for(config, ())
    with TemporaryDirectory(prefix="cruxd-") as folder:
        backups.copy(source, copy := Path(folder, "scratch.db"))
        with open_for_writing(copy) as db:
            backtests.convert(db, backtests.windows_after(db, 0))
            async with open_backtest(db, settings) as ctx:
                yield ctx


async def score(ctx: Context, task: Task, reply: str) -> Score:
    db = ctx.db
    window = windows.find(db, task.market_id, int(task.start.timestamp()))
    if window is None:
        raise UserError("this task's window was not final here at the first score; open it again")
    try:
        crux, verdict, scored = await score_reply(ctx, window, template(db, task.prompt_of), reply)
    except OutsideError as error:
        raise Undecided(str(error)) from error
    status: Any = crux.status
    evidence = tuple(
        Evidence(url=each.url, title=each.title, quote=cited.quote, first_seen=utc(each.seen_at))
        for cited in (verdict.citations if verdict else ())
        for each in articles.get(db, [cited.article_id])
    )
    return Score(
        status=status,
        question=crux.question or "",
        resolution=verdict.resolution if verdict else None,
        resolved_at=utc(verdict.resolved_at) if verdict and verdict.resolved_at else None,
        reason=crux.fault or (verdict.reason if verdict else ""),
        evidence=evidence,
        prior=scored.prior,
        posterior=scored.posterior,
        kl=scored.kl,
        share=float(oracle_share([scored.kl], [scores.baselines(db, window.id).oracle_kl or 0])[0]),
        flags=tuple(crux.flags),
    )


def template(db: Database, model: str | None) -> Template:
    if model is None:
        return templates.builtin("generator")
    known = models.prompts(db)
    if model not in known:
        raise UserError(f"{model!r} has no prompt here; choose from: {', '.join(known) or 'none'}")
    return known[model]


def utc(time: Instant) -> datetime:
    return datetime.fromtimestamp(time, UTC)
