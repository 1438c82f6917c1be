"""Checks the services that the daemon sends to, and does not read from."""

import secrets
from collections.abc import Iterator
from functools import partial

from cruxd.cli.doctor.checks import Check, CheckWarning, Setup
from cruxd.daemon.config.secrets import require_secret
from cruxd.daemon.ops.webhook import Webhook
from cruxd.state.records.times import MINUTE, format_time

_CLOCKS_MAY_DIFFER = 5 * MINUTE


def checks(setup: Setup) -> Iterator[Check]:
    if setup.config.proof.authority_url:
        yield Check("timestamp authority", partial(_authority, setup), "proof.authority_url")
    if setup.config.alerts:
        yield Check("alerts", partial(_webhook, setup))
    if setup.config.mqtt.url:
        yield Check("MQTT broker", partial(_broker, setup), "mqtt.url")


async def _authority(setup: Setup) -> str:
    from cruxd.streams.timestamps import request_stamp  # slow to import

    url = setup.config.proof.authority_url
    stamped_at, _ = await request_stamp(setup.http, url, secrets.token_bytes())
    stamped = f"stamped random bytes at {format_time(stamped_at)}"
    if abs(stamped_at - setup.now()) > _CLOCKS_MAY_DIFFER:
        raise CheckWarning(
            f"{stamped}, but it is {format_time(setup.now())} here; check this clock"
        )
    return stamped


async def _broker(setup: Setup) -> str:
    from cruxd.streams.mqtt.connection import connect, tls_context

    settings = setup.config.mqtt
    password = require_secret(settings.password_env, "[mqtt]") if settings.user else None
    async with connect(settings, password, tls_context(settings), lasting=False) as broker:
        await broker.listen(settings.topics)
    return "logged in and subscribed; nothing was published"


async def _webhook(setup: Setup) -> str:
    Webhook.of(setup.config)
    return "the webhook's address is set; nothing was posted, since that could page someone"
