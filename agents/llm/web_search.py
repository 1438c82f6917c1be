"""A provider's own web search: how to ask for it, and the addresses that it found."""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_ai.messages import ModelResponse, NativeToolCallPart, NativeToolReturnPart, TextPart
from pydantic_ai.native_tools import WebSearchTool

from cruxd.agents.llm.outcomes import is_paused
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


def addresses(replies: Sequence[ModelResponse]) -> dict[str, str]:
    """Those cited, then the others that were found, with their titles. None is from the text."""
    cited = [
        (getattr(source, "url", None), getattr(source, "title", None))
        for reply in replies
        for part in reply.parts
        if isinstance(part, TextPart)
        for citation in part.citations or ()
        for source in citation.sources
    ]
    titles: dict[str, str] = {}
    for url, title in (*cited, *_found(replies)):
        if isinstance(url, str) and not titles.get(url):
            titles[url] = title if isinstance(title, str) else ""
    return titles


def lack(replies: Sequence[ModelResponse], searched: bool) -> str | None:
    """Why the addresses are not all that a search would have found, if they are not."""
    if is_paused(replies[-1]) or replies[-1].finish_reason in ("length", "content_filter"):
        return "it did not finish its search"
    if any(map(_has_failed, _results(replies))):
        return "one of its searches failed"
    if addresses(replies):
        return None
    return "its search gave no address" if searched else "it ran no search"


def _results(replies: Sequence[ModelResponse]) -> Iterator[Any]:
    """What each search returned. OpenAI's tool also opens pages, which we read for ourselves."""
    parts = [part for reply in replies for part in reply.parts]
    browsing = {
        part.tool_call_id
        for part in parts
        if isinstance(part, NativeToolCallPart)
        and isinstance(part.args, dict)
        and part.args.get("type") in ("open_page", "find", "find_in_page")
    }
    return (
        part.content
        for part in parts
        if isinstance(part, NativeToolReturnPart)
        and part.tool_name == WebSearchTool.kind
        and part.tool_call_id not in browsing
    )


def _has_failed(result: object) -> bool:
    """A search that our own limit on their number refused is no failure."""
    return isinstance(result, dict) and (
        result.get("error_code") not in (None, "max_uses_exceeded")
        or result.get("status") not in (None, "completed")
    )


def _found(replies: Sequence[ModelResponse]) -> Iterator[tuple[object, object]]:
    for result in _results(replies):
        rows = result.get("sources") if isinstance(result, dict) else result
        for row in rows if isinstance(rows, list) else ():
            if isinstance(row, dict):
                yield row.get("url") or row.get("uri"), row.get("title")
