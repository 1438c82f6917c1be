"""Asks a model until it replies or its time is up. Cruxes and forecasts are both collected so."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterator, Sequence, Sized
from contextlib import contextmanager
from functools import partial
from typing import Generic, TypeVar

from cruxd.daemon.runtime.jobs import Jobs
from cruxd.state import schedule
from cruxd.state.cruxes import StoredCrux
from cruxd.state.database import Database
from cruxd.state.forecasts import ForecastTask
from cruxd.state.records.backoff import Backoff
from cruxd.state.records.jobs import Job, Kind
from cruxd.state.records.times import Instant, Now

T = TypeVar("T", StoredCrux, ForecastTask)


class ReplyCollection(ABC, Generic[T]):
    """Seals each reply from its stored call, so that a crash just after one gives no second try."""

    def __init__(
        self, db: Database, now: Now, jobs: Jobs, storing: Sized, kind: Kind, backoff: Backoff
    ) -> None:
        """`storing` holds the calls whose replies have arrived, and wait for room on the disk."""
        self._storing = storing
        self._db, self._now, self._jobs, self._backoff = db, now, jobs, backoff
        self._job = partial(Job, kind)
        self._sealing = partial(Job, "seal" if kind == "generate" else "seal_forecast")

    async def tick(self) -> None:
        for each in self._waiting():
            self._jobs.run(self._sealing(each.id), partial(self._advance, each), each.log_fields())

    def _advance(self, each: T) -> None:
        if self._seal_reply(each) or self._storing:
            return
        if self._now() >= self._due_at(each):
            self._give_up(each)
        elif each.model in self._models():
            ask = partial(self._ask, each)
            self._jobs.start(self._job(each.id), ask, self._backoff, each.log_fields())

    def next_stop(self) -> Instant | None:
        """When a virtual clock must next stop, for a retry or a time limit."""
        times: list[Instant] = []
        for each in self._waiting():
            times += schedule.get(self._db, self._job(each.id)).due_at, self._due_at(each)
        return min((time for time in times if time > self._now()), default=None)

    @contextmanager
    def _ending_job(self, each: T) -> Iterator[str]:
        """Cancel the job, and yield its last error inside the transaction that forgets it."""
        job = self._job(each.id)
        error = schedule.get(self._db, job).error or "no reply in time"
        self._jobs.cancel(job)
        with self._db.transaction():
            schedule.forget(self._db, job)
            yield error

    @abstractmethod
    def _waiting(self) -> Sequence[T]: ...
    @abstractmethod
    def _models(self) -> Container[str]: ...
    @abstractmethod
    def _due_at(self, each: T, /) -> Instant: ...
    @abstractmethod
    async def _ask(self, each: T, /) -> None: ...
    @abstractmethod
    def _seal_reply(self, each: T, /) -> bool: ...
    @abstractmethod
    def _give_up(self, each: T, /) -> None: ...
