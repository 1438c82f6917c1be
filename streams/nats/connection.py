"""One connection to NATS, through FastStream. Every failure of the broker is an OutsideError."""

import asyncio
import secrets
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeAlias, TypeVar

import nats.errors
from faststream import AckPolicy
from faststream.nats import JStream, NatsBroker
from faststream.nats.message import NatsMessage
from faststream.nats.security import NatsSecurity, NatsUserPassword
from nats.js import JetStreamContext, api
from nats.js.errors import NoStreamResponseError, NotFoundError, ServiceUnavailableError

from cruxd.state.records.errors import OutsideError, UserError
from cruxd.streams.nats import pieces
from cruxd.streams.nats.pieces import HEADER, PIECE_BYTES, PieceHeader, Reassembler
from cruxd.streams.nats.settings import NatsSettings

_REQUEST_SECONDS = 10
_PULL_SECONDS = 5
_PING_SECONDS = 10
_ANSWER_KEPT_SECONDS = 60
_SMALLEST_PAYLOAD = PIECE_BYTES + 2**12
_DAY = 86_400

T = TypeVar("T")
Handler: TypeAlias = Callable[[bytes], Awaitable[bytes | None]]


class NobodyListens(OutsideError):
    """The broker is up, but what the daemon keeps on it is not there."""


def security(settings: NatsSettings, password: str | None) -> NatsSecurity:
    context = None
    if settings.is_encrypted:
        try:
            context = ssl.create_default_context(cafile=settings.ca_file or None)
        except OSError as error:
            cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else None
            raise UserError(
                f"cannot read {settings.ca_file}: {cause or error.strerror}; check nats.ca_file"
            ) from None
    if settings.user:
        return NatsUserPassword(settings.user, password or "", ssl_context=context)
    return NatsSecurity(ssl_context=context)


