"""Speaks each provider's protocol through pydantic-ai. Slow to import: see `Client`."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import httpx2
import pydantic_ai
from pydantic_ai.direct import model_request
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings as RequestSettings
from pydantic_ai.tools import ToolDefinition

from cruxd.agents.chat import Reply, Tool
from cruxd.agents.model_outcomes import Judge
from cruxd.agents.model_transport import Attempt, Transport, current_attempt
from cruxd.agents.providers import ModelSettings
from cruxd.state.records.benchmark import Exchange
from cruxd.state.records.errors import OutsideError

pydantic_ai.BANNER_ENABLED = False  # the banner also starts a daily version check

# Given no key, the libraries would take one from the environment. The transport drops this one.
_NO_KEY = "no-key"
_INTERRUPTED = "interrupted before the reply was read"


@dataclass
class Call:
    """One request. Its exchange is fit to store at any moment, however the request ends."""

    messages: list[ModelMessage]  # the reply is added when it comes
    tools: list[ToolDefinition]
    exchange: Exchange = field(
        default_factory=lambda: Exchange(request="", error=_INTERRUPTED, dollars=0.0)
    )


class Backend:
    def __init__(self, settings: ModelSettings, api_key: str | None) -> None:
        self._timeout_seconds = settings.timeout_seconds
        self._http = httpx2.AsyncClient(
            transport=Transport(api_key), timeout=settings.timeout_seconds, trust_env=False
        )
        self._model = _build_model(settings, api_key or _NO_KEY, self._http)
        self._settings = _request_settings(settings)
        self._judge = Judge(settings, api_key)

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
    ) -> Call:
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
        return Call([*history, ModelRequest(parts, instructions=instructions or None)], definitions)

    async def make(self, call: Call) -> Reply:
        attempt = Attempt()
        try:
            read = await self._request(call, attempt)
            outcome = self._judge.outcome(attempt, read)
        except BaseException:
            call.exchange = self._judge.failed(attempt, _INTERRUPTED)
            raise
        call.exchange = outcome.exchange
        if isinstance(outcome.result, OutsideError):
            raise outcome.result
        if isinstance(read, ModelResponse):
            call.messages.append(read)
        return outcome.result

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _request(self, call: Call, attempt: Attempt) -> ModelResponse | Exception:
        """The library's reading of the reply, or whatever it raised instead."""
        token = current_attempt.set(attempt)
        try:
            async with asyncio.timeout(self._timeout_seconds):
                return await model_request(
                    self._model,
                    call.messages,
                    model_settings=self._settings,
                    model_request_parameters=ModelRequestParameters(function_tools=call.tools),
                    instrument=False,
                )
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


def _request_settings(settings: ModelSettings) -> RequestSettings:
    chosen: dict[str, Any] = {"max_tokens": settings.max_tokens}
    if settings.reasoning:
        chosen["thinking"] = False if settings.reasoning == "none" else settings.reasoning
    if settings.provider == "openai":
        chosen["openai_store"] = False
    if settings.provider == "openrouter":
        chosen["extra_body"] = {"plugins": [{"id": "web", "enabled": False}]}
    return cast(RequestSettings, chosen)


def _build_model(settings: ModelSettings, api_key: str, http: httpx2.AsyncClient) -> Model:
    if settings.provider == "anthropic":
        from anthropic import DEFAULT_TIMEOUT, AsyncAnthropic
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        # Only with its default time-out does the SDK stream long replies, as Anthropic requires.
        client = AsyncAnthropic(
            api_key=api_key,
            base_url=settings.url,
            http_client=http,
            max_retries=0,
            timeout=DEFAULT_TIMEOUT,
        )
        return AnthropicModel(settings.model, provider=AnthropicProvider(anthropic_client=client))
    if settings.provider == "google":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        provider = GoogleProvider(api_key=api_key, base_url=settings.url, http_client=http)
        return GoogleModel(settings.model, provider=provider)
    return _build_openai_style_model(settings, api_key, http)


def _build_openai_style_model(
    settings: ModelSettings, api_key: str, http: httpx2.AsyncClient
) -> Model:
    from openai import AsyncOpenAI
    from pydantic_ai.models.ollama import OllamaModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.models.openrouter import OpenRouterModel
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.ollama import OllamaProvider
    from pydantic_ai.providers.openai import OpenAIProvider
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider
    from pydantic_ai.providers.openrouter import OpenRouterProvider
    from pydantic_ai.providers.together import TogetherProvider
    from pydantic_ai.providers.vllm import VLLMProvider

    model = settings.model
    client = AsyncOpenAI(api_key=api_key, base_url=settings.url, http_client=http, max_retries=0)
    match settings.provider:
        case "openai":
            return OpenAIResponsesModel(model, provider=OpenAIProvider(openai_client=client))
        case "openrouter":
            return OpenRouterModel(model, provider=OpenRouterProvider(openai_client=client))
        case "ollama":
            return OllamaModel(model, provider=OllamaProvider(openai_client=client))
        case "vllm":
            return OpenAIChatModel(model, provider=VLLMProvider(openai_client=client))
        case "together":  # it knows the token limit only as `max_tokens`
            return OpenAIChatModel(
                model,
                provider=TogetherProvider(openai_client=client),
                profile=OpenAIModelProfile(openai_chat_supports_max_completion_tokens=False),
            )
    provider = OpenAICompatibleProvider(settings.provider, openai_client=client)
    return OpenAIChatModel(model, provider=provider)
