"""A registered model, ready to talk to. Every request is metered, recorded and made once."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import msgspec

from cruxd.agents.llm import token_prices
from cruxd.agents.llm.chat import Chat, Meter, Model, Relay, Reply, Tool, Turn, TurnTaken
from cruxd.agents.llm.providers import ModelSettings
from cruxd.agents.llm.scrubber import Scrubber
from cruxd.state.records.benchmark import Exchange, Template
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.imports import uncollected_imports
from cruxd.state.records.text import storable

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelMessage

    from cruxd.agents.llm.backend import Backend, BackendCall

MAX_REQUEST_BYTES = 4 * 2**20  # of the conversation so far: about a million tokens

_MOST_CONTINUATIONS = 3  # of a web search that its provider pauses
_FRAMING_TOKENS = 1000  # what a provider adds around messages and tools
_importing = threading.Lock()  # threads that import the same packages at once can deadlock


class WebSearch(msgspec.Struct, frozen=True):
    """How a request for a web search ended. The model's own words are no part of it."""

    exchange: Exchange  # whose cost leaves out the fees for `billed_searches`
    urls: Mapping[str, str] = {}  # all so far, each with its title if the provider gave one
    billed_searches: int = 0
    failure: OutsideError | None = None  # beside addresses, it means that others may be missing
    paused: bool = False  # another request follows


class Client:
    """Cheap to make: the provider's library is loaded at the first request, in a thread."""

    def __init__(self, settings: ModelSettings, api_key: str | None) -> None:
        self.settings = settings
        self._api_key = (api_key or "").strip() or None
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._loading = asyncio.Lock()
        self._backend: Backend | None = None

    def metered(self, meter: Meter) -> Model:
        return _Model(lambda: _Direct(self, meter))

    def relayed(self, relay: Relay) -> Model:
        """The same model, with its requests made on another machine, by `take`."""
        return _Model(lambda: _Relayed(self, relay))

    async def take(self, turn: Turn) -> TurnTaken:
        """Make the request for a conversation that is held, and metered, elsewhere."""
        backend = await self._ready()
        from pydantic_ai.messages import ModelMessagesTypeAdapter as Messages

        history = Messages.validate_json(turn.history or "[]")
        call = backend.call(history, turn.instructions, turn.tools, turn.text, turn.results)
        try:
            reply = await backend.make(call)
        except OutsideError as error:
            return TurnTaken(
                exchange=call.exchange, status=error.status, retry_after=error.retry_after
            )
        written = Scrubber(self._api_key).reply(Messages.dump_json(call.messages).decode())
        return TurnTaken(exchange=call.exchange, reply=reply, history=written)

    async def search_web(
        self, instructions: str, text: str, blocked: Sequence[str]
    ) -> AsyncIterator[WebSearch]:
        """Searches the web, which no `Model` can do. It yields each request, to be metered."""
        backend = await self._ready()
        from cruxd.agents.llm import outcomes, web_search

        call = backend.call((), instructions, (), storable(text), {})
        call.web_search = web_search.tool(self.settings, blocked)
        replies = []
        for left in reversed(range(_MOST_CONTINUATIONS + 1)):
            failure, billed, paused = None, 0, False
            async with self._slots:
                try:
                    await backend.make(call)  # a paused reply stays last, and so is continued
                except OutsideError as error:
                    failure = error
            if reply := call.response:
                replies.append(reply)
                searched = call.exchange.searched_web or bool(web_search.addresses([reply]))
                billed = web_search.billed_searches(self.settings, reply, searched)
                paused = bool(left) and not failure and outcomes.is_paused(reply)
                if not (failure or paused) and (lack := web_search.lack(replies, searched)):
                    failure = OutsideError(f"{self.settings.name} answered, but {lack}")
            yield WebSearch(call.exchange, web_search.addresses(replies), billed, failure, paused)
            if not paused:
                return

    async def warm_up(self) -> None:
        """Load now what the first request would. Raises OutsideError if the key is unusable."""
        await self._ready()

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        """In dollars. None is unknown, which is not zero."""
        if self.settings.is_entrant:
            return 0.0
        return token_prices.price(self.settings, input_tokens, output_tokens)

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
        with _importing, uncollected_imports():
            from cruxd.agents.llm.backend import Backend

            backend = Backend(self.settings, self._api_key)
            backend.warm_up()
            self.price(1, 1)  # reads the price list
            return backend


