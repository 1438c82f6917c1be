"""The figures at /metrics. Their names and labels are a contract."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from cruxd.daemon.app import Daemon
from cruxd.daemon.ops.alerts import Alerts
from cruxd.daemon.ops.incidents import callees, faults, free_bytes
from cruxd.daemon.ops.survey import Survey
from cruxd.state import lock
from cruxd.state.records.jobs import Job

_VERSION = version("cruxd")


def of_process(daemon: Daemon, alerts: Alerts) -> Iterator[Metric]:
    stream, path = daemon.polymarket.stream.health(), daemon.ctx.db.path
    idle = {loop.name: time.monotonic() - loop.ticked_at for loop in daemon.service.loops}
    unreadable = {
        "frames": stream.unreadable,
        "markets": daemon.polymarket.gamma.unreadable,
        "feed_items": daemon.feeds.unreadable,
    }
    yield _by("version", "build_info", "Always 1.", {_VERSION: 1})
    yield _one("healthy", "1 while /healthz answers 200.", not faults(daemon))
    yield _by("loop", "loop_idle_seconds", "Since each loop last finished a tick.", idle)
    yield _by("kind", "jobs_running", "Outside work in flight.", daemon.ctx.jobs.depths())
    yield _one("markets_followed", "Markets on the price stream.", stream.markets_followed)
    yield _one("markets_seen", "Those whose prices are arriving.", stream.markets_seen)
    blind, trades_lag = daemon.polymarket.blind_markets(), daemon.polymarket.history.lag_seconds
    yield _one("markets_blind", "Markets of unfinished windows that are not seen.", len(blind))
    yield _one("trades_lag_seconds", "The index of trades, at the last backfill.", trades_lag)
    yield _one("stream_connections", "Sockets that are up.", stream.connections_up)
    yield _one("stream_lag_seconds", "Behind the exchange's own stamps.", stream.lag_seconds)
    yield CounterMetricFamily("cruxd_frames", "Frames from the price stream.", stream.frames)
    skipped = CounterMetricFamily("cruxd_unreadable", "Input that was skipped.", labels=["kind"])
    yield _filled(skipped, unreadable)
    if daemon.hub:
        nats = daemon.hub.health()
        yield _one("nats_up", "1 while the broker can be used.", not nats.error)
        yield _one("workers", "Workers heard from lately.", nats.workers)
        yield _one("collectors", "Collectors heard from lately.", nats.collectors)
    yield _one("database_bytes", "The size of the file.", _size(path))
    yield _one("wal_bytes", "The size of its write-ahead log.", _size(lock.beside(path, "-wal")))
    yield _one("disk_free_bytes", "Free space on its disk.", free_bytes(daemon))
    yield _by("kind", "alerts_firing", "Incidents raised and not over.", alerts.firing())
    yield _one("alerts_undelivered", "Notices waiting for the webhook.", alerts.undelivered)


def of_survey(daemon: Daemon, survey: Survey) -> Iterator[Metric]:
    now, budget = survey.at, daemon.ctx.config.budget
    reasons = [risk.reason for risk in survey.risks]
    at_risk = {reason: reasons.count(reason) for reason in ("price_gap", "resolver_outage")}
    lags = {url: now - feed.succeeded_at for url, feed in survey.feeds.items() if feed.succeeded_at}
    failures = {url: feed.failures for url, feed in survey.feeds.items()}
    since = {job: each.failing_since or now for job, each in survey.attempts.items()}
    failing = {name: now - since.get(Job("model", name), now) for name in callees(daemon)}
    yield _by("status", "windows", "Windows.", survey.windows)
    yield _by("reason", "windows_void", "Void windows.", survey.void)
    yield _by("reason", "windows_at_risk", "Windows that are heading for void.", at_risk)
    yield _by("status", "cruxes", "Cruxes, outside void windows.", survey.cruxes)
    yield _one("blind_hours", "Blind hours, summed over unfinished windows.", survey.blind_hours)
    yield _one(
        "backfills_failing", "Markets whose hours stay unknown.", len(survey.failing_backfills)
    )
    yield _by("feed", "feed_lag_seconds", "Since each feed last answered.", lags)
    yield _by("feed", "feed_failures", "Each feed's failed polls in a row.", failures)
    if survey.last_article_at:
        yield _one("news_lag_seconds", "Since the last new article.", now - survey.last_article_at)
    yield _by("queue", "queue_depth", "Articles, leads and events that are waiting.", survey.queues)
    yield _by("model", "model_failing_seconds", "How long every call has failed.", failing)
    paused = {name: int(daemon.ctx.models.health.is_paused(name)) for name in failing}
    yield _by("model", "model_paused", "1 while a model or a search service is paused.", paused)
    # Gauges, since a call's reservation is given back when it turns out cheaper.
    yield _one("spent_dollars", "Spent in all, with calls in flight.", survey.spent.dollars)
    yield _one("spent_calls", "Model calls and searches in all.", survey.spent.calls)
    if budget.dollars is not None:
        yield _one("budget_left_dollars", "Neither spent nor reserved.", survey.left.dollars)
    if budget.calls is not None:
        yield _one("budget_left_calls", "Neither made nor reserved.", survey.left.calls)


def _one(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"cruxd_{name}", meaning, value)


def _by(label: str, name: str, meaning: str, values: Mapping[str, float]) -> Metric:
    return _filled(GaugeMetricFamily(f"cruxd_{name}", meaning, labels=[label]), values)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, values: Mapping[str, float]) -> Metric:
    for label, value in values.items():
        family.add_metric([label], value)
    return family


def _size(path: Path) -> int:
    with suppress(OSError):
        return path.stat().st_size
    return 0
