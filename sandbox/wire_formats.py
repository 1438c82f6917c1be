"""The four wire formats of model providers, read into and written from one neutral form."""

import json
from collections.abc import Iterator
from typing import Any, Literal, Protocol, TypeAlias

from msgspec import Struct, field

Json: TypeAlias = dict[str, Any]
Refusal: TypeAlias = Literal[
    "rate_limit", "quota", "overloaded", "server_error", "bad_key", "bad_request", "no_model"
]
Failure: TypeAlias = Refusal | Literal["error_in_200", "html", "huge", "hang_up"]

SIGNATURE = "c2lnbmVkIHJlYXNvbmluZw=="  # providers sign reasoning, and want it back next turn


class Prompt(Struct, kw_only=True):
    """What a model was asked, in whichever format."""

    instructions: str = ""
    said: list[str] = field(default_factory=list)  # the user's turns
    tool_results: list[str] = field(default_factory=list)  # all so far, in order
    tools: list[str] = field(default_factory=list)  # the names of those on offer
    body: Json = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)  # names in lower case


class ModelResponse(Struct, frozen=True):
    """What a stand-in model answers, or how its provider fails."""

    text: str = ""
    tool_calls: list[tuple[str, Json]] = field(default_factory=list)
    finish_reason: Literal["stop", "length", "content_filter"] = "stop"
    reasoning: str = ""
    served_model: str | None = None
    searched_web: bool = False
    found: tuple[str, ...] = ("https://example.org/story",)  # by that search
    # These three are written only in Anthropic's format.
    titles: dict[str, str] = {}  # of what was found
    search_error: str = ""  # the code of a second search, which failed
    paused: bool = False
    failure: Failure | None = None  # `text` is then the provider's message
    retry_after: int = 7  # seconds, sent with a rate limit


class HostedResponse(Struct, frozen=True):
    """A response, with what the host adds to it."""

    response: ModelResponse
    model: str
    number: int
    input_tokens: int
    output_tokens: int

    def calls(self) -> Iterator[tuple[str, str, Json]]:
        for index, (name, arguments) in enumerate(self.response.tool_calls):
            yield f"call_{self.number}_{index}", name, arguments


class WireFormat(Protocol):
    def read(self, body: Json) -> Prompt: ...

    def write(self, turn: HostedResponse) -> Json: ...

    def events(self, message: Json) -> Iterator[Json]:
        """A message as the events of a stream. The last of them ends the model's turn."""

    def refuse(self, refusal: Refusal, message: str, retry_after: int) -> tuple[int, Json]:
        """The HTTP status and body."""


class _OpenAIErrors:
    def refuse(self, refusal: Refusal, message: str, retry_after: int) -> tuple[int, Json]:
        status, kind, code = {
            "rate_limit": (429, "requests", "rate_limit_exceeded"),
            "quota": (429, "insufficient_quota", "insufficient_quota"),
            "overloaded": (503, "server_error", "server_is_overloaded"),
            "server_error": (500, "server_error", None),
            "bad_key": (401, "invalid_request_error", "invalid_api_key"),
            "bad_request": (400, "invalid_request_error", None),
            "no_model": (404, "invalid_request_error", "model_not_found"),
        }[refusal]
        return status, {"error": {"message": message, "type": kind, "param": None, "code": code}}


