"""Sets pydantic-ai up for each provider, importing only the SDK that the provider needs."""

import re
from collections.abc import Callable
from typing import Any, cast

import httpx2
from pydantic_ai.models import Model
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.settings import ModelSettings as RequestSettings

from cruxd.agents.llm.providers import ModelSettings

_CANNOT_REASON = re.compile(r"(^|/)(ft:)?((chat)?gpt-[34]|gemini-(1\.|2\.0))")
_OPENAI_REASONS = re.compile(r"(^|/)(gpt-([5-9]|\d\d)|o\d)|openai\.(azure\.)?com|\.ai\.azure\.com")
_LATER_CLAUDE = re.compile(r"claude-(opus|sonnet)-(5-[6-9]|[6-9])\b")


def request_settings(settings: ModelSettings) -> RequestSettings:
    # Left alone, the library adds a paragraph of its own to the instructions of some models.
    chosen: dict[str, Any] = {"max_tokens": settings.max_tokens, "framing_announcement": "never"}
    if settings.temperature is not None:
        chosen["temperature"] = settings.temperature
    if _sets_effort(settings):
        chosen["thinking"] = False if settings.reasoning == "none" else settings.reasoning
    if settings.provider == "openai":
        chosen["openai_store"] = False
    if settings.provider == "openrouter":
        chosen["extra_body"] = {"plugins": [{"id": "web", "enabled": False}]}
    return cast(RequestSettings, chosen)


def cache_settings(settings: ModelSettings) -> RequestSettings:
    """For a conversation with tools, which sends its history again within seconds.

    Any other would pay the premium for writing a cache that nothing reads. The providers that are
    not named here cache unasked, or not at all.
    """
    return {"cache": True} if settings.provider in ("anthropic", "openrouter") else {}


def _sets_effort(settings: ModelSettings) -> bool:
    return bool(settings.reasoning) and not _CANNOT_REASON.search(settings.model)


def _limit_field(settings: ModelSettings) -> str | None:
    """OpenAI's reasoning models refuse `max_tokens`. Many other servers know no other name."""
    if settings.max_tokens_field or settings.provider not in ("together", "openai-compatible"):
        return settings.max_tokens_field
    is_openai = _OPENAI_REASONS.search(f"{settings.model} {settings.url}")
    return "max_completion_tokens" if is_openai else "max_tokens"


def _profile(settings: ModelSettings) -> ModelProfile:
    """Where we overrule what the library believes of a model."""
    known: dict[str, Any] = {}
    if settings.provider == "anthropic" and (later := _LATER_CLAUDE.match(settings.model)):
        from pydantic_ai.profiles.anthropic import anthropic_model_profile

        # It would treat them as Claude 5, whose way to turn thinking off the 5.5 models refuse.
        known |= anthropic_model_profile(f"claude-{later[1]}-5-5") or {}
    if "gpt-oss" in settings.model:
        known["openai_reasoning_efforts"] = frozenset({"low", "medium", "high"})
    if _sets_effort(
        settings
    ):  # it would drop the effort, unsaid, for a model that it does not know
        known["supports_thinking"] = True
        known["openai_supports_encrypted_reasoning_content"] = True
    if field := _limit_field(settings):
        known["openai_chat_supports_max_completion_tokens"] = field == "max_completion_tokens"
    return cast(ModelProfile, known)


def build_model(settings: ModelSettings, api_key: str, http: httpx2.AsyncClient) -> Model:
    model, profile = settings.model, _profile(settings)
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
        return AnthropicModel(
            model, provider=AnthropicProvider(anthropic_client=client), profile=profile
        )
    if settings.provider == "google":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        provider = GoogleProvider(api_key=api_key, base_url=settings.url, http_client=http)
        return GoogleModel(model, provider=provider, profile=profile)
    return _build_openai_style_model(settings, api_key, http)


def _build_openai_style_model(
    settings: ModelSettings, api_key: str, http: httpx2.AsyncClient
) -> Model:
    from openai import AsyncOpenAI
    from openai.types.chat import ChatCompletion
    from pydantic_ai.models.ollama import OllamaModel
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.models.openrouter import OpenRouterModel
    from pydantic_ai.providers.ollama import OllamaProvider
    from pydantic_ai.providers.openai import OpenAIProvider
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider
    from pydantic_ai.providers.openrouter import OpenRouterProvider
    from pydantic_ai.providers.together import TogetherProvider
    from pydantic_ai.providers.vllm import VLLMProvider

    class TolerantChatModel(OpenAIChatModel):
        """Small servers leave out bookkeeping fields, which is no reason to lose a reply."""

        def validate_completion(self, response: ChatCompletion) -> Any:
            response.id, response.model = response.id or "", response.model or ""
            response.object = "chat.completion"
            for index, choice in enumerate(response.choices or ()):
                choice.index = index
                if choice.message:
                    choice.message.role = "assistant"
            if usage := response.usage:
                usage.total_tokens = usage.total_tokens or 0
                if usage.prompt_tokens is None or usage.completion_tokens is None:
                    response.usage = None
            return super().validate_completion(response)

    model, profile = settings.model, _profile(settings)
    client = AsyncOpenAI(api_key=api_key, base_url=settings.url, http_client=http, max_retries=0)
    if settings.provider == "openai-compatible":
        provider = OpenAICompatibleProvider(settings.provider, openai_client=client)
        return TolerantChatModel(model, provider=provider, profile=profile)
    routes: dict[str, tuple[Callable[..., Model], Callable[..., object]]] = {
        "openai": (OpenAIResponsesModel, OpenAIProvider),
        "openrouter": (OpenRouterModel, OpenRouterProvider),
        "ollama": (OllamaModel, OllamaProvider),
        "vllm": (TolerantChatModel, VLLMProvider),
        "together": (TolerantChatModel, TogetherProvider),
    }
    make_model, make_provider = routes[settings.provider]
    return make_model(model, provider=make_provider(openai_client=client), profile=profile)
