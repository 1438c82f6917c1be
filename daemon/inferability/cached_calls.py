"""One assessment's calls: each paid for once, few at a time, and each failure noted."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import TypeAlias, TypeVar

from msgspec import Struct

from cruxd.agents.llm.chat import Chat, Model, Reply, Tool
from cruxd.agents.replies import FailedCheck
from cruxd.daemon.config.inferability import Method
from cruxd.daemon.context import Context
from cruxd.state import inferability
from cruxd.state.calls import Attribution
from cruxd.state.database import to_json
from cruxd.state.inferability import Failure
from cruxd.state.records.benchmark import Template
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.text import one_line, storable

T = TypeVar("T")
Work: TypeAlias = Callable[[Model], Awaitable[T]]

_REFUSALS_IN_A_ROW = 20  # then it is the model's settings, not the requests


class CachedCalls:
    def __init__(self, ctx: Context, method: Method) -> None:
        self.failures: list[Failure] = []
        self._ctx = ctx
        self._method = method
        self._refusals = 0
        self._halted: OutsideError | None = None
        self._slots = {name: self._share_of(name) for name in (method.model, method.reader)}

    async def read(self, step: str, url: str | None, work: Work[T]) -> T | None:
        """The reader's first usable reply."""
        for number in range(self._method.repeats + 1):
            found = await self._try(self._method.reader, number, step, url, work)
            if found is not None:
                return found
        return None

    async def estimate(self, step: str, url: str, work: Work[float]) -> float | None:
        """The mean of the usable replies."""
        tries = (self.once(number, step, url, work) for number in range(self._method.repeats))
        usable = [value for value in await together(tries) if value is not None]
        return fmean(usable) if usable else None

    async def once(
        self, number: int, step: str, url: str | None, work: Work[float]
    ) -> float | None:
        return await self._try(self._method.model, number, step, url, work)

    async def _try(
        self, name: str, number: int, step: str, url: str | None, work: Work[T]
    ) -> T | None:
        try:
            return await work(_OneTurn(partial(self._reply, name, number)))
        except FailedCheck as objection:
            self.failures.append(Failure(step, url, one_line(str(objection))))
            return None

    async def _reply(
        self, name: str, number: int, template: Template, instructions: str, message: str
    ) -> Reply:
        db = self._ctx.db
        key = to_json([name, number, storable(instructions), storable(message)])
        digest = hashlib.sha256(key.encode()).digest()
        async with self._slots[name]:
            if cached := inferability.cached_reply(db, digest):
                return Reply(cached[0], finish_reason=cached[1])
            reply = await self._call(name, template, instructions, message)
            inferability.cache_reply(db, digest, storable(reply.text), reply.finish_reason)
            return reply

    async def _call(self, name: str, template: Template, instructions: str, message: str) -> Reply:
        if self._halted:
            raise self._halted
        self._require(name)  # a reload may have removed it
        try:
            with self._ctx.model(name, Attribution("inferability")) as model:
                reply = await model.chat(template, instructions).say(message)
        except OutsideError as error:
            if error.kind == "request":
                self._refusals += 1
                if self._refusals < _REFUSALS_IN_A_ROW:
                    raise FailedCheck(f"the request was refused: {error}") from None
            self._halted = error
            raise
        self._refusals = 0
        return reply

    def _share_of(self, name: str) -> asyncio.Semaphore:
        """A window's call to the same model must not queue behind a thousand of ours."""
        self._require(name)
        return asyncio.Semaphore(max(1, self._ctx.roster.clients[name].settings.concurrency - 1))

    def _require(self, name: str) -> None:
        if name not in self._ctx.roster.clients:
            raise ModelGone(f"{name} is no longer listed under [[models]]")


class ModelGone(Exception):
    """No retry can finish an assessment whose model has left the configuration."""


async def together(work: Iterable[Awaitable[T]]) -> list[T]:
    """One call's failure must not cut short the others, which are being paid for."""
    results = []
    for outcome in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        results.append(outcome)
    return results


class _OneTurn(Struct, frozen=True):
    reply: Callable[..., Awaitable[Reply]]  # takes the template, the instructions and the message

    def chat(self, template: Template, instructions: str, tools: Sequence[Tool] = ()) -> Chat:
        return _OneTurn(partial(self.reply, template, instructions))

    async def say(self, text: str) -> Reply:
        return await self.reply(text)

    async def answer(self, results: Mapping[str, str]) -> Reply:
        raise TypeError("a cached chat offers no tools")
