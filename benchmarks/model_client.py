"""What the model client itself costs: its first load, and CPU for each request after that.

The sandbox's model host runs in the same process, so its share is included.
"""

import asyncio
import time

from cruxd.agents.llm.client import Client
from cruxd.agents.llm.providers import ModelSettings
from cruxd.sandbox.model_host import ModelHost, ModelResponse
from cruxd.sandbox.server import serve
from cruxd.state.records.benchmark import Exchange, Template

REQUESTS = 1000
TEMPLATE = Template("benchmark", "rule " * 500)


class NoMeter:
    async def reserve(self, template: Template, dollars: float | None) -> int:
        return 0

    async def settle(self, call_id: int, exchange: Exchange) -> None:
        pass


async def main() -> None:
    host = ModelHost()
    host.add("stand-in", lambda _: ModelResponse("word " * 80))
    async with serve(host) as url:
        settings = ModelSettings(
            name="stand-in", provider="openai-compatible", model="stand-in", base_url=f"{url}/v1"
        )
        client = Client(settings, None)
        model = client.metered(NoMeter())

        async def ask() -> None:
            await model.chat(TEMPLATE, TEMPLATE.text).say("news " * 600)

        began, longest_pause = time.perf_counter(), 0.0
        first = asyncio.create_task(ask())
        while not first.done():
            before = time.perf_counter()
            await asyncio.sleep(0.001)
            longest_pause = max(longest_pause, time.perf_counter() - before)
        await first
        print(f"first request: {time.perf_counter() - began:.1f} s")
        print(f"longest pause of the event loop meanwhile: {longest_pause * 1000:.0f} ms")

        began = time.process_time()
        for _ in range(REQUESTS):
            await ask()
        print(f"CPU a request: {(time.process_time() - began) / REQUESTS * 1000:.1f} ms")
        await client.aclose()


if __name__ == "__main__":
    asyncio.run(main())
