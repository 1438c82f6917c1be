"""Makes model calls for the daemon. It holds the keys, and remembers nothing between calls."""

import asyncio
import secrets
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import structlog
from faststream.nats.message import NatsMessage

from cruxd.agents.llm.chat import Turn, TurnTaken
from cruxd.agents.llm.client import Client
from cruxd.daemon.cluster import messages
from cruxd.daemon.cluster.messages import Claim, ModelIdentity, WorkerReply, decode, encode
from cruxd.state.records.benchmark import Exchange
from cruxd.state.records.errors import OutsideError
from cruxd.streams.nats.connection import NatsConnection, NobodyListens
from cruxd.streams.nats.link import RETRY_SECONDS, NatsLink
from cruxd.streams.nats.pieces import MAX_BYTES

log = structlog.get_logger()

_LAST_CLAIMS_SECONDS = 3  # at a stop; a claim unanswered for longer has no daemon to answer it


class Worker:
    def __init__(self, name: str, link: NatsLink, clients: Sequence[Client]) -> None:
        self._name = name
        self._link = link
        self._clients = {ModelIdentity.of(client.settings): client for client in clients}
        self._slots = {
            model: asyncio.Semaphore(client.settings.concurrency)
            for model, client in self._clients.items()
        }
        self._attempts: dict[str, asyncio.Task[None]] = {}
        self._claiming: set[str] = set()
        self._stopping = asyncio.Event()

    async def run(self) -> None:
        """Until cancelled. Calls run apart from any connection, and so outlast the broker."""
        try:
            await self._link.run(self._session)
        finally:
            for task in self._attempts.values():
                task.cancel()
            for client in self._clients.values():
                await client.aclose()

    async def finish(self) -> None:
        """Take no more jobs, and return when those begun have been delivered."""
        self._stopping.set()
        while self._attempts:
            await asyncio.wait(self._attempts.values(), timeout=_LAST_CLAIMS_SECONDS)
            for attempt in self._claiming:
                self._attempts[attempt].cancel()

    async def _session(self, connection: NatsConnection) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._say_hello(connection))
            taking = [tasks.create_task(self._take(connection, model)) for model in self._clients]
            await self._stopping.wait()
            for task in taking:
                task.cancel()

    async def _say_hello(self, connection: NatsConnection) -> None:
        while True:
            models = () if self._stopping.is_set() else tuple(self._clients)
            hello = messages.Hello(worker=self._name, models=models, attempts=tuple(self._attempts))
            await connection.announce(messages.HELLO, encode(hello))
            await asyncio.sleep(messages.BEAT_SECONDS)

    async def _take(self, connection: NatsConnection, model: ModelIdentity) -> None:
        while True:
            try:
                await self._take_tickets(connection, model)
            except NobodyListens:
                log.warning(
                    "model_unwanted",
                    model=model.name,
                    error="the daemon has no queue for it; check that the daemon has run with "
                    "remote = true and the same provider, model, max_tokens and reasoning",
                )
                await asyncio.sleep(RETRY_SECONDS)

    async def _take_tickets(self, connection: NatsConnection, model: ModelIdentity) -> None:
        take = await connection.open_queue(messages.JOBS, model.queue, model.subject)
        slots = self._slots[model]
        while True:
            async with slots:  # only this task takes slots, so this one stays free
                pass
            if (message := await take()) is None:
                continue
            await slots.acquire()
            attempt = secrets.token_hex(16)
            task = asyncio.create_task(self._attempt(attempt, model, message, connection))
            self._attempts[attempt] = task
            task.add_done_callback(partial(self._ended, attempt, slots))

    def _ended(self, attempt: str, slots: asyncio.Semaphore, task: asyncio.Task[None]) -> None:
        del self._attempts[attempt]
        slots.release()
        if not task.cancelled() and (error := task.exception()):
            log.error("attempt_crashed", error=repr(error), exc_info=error)

    async def _attempt(
        self, attempt: str, model: ModelIdentity, ticket: NatsMessage, connection: NatsConnection
    ) -> None:
        turn = await self._claim(attempt, model, ticket.body)
        with suppress(OutsideError):  # then it is delivered again, and that claim is refused
            await connection.acknowledge(ticket)
        if turn is None:
            return
        try:
            taken = await self._clients[model].take(turn)
        except ValueError:
            taken = _failure(f"the worker {self._name} cannot read the conversation; upgrade it")
        outcome = encode(WorkerReply(attempt=attempt, taken=taken))
        if len(outcome) > MAX_BYTES:
            taken = _failure(f"the exchange was over the limit of {MAX_BYTES:,} bytes")
            outcome = encode(WorkerReply(attempt=attempt, taken=taken))
        await self._link.deliver(messages.REPLIES_SUBJECT, messages.REPLIES, outcome)
        if taken.reply:
            log.info("call_made", model=model.name)
        else:
            log.warning("call_failed", model=model.name, error=taken.exchange.error)

    async def _claim(self, attempt: str, model: ModelIdentity, ticket: bytes) -> Turn | None:
        self._claiming.add(attempt)
        try:
            job = decode(ticket, messages.QueuedJob).job
            claim = encode(Claim(job=job, attempt=attempt, worker=self._name, registration=model))
            grant = await self._link.persist(lambda broker: broker.ask(messages.CLAIM, claim))
            return decode(grant, messages.Grant).turn
        except messages.Unusable as error:
            log.warning("job_unusable", model=model.name, error=str(error))
            return None
        finally:
            self._claiming.discard(attempt)


def _failure(error: str) -> TurnTaken:
    return TurnTaken(exchange=Exchange(request="", error=error))
