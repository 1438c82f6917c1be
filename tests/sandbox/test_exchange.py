"""The sandbox keeps the real exchange's traps: without them, passing against it proves little."""

import json

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import DAY
from tests.support.polymarket_setup import NOON, at, open_polymarket_setup


@pytest.fixture
async def setup():
    async with open_polymarket_setup() as setup:
        yield setup


@pytest.fixture
async def socket(setup):
    async with connect(setup.settings.ws_url, proxy=None) as socket:
        yield socket


async def ask(socket, **message):
    await socket.send(json.dumps(message))
    return await socket.recv()


async def test_a_ping_before_subscribing_closes_the_socket(socket):
    await socket.send("PING")
    with pytest.raises(ConnectionClosed, match="1008"):
        await socket.recv()


async def test_subscribing(setup, socket):
    [market] = setup.listed()
    tokens = [market.no_token, "unknown"]
    [book] = json.loads(await ask(socket, type="market", assets_ids=tokens))
    assert [level["price"] for level in book["bids"]] == ["0.01", "0.595"]
    assert [level["price"] for level in book["asks"]] == ["0.99", "0.605"]
    assert await ask(socket, type="market", assets_ids=tokens) == "INVALID OPERATION"
    assert await ask(socket, operation="subscribe", assets_ids=tokens[:1]) == "NO NEW ASSETS"
    assert await ask(socket, asset_ids=tokens) == "INVALID MESSAGE"


async def test_trades_print_on_one_token_and_resolution_needs_the_flag(setup, socket):
    [market] = setup.listed()
    await ask(socket, type="market", assets_ids=[market.yes_token])
    await setup.exchange.trade("1", 0.6, 5, yes=False)
    await setup.exchange.trade("1", 0.4, 5, at=at(-5))
    await setup.exchange.quote("1", 0.1, 0.2, at=at(-5))
    await setup.exchange.close("1", "Yes")
    [emptied] = [json.loads(frame) async for frame in socket]
    best = [(leg["best_bid"], leg["best_ask"]) for leg in emptied["price_changes"]]
    assert best == [("0", "1"), ("0", "1")]
    assert socket.close_reason == "all subscribed assets resolved"


async def test_gamma_ignores_a_misnamed_cursor_and_hides_tags_and_closed_markets(setup):
    setup.listed(30, tags=("Politics",))
    url = f"{setup.url}/markets/keyset"
    first = await setup.http.json(url)
    assert len(first["markets"]) == 20 and "tags" not in first["markets"][0]
    assert {record["version"] for record in first["markets"]} == {"v1", "v2"}
    assert await setup.http.json(url, {"cursor": first["next_cursor"]}) == first
    await setup.exchange.close("1", "No")
    assert await setup.http.json(url, {"id": "1"}) == {"markets": []}


async def test_a_bucket_holds_a_price_from_after_its_stamp_and_a_payout_ends_the_series(setup):
    [market] = setup.listed()
    setup.time = NOON + 200
    await setup.exchange.quote("1", 0.69, 0.71)
    await setup.exchange.close("1", "Yes")
    params = {"token_id": market.yes_token, "start": NOON, "end": at(1), "bucket_seconds": 300}
    assert (await setup.http.json(f"{setup.url}/v2/prices-history", params))["data"] == [
        {"timestamp": NOON, "price": 0.7, "resolution_seconds": 300},
        {"timestamp": NOON + 200, "price": 1, "resolution_seconds": 0},
    ]


async def test_a_trade_cursor_without_its_filters_looks_like_the_end(setup):
    [market] = setup.listed()
    await setup.exchange.trade("1", 0.4, 5)
    url = f"{setup.url}/v2/trades"
    first = await setup.http.json(url, {"condition": market.condition_id, "limit": 1})
    assert (await setup.http.json(url, {"cursor": first["pagination"]["next_cursor"]}))[
        "data"
    ] == []


@pytest.mark.parametrize(
    ("path", "params", "status"),
    [
        ("/markets/keyset", {"limit": 100}, 406),
        ("/markets/keyset", {"offset": 20}, 422),
        ("/trades", {}, 410),
        ("/v2/trades", {"offset": 20}, 400),
        ("/v2/prices-history", {"token_id": "1", "start": NOON, "end": NOON + 16 * DAY}, 400),
        ("/prices-history", {"market": "1"}, 400),
    ],
)
async def test_refusals(setup, path, params, status):
    with pytest.raises(OutsideError) as raised:
        await setup.http.json(setup.url + path, params)
    assert raised.value.status == status
