"""How each model and search service is answering, and the pause of one that keeps refusing.

Failures and Retry-After are stored, for `status` and the next start. A pause is not, since a
restart may bring a new key. While it lasts, one request at a time is let through as a trial.
"""

import math
from dataclasses import dataclass, field

import structlog

from cruxd.agents.replies import UnusableReply
from cruxd.daemon.runtime.jobs import Postponed
from cruxd.state import schedule
from cruxd.state.calls import Attribution
from cruxd.state.database import Database
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import HOUR, MINUTE, Instant, Now

log = structlog.get_logger()

PROBE = Attribution("probe")

# How many different requests must fail, with no answer between, before the fault is not theirs.
_REQUESTS_TO_PAUSE = {"lasting": 3, "passing": 5, "request": 10}
_SHORTEST_PAUSE, _LONGEST_PAUSE = 30, 15 * MINUTE
_WORK_GOES_FIRST = 5 * MINUTE  # a generator's longest backoff: real work is the better trial
_PROBE_AFTER = 10 * MINUTE


@dataclass
class _Outage:
    since: Instant
    last_at: Instant
    error: str = ""
    requests: set[Attribution] = field(default_factory=set)
    paused: bool = False
    refused: bool = False  # for its key, its credit or its name, which no retry mends
    trial_at: Instant = 0

    def pause_from(self, now: Instant) -> None:
        """An eighth of the outage so far, so that a short one costs little time."""
        self.trial_at = now + min(max((now - self.since) // 8, _SHORTEST_PAUSE), _LONGEST_PAUSE)


class Health:
    def __init__(self, db: Database, now: Now) -> None:
        self._db = db
        self._now = now
        self._outages: dict[str, _Outage] = {}
        self._probe_at: dict[str, Instant] = {}

    def admit(self, name: str, request: Attribution) -> None:
        """Raises Postponed if no request may be made just now."""
        now, outage = self._now(), self._outages.get(name)
        if rest := self._rest(name):
            raise Postponed(f"{name} has asked us to wait", retry_after=rest)
        if outage and outage.paused and request != PROBE:
            if now < outage.trial_at:
                raise Postponed(_paused(name) + outage.error, retry_after=outage.trial_at - now)
            outage.pause_from(now)

    def answered(self, name: str, request: Attribution) -> None:
        job, outage = Job("model", name), self._outages.get(name)
        before = schedule.get(self._db, job)
        schedule.succeeded(self._db, job, self._now(), before.due_at)  # another's Retry-After
        if before.error:  # the waiting jobs start afresh, since the fault was not theirs
            schedule.forget_failed_with(self._db, _paused(name))
        if outage and outage.paused:
            log.info("model_resumed", model=name)
        if outage and request == PROBE:  # real work may fail still, and then the pauses stay long
            self._outages[name] = _Outage(outage.since, outage.last_at)
        elif outage:
            del self._outages[name]

    def failed(
        self, name: str, request: Attribution, error: OutsideError, *, may_pause: bool
    ) -> None:
        now, outage = self._now(), self._outages.get(name)
        if not outage or not (outage.paused or now - outage.last_at <= 2 * HOUR):
            outage = self._outages[name] = _Outage(now, now)
        outage.last_at, outage.error = now, str(error)
        outage.requests.add(request)
        account = error.status in (401, 402)  # which no request's content can cause
        repeated = len(outage.requests) >= _REQUESTS_TO_PAUSE[error.kind]
        if error.kind != "passing":
            outage.refused = error.kind == "lasting" and (account or repeated or request == PROBE)
        if may_pause and (outage.paused or outage.refused or repeated):
            if not outage.paused:
                log.warning("model_paused", model=name, error=str(error))
            outage.paused = True
            outage.pause_from(now)
        # A probe says little of a model that fails on real prompts, so that failure shows longer.
        own = error.kind == "request" or isinstance(error, UnusableReply)
        usual = outage.trial_at + _WORK_GOES_FIRST if outage.paused else now + _PROBE_AFTER
        self._probe_at[name] = now + HOUR if own else usual
        if error.kind == "request" and outage.requests == {request} and not outage.paused:
            return  # its own job shows the error
        note = "; it is paused, and tried again now and then" if outage.paused else ""
        self._store(name, f"{error}{note}", error.retry_after or 0)

    def missed(self, name: str, asked_at: Instant, error: str) -> None:
        """Notes a generator that let its time run out, since a call that hangs raises nothing."""
        attempts = schedule.get(self._db, Job("model", name))
        if not attempts.error and (attempts.succeeded_at or 0) <= asked_at:
            self._probe_at[name] = self._now() + _PROBE_AFTER
            self._store(name, error, 0)

    def is_paused(self, name: str) -> bool:
        return name in self._outages and self._outages[name].paused

    def paused(self) -> list[str]:
        return sorted(filter(self.is_paused, self._outages))

    def refusal(self, name: str) -> str | None:
        """Why a request is sure to get no answer: a refused account, or a wait that it asked."""
        outage = self._outages.get(name)
        if outage and outage.refused:
            return outage.error
        return f"{name} has asked us to wait" if self._rest(name) else None

    def take_probe(self, name: str) -> bool:
        """Whether it is failing and nothing has tried it lately. If so, the caller probes it."""
        now = self._now()
        if rest := self._rest(name):
            self._probe_at[name] = now + rest + _WORK_GOES_FIRST
        if now < self._probe_at.get(name, 0):
            return False
        self._probe_at[name] = now + _PROBE_AFTER
        return schedule.get(self._db, Job("model", name)).error is not None

    def end_waits(self) -> None:
        """Lets everything that is failing be tried at once."""
        self._probe_at.clear()
        for outage in self._outages.values():
            outage.trial_at = 0

    def _rest(self, name: str) -> int:
        return max(schedule.get(self._db, Job("model", name)).due_at - self._now(), 0)

    def _store(self, name: str, error: str, retry_after: float) -> None:
        now = self._now()
        rest = max(math.ceil(retry_after), self._rest(name))
        schedule.failed(self._db, Job("model", name), now, now + rest, error)


def _paused(name: str) -> str:
    return f"{name} is paused: "
