"""The daemon's link to an MQTT broker: articles in, and the outbox and the scoreboard out."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import msgspec
import structlog
from aiomqtt import Message

from cruxd.daemon.config.secrets import require_secret
from cruxd.daemon.context import Context
from cruxd.daemon.runtime.retries import until_stored
from cruxd.daemon.sources import holes
from cruxd.results.caveats import caveats
from cruxd.state import meta, outbox, schedule, scores, set_aside, windows
from cruxd.state.database import StorageError, to_json
from cruxd.state.records.backoff import Backoff
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.jobs import BROKER_NEWS, Job
from cruxd.state.records.times import HOUR, format_time
from cruxd.streams.mqtt.articles import read_article
from cruxd.streams.mqtt.connection import MqttConnection, PublishRefused, connect, tls_context

log = structlog.get_logger()

VERSION = 1
_HEALTH = Job("mqtt", "broker")
_POLL_SECONDS = 0.25
_RETRY_MS = Backoff(500, 10_000, jitter=0)
_QUIET_SECONDS = 5  # with nothing arriving for so long, the broker's backlog has been read
_BATCH = 100
# A broker that crashes forgets what it had not saved, by Mosquitto's default up to half an hour.
_RESEND_SECONDS = HOUR


class MqttLink:
    def __init__(self, ctx: Context, clock_doubt: Callable[[], object] = lambda: None) -> None:
        """Raises UserError if the password or the certificate is missing."""
        self._ctx = ctx
        self._clock_doubt = clock_doubt
        self._settings = settings = ctx.config.mqtt
        password = require_secret(settings.password_env, "[mqtt]") if settings.user else None
        self._connect = partial(connect, settings, password, tls_context(settings))
        self._failures = 0

    async def run(self) -> None:
        """Until cancelled, however long the broker is away."""
        while True:
            try:
                async with self._connect() as broker, asyncio.TaskGroup() as tasks:
                    await broker.listen(self._settings.topics)
                    log.info("mqtt_connected", broker=self._settings.url)
                    tasks.create_task(self._receive(broker))
                    tasks.create_task(self._send(broker))
            except* OutsideError as errors:
                self._note_failure(errors.exceptions[0])
            except* StorageError as errors:
                log.error("storage_failed", loop="mqtt", error=str(errors.exceptions[0]))
            await self._back_off()

    async def _back_off(self) -> None:
        await asyncio.sleep(_RETRY_MS.delay(self._failures) / 1000)
        self._failures += 1

    def _note_failure(self, error: Exception) -> None:
        log.warning("mqtt_failed", error=str(error))
        with suppress(StorageError):
            holes.note_failure(self._ctx.db, holes.BROKER, self._ctx.now())
            for job in (_HEALTH, BROKER_NEWS) if self._brings_news() else (_HEALTH,):
                schedule.failed(self._ctx.db, job, self._ctx.now(), 0, str(error))

    def _brings_news(self) -> bool:
        return schedule.get(self._ctx.db, BROKER_NEWS).succeeded_at is not None

    async def _receive(self, broker: MqttConnection) -> None:
        """A message is acknowledged only once it is stored, so a crash brings it again."""
        arriving = asyncio.ensure_future(broker.next_batch())
        try:
            while True:
                await asyncio.wait([arriving], timeout=_QUIET_SECONDS)
                batch = arriving.result() if arriving.done() else []
                await until_stored(partial(self._store, batch), _QUIET_SECONDS, "mqtt")
                for message in batch:
                    broker.acknowledge(message)
                if batch:
                    arriving = asyncio.ensure_future(broker.next_batch())
        finally:
            arriving.cancel()

    async def _store(self, batch: list[Message]) -> None:
        while self._clock_doubt():  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)  # the broker keeps what we cannot date
        db, now = self._ctx.db, self._ctx.now()
        read = []
        with db.transaction():
            for message in batch:
                # The session may still hold a topic that has left the configuration.
                if not any(map(message.topic.matches, self._settings.topics)):
                    continue
                try:
                    read.append(read_article(message.payload, now))
                except ValueError as error:
                    origin = f"mqtt:{message.topic}"
                    set_aside.add(db, origin, str(error), message.payload, now)
                    log.warning("message_set_aside", origin=origin[:200], error=str(error))
            if read or not batch:
                holes.store_messages(db, read, now)
            known = self._brings_news()
            if (read and not known) or (known and not batch):
                schedule.succeeded(db, BROKER_NEWS, now)

    async def _send(self, broker: MqttConnection) -> None:
        """Each connection starts from the oldest event kept, so recent ones go out again."""
        db, now = self._ctx.db, self._ctx.now
        sent, shown = 0, None
        while True:
            try:
                events = outbox.after(db, sent, _BATCH)
                for event in events:
                    await broker.deliver(f"cruxd/events/{event.type}", self._envelope(event))
                    sent = event.sequence
                if (board := self._scoreboard()) != shown:
                    await broker.deliver("cruxd/scoreboard", board, retain=True)
                    shown = board
            except PublishRefused as error:  # articles can still come in
                self._note_failure(error)
                await self._back_off()
                continue
            self._failures = 0
            with suppress(StorageError):  # at worst they are sent twice
                if events:
                    outbox.mark_published(db, sent, now(), now() - _RESEND_SECONDS)
                if schedule.get(db, _HEALTH).error:
                    schedule.succeeded(db, _HEALTH, now())
            await asyncio.sleep(0 if events else _POLL_SECONDS)

    def _envelope(self, event: outbox.OutboxEvent) -> str:
        return to_json(
            {
                "version": VERSION,
                "id": event.id,
                "sequence": event.sequence,
                "type": event.type,
                "time": format_time(event.at),
                "mode": meta.mode(self._ctx.db),
                "data": msgspec.Raw(event.data),
            }
        )

    def _scoreboard(self) -> str:
        db = self._ctx.db
        voids = windows.void_counts(db)
        board = {"mode": meta.mode(db), "void": voids, "models": scores.standings(db)}
        return to_json({"version": VERSION} | board | {"caveats": caveats(db, "closed")})
