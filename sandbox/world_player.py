"""Plays a simulated world into the sandbox's servers."""

from collections import deque
from typing import Any

from cruxd.sandbox import stand_in_assessor, stand_ins
from cruxd.sandbox.exchange import SOCKET_PATH, PolymarketServer
from cruxd.sandbox.model_host import ModelHost
from cruxd.sandbox.publisher import Publisher
from cruxd.sandbox.world import (
    FEEDS,
    Closure,
    MarketListing,
    PriceMove,
    Publication,
    World,
    WorldTrade,
)
from cruxd.state.records.times import Instant, Now

# The chance that each stand-in picks the pivotal event out of its brief.
SKILLS = {"stand-in-sharp": 0.9, "stand-in-middling": 0.5, "stand-in-dull": 0.0}
JUDGE = "stand-in-judge"
FORECASTER = "stand-in-forecaster"


class WorldPlayer:
    def __init__(self, world: World, now: Now, feed_length: int = 15) -> None:
        self.exchange = PolymarketServer(now)
        self.publisher = Publisher(now, feed_length)
        self.host = ModelHost()
        self.parts = self.exchange, self.publisher, self.host
        self._now = now
        self._coming = deque(world.happenings)
        for feed in FEEDS:
            self.publisher.add_feed(feed)
        for seed, (name, skill) in enumerate(SKILLS.items()):
            self.host.add(name, stand_ins.generator(skill, seed))
        self.host.add(JUDGE, stand_in_assessor.beside(stand_ins.judge))
        self.host.add(FORECASTER, stand_ins.forecaster)

    def next_at(self) -> Instant | None:
        return self._coming[0].at if self._coming else None

    async def play(self) -> None:
        """Let everything happen that is due by now."""
        while self._coming and self._coming[0].at <= self._now():
            match self._coming.popleft():
                case MarketListing(_, market):
                    self.exchange.list_market(market)
                case PriceMove(_, market_id, bid, ask):
                    await self.exchange.quote(market_id, bid, ask)
                case WorldTrade(_, market_id, price, size):
                    await self.exchange.trade(market_id, price, size)
                case Publication(_, feed, article):
                    self.publisher.publish(feed, article)
                case Closure(_, market_id, outcome):
                    await self.exchange.close(market_id, outcome)


def settings_for(url: str, *, forecaster: bool = False) -> dict[str, Any]:
    """The configuration's tables for a world served at `url`, on a clock that steps half hours."""
    roles = dict.fromkeys(SKILLS, "generator") | {JUDGE: "resolver"}
    if forecaster:
        roles[FORECASTER] = "forecaster"
    return {
        "polymarket": {
            "gamma_url": url,
            "clob_url": url,
            "data_url": url,
            "ws_url": url.replace("http", "ws", 1) + SOCKET_PATH,
            "silence_minutes": 180,
            "discovery_minutes": 24 * 60,
        },
        "news": {"embedding_model": ""},
        "routing": {"headlines_per_crux": 10, "screens_per_crux": 5},  # the world has little news
        "web": {"listen": ""},
        "feeds": [{"url": f"{url}/feeds/{feed}.xml"} for feed in FEEDS],
        "models": [
            {
                "name": name,
                "provider": "openai-compatible",
                "model": name,
                "base_url": f"{url}/v1",
                "roles": [role],
                "input_price": 0,
                "output_price": 0,
            }
            for name, role in roles.items()
        ],
    }
