"""Stays connected to NATS, however long it is away."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Coroutine
from typing import TypeAlias, TypeVar

import structlog

from cruxd.state.records.errors import OutsideError
from cruxd.streams.nats.connection import NatsConnection, security
from cruxd.streams.nats.settings import NatsSettings

log = structlog.get_logger()

RETRY_SECONDS = 1.0

T = TypeVar("T")
Session: TypeAlias = Callable[[NatsConnection], Coroutine[None, None, None]]


class NatsLink:
    def __init__(self, settings: NatsSettings, password: str | None, name: str) -> None:
        """Raises UserError if a file that the settings name cannot be read."""
        self.settings = settings
        self.error: str | None = f"{settings.url} has not been reached yet"
        self._login = security(settings, password)
        self._name = name
        self._connection: NatsConnection | None = None
        self._up = asyncio.Event()

    def new_connection(self) -> NatsConnection:
        return NatsConnection(self.settings, self._login, self._name)

    async def run(self, session: Session, prepare: Session | None = None) -> None:
        """Until cancelled. Both run on every connection, which an OutsideError from either ends.

        The link does not count as up until `prepare` has returned.
        """
        while True:
            # In a task of its own, since a task group that is failing can swallow a cancellation.
            serving = asyncio.create_task(self._serve(session, prepare))
            try:
                await asyncio.wait([serving])
            finally:
                serving.cancel()
                await asyncio.gather(serving, return_exceptions=True)
            try:
                serving.result()
            except* OutsideError as errors:
                self.error = _first(errors)
                log.warning("nats_unreachable", error=self.error)
            await asyncio.sleep(RETRY_SECONDS)

    async def persist(self, work: Callable[[NatsConnection], Awaitable[T]]) -> T:
        """Do it on the present connection, or on a later one, until it succeeds."""
        while True:
            await self._up.wait()
            try:
                if self._connection:
                    return await work(self._connection)
            except OutsideError as error:
                log.warning("nats_request_failed", error=str(error))
                await asyncio.sleep(RETRY_SECONDS)

    async def deliver(self, subject: str, stream: str, body: bytes) -> None:
        """Returns once the broker has stored it."""
        message_id = secrets.token_hex(16)
        await self.persist(lambda connection: connection.put(subject, stream, message_id, body))

    async def _serve(self, session: Session, prepare: Session | None) -> None:
        async with self.new_connection().opened() as connection:
            if prepare:
                await prepare(connection)
            log.info("nats_connected", url=self.settings.url)
            self._connection, self.error = connection, None
            self._up.set()
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(session(connection))
                    await connection.lost()
            finally:
                self._connection = None
                self._up.clear()


def _first(error: BaseException) -> str:
    return _first(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else str(error)
