"""Lets any judge, a model or a person, answer the resolver's requests over loopback.

Run `python -m benchmarks.relay PORT`, and register two `ollama` models whose `base_url` is
`http://127.0.0.1:PORT/v1`: `judge` as the resolver, and `idle` as the screener and the verifier.
`idle` picks no headline and changes no time, so an evaluation measures closing runs alone.

The judge reads `GET /next`, and posts each reply as the body of `/answer`, which gives the next
request. A reply is the text of an answer, or tool calls as
`[{"name": ..., "arguments": {...}}]`.
"""

import asyncio
import json
import sys
import zlib

from aiohttp import web

WAIT_SECONDS = 240


class Relay:
    def __init__(self):
        self.waiting = asyncio.Queue()
        self.reply = None  # the future of the request that the judge holds
        self.shown = ""
        self.instructions = None

    async def complete(self, request):
        body = await request.json()
        if body["model"] == "idle":
            text = idle_answer(body["messages"][-1]["content"])
        else:
            reply = asyncio.get_running_loop().create_future()
            self.waiting.put_nowait((body, reply))
            text = await reply
        choice = {"index": 0, "message": as_message(text), "finish_reason": "stop"}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        envelope = {"id": "relay", "object": "chat.completion", "created": 1, "usage": usage}
        return web.json_response(envelope | {"model": body["model"], "choices": [choice]})

    async def explain(self, _):
        return web.Response(text=__doc__.split("\n\n")[-1])

    async def next(self, _):
        if self.reply is None:
            try:
                body, self.reply = await asyncio.wait_for(self.waiting.get(), WAIT_SECONDS)
            except TimeoutError:
                return web.Response(text="No request yet. Ask /next again.")
            self.shown = self.unread(body)
        return web.Response(text=self.shown)

    async def answer(self, request):
        if self.reply is not None:
            self.reply.set_result(await request.text())
            self.reply = None
        return await self.next(request)

    def unread(self, body):
        """What follows the judge's last turn, with the instructions only when they change."""
        system, *messages = body["messages"]
        own = [i for i, message in enumerate(messages) if message["role"] == "assistant"]
        parts = [f"[{m['role']}]\n{m['content']}" for m in messages[own[-1] + 1 if own else 0 :]]
        instructions = f"[system]\n{system['content']}\n\n[tools]\n{json.dumps(body.get('tools'))}"
        if instructions != self.instructions:
            self.instructions = instructions
            parts.insert(0, instructions)
        # Conversations overlap, so each is named by a digest of its first message.
        name = f"CONVERSATION {zlib.crc32(messages[0]['content'].encode()):08x}"
        return "\n\n".join([name if own else f"NEW {name}", *parts]) + "\n"


def as_message(text):
    try:
        calls = [(call["name"], json.dumps(call["arguments"])) for call in json.loads(text)]
    except (ValueError, TypeError, KeyError):
        return {"role": "assistant", "content": text}
    tool_calls = [
        {"id": f"call{number}", "type": "function", "function": {"name": name, "arguments": given}}
        for number, (name, given) in enumerate(calls)
    ]
    return {"role": "assistant", "content": None, "tool_calls": tool_calls}


def idle_answer(prompt):
    rows = [json.loads(line) for line in prompt.splitlines() if line.startswith('{"number"')]
    rulings = [row | {"event_group": str(row["number"])} for row in rows if "rule" in row]
    return json.dumps({"may_settle": [], "rulings": rulings})


if __name__ == "__main__":
    relay, app = Relay(), web.Application(client_max_size=2**26)
    app.router.add_post("/v1/chat/completions", relay.complete)
    app.router.add_get("/", relay.explain)
    app.router.add_get("/next", relay.next)
    app.router.add_post("/answer", relay.answer)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]))
