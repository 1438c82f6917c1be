"""What `cruxd worker` and `cruxd collect` share: their way to the broker, and their stop."""

import asyncio
import signal
from collections.abc import Callable, Coroutine
from typing import TypeAlias

import structlog

from cruxd.daemon.config.secrets import find_secret
from cruxd.daemon.config.settings import Config
from cruxd.state.records.errors import UserError
from cruxd.streams.nats.link import NatsLink

log = structlog.get_logger()

_Work: TypeAlias = Callable[[], Coroutine[None, None, None]]


def link_for(config: Config, name: str) -> NatsLink:
    if (settings := config.nats) is None:
        raise UserError("the configuration names no broker; add a [nats] table with its url")
    password = find_secret(settings.password_env)
    if settings.user and not password:
        raise UserError(
            f"the NATS user {settings.user} needs a password, and {settings.password_env} is not "
            "set; set that variable, or a systemd credential of that name"
        )
    return NatsLink(settings, password, f"cruxd {name}")


async def run_until_stopped(run: _Work, finish: _Work, seconds: float) -> None:
    """The first SIGTERM or Ctrl-C gives `finish` so many seconds. A second does not wait."""
    signals: asyncio.Queue[None] = asyncio.Queue()
    loop = asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, signals.put_nowait, None)
    async with asyncio.TaskGroup() as tasks:
        running = tasks.create_task(run())
        await signals.get()
        log.info("stopping")
        finishing, again = tasks.create_task(finish()), tasks.create_task(signals.get())
        await asyncio.wait([finishing, again], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        if not finishing.done():
            log.warning("work_dropped")
        for task in (running, finishing, again):
            task.cancel()
