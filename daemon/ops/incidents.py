"""What is wrong enough to tell the operator."""

import shutil
from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from cruxd.daemon.app import Daemon
from cruxd.daemon.ops.survey import Survey
from cruxd.state import files, heartbeat
from cruxd.state.records.jobs import ROW_KINDS, Job
from cruxd.state.records.times import HOUR, MINUTE, format_day, format_time
from cruxd.streams.news.feeds import is_stale

# How long each kind must last before anyone is told. A generator has only an hour to answer.
ALERT_AFTER = {
    "model_down": 10 * MINUTE,
    "feed_down": 3 * HOUR,
    "prices_down": 30 * MINUTE,
    "market_blind": 30 * MINUTE,
    "backfill_down": HOUR,
    "gamma_down": HOUR,
    "workers_down": 10 * MINUTE,
    "budget_spent": 0,
    "window_at_risk": HOUR,
    "not_opening": 2 * HOUR,
    "storage_failing": MINUTE,
    "database_damaged": 0,
    "loop_stuck": MINUTE,
    "work_failing": 10 * MINUTE,
    "disk_low": 0,
    "clock_wrong": 0,  # the daemon's time may stand still meanwhile
}
LOW_DISK_BYTES = 2**30
_MOST_DAMAGE_TOLD = 10
_RISKS = {
    "price_gap": "some of its hours have no prices, and no backfill has filled them; run "
    "`cruxd doctor` to try Polymarket's history",
    "resolver_outage": "its cruxes are still undecided, since the resolver or the news is failing",
}


class Symptom(Struct, frozen=True):
    kind: str
    subject: str
    message: str


def of_process(daemon: Daemon) -> Iterator[Symptom]:
    """Those that can be told without the database, which may be the one thing that is failing."""
    yield from _own_faults(daemon)
    if free_bytes(daemon) < LOW_DISK_BYTES:
        yield Symptom("disk_low", "database", "the database's disk has less than 1 GiB free")
    if obstacle := daemon.clock.obstacle():
        yield Symptom("clock_wrong", "clock", f"all work is held: {obstacle}")
    if nats := daemon.hub and daemon.hub.health():
        if nats.error:
            yield Symptom("workers_down", "nats", f"NATS fails: {nats.error}")
        for name in () if nats.error else nats.unserved:
            yield Symptom("workers_down", name, f"no worker serves {name}")
    stream = daemon.polymarket.stream.health()
    if stream.markets_followed and not stream.markets_seen:
        cause = stream.last_error or "it is silent"
        yield Symptom("prices_down", "stream", f"the price stream sees no market: {cause}")
    elif daemon.polymarket.blind_markets():
        message = f"the price stream does not see every market: {daemon.polymarket.stream_error()}"
        yield Symptom("market_blind", "stream", message)


def of_survey(daemon: Daemon, survey: Survey) -> Iterator[Symptom]:
    for name in callees(daemon):
        # One failure may be followed by no call at all until the next day's draw.
        if (calls := survey.attempts.get(Job("model", name))) and calls.failures > 1:
            yield Symptom("model_down", name, f"every call to {name} fails: {calls.error}")
    names = {feed.key: feed.name for feed in daemon.ctx.config.feeds}
    for url, feed in survey.feeds.items():
        name = names.get(url) or url  # the subject stays the address, which no other feed has
        if feed.failures:
            yield Symptom("feed_down", url, f"the feed {name} fails: {feed.error}")
        elif feed.newest_at and is_stale(feed):
            newest = format_day(feed.newest_at)
            yield Symptom("feed_down", url, f"the feed {name} has nothing newer than {newest}")
    for job, attempts in survey.attempts.items():
        if job.kind == "gamma" and attempts.failures:
            yield Symptom("gamma_down", "gamma", f"Gamma fails: {attempts.error}")
        elif job.kind in ROW_KINDS:
            yield Symptom("work_failing", str(job), f"{job.label} fails: {attempts.error}")
    if failing := survey.failing_backfills:
        message = f"hours stay unknown in {len(failing)} of the markets: {failing[0].error}"
        yield Symptom("backfill_down", "backfill", message)
    if survey.budget_cut_draw or min(survey.left.dollars, survey.left.calls) < 0:
        yield Symptom("budget_spent", "budget", "the budget is spent, so fewer windows open")
    for risk in survey.risks:
        yield Symptom(
            "window_at_risk",
            str(risk.window.id),
            f"window {risk.window.id} (market {risk.window.market_id}) will be void from "
            f"{format_time(risk.void_at)}: {risk.cause or _RISKS[risk.reason]}",
        )
    if (beat := heartbeat.last(daemon.ctx.db)) and beat.waiting_for:
        yield Symptom("not_opening", "draw", f"no window can open: {beat.waiting_for}")


def faults(daemon: Daemon) -> list[str]:
    """The daemon's own, which fail /healthz. A source or a model that is down is not one."""
    obstacle = daemon.clock.obstacle()
    return [each.message for each in _own_faults(daemon)] + ([obstacle] if obstacle else [])


def _own_faults(daemon: Daemon) -> Iterator[Symptom]:
    service, db = daemon.service, daemon.ctx.db
    for name in service.stalled():
        yield Symptom("loop_stuck", name, f"the {name} loop has stalled")
    for name in (loop.name for loop in service.loops if loop.crash):
        yield Symptom("loop_stuck", name, f"the {name} loop keeps crashing; the log says why")
    if failure := service.storage_failure():
        yield Symptom("storage_failing", "database", f"the database is failing: {failure}")
    if files.is_deleted(db):
        message = (
            "the database's file has been deleted or replaced; stop the daemon without killing "
            f"it, and it saves what it holds as {files.rescue_path(db).name}"
        )
        yield Symptom("database_damaged", "deleted", message)
    for what, why in islice(db.damage.items(), _MOST_DAMAGE_TOLD):
        message = f"{what} is damaged ({why}); run `cruxd check`, which names the cure"
        yield Symptom("database_damaged", what, message)


def callees(daemon: Daemon) -> list[str]:
    """The models and search services in use."""
    return [*daemon.ctx.roster.clients, *(each.name for each in daemon.ctx.search_services)]


def free_bytes(daemon: Daemon) -> int:
    return shutil.disk_usage(daemon.ctx.db.path.resolve().parent).free
