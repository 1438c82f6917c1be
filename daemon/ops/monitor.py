"""Watches a running daemon: the watchdog, /healthz, /metrics, the alerts and the summary."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from types import SimpleNamespace

import structlog
from aiohttp import web
from prometheus_client import Histogram, ProcessCollector, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from cruxd.daemon.app import Daemon
from cruxd.daemon.ops import incidents, metrics, systemd
from cruxd.daemon.ops.alerts import Alerts
from cruxd.daemon.ops.survey import Survey, Surveyor
from cruxd.state import files
from cruxd.state.database import DamagedDatabase
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import DAY

log = structlog.get_logger()

_ALERT_SECONDS = 30
_SUMMARY_SECONDS = 15 * 60
_FIRST_INSPECTION_SECONDS = 20
_LAG_PROBE_SECONDS = 0.25


class Monitor:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._surveyor = Surveyor(daemon.ctx)
        self._alerts = Alerts(daemon.ctx)
        self._process = ProcessCollector(registry=None)
        self._lag = Histogram(
            "cruxd_event_loop_lag_seconds",
            "How late a timer fires.",
            buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
            registry=None,
        )

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/healthz", self._healthz), web.get("/metrics", self._metrics)]

    async def run(self) -> None:
        """Until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(_repeat(self._probe_lag, 0, 0))
            tasks.create_task(_repeat(self.alert, 5, _ALERT_SECONDS))
            tasks.create_task(_repeat(self.summarise, 60, _SUMMARY_SECONDS))
            tasks.create_task(_repeat(self._daemon.ctx.models.close_old_rosters, 60, 60))
            tasks.create_task(_repeat(self.inspect_file, _FIRST_INSPECTION_SECONDS, DAY))
            if seconds := systemd.watchdog_seconds():
                tasks.create_task(_repeat(self._feed_watchdog, 0, seconds / 4))

    async def alert(self) -> None:
        symptoms = list(incidents.of_process(self._daemon))
        if survey := await self._survey():
            symptoms += incidents.of_survey(self._daemon, survey)
        self._alerts.note(symptoms, complete=survey is not None)
        await self._alerts.deliver()

    async def summarise(self) -> None:
        if not (survey := await self._survey()):
            return
        stream = self._daemon.polymarket.stream.health()
        answering = sum(not feed.failures for feed in survey.feeds.values())
        figures = {
            "windows_open": survey.windows["open"],
            "windows_settling": survey.windows["settling"],
            "windows_final": survey.windows["final"],
            "windows_void": survey.windows["void"],
            "cruxes_open": survey.cruxes["open"],
            "markets_seen": stream.markets_seen,
            "markets_followed": stream.markets_followed,
            "blind_hours": survey.blind_hours,
            "feeds_answering": answering,
            "feeds": len(survey.feeds),
            "articles_last_day": survey.articles_last_day,
            "dollars": round(survey.spent.dollars, 2),
            "alerts": [kind for kind, count in self._alerts.firing().items() if count],
        }
        log.info("summary", **figures)
        status = (
            "{windows_open} windows open, {markets_seen} of {markets_followed} markets seen, "
            "{feeds_answering} of {feeds} feeds answering"
        )
        systemd.notify(STATUS=status.format_map(figures))

    async def inspect_file(self) -> None:
        """Have SQLite read every page, since damage may lie where no loop looks for weeks."""
        db = self._daemon.ctx.db
        if found := await asyncio.to_thread(files.first_damage, db.path):
            db.damage["the file"] = found

    async def _survey(self) -> Survey | None:
        try:
            return await self._surveyor.latest()
        except (DamagedDatabase, UserError) as error:
            log.warning("monitor_failed", error=str(error))
            return None

    async def _feed_watchdog(self) -> None:
        """A full disk is no stall: a restart would not cure it, and would lose what is waiting."""
        if stalled := self._daemon.service.stalled():
            log.error("loops_stalled", error=f"no tick has ended in {', '.join(stalled)}")
        else:
            systemd.notify(WATCHDOG=1)

    async def _probe_lag(self) -> None:
        began = time.monotonic()
        await asyncio.sleep(_LAG_PROBE_SECONDS)
        self._lag.observe(max(0, time.monotonic() - began - _LAG_PROBE_SECONDS))

    async def _healthz(self, _: web.Request) -> web.Response:
        faults = incidents.faults(self._daemon)
        body = {"status": "failing" if faults else "ok", "faults": faults}
        return web.json_response(body, status=503 if faults else 200)

    async def _metrics(self, _: web.Request) -> web.Response:
        survey = await self._survey()
        families = [
            *metrics.of_process(self._daemon, self._alerts),
            *(metrics.of_survey(self._daemon, survey) if survey else ()),
            *self._lag.collect(),
            *self._process.collect(),
        ]
        body = generate_latest(SimpleNamespace(collect=lambda: families))
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})


async def _repeat(work: Callable[[], Awaitable[None]], first: float, every: float) -> None:
    await asyncio.sleep(first)
    while True:
        try:
            await work()
        except Exception as error:  # a fault in the watching must not stop what is watched
            log.exception("monitor_failed", error=repr(error))
        await asyncio.sleep(every)
