"""What a sweep and a draw of a large catalogue cost: `python -m benchmarks.catalogue`.

Gamma is a stand-in in another process. A twentieth of its prices change between sweeps.
"""

import asyncio
import json
import multiprocessing
import os
import re
import socket
import tempfile
import time
from collections.abc import Awaitable
from pathlib import Path

import msgspec
import structlog
from aiohttp import web

from benchmarks.processes import peak_megabytes
from benchmarks.routing_speed import StallWatch
from cruxd.daemon.app import live_daemon
from cruxd.daemon.config.settings import Config
from cruxd.daemon.services.roster import Roster
from cruxd.offline.demo import START
from cruxd.sandbox.world_player import settings_for
from cruxd.state.files import open_for_writing
from cruxd.state.records.times import DAY, format_time

MARKETS = 40_000


def record(number: int, sweep: int) -> dict[str, object]:
    price = 0.3 + sweep / 100 * (number % 20 == 0)
    return {
        "id": number + 1,
        "question": f"Will the council of town {number} build the bridge by December 31, 2030?",
        "description": "This market resolves by a consensus of credible reporting. " * 20,
        "conditionId": f"0x{number:064x}",
        "clobTokenIds": [f"{side}{number:076}" for side in (1, 2)],
        "outcomes": ["Yes", "No"],
        "outcomePrices": [price, 1 - price],
        "startDate": format_time(START - 90 * DAY),
        "endDate": "2030-12-31T12:00:00Z",
        "active": True,
        "acceptingOrders": True,
        "volumeNum": 1e5,
        "volume1mo": 1e4,
    }


def serve_gamma(listener: socket.socket) -> None:
    sweeps = 0

    async def page(request: web.Request) -> web.Response:
        nonlocal sweeps
        first = int(request.query.get("after_cursor", 0))
        sweeps += first == 0
        cursor = str(first + 50) if first + 50 < MARKETS else None
        records = [record(number, sweeps) for number in range(first, first + 50)]
        return web.Response(text=json.dumps({"markets": records, "next_cursor": cursor}))

    app = web.Application()
    app.router.add_get("/markets/keyset", page)
    web.run_app(app, sock=listener, print=None)


def written_megabytes() -> float:
    return int(re.findall(r"wchar: (\d+)", Path("/proc/self/io").read_text())[0]) / 1e6


async def measure(name: str, work: Awaitable[None]) -> None:
    watch, began, written = StallWatch(), time.process_time(), written_megabytes()
    watching = asyncio.create_task(watch.run())
    await work
    watching.cancel()
    print(
        f"{name}: {time.process_time() - began:.1f} CPU-s, "
        f"{written_megabytes() - written:.0f} MB written, "
        f"longest stall {watch.longest * 1000:.0f} ms, peak {peak_megabytes(os.getpid()):.0f} MB"
    )


async def main(url: str, folder: Path) -> None:
    tables = settings_for(url) | {"feeds": [], "models": [], "windows": {"per_day": 0}}
    config = msgspec.convert(tables, Config)
    with open_for_writing(folder / "cruxd.db", "demo") as db:
        async with live_daemon(db, config, Roster(config), lambda: START) as daemon:
            print(f"at the start: {peak_megabytes(os.getpid()):.0f} MB")
            await measure("first sweep", daemon.polymarket._discover())
            await measure("next sweep", daemon.polymarket._discover())
            await measure("draw", daemon.draw._draw(START))


if __name__ == "__main__":
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        tempfile.TemporaryDirectory() as folder,
    ):
        multiprocessing.Process(target=serve_gamma, args=[listener], daemon=True).start()
        asyncio.run(main(f"http://127.0.0.1:{listener.getsockname()[1]}", Path(folder)))