class ChatCompletions(_OpenAIErrors):
    def read(self, body: Json) -> Prompt:
        def texts(*roles: str) -> list[str]:
            return [_text(item["content"]) for item in body["messages"] if item["role"] in roles]

        return Prompt(
            instructions="\n\n".join(texts("system", "developer")),
            said=texts("user"),
            tool_results=texts("tool"),
            tools=[_name(tool.get("function", tool)) for tool in body.get("tools", ())],
        )

    def write(self, turn: HostedResponse) -> Json:
        response = turn.response
        message: Json = {"role": "assistant", "content": response.text or None}
        finish: str = response.finish_reason
        if response.tool_calls:
            finish = "tool_calls" if finish == "stop" else finish
            message["tool_calls"] = [
                {
                    "id": call_id,
                    "type": "function",
                    "function": {"name": name, "arguments": json.dumps(arguments)},
                }
                for call_id, name, arguments in turn.calls()
            ]
        if response.reasoning:
            message["reasoning"] = response.reasoning
            message["reasoning_details"] = [
                {"type": "reasoning.text", "text": response.reasoning, "signature": SIGNATURE}
            ]
        if response.searched_web:
            message["annotations"] = [
                {"type": "url_citation", "url_citation": each} for each in _citations(response)
            ]
        return {
            "id": f"chatcmpl-{turn.number}",
            "object": "chat.completion",
            "created": 1,
            "model": turn.model,
            "provider": "Sandbox",  # OpenRouter names its upstream
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {
                "prompt_tokens": turn.input_tokens,
                "completion_tokens": turn.output_tokens,
                "total_tokens": turn.input_tokens + turn.output_tokens,
            },
        }

    def events(self, message: Json) -> Iterator[Json]:
        [choice] = message["choices"]
        chunk = message | {"object": "chat.completion.chunk"}
        for index, call in enumerate(choice["message"].get("tool_calls", ())):
            call["index"] = index
        yield chunk | {"choices": [{"index": 0, "delta": choice["message"]}], "usage": None}
        ending = {"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}
        yield chunk | {"choices": [ending]}


class OpenAIResponses(_OpenAIErrors):
    def read(self, body: Json) -> Prompt:
        items = body["input"]
        return Prompt(
            instructions=body.get("instructions") or "",
            said=[_text(item["content"]) for item in items if item.get("role") == "user"],
            tool_results=[
                _text(item["output"]) for item in _of_type("function_call_output", items)
            ],
            tools=[_name(tool) for tool in body.get("tools", ())],
        )

    def write(self, turn: HostedResponse) -> Json:
        cut = {"length": "max_output_tokens", "content_filter": "content_filter"}.get(
            turn.response.finish_reason
        )
        return {
            "id": f"resp_{turn.number}",
            "object": "response",
            "created_at": 1,
            "model": turn.model,
            "status": "incomplete" if cut else "completed",
            "incomplete_details": {"reason": cut} if cut else None,
            "error": None,
            "output": list(self._output(turn)),
            "usage": {
                "input_tokens": turn.input_tokens,
                "output_tokens": turn.output_tokens,
                "total_tokens": turn.input_tokens + turn.output_tokens,
            },
        }

    def events(self, message: Json) -> Iterator[Json]:
        begun: Json = message | {"status": "in_progress", "output": [], "incomplete_details": None}
        yield {"type": "response.created", "response": begun | {"usage": None}}
        for index, item in enumerate(message["output"]):
            place = {"output_index": index, "item_id": item["id"], "content_index": 0}
            yield {"type": "response.output_item.added", "item": item, **place}
            for part in item.get("content", ()):
                yield {"type": "response.output_text.delta", "delta": part["text"], **place}
            yield {"type": "response.output_item.done", "item": item, **place}
        yield {"type": f"response.{message['status']}", "response": message}

    def _output(self, turn: HostedResponse) -> Iterator[Json]:
        response = turn.response
        if response.reasoning:
            yield {
                "type": "reasoning",
                "id": f"rs_{turn.number}",
                "summary": [{"type": "summary_text", "text": response.reasoning}],
                "encrypted_content": SIGNATURE,
            }
        if response.text:
            cited = [{"type": "url_citation", **each} for each in _citations(response)]
            yield {
                "type": "message",
                "id": f"msg_{turn.number}",
                "role": "assistant",
                "status": "completed",
                "content": [{"type": "output_text", "text": response.text, "annotations": cited}],
            }
        for call_id, name, arguments in turn.calls():
            yield {
                "type": "function_call",
                "id": f"fc_{call_id}",
                "call_id": call_id,
                "name": name,
                "arguments": json.dumps(arguments),
            }


class AnthropicMessages:
    def read(self, body: Json) -> Prompt:
        blocks = [
            block
            for message in body["messages"]
            if message["role"] == "user"
            for block in _blocks(message["content"])
        ]
        return Prompt(
            instructions=_text(body.get("system", "")),
            said=[block["text"] for block in _of_type("text", blocks)],
            tool_results=[_text(block["content"]) for block in _of_type("tool_result", blocks)],
            tools=[tool["name"] for tool in body.get("tools", ())],
        )

    def write(self, turn: HostedResponse) -> Json:
        response = turn.response
        content: list[Json] = []
        usage: Json = {"input_tokens": turn.input_tokens, "output_tokens": turn.output_tokens}
        if response.reasoning:
            content.append(
                {"type": "thinking", "thinking": response.reasoning, "signature": SIGNATURE}
            )
        if response.searched_web and response.found:
            use = f"srvtoolu_{turn.number}"
            rows = [
                {
                    "type": "web_search_result",
                    "url": url,
                    "title": response.titles.get(url, ""),
                    "encrypted_content": SIGNATURE,
                }
                for url in response.found
            ]
            content += [
                {"type": "server_tool_use", "id": use, "name": "web_search", "input": {}},
                {"type": "web_search_tool_result", "tool_use_id": use, "content": rows},
            ]
        if response.search_error:
            use = f"srvtoolu_{turn.number}_2"
            error = {"type": "web_search_tool_result_error", "error_code": response.search_error}
            content += [
                {"type": "server_tool_use", "id": use, "name": "web_search", "input": {}},
                {"type": "web_search_tool_result", "tool_use_id": use, "content": error},
            ]
        if response.text:
            content.append({"type": "text", "text": response.text})
        for call_id, name, arguments in turn.calls():
            content.append({"type": "tool_use", "id": call_id, "name": name, "input": arguments})
        if response.searched_web:
            usage["server_tool_use"] = {"web_search_requests": 1, "web_fetch_requests": 0}
        stop = (
            "pause_turn" if response.paused else "tool_use" if response.tool_calls else "end_turn"
        )
        reasons = {"stop": stop, "length": "max_tokens", "content_filter": "refusal"}
        return {
            "id": f"msg_{turn.number}",
            "type": "message",
            "role": "assistant",
            "model": turn.model,
            "content": content,
            "stop_reason": reasons[response.finish_reason],
            "stop_sequence": None,
            "usage": usage,
        }

    def events(self, message: Json) -> Iterator[Json]:
        yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}
        for index, block in enumerate(message["content"]):
            kind = block["type"]
            if kind == "web_search_tool_result":  # it comes whole
                yield {"type": "content_block_start", "index": index, "content_block": block}
                yield {"type": "content_block_stop", "index": index}
                continue
            if kind.endswith("tool_use"):
                empty = {**block, "input": {}}
                delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
            else:
                empty = {**block, kind: ""}
                delta = {"type": f"{kind}_delta", kind: block[kind]}
            yield {"type": "content_block_start", "index": index, "content_block": empty}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": ending, "usage": message["usage"]}
        yield {"type": "message_stop"}

    def refuse(self, refusal: Refusal, message: str, retry_after: int) -> tuple[int, Json]:
        status, kind = {
            "rate_limit": (429, "rate_limit_error"),
            "quota": (429, "rate_limit_error"),
            "overloaded": (529, "overloaded_error"),
            "server_error": (500, "api_error"),
            "bad_key": (401, "authentication_error"),
            "bad_request": (400, "invalid_request_error"),
            "no_model": (404, "not_found_error"),
        }[refusal]
        error: Json = {"type": kind, "message": message}
        if refusal == "quota":
            error["details"] = {"error_code": "enforced_spend_limit_reached"}
        return status, {"type": "error", "error": error}


