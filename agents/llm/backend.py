"""Makes one request through pydantic-ai. Slow to import: see `Client`."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import httpx2
import pydantic_ai
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.native_tools import WebSearchTool
from pydantic_ai.tools import ToolDefinition

from cruxd.agents.llm import web_search
from cruxd.agents.llm.chat import Reply, Tool
from cruxd.agents.llm.libraries import build_model, cache_settings, request_settings
from cruxd.agents.llm.outcomes import OutcomeReader
from cruxd.agents.llm.providers import ModelSettings
from cruxd.agents.llm.transport import Attempt, Transport, current_attempt
from cruxd.state.records.benchmark import Exchange
from cruxd.state.records.errors import OutsideError

pydantic_ai.BANNER_ENABLED = False  # the banner also starts a daily version check

# Given no key, the libraries would take one from the environment. The transport drops this one.
_NO_KEY = "no-key"
_INTERRUPTED = "interrupted before the reply was read"


@dataclass
class BackendCall:
    """One request. Its exchange is fit to store at any moment, however the request ends."""

    messages: list[ModelMessage]  # the reply is added when it comes
    tools: list[ToolDefinition]
    exchange: Exchange = field(
        default_factory=lambda: Exchange(request="", error=_INTERRUPTED, dollars=0.0)
    )
    web_search: WebSearchTool | None = None  # only `Client.search_web` sets it
    response: ModelResponse | None = None  # as the library read it, finished or not


class Backend:
    def __init__(self, settings: ModelSettings, api_key: str | None) -> None:
        self._timeout_seconds = settings.timeout
        self._stream = settings.stream
        self._http = httpx2.AsyncClient(
            transport=Transport(api_key, settings.extra_body),
            timeout=settings.timeout,
            trust_env=False,
        )
        self._model = build_model(settings, api_key or _NO_KEY, self._http)
        self._settings = request_settings(settings)
        self._caching = cache_settings(settings)
        self._judge = OutcomeReader(settings, api_key)

    def warm_up(self) -> None:
        """Rehearse a request, with no network: the libraries import much more at their first."""
        call = self.call((), "Rehearse.", (), "Rehearse.", {})
        answered = Attempt(status=200, headers={"content-type": "application/json"}, response="{}")
        asyncio.run(self._request(call, answered))

    def call(
        self,
        history: Sequence[ModelMessage],
        instructions: str,
        tools: Sequence[Tool],
        text: str | None,
        results: Mapping[str, str],
    ) -> BackendCall:
        """Our next turn. Providers refuse one that leaves a tool call unanswered."""
        last = history[-1] if history else None
        parts: list[ModelRequestPart] = [
            ToolReturnPart(
                asked.tool_name, results.get(asked.tool_call_id, "Not run."), asked.tool_call_id
            )
            for asked in (last.tool_calls if isinstance(last, ModelResponse) else ())
        ]
        if text is not None:
            parts.append(UserPromptPart(text))
        definitions = [
            ToolDefinition(
                name=tool.name, description=tool.description, parameters_json_schema=tool.parameters
            )
            for tool in tools
        ]
        return BackendCall(
            [*history, ModelRequest(parts, instructions=instructions or None)], definitions
        )

    async def make(self, call: BackendCall) -> Reply:
        attempt = Attempt()
        try:
            read = await self._request(call, attempt)
            outcome = self._judge.outcome(attempt, read, may_pause=bool(call.web_search))
        except BaseException:
            call.exchange = self._judge.failed(attempt, _INTERRUPTED)
            raise
        call.exchange = outcome.exchange
        call.response = read if isinstance(read, ModelResponse) else None
        if isinstance(outcome.result, OutsideError):
            raise outcome.result
        if call.response:
            call.messages.append(call.response)
        return outcome.result

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _request(self, call: BackendCall, attempt: Attempt) -> ModelResponse | Exception:
        """The library's reading of the reply, or whatever it raised instead."""
        token = current_attempt.set(attempt)
        try:
            async with asyncio.timeout(self._timeout_seconds):
                response = await self._send(call)
            _check_types(response)
            _tell_calls_apart(response)
            return response
        except TimeoutError as error:
            attempt.fault = (
                f"did not answer in {self._timeout_seconds:g} s; "
                "raise timeout_seconds if the model needs longer"
            )
            return error
        except Exception as error:  # on a body they do not expect, the libraries raise anything
            return error
        finally:
            current_attempt.reset(token)

    async def _send(self, call: BackendCall) -> ModelResponse:
        options: dict[str, Any] = {
            "model_settings": {
                **self._settings,
                **(self._caching if call.tools else {}),
                **(web_search.SETTINGS if call.web_search else {}),
            },
            "model_request_parameters": ModelRequestParameters(
                function_tools=call.tools, native_tools=[call.web_search] if call.web_search else []
            ),
            "instrument": False,
        }
        if not self._stream:
            return await model_request(self._model, call.messages, **options)
        async with model_request_stream(self._model, call.messages, **options) as stream:
            async for _ in stream:  # the transport has it whole already
                await asyncio.sleep(0)
            return stream.get()


def _check_types(response: ModelResponse) -> None:
    """Two of the SDKs pass on whatever JSON they are sent, a number for a text included."""
    texts = [response.model_name or "", response.text or ""]
    texts += [text for call in response.tool_calls for text in (call.tool_call_id, call.tool_name)]
    if not all(isinstance(text, str) for text in texts):
        raise TypeError("a field that should be text is not")


def _tell_calls_apart(response: ModelResponse) -> None:
    """Results go back by id, and some servers give every call the same one."""
    calls = response.tool_calls
    if len({call.tool_call_id for call in calls}) < len(calls):
        for index, call in enumerate(calls):
            call.tool_call_id += f"_{index}"
