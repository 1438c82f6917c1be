"""One look at the database, which the metrics, the alerts and the summary share."""

import asyncio
from pathlib import Path

from msgspec import Struct
from msgspec.structs import asdict

from cruxd.daemon.config.settings import BudgetSettings
from cruxd.daemon.context import Context
from cruxd.daemon.lifecycle.settlement import is_decided
from cruxd.daemon.services.budget import remaining
from cruxd.results.status import Counts, counts
from cruxd.results.window_scores import has_price_gap
from cruxd.state import articles, cruxes, monitoring, outbox, schedule, spending, windows
from cruxd.state.database import Database
from cruxd.state.files import open_for_reading
from cruxd.state.records.benchmark import VoidReason, Window
from cruxd.state.records.jobs import ROW_KINDS, Job
from cruxd.state.records.times import HOUR, Instant, floor_hour
from cruxd.state.records.world import FeedState
from cruxd.state.schedule import Attempts
from cruxd.state.spending import Cost

_FRESH_SECONDS = 5


class Risk(Struct, frozen=True):
    """A window that will be void unless something changes."""

    window: Window
    reason: VoidReason
    void_at: Instant
    cause: str | None = None  # with its cure, where more is known than the reason


class Survey(Counts, frozen=True, kw_only=True):
    at: Instant
    blind_hours: int
    failing_backfills: list[Attempts]
    risks: list[Risk]
    feeds: dict[str, FeedState]
    queues: dict[str, int]
    attempts: dict[Job, Attempts]  # of models, search services and Gamma, by job
    spent: Cost
    left: Cost
    budget_cut_draw: bool


class Surveyor:
    """Reads on a thread and a connection of its own, so that no price waits for a scrape."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._taking: asyncio.Task[Survey] | None = None
        self._fresh = range(0)

    async def latest(self) -> Survey:
        ctx, now = self._ctx, self._ctx.now()
        if self._taking is None or (self._taking.done() and now not in self._fresh):
            work = asyncio.to_thread(take, ctx.db.path, ctx.config.budget, now)
            self._taking = asyncio.create_task(work)
            self._fresh = range(now, now + _FRESH_SECONDS)
        # Shared, so that scrapes that hang up cannot fill the threads with surveys.
        return await asyncio.shield(self._taking)


def take(path: Path, budget: BudgetSettings, now: Instant) -> Survey:
    with open_for_reading(path) as db, db.transaction():
        blind_hours, risks = 0, []
        unfinished = {window.id: window for window in windows.unfinished(db)}
        unsearched = _unsearched_gaps(db)
        for window in unfinished.values():
            hours, has_gap = _blindness(db, window, now)
            blind_hours += hours
            if has_gap:
                risks.append(Risk(window, "price_gap", window.rules.final_at(window.end)))
            elif (cause := unsearched.get(window.id)) or (
                now >= window.rules.final_at(window.end) and not is_decided(db, window)
            ):
                void_at = window.rules.given_up_at(window.end)
                risks.append(Risk(window, "resolver_outage", void_at, cause))
        return Survey(
            **asdict(counts(db, now)),
            at=now,
            failing_backfills=[
                each
                for each in schedule.of_kinds(db, "history")
                if each.failures and each.job.window_id in unfinished
            ],
            blind_hours=blind_hours,
            risks=risks,
            feeds=articles.feed_states(db),
            queues=monitoring.news_queues(db) | {"outbox": outbox.waiting(db)},
            attempts={
                each.job: each for each in schedule.of_kinds(db, "model", "gamma", *ROW_KINDS)
            },
            spent=spending.spent(db),
            left=remaining(db, budget, now),
            budget_cut_draw=monitoring.budget_cut_last_draw(db),
        )


def _unsearched_gaps(db: Database) -> dict[int, str | None]:
    """By window, why a gap in the news of one of its cruxes has not been searched."""
    waiting = (each for each in schedule.of_kinds(db, "gap") if not schedule.is_moot(db, each.job))
    return {cruxes.get(db, each.job.crux_id or 0).window_id: each.error for each in waiting}


def _blindness(db: Database, window: Window, now: Instant) -> tuple[int, bool]:
    """Its blind hours so far, and whether enough of them are in a row to void it."""
    rules = window.rules
    last_hour = min(floor_hour(now) - HOUR, rules.last_scored_hour(window.end))
    span = rules.first_hour(window.start), last_hour
    total = sum(monitoring.blind_hours(db, market_id, *span) for market_id in window.market_ids)
    # The backfill has had no time yet for the hour that has just ended.
    overdue = floor_hour(now) - 2 * HOUR
    return total, total > rules.blind_hours_allowed and has_price_gap(db, window, overdue)