class Gemini:
    def read(self, body: Json) -> Prompt:
        parts = [
            part for turn in body["contents"] if turn["role"] == "user" for part in turn["parts"]
        ]
        results = [part["functionResponse"] for part in parts if "functionResponse" in part]
        return Prompt(
            instructions=_text(body.get("systemInstruction", {}).get("parts", "")),
            said=[part["text"] for part in parts if "text" in part],
            # A result is always an object here, so clients wrap text under a key of their choice.
            tool_results=["".join(map(str, result["response"].values())) for result in results],
            tools=[
                function["name"]
                for tool in body.get("tools", ())
                for function in tool.get("functionDeclarations") or [{"name": next(iter(tool))}]
            ],
        )

    def write(self, turn: HostedResponse) -> Json:
        response = turn.response
        parts: list[Json] = [{"text": response.text}] if response.text else []
        for call_id, name, arguments in turn.calls():
            parts.append({"functionCall": {"id": call_id, "name": name, "args": arguments}})
        if response.reasoning:
            if parts:
                parts[0]["thoughtSignature"] = SIGNATURE
            parts.insert(0, {"text": response.reasoning, "thought": True})
        reasons = {"stop": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY"}
        candidate: Json = {"finishReason": reasons[response.finish_reason]}
        if parts:
            candidate["content"] = {"role": "model", "parts": parts}
        if response.searched_web:
            candidate["groundingMetadata"] = {
                "webSearchQueries": ["the news"],
                "groundingChunks": [{"web": {"uri": url}} for url in response.found],
            }
        return {
            "responseId": f"reply-{turn.number}",
            "modelVersion": turn.model,
            "candidates": [candidate],
            "usageMetadata": {
                "promptTokenCount": turn.input_tokens,
                "candidatesTokenCount": turn.output_tokens,
                "totalTokenCount": turn.input_tokens + turn.output_tokens,
            },
        }

    def events(self, message: Json) -> Iterator[Json]:
        [candidate] = message["candidates"]
        if content := candidate.pop("content", None):
            yield message | {"candidates": [{"content": content}]}
        yield message

    def refuse(self, refusal: Refusal, message: str, retry_after: int) -> tuple[int, Json]:
        status, kind = {
            "rate_limit": (429, "RESOURCE_EXHAUSTED"),
            "quota": (429, "RESOURCE_EXHAUSTED"),
            "overloaded": (503, "UNAVAILABLE"),
            "server_error": (500, "INTERNAL"),
            "bad_key": (400, "INVALID_ARGUMENT"),
            "bad_request": (400, "INVALID_ARGUMENT"),
            "no_model": (404, "NOT_FOUND"),
        }[refusal]
        rpc = "type.googleapis.com/google.rpc"
        details: list[Json] = []
        if status == 429:
            period = "Day" if refusal == "quota" else "Minute"
            violation = {"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel"}
            details.append({"@type": f"{rpc}.QuotaFailure", "violations": [violation]})
            details.append({"@type": f"{rpc}.RetryInfo", "retryDelay": f"{retry_after}s"})
        elif refusal == "bad_key":
            details.append({"@type": f"{rpc}.ErrorInfo", "reason": "API_KEY_INVALID"})
        error = {"code": status, "message": message, "status": kind, "details": details}
        return status, {"error": error}


def _blocks(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(content: str | list[Json]) -> str:
    return "".join(block.get("text", "") for block in _blocks(content))


def _of_type(kind: str, items: list[Json]) -> list[Json]:
    return [item for item in items if item.get("type") == kind]


def _name(tool: Json) -> str:
    """A provider's own tool may have only a type."""
    return str(tool.get("name") or tool["type"])


def _citations(response: ModelResponse) -> list[Json]:
    urls = response.found if response.searched_web else ()
    return [{"url": url, "title": "A story", "start_index": 0, "end_index": 0} for url in urls]
