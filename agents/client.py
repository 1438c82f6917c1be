"""A registered model, ready to talk to. Every request is metered, recorded and made once."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import msgspec

from cruxd.agents import model_prices
from cruxd.agents.chat import Chat, Meter, Model, Reply, Tool
from cruxd.agents.model_text import storable
from cruxd.agents.providers import ModelSettings
from cruxd.state.records.benchmark import Template
from cruxd.state.records.errors import OutsideError

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelMessage

    from cruxd.agents.model_backend import Backend, Call

MAX_REQUEST_BYTES = 4 * 2**20  # of the conversation so far: about a million tokens

_FRAMING_TOKENS = 1000  # what a provider adds around messages and tools
_importing = threading.Lock()  # threads that import the same packages at once can deadlock


class Client:
    """Cheap to make: the provider's library is loaded at the first request, in a thread."""

    def __init__(self, settings: ModelSettings, api_key: str | None) -> None:
        self.settings = settings
        self._api_key = (api_key or "").strip() or None
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._loading = asyncio.Lock()
        self._backend: Backend | None = None

    def metered(self, meter: Meter) -> Model:
        return _MeteredModel(self, meter)

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        """In dollars. None is unknown, which is not zero."""
        if self.settings.is_entrant:
            return 0.0
        return model_prices.price(self.settings, input_tokens, output_tokens)

    async def aclose(self) -> None:
        """Requests still in flight fail with an OutsideError."""
        async with self._loading:
            if self._backend:
                await self._backend.aclose()

    async def _ready(self) -> Backend:
        async with self._loading:
            if self._backend is None:
                self._check_key()
                self._backend = await asyncio.to_thread(self._load)
        return self._backend

    def _check_key(self) -> None:
        key, name = self._api_key, self.settings.key_name
        if key is None and self.settings.key_required:
            raise OutsideError(f"{self.settings.name} has no key; set {name}", status=401)
        if key and not (key.isascii() and key.isprintable()):
            raise OutsideError(f"{name} holds characters that no key has; set it again", status=401)

    def _load(self) -> Backend:
        with _importing:
            from cruxd.agents.model_backend import Backend

            backend = Backend(self.settings, self._api_key)
            backend.warm_up()
            self.price(1, 1)  # reads the price list
            return backend


class _MeteredModel(msgspec.Struct, frozen=True):
    client: Client
    meter: Meter

    def chat(self, template: Template, instructions: str, tools: Sequence[Tool] = ()) -> Chat:
        return _Chat(self.client, self.meter, template, storable(instructions), tools)


class _Chat:
    """A failed request leaves the conversation as it was, so it can be made again."""

    def __init__(
        self,
        client: Client,
        meter: Meter,
        template: Template,
        instructions: str,
        tools: Sequence[Tool],
    ) -> None:
        self._client = client
        self._meter = meter
        self._template = template
        self._instructions = instructions
        self._tools = tools
        self._history: Sequence[ModelMessage] = ()  # signed reasoning included
        self._size = len(msgspec.json.encode([instructions, list(tools)]))
        self._hidden_tokens = 0

    async def say(self, text: str) -> Reply:
        return await self._take_turn(storable(text), {})

    async def answer(self, results: Mapping[str, str]) -> Reply:
        return await self._take_turn(None, {call: storable(text) for call, text in results.items()})

    async def _take_turn(self, text: str | None, results: Mapping[str, str]) -> Reply:
        client = self._client
        size = self._size + sum(len(said.encode()) for said in (text or "", *results.values()))
        if size > MAX_REQUEST_BYTES:
            raise OutsideError(
                f"a request of {size:,} bytes is over the limit of {MAX_REQUEST_BYTES:,}; "
                "it was not sent",
                status=413,
            )
        backend = await client._ready()
        call = backend.call(self._history, self._instructions, self._tools, text, results)
        # No token is shorter than a byte.
        most_tokens = size + self._hidden_tokens + _FRAMING_TOKENS
        most_dollars = client.price(most_tokens, client.settings.max_tokens)
        async with client._slots:
            reserving = asyncio.ensure_future(self._meter.reserve(self._template, most_dollars))
            try:
                await asyncio.shield(reserving)
                reply = await backend.make(call)
            finally:
                await _uninterrupted(asyncio.ensure_future(self._settle(reserving, call)))
        self._history = call.messages
        self._size = size + len(msgspec.json.encode(reply))
        self._hidden_tokens += call.exchange.output_tokens or 0  # reasoning goes back as input
        return reply

    async def _settle(self, reserving: asyncio.Future[int], call: Call) -> None:
        call_id = await reserving
        await self._meter.settle(call_id, call.exchange)


async def _uninterrupted(work: asyncio.Future[None]) -> None:
    """Wait for the work to end, and only then give way to a cancellation."""
    try:
        await asyncio.shield(work)
    except asyncio.CancelledError:
        await asyncio.wait([work])
        raise
