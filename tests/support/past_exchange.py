"""A sandbox whose past is a tape's."""

from contextlib import asynccontextmanager

from msgspec.structs import astuple, replace

from cruxd.sandbox.exchange import PolymarketServer
from cruxd.sandbox.publisher import Publisher
from cruxd.sandbox.server import serve


@asynccontextmanager
async def serving(tape, now, news=()):
    """Yield the exchange, the publisher, and the tables of a configuration that points at them."""
    exchange, publisher = PolymarketServer(now), Publisher(now)
    for entry in tape.markets.values():
        exchange.list_market(replace(entry.market, volume_total=entry.volume_before, price=None))
    for market_id, time, price, volume, _ in map(astuple, tape.readings):
        if price is not None and 0 < price < 1:
            half = min(0.005, price / 2, (1 - price) / 2)
            # A tape's reading is in force from its own instant, and a quote from the next.
            await exchange.quote(market_id, price - half, price + half, at=time - 1)
        if volume:
            await exchange.trade(market_id, 0.5, 2 * volume, at=time)
    for article in news:
        publisher.publish("news", article)
    async with serve(exchange, publisher) as url:
        polymarket = dict.fromkeys(("gamma_url", "clob_url", "data_url"), url)
        tables = {"polymarket": polymarket, "gdelt": {"url": url, "spacing_seconds": 0}}
        yield exchange, publisher, tables
