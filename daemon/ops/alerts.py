"""Tells of each incident once when it has lasted, and once when it is over."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

import structlog
from msgspec.structs import replace

from cruxd.daemon.context import Context
from cruxd.daemon.ops.incidents import ALERT_AFTER, Symptom
from cruxd.daemon.ops.webhook import Webhook
from cruxd.state import alerts
from cruxd.state.alerts import Incident, Notice
from cruxd.state.database import DamagedDatabase
from cruxd.state.records.backoff import Backoff
from cruxd.state.records.errors import OutsideError, UserError
from cruxd.state.records.times import MINUTE, Instant

log = structlog.get_logger()

MAX_UNDELIVERED = 1000
_CLEAR_FOR = 5 * MINUTE  # so that a flapping source is one incident
_RETRY = Backoff(30, 15 * MINUTE, jitter=0)


class Alerts:
    """Works from memory, and saves when it can: a full disk is one of the things to tell of."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._record = alerts.load(ctx.db)
        self._failures = 0
        self._resting = range(0)

    @property
    def undelivered(self) -> int:
        return len(self._record.undelivered)

    def firing(self) -> dict[str, int]:
        raised = (each.notice.kind for each in self._record.incidents.values() if each.raised)
        return dict.fromkeys(ALERT_AFTER, 0) | Counter(raised)

    def note(self, symptoms: Iterable[Symptom], *, complete: bool = True) -> None:
        """Unless the symptoms are `complete`, the lack of one does not end its incident."""
        now, incidents = self._ctx.now(), self._record.incidents
        present = {f"{each.kind}:{each.subject}": each for each in symptoms}
        for key, symptom in present.items():
            self._continue(key, symptom, now)
        for key in [key for key in incidents if complete and key not in present]:
            self._wind_down(key, now)
        self._save()

    async def deliver(self) -> None:
        """A crash between the post and the save sends a notice twice, which is the lesser harm."""
        batch, now = list(self._record.undelivered), self._ctx.now()
        if not batch or now in self._resting:
            return
        try:
            if webhook := Webhook.of(self._ctx.config):
                await webhook.post(batch)
        except (OutsideError, UserError) as error:
            self._resting = range(now, now + _RETRY.delay(self._failures))
            self._failures += 1
            log.warning("webhook_failed", error=str(error), count=len(batch))
        else:
            self._failures = 0
            del self._record.undelivered[: len(batch)]
            self._save()

    def _continue(self, key: str, symptom: Symptom, now: Instant) -> None:
        kind, subject, message = symptom.kind, symptom.subject, symptom.message
        first = Notice(kind=kind, subject=subject, message=message, since=now)
        incident = self._record.incidents.setdefault(key, Incident(first))
        incident.clear_since = None
        if not incident.raised and now - incident.notice.since >= ALERT_AFTER[kind]:
            incident.raised, incident.notice = True, replace(incident.notice, message=message)
            log.warning("alert_raised", kind=kind, subject=subject, message=message)
            self._queue(incident.notice)

    def _wind_down(self, key: str, now: Instant) -> None:
        incident = self._record.incidents[key]
        incident.clear_since = incident.clear_since or now
        if not incident.raised:
            del self._record.incidents[key]
        elif now - incident.clear_since >= _CLEAR_FOR:
            del self._record.incidents[key]
            log.info("alert_cleared", kind=incident.notice.kind, subject=incident.notice.subject)
            self._queue(replace(incident.notice, status="resolved"))

    def _queue(self, notice: Notice) -> None:
        if self._ctx.config.alerts:
            self._record.undelivered.append(notice)
            del self._record.undelivered[:-MAX_UNDELIVERED]

    def _save(self) -> None:
        with suppress(DamagedDatabase):
            alerts.save(self._ctx.db, self._record)
