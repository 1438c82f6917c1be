"""Polymarket's clock, as a second opinion on ours."""

import time

from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import Instant
from cruxd.streams.http import Http
from cruxd.streams.polymarket.settings import PolymarketSettings

_TIMEOUT_SECONDS = 5  # a start waits for it


async def server_time(settings: PolymarketSettings) -> Instant | None:
    """None if the service does not tell the time. Raises OutsideError if it may do so later."""
    async with Http(lambda: int(time.time()), timeout_seconds=_TIMEOUT_SECONDS) as http:
        try:
            reply = await http.request(f"{settings.clob_url.rstrip('/')}/time")
        except OutsideError as error:
            if error.status in (404, 410):
                return None
            raise
    seconds = reply.body.strip()
    return int(seconds) if seconds.isdigit() and len(seconds) == 10 else None
