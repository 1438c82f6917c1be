"""Waits in real time for something that another task or process does."""

import asyncio


async def until(condition, seconds=90, every=0.005):
    async with asyncio.timeout(seconds):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(every)
