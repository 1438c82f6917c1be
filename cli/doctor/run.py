"""The list of checks, and the running of them all at once."""

import asyncio
from collections.abc import AsyncIterator

from cruxd.cli.doctor import cluster, models, news, outputs, polymarket, storage
from cruxd.cli.doctor.checks import Finding, Setup, make, overhearing
from cruxd.daemon.config.settings import Config
from cruxd.state.records.times import Now
from cruxd.streams.http import Http

SECONDS = 50  # for all of them, which leaves time to start and stop within a minute
_REQUEST_SECONDS = 20

# To check something new, add a module whose `checks(setup)` yields its checks.
_SUBJECTS = (storage, polymarket, news, models, cluster, outputs)


async def checkup(config: Config, now: Now, seconds: float = SECONDS) -> AsyncIterator[Finding]:
    """In the order of the list, each as soon as it is known."""
    async with Http(now, contact=config.news.contact, timeout_seconds=_REQUEST_SECONDS) as http:
        setup = Setup(config, http, now)
        checks = [check for subject in _SUBJECTS for check in subject.checks(setup)]
        with overhearing():
            for task in [asyncio.create_task(make(check, seconds)) for check in checks]:
                yield await task
