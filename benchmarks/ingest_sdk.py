"""The official client's side of `benchmarks.ingest`, run in an environment of its own.

It goes straight to the SDK's stream manager, which takes a URL and reaches nothing else.
"""

import asyncio
import json
import sys
import time

from polymarket._internal.streams.clob.market import ClobMarketStreamManager


async def main(url: str, frames: int, tokens: list[str]) -> None:
    # Its default queue of 1,024 would drop events in a burst.
    async with ClobMarketStreamManager(url=url, queue_size=2 * frames) as manager:
        events = await manager.subscribe(token_ids=tokens, custom_feature_enabled=True)
        for _ in tokens:
            await anext(events)
        print("ready", flush=True)
        began = time.process_time()
        for _ in range(frames):
            await anext(events)
        print(time.process_time() - began, flush=True)


if __name__ == "__main__":
    job = json.loads(sys.stdin.readline())
    asyncio.run(main(job["url"], job["frames"], job["tokens"]))
