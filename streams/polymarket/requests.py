"""Asks Polymarket's REST routes for JSON, within their rate limits and through passing faults."""

import asyncio
import json
from typing import TypeVar

import msgspec

from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import Now
from cruxd.streams.http import Http, Params, excerpt, without_secrets

T = TypeVar("T")

_PERIOD = 10  # seconds, over which Polymarket counts requests
BURST = 60  # so many requests in a period go at once, and the rest take turns
_TURN_SECONDS = 0.1
_RETRY_SECONDS = (0.2, 0.4)  # unless the service names its own wait
_LONGEST_WAIT = 5  # a longer one is left to the caller's backoff


class Requests:
    """Every failure is an OutsideError."""

    def __init__(self, http: Http, now: Now) -> None:
        self._http = http
        self._now = now
        self._period = self._made = 0
        self._turn = asyncio.Lock()
        self._failing: set[str] = set()  # routes that are down, where a quick retry is no use

    async def get(self, url: str, params: Params, shape: type[T], *, paced: bool = True) -> T:
        body = await self._body(url, params, paced)
        try:
            return msgspec.convert(_decode(body), shape)
        except msgspec.ValidationError as error:
            raise failure(url, f"sent an answer of an unknown shape: {error}") from None
        except (ValueError, RecursionError):
            raise failure(url, f"sent no JSON: {excerpt(body)}") from None

    async def _body(self, url: str, params: Params, paced: bool) -> bytes:
        """One refusal must not throw away the pages that came before it."""
        waits = list(_RETRY_SECONDS)
        while True:
            if paced:
                await self._take_turn()
            try:
                reply = await self._http.request(url, params)
            except OutsideError as error:
                if not waits or not self._may_pass_soon(url, error):
                    self._failing.add(url)
                    raise
                await asyncio.sleep(max(waits.pop(0), error.retry_after or 0))
            else:
                self._failing.discard(url)
                return reply.body

    def _may_pass_soon(self, url: str, error: OutsideError) -> bool:
        if error.retry_after is not None:
            return error.retry_after <= _LONGEST_WAIT
        passing = error.status in (None, 408, 429) or (error.status or 0) >= 500
        return passing and url not in self._failing

    async def _take_turn(self) -> None:
        period = self._now() // _PERIOD
        self._made = self._made + 1 if period == self._period else 1
        self._period = period
        if self._made > BURST:
            async with self._turn:
                await asyncio.sleep(_TURN_SECONDS)


def _decode(body: bytes) -> object:
    try:
        return msgspec.json.decode(body)
    except ValueError:
        # `json` is slower, but does not refuse a page for a NaN or half an emoji in one row.
        return json.loads(body.decode(errors="replace"))


def failure(url: str, what: str) -> OutsideError:
    return OutsideError(f"{without_secrets(url)} {what}")
