import asyncio
import time
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from cruxd.state.records.errors import OutsideError
from cruxd.streams.polymarket.requests import BURST, Requests
from tests.support.polymarket_setup import open_polymarket_setup


class Flaky:
    """Answers with each status and `Retry-After` in turn, and then with the request's number."""

    def __init__(self, refusals):
        self.refusals, self.times = list(refusals), []

    def routes(self):
        return [web.get("/flaky", self._answer)]

    async def _answer(self, _):
        self.times.append(time.monotonic())
        status, wait = self.refusals.pop(0) if self.refusals else (200, None)
        headers = {"Retry-After": wait} if wait else None
        return web.json_response(len(self.times), status=status, headers=headers)


@asynccontextmanager
async def flaky(*refusals):
    async with open_polymarket_setup(server := Flaky(refusals)) as setup:
        requests = Requests(setup.http, setup.now)
        yield server, lambda: requests.get(f"{setup.url}/flaky", {}, int)


async def test_a_passing_refusal_is_asked_again_after_the_wait_that_it_names():
    async with flaky((429, "1"), (502, None)) as (server, get):
        assert await get() == 3
    assert server.times[1] - server.times[0] >= 1


@pytest.mark.parametrize("refusal", [(429, "6"), (403, None)])
async def test_a_long_wait_or_a_lasting_refusal_is_left_to_the_caller(refusal):
    async with flaky(refusal) as (server, get):
        with pytest.raises(OutsideError):
            await get()
    assert len(server.times) == 1


async def test_a_route_that_is_down_is_retried_only_the_first_time():
    async with flaky(*[(503, None)] * 9) as (server, get):
        for made in (3, 4):
            with pytest.raises(OutsideError, match="503"):
                await get()
            assert len(server.times) == made


async def test_requests_beyond_a_burst_take_turns():
    async with flaky() as (server, get):
        for _ in range(BURST):
            await get()
        await asyncio.gather(get(), get(), get())
    assert server.times[-1] - server.times[-4] >= 0.29
