"""What the daemon is doing, what is failing and what comes next, read from its database."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import asdict

from cruxd.results.study_progress import Progress, progress
from cruxd.state import (
    activity,
    articles,
    cruxes,
    draws,
    heartbeat,
    lock,
    meta,
    models,
    schedule,
    scores,
    windows,
)
from cruxd.state.database import Database
from cruxd.state.records.benchmark import Role, Window
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import DAY, HOUR, MINUTE, Instant, floor_day, format_day
from cruxd.state.records.world import FeedState
from cruxd.state.schedule import Attempts
from cruxd.streams.news.feeds import is_stale

# A stalled daemon holds the database, but has stopped reporting to it.
State: TypeAlias = Literal["running", "stalled", "stopped"]
Step: TypeAlias = Literal["draw", "closing_run", "window_end", "window_final"]

_STALLED_AFTER = MINUTE  # the pulse is saved every few seconds


class FailureGroup(Struct, frozen=True, kw_only=True):
    """One cause of failure, however many jobs it holds up."""

    subject: str
    error: str
    count: int = 1
    since: Instant | None = None
    retry_at: Instant | None = None


class NextStep(Struct, frozen=True):
    """The next step of its kind. A time in the past means that it is overdue."""

    step: Step
    at: Instant
    count: int = 1


class Counts(Struct, frozen=True, kw_only=True):
    """The figures that `cruxd status`, the site and the daemon's metrics all report."""

    windows: dict[str, int]
    void: dict[str, int]
    cruxes: dict[str, int]  # outside void windows
    articles_last_day: int
    last_article_at: Instant | None


class Overview(Counts, frozen=True, kw_only=True):
    mode: meta.Mode
    now: Instant  # virtual in a replay or a demo
    state: State
    pulse: heartbeat.Heartbeat | None  # as of its own time, long ago if the daemon is stopped
    models: dict[str, tuple[Role, ...]]
    feeds: int
    feeds_answering: int
    draw: draws.StoredDraw | None
    failing: list[FailureGroup]
    coming: list[NextStep]
    ranked: bool
    first_ranked_at: Instant | None  # None once ranked, in a back-test, or with no crux to rank
    study: Progress | None


def counts(db: Database, now: Instant) -> Counts:
    return Counts(
        windows=windows.counts(db),
        void=windows.void_counts(db),
        cruxes=cruxes.counts(db),
        articles_last_day=activity.articles_since(db, now - DAY),
        last_article_at=activity.last_article_at(db),
    )


def gather(db: Database) -> Overview:
    """Read one snapshot. The daemon may be running, in this process or another, or stopped."""
    with db.transaction():
        # A back-test waits for no date, so none of its steps has a time to come.
        is_backtest = meta.mode(db) == "backtest"
        now, beat = meta.now(db), heartbeat.last(db)
        registered = models.registered(db)
        retired = {Job("model", name) for name, entry in registered.items() if not entry.roles}
        attempts = [a for a in schedule.of_kinds(db) if a.error and a.job not in retired]
        attempts = [a for a in attempts if not schedule.is_moot(db, a.job)]
        feeds = list(articles.feed_states(db).values())
        unfinished = {window.id: window for window in windows.unfinished(db)}
        ranked = bool(scores.standings(db))
        due = [_final_at(unfinished[id_]) for id_ in activity.unfinished_with_cruxes(db)]
        failing = [*_failing_jobs(attempts), *_failing_feeds(feeds)]
        if beat and beat.stream_error:
            failing.insert(0, FailureGroup(subject="the price stream", error=beat.stream_error))
        study = progress(db)
        coming = _coming(db, unfinished, beat, now)
        if study and not _draws_again(db, study, now):
            coming = (each for each in coming if each.step != "draw")
        return Overview(
            **asdict(counts(db, now)),
            mode=meta.mode(db),
            now=now,
            state=_state(db, beat, now),
            pulse=beat,
            models={name: entry.roles for name, entry in registered.items() if entry.roles},
            feeds=len(feeds),
            feeds_answering=sum(not feed.failures for feed in feeds),
            draw=draws.latest(db),
            failing=failing,
            coming=[] if is_backtest else sorted(coming, key=lambda each: each.at),
            ranked=ranked,
            first_ranked_at=None if ranked or is_backtest else min(due, default=None),
            study=study,
        )


def _state(db: Database, beat: heartbeat.Heartbeat | None, now: Instant) -> State:
    if not lock.is_held(db.path):
        return "stopped"
    return "stalled" if beat and now - beat.at > _STALLED_AFTER else "running"


def _failing_jobs(attempts: list[Attempts]) -> Iterator[FailureGroup]:
    by_cause = defaultdict(list)
    for each in attempts:
        by_cause[each.job.label, each.error or ""].append(each)
    for (subject, error), jobs in by_cause.items():
        yield FailureGroup(
            subject=subject,
            error=error,
            count=len(jobs),
            since=min(job.failing_since or job.tried_at for job in jobs),
            retry_at=min((job.due_at for job in jobs if job.due_at > job.tried_at), default=None),
        )


def _failing_feeds(feeds: list[FeedState]) -> Iterator[FailureGroup]:
    for feed in feeds:
        subject = f"feed {feed.url}"
        if feed.error:
            yield FailureGroup(subject=subject, error=feed.error, retry_at=feed.due_at)
        elif feed.newest_at and is_stale(feed):
            error = f"it answers, but has nothing newer than {format_day(feed.newest_at)}"
            yield FailureGroup(subject=subject, error=error)


def _coming(
    db: Database, unfinished: dict[int, Window], beat: heartbeat.Heartbeat | None, now: Instant
) -> Iterator[NextStep]:
    today = floor_day(now)
    if draws.is_finished(db, today):
        yield NextStep("draw", today + DAY)
    elif beat and not beat.waiting_for:
        yield NextStep("draw", today)
    closing = {id_: w.rules.closing_hours * HOUR for id_, w in unfinished.items()}
    last_end = max((window.end for window in unfinished.values()), default=0)
    steps: dict[Step, list[Instant]] = {
        "closing_run": [
            crux.deadline + closing[crux.window_id]
            for crux in cruxes.unclosed(db, last_end + DAY)
            if crux.deadline is not None
        ],
        "window_end": [window.end for window in unfinished.values() if window.status == "open"],
        "window_final": [_final_at(window) for window in unfinished.values()],
    }
    for step, times in steps.items():
        if times:
            yield NextStep(step, min(times), times.count(min(times)))


def _draws_again(db: Database, study: Progress, now: Instant) -> bool:
    """After a study's end, only a later draw shows that its table has been removed."""
    if study.end:
        last = draws.latest(db)
        return bool(last and last.day > study.end.at)
    return now + DAY * draws.is_finished(db, floor_day(now)) < study.terms.closes_at


def _final_at(window: Window) -> Instant:
    return window.rules.final_at(window.end)
