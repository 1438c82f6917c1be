"""A provider's own web search: how to ask for it, and the addresses that it found."""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_ai.messages import ModelResponse, NativeToolReturnPart, TextPart
from pydantic_ai.native_tools import WebSearchTool

from cruxd.agents.llm.providers import ModelSettings

SETTINGS: dict[str, Any] = {"citations": True, "openai_include_web_search_sources": True}
_MOST_SEARCHES = 100  # a count past this is a server's nonsense


def tool(settings: ModelSettings, blocked: Sequence[str]) -> WebSearchTool:
    """The library refuses a restriction that the provider cannot apply."""
    return WebSearchTool(
        search_context_size="low",  # the results are billed as input, and only addresses are kept
        blocked_domains=None if settings.provider == "google" else list(blocked),
        max_uses=1 if settings.provider in ("anthropic", "openrouter") else None,
    )


def billed_searches(settings: ModelSettings, response: ModelResponse, searched: bool) -> int:
    """The searches whose fees are not in the call's cost already, as they are on OpenRouter."""
    if settings.input_price is None and "cost" in (response.provider_details or {}):
        return 0
    counted = getattr(response.usage, "web_searches", None)
    return counted if type(counted) is int and 0 < counted <= _MOST_SEARCHES else int(searched)


def addresses(response: ModelResponse) -> list[str]:
    """Those that the provider cites, then the others that it found. None is from the text."""
    cited = [
        getattr(source, "url", None)
        for part in response.parts
        if isinstance(part, TextPart)
        for citation in part.citations or ()
        for source in citation.sources
    ]
    return list(dict.fromkeys(url for url in (*cited, *_found(response)) if isinstance(url, str)))


def _found(response: ModelResponse) -> Iterator[object]:
    for part in response.parts:
        if isinstance(part, NativeToolReturnPart) and part.tool_name == WebSearchTool.kind:
            rows = part.content.get("sources") if isinstance(part.content, dict) else part.content
            for row in rows if isinstance(rows, list) else ():
                if isinstance(row, dict):
                    yield row.get("url") or row.get("uri")
