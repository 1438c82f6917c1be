"""One MQTT 5 connection, on a session that the broker keeps for us while we are away."""

import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

import aiomqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from cruxd.state.records.errors import OutsideError, UserError
from cruxd.streams.mqtt.settings import MqttSettings

_FOR_EVER = 2**32 - 1
_UNACKNOWLEDGED = 100  # the broker keeps the rest of a backlog
_QUEUED = 10_000  # only QoS 0, which may be lost, can pile up so far


class MqttConnection(aiomqtt.Client):
    """aiomqtt acknowledges before we have stored, and takes a refusal for a delivery."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._client.manual_ack_set(True)
        self._refusal: ReasonCode | None = None

    async def listen(self, topics: Sequence[str]) -> None:
        for topic in topics:
            (answer,) = await self.subscribe(topic, options=SubscribeOptions(qos=1, noLocal=True))
            if isinstance(answer, ReasonCode) and answer.is_failure:
                raise OutsideError(f"the MQTT broker refused the topic {topic}: {answer}")

    async def next_batch(self) -> list[aiomqtt.Message]:
        """Waits for one message, and takes any others that have arrived."""
        batch = [await anext(self.messages)]
        while len(self.messages) and len(batch) < _UNACKNOWLEDGED:
            batch.append(self._queue.get_nowait())
        return batch

    def acknowledge(self, message: aiomqtt.Message) -> None:
        self._client.ack(message.mid, message.qos)

    async def deliver(self, topic: str, payload: str, *, retain: bool = False) -> None:
        """Returns once the broker has accepted it. One at a time."""
        await self.publish(topic, payload, qos=1, retain=retain)
        refusal, self._refusal = self._refusal, None
        if refusal is not None:
            raise PublishRefused(f"the MQTT broker refused to publish on {topic}: {refusal}")

    def _on_publish(
        self, client: Any, userdata: Any, mid: int, reason_code: ReasonCode, properties: Properties
    ) -> None:
        if reason_code.is_failure:
            self._refusal = reason_code
        super()._on_publish(client, userdata, mid, reason_code, properties)


class PublishRefused(OutsideError):
    """The connection itself is sound."""


def tls_context(settings: MqttSettings) -> ssl.SSLContext | None:
    if not settings.is_encrypted:
        return None
    try:
        return ssl.create_default_context(cafile=settings.ca_file or None)
    except OSError as error:
        raise UserError(
            f"cannot use {settings.ca_file}: {error.strerror}; give mqtt.ca_file a PEM certificate"
        ) from None


@asynccontextmanager
async def connect(
    settings: MqttSettings,
    password: str | None,
    tls: ssl.SSLContext | None,
    *,
    lasting: bool = True,
) -> AsyncIterator[MqttConnection]:
    """Raises OutsideError when the link fails. Only a `lasting` one uses the daemon's session."""
    properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
    properties.SessionExpiryInterval = _FOR_EVER if lasting else 0
    properties.ReceiveMaximum = _UNACKNOWLEDGED
    try:
        async with MqttConnection(
            *settings.address,
            identifier=settings.client_id if lasting else f"{settings.client_id}-doctor",
            username=settings.user or None,
            password=password,
            protocol=aiomqtt.ProtocolVersion.V5,
            clean_start=not lasting,
            properties=properties,
            tls_context=tls,
            keepalive=30,
            max_queued_incoming_messages=_QUEUED,
        ) as connection:
            yield connection
    except* aiomqtt.MqttError as errors:
        raise OutsideError(f"cannot reach {settings.url}: {errors.exceptions[0]}") from None
