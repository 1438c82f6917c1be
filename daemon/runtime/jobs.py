"""Outside work that runs beside the loops: each job once at a time, and retried with backoff."""

import asyncio
import math
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping

import structlog

from cruxd.state import schedule
from cruxd.state.database import Database, StorageError
from cruxd.state.records.backoff import Backoff
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.jobs import Job
from cruxd.state.records.times import HOUR, MINUTE, Instant, Now, format_time

log = structlog.get_logger()

_STORAGE_PAUSE = 30  # seconds
_STARTS_A_TURN = 2  # of the event loop, since hundreds of jobs can fall due together
_RETRY = Backoff(MINUTE, 6 * HOUR)


class Postponed(OutsideError):
    """The work was not tried, for a reason that has been logged already."""


class Jobs:
    """The running jobs. The loops read from the database, at each tick, which are wanted."""

    def __init__(self, db: Database, now: Now) -> None:
        self._db = db
        self._now = now
        self._running: dict[Job, asyncio.Task[None]] = {}
        self._paused_until: dict[Job, Instant] = {}  # backoffs that a full disk could not store
        self._started = False  # any job, since the last drain
        self._starts = asyncio.Semaphore(_STARTS_A_TURN)

    def start(
        self,
        job: Job,
        work: Callable[[], Awaitable[None]],
        backoff: Backoff = _RETRY,
        fields: Mapping[str, object] | None = None,
    ) -> None:
        """Run `work` in a task, unless the job is running or is waiting after a failure."""
        now = self._now()
        if job in self._running or now < self._paused_until.get(job, 0):
            return
        if schedule.is_due(self._db, job, now):
            task = asyncio.create_task(self._run(job, work, backoff, fields or {}), name=str(job))
            task.add_done_callback(lambda _: self._running.pop(job))
            self._running[job] = task
            self._started = True

    def run(self, job: Job, work: Callable[[], object], fields: Mapping[str, object]) -> bool:
        """Do one row's work at once, in a transaction of its own. True if it was done."""
        attempts = schedule.get(self._db, job)
        if attempts.due_at > self._now():
            return False
        try:
            with self._db.transaction():
                work()
                if attempts.failures:
                    schedule.forget(self._db, job)
        except StorageError:
            raise
        except Exception as error:
            self._note_failure(job, error, _RETRY, fields)
            return False
        return True

    def cancel(self, job: Job) -> None:
        if task := self._running.get(job):
            task.cancel()

    def depths(self) -> dict[str, int]:
        return Counter(job.kind for job in self._running)

    async def drain(self) -> bool:
        """Wait for every running job. True if any has begun since the last wait, ended or not."""
        started, self._started = self._started, False
        if running := list(self._running.values()):
            await asyncio.wait(running)
        return started

    async def aclose(self) -> None:
        for task in self._running.values():
            task.cancel()
        await self.drain()

    async def _run(
        self,
        job: Job,
        work: Callable[[], Awaitable[None]],
        backoff: Backoff,
        fields: Mapping[str, object],
    ) -> None:
        await self._starts.acquire()
        asyncio.get_running_loop().call_soon(self._starts.release)
        self._paused_until.pop(job, None)
        try:
            try:
                await work()
                schedule.forget(self._db, job)
            except StorageError:
                raise
            except Exception as error:
                self._note_failure(job, error, backoff, fields)
        except StorageError as error:
            # Not the job's fault, so it is not counted. But its requests would be made again at
            # every tick, and a model's would be paid for.
            self._paused_until[job] = self._now() + max(backoff.first, _STORAGE_PAUSE)
            log.error("storage_failed", loop=job.kind, error=str(error))

    def _note_failure(
        self, job: Job, error: Exception, backoff: Backoff, fields: Mapping[str, object]
    ) -> None:
        retry = format_time(record_failure(self._db, job, error, backoff, self._now()))
        about = {**fields, "job": str(job), "error": str(error), "retry": retry}
        if not isinstance(error, OutsideError):
            # One odd reply or row must not take down every other window with it.
            log.exception("job_crashed", **about)
        elif not isinstance(error, Postponed):
            log.warning("job_failed", **about)


def record_failure(
    db: Database, job: Job, error: Exception, backoff: Backoff, now: Instant
) -> Instant:
    """Store a failure, and return when to try again."""
    wait = backoff.delay(schedule.get(db, job).failures, str(job))
    asked = error.retry_after if isinstance(error, OutsideError) else None
    retry_at = now + max(wait, math.ceil(asked or 0))
    schedule.failed(db, job, now, retry_at, str(error))
    return retry_at