class _Direct:
    """Holds one conversation's history, and makes its requests from this process."""

    def __init__(self, client: Client, meter: Meter) -> None:
        self._client = client
        self._meter = meter
        self._history: Sequence[ModelMessage] = ()  # signed reasoning included

    async def send(self, turn: Turn, template: Template, tokens: int) -> tuple[Reply, Exchange]:
        client = self._client
        backend = await client._ready()
        call = backend.call(self._history, turn.instructions, turn.tools, turn.text, turn.results)
        most_dollars = client.price(tokens, client.settings.max_tokens)
        async with client._slots:
            reserving = asyncio.ensure_future(self._meter.reserve(template, most_dollars))
            try:
                await asyncio.shield(reserving)
                reply = await backend.make(call)
            finally:
                await _uninterrupted(asyncio.ensure_future(self._settle(reserving, call)))
        self._history = call.messages
        return reply, call.exchange

    async def _settle(self, reserving: asyncio.Future[int], call: BackendCall) -> None:
        call_id = await reserving
        await self._meter.settle(call_id, call.exchange)


class _Relayed:
    """Sends the history along with each turn, so that any worker can take the next."""

    def __init__(self, client: Client, relay: Relay) -> None:
        self._client = client
        self._relay = relay
        self._history = ""

    async def send(self, turn: Turn, template: Template, tokens: int) -> tuple[Reply, Exchange]:
        most_dollars = self._client.price(tokens, self._client.settings.max_tokens)
        turn = msgspec.structs.replace(turn, history=self._history)
        taken = await self._relay(turn, template, most_dollars)
        if taken.reply is None:
            error = taken.exchange.error or "the worker gave no reason"
            raise OutsideError(error, status=taken.status, retry_after=taken.retry_after)
        self._history = taken.history
        return taken.reply, taken.exchange


class _Model(msgspec.Struct, frozen=True):
    new_line: Callable[[], _Direct | _Relayed]

    def chat(self, template: Template, instructions: str, tools: Sequence[Tool] = ()) -> Chat:
        return _Chat(self.new_line(), template, storable(instructions), tuple(tools))


class _Chat:
    """A failed request leaves the conversation as it was, so it can be made again."""

    def __init__(
        self,
        line: _Direct | _Relayed,
        template: Template,
        instructions: str,
        tools: tuple[Tool, ...],
    ) -> None:
        self._line = line
        self._template = template
        self._instructions = instructions
        self._tools = tools
        self._size = len(msgspec.json.encode([instructions, tools]))
        self._hidden_tokens = 0

    async def say(self, text: str) -> Reply:
        return await self._take_turn(storable(text), {})

    async def answer(self, results: Mapping[str, str]) -> Reply:
        return await self._take_turn(None, {call: storable(text) for call, text in results.items()})

    async def _take_turn(self, text: str | None, results: dict[str, str]) -> Reply:
        size = self._size + sum(len(said.encode()) for said in (text or "", *results.values()))
        if size > MAX_REQUEST_BYTES:
            raise OutsideError(
                f"a request of {size:,} bytes is over the limit of {MAX_REQUEST_BYTES:,}; "
                "it was not sent",
                status=413,
            )
        turn = Turn(instructions=self._instructions, tools=self._tools, text=text, results=results)
        # No token is shorter than a byte.
        most_tokens = size + self._hidden_tokens + _FRAMING_TOKENS
        reply, exchange = await self._line.send(turn, self._template, most_tokens)
        self._size = size + len(msgspec.json.encode(reply))
        self._hidden_tokens += exchange.output_tokens or 0  # reasoning goes back as input
        return reply


async def _uninterrupted(work: asyncio.Future[None]) -> None:
    """Wait for the work to end, and only then give way to a cancellation."""
    try:
        await asyncio.shield(work)
    except asyncio.CancelledError:
        await asyncio.wait([work])
        raise
