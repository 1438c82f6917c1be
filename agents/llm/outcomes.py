"""Decides whether a request ended in the model's reply or in the provider's failure.

A reply is the model's one try, and scores 0 if it is unusable. A failure is tried again and never
scored. So a reply needs evidence that the model, or a filter in front of it, ended the turn.
"""

import json
import math
import re
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from pydantic_ai import exceptions
from pydantic_ai.messages import ModelResponse

from cruxd.agents.llm.chat import Reply, ToolCall
from cruxd.agents.llm.providers import ModelSettings
from cruxd.agents.llm.reply_json import breaks_off
from cruxd.agents.llm.scrubber import Scrubber
from cruxd.agents.llm.token_prices import price
from cruxd.agents.llm.transport import Attempt
from cruxd.state.records.benchmark import Exchange
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.text import one_line
from cruxd.state.records.times import DAY, MINUTE

QUOTA_RETRY_SECONDS = 30 * MINUTE  # a prompt top-up still saves a window's hour of asking

_MAX_TOKENS = 10**9  # a count past this is a server's nonsense
_GATEWAY_TIMEOUTS = (504, 524)  # the model behind the gateway may have run, and been billed
# Finish reasons, as providers spell them, that blame the server, the account or our request.
_UNFINISHED = re.compile(
    "error|abort|fail|cancel|time_?out|overload|unavailable|interrupt|insufficient|queued"
    "|in_progress|pause_turn|unspecified|malformed_response|missing_thought|pup_limited",
    re.IGNORECASE,
)
# Other spellings of the two ways in which a reply is cut short.
_CUT_SHORT = {
    **dict.fromkeys(("max_tokens", "model_length", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("sensitive", "safety", "guardrail_intervened"), "content_filter"),
}
_NO_CREDIT = re.compile(
    r"key limit exceeded|credits? (are|is) (depleted|exhausted)|credit balance|out of credits"
    r"|insufficient[ _](balance|credit|funds|quota)|(spending|spend|usage) (limit|cap)",
    re.IGNORECASE,
)
_NEEDS_STREAM = re.compile(r"streaming_required|only supports? stream|stream\w* is required", re.I)
_FILTER_CODES = ("content_filter", "content_policy_violation", "bio_policy", "cyber_policy")
_FILTER_PHRASES = (
    "blocked by content filtering policy",
    "flagged as potentially violating",
    "limited access to this content for safety reasons",
)


class CallOutcome(Struct, frozen=True):
    exchange: Exchange
    result: Reply | OutsideError


class OutcomeReader:
    def __init__(self, settings: ModelSettings, api_key: str | None) -> None:
        self._settings = settings
        self._has_key = bool(api_key)
        self._scrubber = Scrubber(api_key)

    def outcome(
        self, attempt: Attempt, read: ModelResponse | Exception, *, may_pause: bool = False
    ) -> CallOutcome:
        """`read` is what the library made of the attempt. Only a web search is ever continued."""
        documents = _documents(attempt.response)
        error = _reported_error(documents)
        if isinstance(read, ModelResponse) and may_pause and is_paused(read) and not error:
            return self._completed(attempt, read, documents)
        if isinstance(read, ModelResponse) and not error and _is_complete(read, attempt, documents):
            outcome = self._completed(attempt, read, documents)
            if not self._is_all_reasoning(outcome.exchange, documents):
                return outcome
            message = (
                f"{self._settings.url} sent the whole reply as reasoning, with no answer; "
                "check the server's reasoning parser"
            )
            billed = replace(outcome.exchange, text=None, error=message)
            return CallOutcome(billed, OutsideError(message, status=422))
        if _is_filter(error) and (attempt.status or 0) < 500:
            return self._completed(attempt, ModelResponse([], finish_reason="content_filter"), [])
        failure = self._failure(attempt, read, error)
        return CallOutcome(self.failed(attempt, str(failure)), failure)

    def failed(self, attempt: Attempt, error: str) -> Exchange:
        return Exchange(
            request=self._scrubber.reply(attempt.request),
            response=attempt.response and self._scrubber.failure(attempt.response),
            error=error,
            dollars=_unmeasured_cost(attempt),
        )

    def _is_all_reasoning(self, exchange: Exchange, documents: list[Any]) -> bool:
        """A parser that misses the end of the reasoning files the answer under it too."""
        said = _in_message(documents, "reasoning_content") + _in_message(documents, "reasoning")
        silent = exchange.finish_reason == "stop" and not (exchange.text or "").strip()
        return silent and bool(said)

    def _completed(
        self, attempt: Attempt, read: ModelResponse, documents: list[Any]
    ) -> CallOutcome:
        scrub = self._scrubber.reply
        calls = tuple(
            ToolCall(call.tool_call_id, scrub(call.tool_name), scrub(_as_written(call.args)))
            for call in read.tool_calls
        )
        counts = (read.usage.input_tokens, _output_tokens(read, documents))
        text = scrub(_answer(read, documents))
        stated = str((read.provider_details or {}).get("finish_reason")).lower()
        finish = _CUT_SHORT.get(stated, read.finish_reason)
        if finish not in ("length", "content_filter"):
            spent = not text and counts[1] >= self._settings.max_tokens  # some servers say "stop"
            finish = "tool_call" if calls else "length" if spent else "stop"
        reply = Reply(text, calls, finish)
        # No prompt is empty, so a count of zero means that the server does not count.
        counted = counts[0] > 0 and all(0 <= count < _MAX_TOKENS for count in counts)
        exchange = Exchange(
            request=scrub(attempt.request),
            response=scrub(attempt.response or ""),
            text=reply.text,
            finish_reason=finish,
            served_model=one_line(scrub(read.model_name or "")) or None,
            input_tokens=counts[0] if counted else None,
            output_tokens=counts[1] if counted else None,
            dollars=self._cost(read, counts[1]) if counted else _unmeasured_cost(attempt),
            searched_web=any(map(_shows_search, documents)),
        )
        return CallOutcome(exchange, reply)

    def _cost(self, read: ModelResponse, output_tokens: int) -> float | None:
        billed = (read.provider_details or {}).get("cost")  # OpenRouter states it
        if self._settings.input_price is None and billed is not None and 0 <= billed < math.inf:
            return float(billed)
        return price(
            self._settings,
            read.usage.input_tokens,
            output_tokens,
            cache_read_tokens=read.usage.cache_read_tokens,
            cache_write_tokens=read.usage.cache_write_tokens,
        )

    def _failure(
        self, attempt: Attempt, read: ModelResponse | Exception, error: dict[str, Any]
    ) -> OutsideError:
        status, wait = attempt.status, None
        if isinstance(read, exceptions.ModelAPIError) and read.retry_after is not None:
            wait = min(max(0, read.retry_after), DAY)
        said = error.get("message") or attempt.response or ""
        if attempt.fault:
            what = attempt.fault
        elif status is None:
            what, said = "was not asked, since the request could not be built", repr(read)
        elif _is_quota(status, read, error):
            what = f"answered {status}: the quota is spent; add credit or raise the limit"
            wait = max(wait or 0, QUOTA_RETRY_SECONDS)
            status = 402  # providers differ, and callers tell a refused account by 401 and 402
        elif status >= 300:
            what = f"answered {status}: {self._advice(status, read, error)}"
            if status == 400 and isinstance(read, exceptions.ModelAuthenticationError):
                status = 401
        elif error:
            what = f"answered {status} with an error inside"
        elif isinstance(read, ModelResponse):
            what = "sent a reply that the model had not finished"
        else:
            what = "sent something other than a model's reply; check base_url and provider"
        quoted = one_line(self._scrubber.failure(str(said)))
        message = f"{self._settings.url} {what}" + (f" ({quoted})" if quoted else "")
        return OutsideError(message, status=status, retry_after=wait)

    def _advice(self, status: int, read: object, error: dict[str, Any]) -> str:
        if status in (401, 403) or isinstance(read, exceptions.ModelAuthenticationError):
            name = self._settings.key_name
            if self._has_key:
                return f"the key was refused; check {name or 'it'}"
            return f"it wants a key; set {name or 'api_key_env'}"
        if isinstance(read, exceptions.ModelContextWindowExceededError):
            return "the request is too long; lower max_tokens or enlarge the server's context"
        if _NEEDS_STREAM.search(f"{error.get('code')} {error.get('message')}"):
            return "the model needs streaming; register it with stream = true"
        if status < 400:
            return "redirects are not followed; set base_url to the final address"
        if status == 404:
            return "no such model or route; check model and base_url"
        if status == 429:
            return "rate limited; lower concurrency if this lasts"
        if status >= 500 or status == 408:
            return "the server is failing or overloaded"
        if re.search("max_completion_tokens", str(error.get("message") or error)):
            return "the request was refused; check max_tokens and max_tokens_field"
        options = ", and its temperature, stream and extra_body" if self._settings.options else ""
        return f"the request was refused; check model, max_tokens and reasoning{options}"


def is_paused(read: ModelResponse) -> bool:
    return (read.provider_details or {}).get("finish_reason") == "pause_turn"


def _is_quota(status: int, read: object, error: dict[str, Any]) -> bool:
    if status == 402 or isinstance(read, exceptions.ModelQuotaExceededError):
        return True
    return status < 500 and bool(_NO_CREDIT.search(f"{error.get('code')} {error.get('message')}"))


def _is_complete(read: ModelResponse, attempt: Attempt, documents: list[Any]) -> bool:
    stated = (read.provider_details or {}).get("finish_reason")
    silent = read.finish_reason == "stop" and not (read.text or read.tool_calls)
    if silent and _prompt_went_unread(documents):
        return False
    if stated:
        upstream = _find(documents, "choices", "native_finish_reason")  # OpenRouter's
        return not _UNFINISHED.search(str([stated, *upstream]))
    if read.finish_reason == "content_filter":
        return True
    if _find(documents, "choices", "delta") and "[DONE]" not in (attempt.response or "")[-20:]:
        return False  # the stream broke off
    # Some small Chat Completions servers never state a reason. The library then supplies one.
    # A gateway whose upstream died looks the same, so the text must not stop halfway.
    is_whole = read.text and not breaks_off(read.text)
    return read.finish_reason is not None and bool(is_whole or read.tool_calls)


def _prompt_went_unread(documents: list[Any]) -> bool:
    """A gateway may cover its upstream's failure with an empty reply that counts no tokens."""
    counts = [each.get("prompt_tokens") for each in _find(documents, "usage")]
    return counts[-1:] == [0]


def _answer(read: ModelResponse, documents: list[Any]) -> str:
    """The model's words, less the reasoning that the provider or a leading <think> sets apart."""
    written = "".join(text for text in _in_message(documents, "content") if isinstance(text, str))
    # The library takes unfinished reasoning for text, and a crux that names the tag for reasoning.
    if written.lstrip().startswith("<think>"):
        return written.partition("</think>")[2]
    if "<think>" in written:
        return written
    return read.text or str((read.provider_details or {}).get("refusal") or "")


def _output_tokens(read: ModelResponse, documents: list[Any]) -> int:
    """Gemini and xAI bill thinking tokens that, in Chat Completions, only their total shows."""
    totals = [total for total in _find(documents, "usage", "total_tokens") if type(total) is int]
    return max([read.usage.output_tokens, *(total - read.usage.input_tokens for total in totals)])


def _in_message(documents: Any, *path: str) -> list[Any]:
    """The values in a Chat Completions message, whether it came whole or as a stream."""
    whole = _find(documents, "choices", "message", *path)
    return whole or _find(documents, "choices", "delta", *path)


def _unmeasured_cost(attempt: Attempt) -> float | None:
    status = attempt.status or 0
    refused = status >= 300 and status not in _GATEWAY_TIMEOUTS
    return 0.0 if refused or not attempt.sent else None


def _as_written(arguments: object) -> str:
    if isinstance(arguments, str):
        return arguments
    return json.dumps(arguments or {}, ensure_ascii=False)


def _documents(body: str | None) -> list[Any]:
    """The JSON in a body: one document, or one for each event of a stream."""
    texts = [body or ""]
    if body and body.lstrip().startswith(("event:", "data:", "id:", ":")):
        texts = [line[5:] for line in body.split("\n") if line.startswith("data:")]
        texts = [text for text in texts if text.strip() not in ("", "[DONE]")]
    try:
        return [json.loads(text) for text in texts]
    except (ValueError, RecursionError):
        return []


def _find(node: Any, *path: str) -> list[Any]:
    """The values at a path that are not empty. Any step may be a list, or missing."""
    if isinstance(node, list):
        return [found for item in node if isinstance(item, dict) for found in _find(item, *path)]
    if not path:
        return [node] if node else []
    return _find(node.get(path[0]), *path[1:]) if isinstance(node, dict) else []


def _reported_error(documents: list[Any]) -> dict[str, Any]:
    for path in (("error",), ("choices", "error"), ("response", "error")):
        for error in _find(documents, *path):
            return error if isinstance(error, dict) else {"message": error}
    for status in _find(documents, "base_resp"):  # MiniMax's
        if isinstance(status, dict) and status.get("status_code"):
            return {"code": status["status_code"], "message": status.get("status_msg")}
    return {}


def _is_filter(error: dict[str, Any]) -> bool:
    """Some providers report as an error the filtering that others report as a finish reason."""
    message = str(error.get("message", "")).lower()
    return (
        error.get("code") in _FILTER_CODES
        or any(phrase in message for phrase in _FILTER_PHRASES)
        or bool(_find(error, "metadata", "flagged_input"))
    )


def _shows_search(document: Any) -> bool:
    """Signs that the provider searched the web. Their absence proves nothing."""
    if isinstance(document, dict) and "response" in document:  # an event of OpenAI's stream
        document = document["response"]
    kinds = [
        *_in_message(document, "annotations", "type"),
        *_find(document, "output", "type"),
        *_find(document, "output", "content", "annotations", "type"),
        *_find(document, "content", "type"),
        *_find(document, "content_block", "type"),
    ]
    return (
        any(kind in ("url_citation", "web_search_call", "server_tool_use") for kind in kinds)
        or bool(_find(document, "usage", "server_tool_use", "web_search_requests"))
        or bool(_find(document, "usage", "server_tool_use_details", "web_search_requests"))
        or bool(_find(document, "usage", "num_sources_used"))
        or bool(_find(document, "candidates", "groundingMetadata"))
        or bool(_find(document, "search_results"))
    )
