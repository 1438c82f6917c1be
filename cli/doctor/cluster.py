"""Checks the NATS server, and listens for the workers and collectors that the daemon relies on."""

import asyncio
import ipaddress
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

from cruxd.cli.doctor.checks import Check, CheckWarning, Setup
from cruxd.daemon.config.settings import Config
from cruxd.results.output.wording import counted
from cruxd.state.records.errors import OutsideError

_LISTEN_SECONDS = 3


def checks(setup: Setup) -> Iterator[Check]:
    if setup.config.nats:
        yield Check("nats", partial(_nats, setup.config))


async def _nats(config: Config) -> str:
    from cruxd.daemon.cluster import messages  # slow to import
    from cruxd.daemon.cluster.dispatch import why_unserved
    from cruxd.daemon.cluster.process import link_for

    workers: dict[str, frozenset[messages.ModelIdentity]] = {}
    shares: dict[str, messages.Share] = {}

    async def hello(body: bytes) -> None:
        with suppress(messages.Unusable):
            heard = messages.decode(body, messages.Hello)
            workers[heard.worker] = frozenset(heard.models)

    async def check_in(body: bytes) -> None:
        with suppress(messages.Unusable):
            heard = messages.decode(body, messages.CheckIn)
            shares[heard.collector] = heard.share

    link = link_for(config, "doctor")
    async with link.new_connection().opened() as connection:
        await connection.check_jetstream()
        await connection.listen(messages.HELLO, hello)
        await connection.listen(messages.CHECK_IN, check_in)
        await asyncio.sleep(_LISTEN_SECONDS)
    for wanted in (messages.ModelIdentity.of(model) for model in config.models if model.remote):
        if not any(wanted in models for models in workers.values()):
            raise OutsideError(why_unserved(wanted, workers))
    parts = [share.of for share in set(shares.values())]
    if link.settings.collectors and not any(parts.count(of) == of for of in parts):
        running = ", ".join(sorted(set(map(str, shares.values())))) or "none"
        raise OutsideError(
            f"some share has no collector (running: {running}); start `cruxd collect`"
        )
    found = f"{counted(len(workers), 'worker')} and {counted(len(shares), 'collector')}"
    if not link.settings.is_encrypted and not _is_loopback(link.settings.url):
        raise CheckWarning(
            f"{found}, but prompts and passwords cross the network in clear; use tls://"
        )
    return found


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
