"""What an agent needs from a model, and what a model needs from the daemon."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from msgspec import Struct

from cruxd.state.records.benchmark import Exchange, Template


class Tool(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]  # a JSON schema


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: str  # JSON as the model wrote it, so perhaps not JSON at all


class Reply(Struct, frozen=True):
    """A completed reply, even an empty, cut-off or filtered one."""

    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    finish_reason: str | None = None  # "stop", "length", "content_filter" or "tool_call"


class Turn(Struct, frozen=True, kw_only=True):
    """Our next move in a conversation, in a form that another machine can make."""

    instructions: str
    tools: tuple[Tool, ...] = ()
    history: str = ""  # only the model's library can read it
    text: str | None = None
    results: dict[str, str] = {}


class TurnTaken(Struct, frozen=True, kw_only=True):
    exchange: Exchange
    reply: Reply | None = None  # None if the request failed; the exchange says why
    history: str = ""
    status: int | None = None
    retry_after: float | None = None


class Relay(Protocol):
    async def __call__(self, turn: Turn, template: Template, dollars: float | None) -> TurnTaken:
        """Have a turn taken elsewhere, and meter it. May raise OutsideError."""


class Chat(Protocol):
    """One conversation. Each method makes one request, and raises OutsideError if that fails."""

    async def say(self, text: str) -> Reply: ...

    async def answer(self, results: Mapping[str, str]) -> Reply:
        """Return the results of the last reply's tool calls, by call id."""


class Model(Protocol):
    def chat(self, template: Template, instructions: str, tools: Sequence[Tool] = ()) -> Chat: ...


class Meter(Protocol):
    """Stores each request and holds it to the budget."""

    async def reserve(self, template: Template, dollars: float | None) -> int:
        """Record a request, and the most it can cost, before it is sent. May raise OverBudget."""

    async def settle(self, call_id: int, exchange: Exchange) -> None: ...
