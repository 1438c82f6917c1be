"""CPU for one frame of a burst, from socket to folded quote, beside the official client.

    python -m benchmarks.ingest

The frames are synthetic, shaped like recorded ones: 94% price changes with two legs, 4% books of
40 levels and 2% trades. A loopback server sends the same bytes to each client, without TLS. Each
client is a process of its own, and reports its own CPU time. The first run installs the official
client into build/, since it needs an older websockets than ours.
"""

import asyncio
import json
import random
import statistics
import subprocess
import sys
import time
import venv
from pathlib import Path
from typing import Any

import structlog
from websockets.asyncio.client import connect
from websockets.asyncio.server import ServerConnection, serve
from websockets.frames import Frame, Opcode

from cruxd.state.records.world import Market
from cruxd.streams.http import Http
from cruxd.streams.polymarket.settings import PolymarketSettings
from cruxd.streams.polymarket.stream import PriceStream

SDK = "polymarket-client==0.14.0"
MARKETS = 200
FRAMES = 20_000
ROUNDS = 7
TARGET = 4

ROOT = Path(__file__).parents[1]


class Burst:
    def __init__(self) -> None:
        self._random = random.Random(1)
        self._stamp_ms = int(time.time() * 1000)
        self.tokens = [str(self._random.getrandbits(256)) for _ in range(2 * MARKETS)]
        self._cents = [self._random.randint(30, 70) for _ in range(MARKETS)]  # each Yes bid
        self.snapshots = {token: self._book(i, levels=2) for i, token in enumerate(self.tokens)}
        payloads = [json.dumps(self._event()).encode() for _ in range(FRAMES)]
        self.mean_bytes = statistics.mean(map(len, payloads))
        self.wire = b"".join(Frame(Opcode.TEXT, each).serialize(mask=False) for each in payloads)
        self.final_prices = [(cents + 0.5) / 100 for cents in self._cents]

    def _event(self) -> dict[str, Any]:
        self._stamp_ms += 1
        index, kind = self._random.randrange(2 * MARKETS), self._random.random()
        if kind < 0.02:
            return self._message(index, "last_trade_price") | {
                "asset_id": self.tokens[index],
                "price": str(self._bid(index) / 100),
                "size": "20",
                "fee_rate_bps": "0",
                "side": "BUY",
                "transaction_hash": f"0x{self._random.getrandbits(256):064x}",
            }
        if kind < 0.06:
            return self._book(index, levels=20)
        if self._random.random() < 0.2:  # the rest change a level behind the best
            moved = self._cents[index // 2] + self._random.choice((-1, 1))
            self._cents[index // 2] = min(max(moved, 25), 75)
        legs = [self._leg(index, "BUY"), self._leg(index ^ 1, "SELL")]
        return self._message(index, "price_change") | {"price_changes": legs}

    def _leg(self, index: int, side: str) -> dict[str, str]:
        bid = self._bid(index)
        return {
            "asset_id": self.tokens[index],
            "price": str((bid - 3 if side == "BUY" else bid + 4) / 100),
            "size": f"{self._random.uniform(5, 2000):.2f}",
            "side": side,
            "hash": f"{self._random.getrandbits(160):040x}",
            "best_bid": str(bid / 100),
            "best_ask": str((bid + 1) / 100),
        }

    def _book(self, index: int, levels: int) -> dict[str, Any]:
        bid, depths = self._bid(index), range(levels - 1, -1, -1)
        return self._message(index, "book") | {
            "asset_id": self.tokens[index],
            "hash": f"{self._random.getrandbits(160):040x}",
            "bids": [{"price": str((bid - n) / 100), "size": "395.8"} for n in depths],
            "asks": [{"price": str((bid + 1 + n) / 100), "size": "395.8"} for n in depths],
        }

    def _bid(self, index: int) -> int:
        cents = self._cents[index // 2]
        return 99 - cents if index % 2 else cents

    def _message(self, index: int, kind: str) -> dict[str, Any]:
        market = f"0x{index // 2:064x}"
        return {"market": market, "timestamp": str(self._stamp_ms), "event_type": kind}


async def fold(job: dict[str, Any]) -> None:
    """Our whole path, checked against the prices that the burst ends on."""
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    tokens, base = job["tokens"], job["url"].replace("ws", "http", 1)
    settings = PolymarketSettings(ws_url=job["url"], gamma_url=base, clob_url=base, data_url=base)

    def now() -> int:
        return int(time.time())

    async with Http(now) as http:
        stream = PriceStream(http, settings, now)
        stream.follow(
            Market(id=str(i), question="?", yes_token=tokens[2 * i], no_token=tokens[2 * i + 1])
            for i in range(MARKETS)
        )
        running = asyncio.create_task(stream.run())
        await stream.caught_up()
        last_frame = stream.health().frames + job["frames"]
        print("ready", flush=True)
        began = time.process_time()
        while stream.health().frames < last_frame:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        prices = {quote.market_id: quote.price for quote in stream.take_quotes()}
        spent = time.process_time() - began
        running.cancel()
    if stream.health().unreadable or [prices[str(i)] for i in range(MARKETS)] != job["prices"]:
        sys.exit("the folded quotes are wrong")
    print(spent, flush=True)


async def receive(job: dict[str, Any]) -> None:
    """The websockets library's own `recv`, with each frame thrown away."""
    async with connect(job["url"], compression=None, proxy=None) as socket:
        await socket.send(json.dumps({"type": "market", "assets_ids": job["tokens"]}))
        await socket.recv()
        print("ready", flush=True)
        began = time.process_time()
        for _ in range(job["frames"]):
            await socket.recv(decode=False)
        print(time.process_time() - began, flush=True)


async def measure(command: list[str], burst: Burst) -> float:
    """Microseconds of the client's CPU for a frame."""
    sockets: list[ServerConnection] = []

    async def answer(socket: ServerConnection) -> None:
        sockets.append(socket)
        async for message in socket:
            if message == "PING":
                await socket.send("PONG")
            elif (request := json.loads(message)).get("operation") != "unsubscribe":
                await socket.send(json.dumps([burst.snapshots[t] for t in request["assets_ids"]]))

    async with asyncio.timeout(120), serve(answer, "127.0.0.1", 0, compression=None) as server:
        job = {
            "url": f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}",
            "frames": FRAMES,
            "tokens": burst.tokens,
            "prices": burst.final_prices,
        }
        client = await asyncio.create_subprocess_exec(
            *command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=ROOT, env={"no_proxy": "*"}
        )
        assert client.stdin and client.stdout
        try:
            client.stdin.write(json.dumps(job).encode() + b"\n")
            if await client.stdout.readline():
                sockets[0].transport.write(burst.wire)
            spent = await client.stdout.readline()
            if await client.wait():
                sys.exit(f"{' '.join(command)} failed")
        finally:
            if client.returncode is None:
                client.kill()
    return float(spent) / FRAMES * 1e6


def sdk_python() -> Path:
    folder = ROOT / "build" / SDK.replace("==", "-")
    python, ready = folder / "bin" / "python", folder / ".installed"
    if not ready.exists():
        venv.create(folder, with_pip=True, clear=True)
        subprocess.run([python, "-m", "pip", "install", "-qq", SDK], check=True)
        ready.touch()
    return python


def main() -> None:
    ours = [sys.executable, "-m", "benchmarks.ingest"]
    clients = {
        "receiving alone": [*ours, "receive"],
        "cruxd, to folded quote": [*ours, "fold"],
        f"{SDK}, to event": [str(sdk_python()), "-I", str(ROOT / "benchmarks" / "ingest_sdk.py")],
    }
    burst = Burst()
    rounds = [[asyncio.run(measure(c, burst)) for c in clients.values()] for _ in range(ROUNDS)]
    print(f"{FRAMES:,} synthetic frames of {burst.mean_bytes:.0f} bytes over {MARKETS} markets")
    print(f"CPU microseconds a frame: median (range) of {ROUNDS} interleaved rounds")
    medians = []
    for name, costs in zip(clients, zip(*rounds, strict=True), strict=True):
        medians.append(statistics.median(costs))
        print(f"  {name:<38}{medians[-1]:6.1f} ({min(costs):.1f} to {max(costs):.1f})")
    ratio = medians[2] / medians[1]
    print(f"cruxd uses {ratio:.1f} times less; the target is {TARGET}")
    sys.exit(ratio < TARGET)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        asyncio.run({"fold": fold, "receive": receive}[sys.argv[1]](json.loads(input())))
    else:
        main()