class NatsConnection:
    """It is not revived once lost. A new one starts from nothing, so it cannot be up but deaf."""

    def __init__(self, settings: NatsSettings, login: NatsSecurity, name: str) -> None:
        self._url = settings.url
        # An inbox for each user, so that the server can keep one from reading another's answers.
        self._inbox = f"_INBOX.{settings.user or 'cruxd'}"
        self._closed: asyncio.Future[None] = asyncio.Future()
        self._complaint: Exception | None = None
        self._answers: dict[str, tuple[float, list[tuple[PieceHeader, bytes]]]] = {}
        self._broker = NatsBroker(
            settings.url,
            name=name,
            security=login,
            inbox_prefix=self._inbox,
            allow_reconnect=False,
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
            connect_timeout=_REQUEST_SECONDS,
            ping_interval=_PING_SECONDS,
            error_cb=self._on_error,
            closed_cb=self._on_closed,
            apply_types=False,
            logger=None,
        )

    @asynccontextmanager
    async def opened(self) -> AsyncIterator["NatsConnection"]:
        client = await self._guarded(self._broker.connect())
        try:
            await self._guarded(self._broker.start())
            if client.max_payload < _SMALLEST_PAYLOAD:
                raise OutsideError(f"{self._url} takes too short a message; set max_payload: 1MB")
            yield self
        finally:
            await self._on_closed()
            with suppress(Exception):
                await asyncio.wait_for(client.close(), 1)

    async def lost(self) -> None:
        """Raises when the connection ends."""
        await self._guarded(asyncio.Event().wait())

    async def announce(self, subject: str, body: bytes) -> None:
        """To whoever is listening now."""
        await self._guarded(self._broker.publish(body, subject))

    async def put(self, subject: str, stream: str, message_id: str, body: bytes) -> None:
        """Returns once the stream holds it. Putting it again under the same id does no harm."""
        for label, piece in pieces.cut(message_id, body):
            headers = {HEADER: str(label), "Nats-Msg-Id": f"{message_id}-{label.number}"}
            await self._guarded(
                self._broker.publish(
                    piece, subject, headers, stream=stream, timeout=_REQUEST_SECONDS
                )
            )

    async def ask(self, subject: str, question: bytes) -> bytes:
        """The question must fit in one piece. The answer is fetched in as many as it needs."""
        label, piece = await self._request(subject, question, {})
        answer = [piece]
        for number in range(1, label.of):
            wanted = label._replace(number=number)
            got, piece = await self._request(subject, b"", {HEADER: str(wanted)})
            if got != wanted:
                raise OutsideError("the daemon's answer broke off")
            answer.append(piece)
        return b"".join(answer)

    async def listen(self, subject: str, handle: Handler) -> None:
        """What `handle` returns is the answer. It is given one message at a time."""

        async def whole(message: NatsMessage) -> NatsMessage:
            return message

        subscriber = self._broker.subscriber(subject, decoder=whole, no_reply=True)

        @subscriber
        async def hear(message: NatsMessage) -> None:
            if wanted := message.headers.get(HEADER):
                answer = self._kept_piece(wanted)
            else:
                body = await handle(message.body)
                answer = None if body is None else self._first_piece(body)
            if answer and message.reply_to:
                headers = {HEADER: str(answer[0])}
                await self._broker.publish(answer[1], message.reply_to, headers)

        await self._guarded(subscriber.start())

    async def declare_stream(self, stream: str, subject: str, *, most: int = -1) -> None:
        """A message stays until it has been dealt with, or until `most` newer ones wait."""
        config = api.StreamConfig(
            name=stream,
            subjects=[subject],
            retention=api.RetentionPolicy.WORK_QUEUE,
            storage=api.StorageType.FILE,
            max_msgs=most,
        )
        # One that exists is left as it is, since an operator may have given it replicas.
        if not await self._exists(self._jetstream.stream_info(stream)):
            await self._guarded(self._jetstream.add_stream(config))

    async def declare_queue(self, stream: str, queue: str, subject: str, ack_seconds: int) -> None:
        config = api.ConsumerConfig(
            durable_name=queue,
            filter_subject=subject,
            ack_policy=api.AckPolicy.EXPLICIT,
            ack_wait=ack_seconds,
            max_ack_pending=10 * pieces.MAX_PIECES,
        )
        if not await self._exists(self._jetstream.consumer_info(stream, queue)):
            await self._guarded(self._jetstream.add_consumer(stream, config))

    async def purge(self, stream: str) -> None:
        await self._guarded(self._jetstream.purge_stream(stream))

    async def check_jetstream(self) -> None:
        await self._guarded(self._jetstream.account_info())

    async def open_queue(
        self, stream: str, queue: str, subject: str
    ) -> Callable[[], Awaitable[NatsMessage | None]]:
        """Returns a function that waits some seconds for one message. It never reads ahead."""
        # If it is missing, the library would try to create it.
        await self._guarded(self._jetstream.consumer_info(stream, queue))
        subscriber = self._broker.subscriber(
            subject,
            stream=JStream(stream, declare=False),
            durable=queue,
            pull_sub=True,
            ack_policy=AckPolicy.MANUAL,
            inbox_prefix=f"{self._inbox}.".encode(),
        )
        await self._guarded(subscriber.start())

        async def take() -> NatsMessage | None:
            message = await self._guarded(subscriber.get_one(timeout=_PULL_SECONDS))
            if message is None:  # a queue that is gone, or is denied us, looks like an empty one
                if complaint := self._complaint:
                    raise OutsideError(f"{self._url} {_describe(complaint, None)}")
                await self._guarded(self._jetstream.consumer_info(stream, queue))
            return message

        return take

    async def acknowledge(self, *messages: NatsMessage) -> None:
        for message in messages:
            await self._guarded(message.ack())

    async def read_all(
        self,
        stream: str,
        subject: str,
        keep: Callable[[bytes], Awaitable[None]],
        refuse: Callable[[str, bytes], Awaitable[None]],
    ) -> None:
        """As a stream's only reader, for ever. A message goes once `keep` or `refuse` returns."""
        # A new queue starts from the oldest message, so those cut short keep their place.
        await self._exists(self._jetstream.delete_consumer(stream, "daemon"))
        await self.declare_queue(stream, "daemon", subject, _DAY)
        take = await self.open_queue(stream, "daemon", subject)
        assembly = Reassembler[NatsMessage]()
        while True:
            if message := await take():
                try:
                    label = _label(message)
                except ValueError as error:
                    await refuse(str(error), message.body)
                    await self.acknowledge(message)
                    continue
                if parcel := assembly.add(label, message.body, message, time.monotonic()):
                    await keep(parcel.body)
                    await self.acknowledge(*parcel.receipts)
            for parcel in assembly.give_up(time.monotonic()):
                await refuse("some of its pieces never came", parcel.body)
                await self.acknowledge(*parcel.receipts)

    @property
    def _jetstream(self) -> JetStreamContext:
        return self._broker.connection.jetstream(timeout=_REQUEST_SECONDS)

    async def _request(
        self, subject: str, body: bytes, headers: dict[str, str]
    ) -> tuple[PieceHeader, bytes]:
        asking = self._broker.request(body, subject, headers, timeout=_REQUEST_SECONDS)
        answer = await self._guarded(asking)
        try:
            return _label(answer), answer.body
        except ValueError as error:
            raise OutsideError(f"the daemon's answer is unusable: {error}") from None

    def _first_piece(self, body: bytes) -> tuple[PieceHeader, bytes]:
        now, answer = time.monotonic(), list(pieces.cut(secrets.token_hex(8), body))
        self._answers = {key: kept for key, kept in self._answers.items() if kept[0] > now}
        if len(answer) > 1:
            self._answers[answer[0][0].message] = now + _ANSWER_KEPT_SECONDS, answer
        return answer[0]

    def _kept_piece(self, header: str) -> tuple[PieceHeader, bytes] | None:
        with suppress(ValueError, LookupError):
            label = PieceHeader.read(header)
            answer = self._answers[label.message][1]
            if label.number == len(answer) - 1:
                del self._answers[label.message]
            return answer[label.number]
        return None  # it may be another listener's

    async def _exists(self, request: Awaitable[Any]) -> bool:
        try:
            await self._guarded(request)
        except NobodyListens:
            return False
        return True

    async def _guarded(self, work: Awaitable[T]) -> T:
        """When a connection closes, the library cancels some waits and leaves others hanging."""
        task = asyncio.ensure_future(work)
        try:
            either: list[asyncio.Future[Any]] = [task, self._closed]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            task.cancel()
            task.add_done_callback(lambda _: task.cancelled() or task.exception())
        if not task.done() or task.cancelled():
            raise OutsideError(f"the connection to {self._url} was lost")
        if (error := task.exception()) is None:
            return task.result()
        if isinstance(error, NotFoundError | NoStreamResponseError | nats.errors.NoRespondersError):
            raise NobodyListens(f"no daemon is listening on {self._url}")
        complaint, self._complaint = self._complaint, None
        raise OutsideError(f"{self._url} {_describe(error, complaint)}")

    async def _on_error(self, error: Exception) -> None:
        self._complaint = error

    async def _on_closed(self) -> None:
        if not self._closed.done():
            self._closed.set_result(None)


def _label(message: NatsMessage) -> PieceHeader:
    if len(message.body) > PIECE_BYTES:
        raise ValueError(f"it is over the limit of {PIECE_BYTES:,} bytes for one piece")
    return PieceHeader.read(message.headers.get(HEADER))


def _describe(error: BaseException, complaint: Exception | None) -> str:
    """The library often raises a time-out, having told the real cause only to its callback."""
    cause = complaint or error
    said = str(cause).removeprefix("nats: ").strip("'")
    if "authorization violation" in said.lower():
        return "refused the login; check nats.user and its password"
    if "permissions violation" in said.lower():
        return f"reports a {said}; check that nats.user is the one for this command"
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"has a certificate that is not trusted ({cause.verify_message}); check nats.ca_file"
    if "secure connection not available" in said:
        return "does not offer TLS; turn it on in the server's configuration"
    if isinstance(error, ServiceUnavailableError) and not error.description:
        return "has no JetStream; turn it on in the server's configuration"
    if isinstance(cause, TimeoutError):
        return f"did not answer in {_REQUEST_SECONDS} s"
    if isinstance(cause, OSError):
        return f"cannot be reached ({said}); check nats.url and that the server is up"
    return f"failed: {said or repr(cause)}"
