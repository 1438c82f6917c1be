"""A model provider for the demo and the tests: stand-in models behind all four wire formats."""

import inspect
import itertools
import json
import zlib
from collections.abc import Awaitable, Callable, Iterable
from functools import cache, partial
from typing import TypeAlias

from aiohttp import web

from cruxd.sandbox.wire_formats import (
    AnthropicMessages,
    ChatCompletions,
    Gemini,
    HostedResponse,
    Json,
    ModelResponse,
    OpenAIResponses,
    Prompt,
    WireFormat,
)

__all__ = ["ModelHost", "ModelResponse", "Prompt", "Responder"]

Responder: TypeAlias = Callable[[Prompt], ModelResponse | Awaitable[ModelResponse]]

_CHARACTERS_PER_TOKEN = 4
_HUGE_MEBIBYTES = 32


class ModelHost:
    """Give clients `URL/v1` as the base URL, or the bare URL for Anthropic and Google."""

    def __init__(self) -> None:
        self.down = False  # while set, every request is answered as overloaded
        self.requests = 0
        self._responders: dict[str, Responder] = {}
        self._numbers = itertools.count(1)

    def add(self, model: str, responder: Responder) -> None:
        self._responders[model] = responder

    def routes(self) -> Iterable[web.RouteDef]:
        formats: dict[str, WireFormat] = {
            "/v1/chat/completions": ChatCompletions(),
            "/v1/responses": OpenAIResponses(),
            "/v1/messages": AnthropicMessages(),
            "/v1beta/models/{model:.+}:generateContent": Gemini(),
            "/v1beta/models/{model:.+}:streamGenerateContent": Gemini(),
        }
        return [web.post(path, partial(self._handle, wire)) for path, wire in formats.items()]

    async def _handle(self, wire: WireFormat, request: web.Request) -> web.Response:
        self.requests += 1
        try:
            body = await request.json()
            model = request.match_info.get("model") or body["model"]
            prompt = wire.read(body)
        except (ValueError, LookupError, TypeError, AttributeError):
            return _fail(wire, request, ModelResponse("Unreadable request.", failure="bad_request"))
        prompt.body = body
        prompt.headers = {name.lower(): value for name, value in request.headers.items()}
        response = await self._ask(model, prompt)
        streaming = body.get("stream") or request.path.endswith(":streamGenerateContent")
        if response.failure and not (streaming and response.failure == "error_in_200"):
            return _fail(wire, request, response)
        message = wire.write(
            HostedResponse(
                response,
                model=response.served_model or model,
                number=next(self._numbers),
                input_tokens=_tokens(prompt.instructions, *prompt.said, *prompt.tool_results),
                output_tokens=_tokens(
                    response.text, response.reasoning, *map(str, response.tool_calls)
                ),
            )
        )
        return _stream(wire, message, response) if streaming else web.json_response(message)

    async def _ask(self, model: str, prompt: Prompt) -> ModelResponse:
        if self.down:
            return ModelResponse(failure="overloaded")
        if model not in self._responders:
            return ModelResponse(f"There is no model {model}.", failure="no_model")
        response = self._responders[model](prompt)
        return await response if inspect.isawaitable(response) else response


def _tokens(*texts: str) -> int:
    return -(-sum(map(len, texts)) // _CHARACTERS_PER_TOKEN)


def _stream(wire: WireFormat, message: Json, response: ModelResponse) -> web.Response:
    events = list(wire.events(message))
    if response.failure:
        events[-2:] = [wire.refuse("overloaded", response.text or "Overloaded.", 0)[1]]
    text = "".join(
        (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
        for event in events
    )
    if isinstance(wire, ChatCompletions):
        text += "data: [DONE]\n\n"
    return web.Response(text=text, content_type="text/event-stream")


def _fail(wire: WireFormat, request: web.Request, response: ModelResponse) -> web.Response:
    failure = response.failure
    assert failure is not None
    message = response.text or f"The sandbox failed on purpose ({failure})."
    match failure:
        case "html":
            return web.Response(text=f"<html><p>{message}</p></html>", content_type="text/html")
        case "huge":
            headers = {"Content-Encoding": "gzip"}
            return web.Response(body=_huge_body(), content_type="application/json", headers=headers)
        case "hang_up":
            if request.transport:
                request.transport.abort()
            return web.Response()
        case "error_in_200":
            return web.json_response(wire.refuse("overloaded", message, 0)[1])
    status, body = wire.refuse(failure, message, response.retry_after)
    # Gemini gives the delay in the body alone.
    in_header = failure == "rate_limit" and not isinstance(wire, Gemini)
    headers = {"Retry-After": str(response.retry_after)} if in_header else {}
    return web.json_response(body, status=status, headers=headers)


@cache
def _huge_body() -> bytes:
    """Small on the wire, huge once decompressed."""
    packer = zlib.compressobj(level=1, wbits=31)
    return b"".join(packer.compress(b" " * 2**20) for _ in range(_HUGE_MEBIBYTES)) + packer.flush()
