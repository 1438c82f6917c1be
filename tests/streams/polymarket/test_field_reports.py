"""Twenty ways in which other recorders of Polymarket have failed, each replayed in the sandbox."""

import asyncio
import json
from types import SimpleNamespace

import pytest
from aiohttp import web

from cruxd.sandbox.server import serve
from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import DAY, HOUR, MINUTE
from cruxd.streams.polymarket.stream import SURGE_PER_MINUTE
from tests.support.polymarket_setup import NOON, at, events, eventually, open_polymarket_setup

BLIND = (None, 0, "blind")


def change(market, bid, ask, **extra):
    leg = {"asset_id": market.yes_token, "best_bid": bid, "best_ask": ask}
    return {"event_type": "price_change", "price_changes": [leg | extra]}


def book(market, bids, asks):
    return {
        "event_type": "book",
        "asset_id": market.yes_token,
        "bids": [{"price": price, "size": "5"} for price in bids],
        "asks": [{"price": price, "size": "5"} for price in asks],
    }


async def test_01_a_socket_that_goes_mute_is_replaced_and_its_price_is_not_fresh(setup, logs):
    await setup.following()
    await setup.wait_until(at(0.5))
    setup.faults.mute = True
    await setup.exchange.quote("1", 0.69, 0.71)
    await setup.exchange.send_frame('{"event_type": "new_market", "id": "7"}')
    await setup.wait_until(at(1.5))
    assert "REST book" in events(logs, "stream_disconnected")[0]["error"]
    assert setup.stream.health().markets_seen == 0
    setup.faults.mute = False
    await setup.exchange.drop_connections()
    await setup.wait_until(at(3))
    assert setup.hours() == {0: BLIND, 1: BLIND, 2: (0.7, 0, "stream")}


async def test_01_a_socket_that_sends_no_snapshot_is_given_up(logs):
    async with open_polymarket_setup(heartbeat_seconds=0.05) as setup:
        setup.faults.mute = True
        await setup.following()
        await eventually(lambda: "no snapshot" in (setup.stream.health().last_error or ""))
        setup.faults.mute = False
        await eventually(lambda: setup.stream.health().markets_seen == 1)


async def test_02_no_socket_is_opened_and_no_heartbeat_sent_before_there_is_a_subscription(logs):
    async with open_polymarket_setup(heartbeat_seconds=0.01) as setup:
        setup.stream.follow([])
        await asyncio.sleep(0.05)
        await setup.stream.caught_up()
        assert not setup.exchange.requests
        await setup.following()
        await eventually(lambda: setup.stream.health().frames > 3)
    assert not any("1008" in entry.get("error", "") for entry in logs)


async def test_03_subscriptions_are_chunked_on_reconnecting_too(setup):
    setup.faults.max_tokens_per_frame = 100
    await setup.following(180)
    setup.time += 2 * MINUTE
    await setup.exchange.drop_connections()
    await setup.stream.caught_up()
    assert setup.stream.health().markets_seen == 180
    assert setup.exchange.requests["/ws/market"] == 2


async def test_03_a_socket_that_opens_without_data_does_not_reset_the_backoff(setup):
    setup.faults.max_tokens_per_frame = 0
    await setup.following()
    await setup.wait_until(setup.time + 100, step=1)
    assert 5 <= setup.exchange.requests["/ws/market"] <= 20


async def test_04_tokens_that_a_full_connection_ignores_move_to_another(setup, logs):
    setup.faults.max_tokens_per_socket = 8
    await setup.following(10)
    assert setup.stream.health().markets_seen == 4
    await setup.wait_until(setup.time + 2 * MINUTE, step=30)
    health = setup.stream.health()
    assert (health.markets_seen, health.connections_up) == (10, 3)
    assert events(logs, "snapshots_missing")[0]["markets"] == 6


async def test_05_a_slow_consumer_close_is_a_gap_that_backfill_mends(setup, logs):
    [market] = await setup.following()
    await setup.wait_until(at(0.5))
    await setup.exchange.trade("1", 0.4, 100)
    await setup.exchange.drop_connections(1013, "slow consumer: send buffer full")
    await setup.exchange.trade("1", 0.4, 50)
    await setup.wait_until(at(2))
    assert setup.hours() == {0: BLIND, 1: (0.4, 0, "stream")}
    assert "1013" in events(logs, "stream_disconnected")[0]["error"]
    assert [bar.volume for bar in await setup.history.bars(market, NOON, NOON)] == [60]


async def test_06_an_unannounced_settlement_invents_no_price_and_is_not_resubscribed(setup):
    await setup.following(2)
    await setup.wait_until(at(0.1))
    await setup.quotes()
    setup.faults.silent_resolution = True
    await setup.exchange.close("1", "Yes")
    assert await setup.quotes() == {}
    for _ in range(2):
        await setup.exchange.drop_connections()
        await setup.wait_until(setup.time + 10 * MINUTE)
    [settled] = await setup.gamma.lookup(["1"])
    assert (settled.outcome, setup.stream.take_resolved()) == ("Yes", [])
    assert settled.yes_token not in "".join(setup.exchange.clients[0].received)
    assert setup.stream.health().markets_seen == 1


async def test_07_a_crossed_book_is_not_sampled_and_the_events_own_best_prices_win(setup):
    [market] = await setup.following()
    await setup.quotes()
    await setup.exchange.send_frame(json.dumps(book(market, ["0.53"], ["0.53"])))
    assert await setup.quotes() == {}
    frame = change(market, "0.53", "0.54", price="0.53", side="SELL", size="9")
    await setup.exchange.send_frame(json.dumps(frame))
    assert await setup.quotes() == {"1": 0.535}


async def test_08_the_best_level_is_found_wherever_it_comes(setup):
    [market] = await setup.following()
    assert await setup.quotes() == {"1": 0.4}  # the sandbox puts 0.01 and 0.99 first
    frame = book(market, ["0.3", "0.31", "0.01"], ["0.33", "0.99", "0.4"])
    await setup.exchange.send_frame(json.dumps(frame))
    assert await setup.quotes() == {"1": 0.32}


async def test_09_a_change_of_shape_raises_one_alarm_and_blinds_the_hour(setup, logs):
    [market] = await setup.following()
    await setup.wait_until(at(0.5))
    old_shape = {"event_type": "price_change", "asset_id": market.yes_token, "changes": []}
    for _ in range(3 * SURGE_PER_MINUTE):
        await setup.exchange.send_frame(json.dumps(old_shape))
    await setup.wait_until(at(1))
    assert setup.stream.health().unreadable == 3 * SURGE_PER_MINUTE
    assert len(events(logs, "frame_unreadable")) == 1
    assert len(events(logs, "frames_unreadable_surge")) == 1
    assert setup.hours() == {0: BLIND}


async def test_10_new_fields_new_events_and_one_bad_element_cost_nothing_else(setup):
    one, two = await setup.following(2)
    frame = [
        book(one, ["0.2"], ["0.22"]) | {"novel": {"x": [1]}},
        {"event_type": "novel"},
        change(one, "many", "0.9"),
        change(two, "0.6", "0.62", novel=1),
    ]
    await setup.exchange.send_frame(json.dumps(frame))
    assert await setup.quotes() == {"1": 0.21, "2": 0.61}
    assert setup.stream.health().unreadable == 1


async def test_11_plain_text_is_a_refusal_and_an_empty_number_is_absent(setup, logs):
    setup.faults.refuse_subscriptions = True
    [market] = await setup.following()
    assert events(logs, "subscription_refused")[0]["error"] == "INVALID OPERATION"
    setup.faults.refuse_subscriptions = False
    await setup.wait_until(setup.time + 2 * MINUTE, step=30)
    assert await setup.quotes() == {"1": 0.4}
    await setup.exchange.send_frame(json.dumps(change(market, "", "0.2") | {"timestamp": ""}))
    assert await setup.quotes() == {"1": 0.1}  # the bid of 0.39 cannot have stayed
    assert setup.stream.health().unreadable == 0


async def test_12_a_short_page_is_not_the_last(setup):
    setup.faults.page_size = 7
    setup.listed(30)
    assert len(await setup.swept()) == 30
    assert len(await setup.gamma.lookup(map(str, range(1, 31)))) == 30


async def test_13_a_cursor_that_never_advances_aborts_the_sweep(setup):
    setup.listed(120)
    assert len(await setup.swept()) == 120
    setup.faults.stuck_cursor = True
    with pytest.raises(OutsideError, match="repeats itself"):
        await setup.swept()
    assert setup.exchange.requests["/markets/keyset"] == 3 + 2 + 2  # it is tried from both ends


async def test_14_a_closed_market_is_asked_for_before_it_is_thought_gone(setup):
    setup.listed(2)
    await setup.exchange.close("2", "No")
    assert [market.id for market in await setup.swept()] == ["1"]
    found = await setup.gamma.lookup(["1", "2", "3"])
    assert [(m.id, m.closed_at, m.outcome, m.tradable) for m in found] == [
        ("1", None, None, True),
        ("2", setup.time, "No", False),
    ]


async def test_15_a_finished_game_with_a_one_sided_book_is_priced_but_not_resolved(setup):
    setup.stream.follow(setup.listed(end=NOON - DAY))
    await setup.exchange.quote("1", None, 0.001)
    await setup.wait_until(at(3))
    assert setup.hours() == dict.fromkeys(range(3), (0.0005, 0, "stream"))
    [market] = await setup.gamma.lookup(["1"])
    assert (market.closed_at, market.outcome, setup.stream.take_resolved()) == (None, None, [])


async def test_16_deprecation_is_logged_once_and_a_retired_route_fails_loudly(setup, logs):
    setup.listed()
    setup.faults.deprecated = True
    assert await setup.swept() == await setup.swept() != []
    assert len(events(logs, "route_deprecated")) == 1
    setup.faults.statuses["/markets/keyset"] = 410
    with pytest.raises(OutsideError, match="retired") as raised:
        await setup.swept()
    assert raised.value.status == 410


async def test_17_long_histories_are_asked_for_in_parts_and_an_empty_one_is_unknown(setup):
    [market] = setup.listed()
    setup.time = NOON + 40 * DAY
    for route in (setup.history.prices, setup.history.legacy_prices):
        assert len(await route(market, NOON, setup.time)) == 40 * 24 + 1
    setup.faults.empty_history = True
    setup.exchange.requests.clear()
    assert await setup.history.bars(market, NOON, at(5)) == []
    assert setup.exchange.requests.total() == 3  # the index's status and each price route, once


async def test_18_hours_beyond_repeating_trade_pages_are_unknown_not_zero(setup):
    [market] = setup.listed()
    setup.time = at(10)
    for trade in range(40):
        await setup.exchange.trade("1", 0.5, 10, at=NOON + trade * HOUR // 4)
    setup.faults.page_size, setup.faults.trades_repeat_after = 1, 10
    bars = await setup.history.bars(market, NOON, at(9))
    assert [(bar.hour, bar.volume) for bar in bars] == [(at(8), 20), (at(9), 20)]
    assert setup.exchange.requests["/v2/trades"] == 2


async def test_19_volume_is_takers_cash_on_both_tokens_counted_once(setup):
    [market] = await setup.following()
    await setup.wait_until(at(0.5))
    await setup.exchange.trade("1", 0.4, 100)
    await setup.exchange.trade("1", 0.6, 10, yes=False)
    [newest] = (
        await setup.http.json(
            f"{setup.url}/v2/trades", {"condition": market.condition_id, "limit": 1}
        )
    )["data"]
    repeat = newest | {"event_type": "last_trade_price", "asset_id": newest["token_id"]}
    await setup.exchange.send_frame(json.dumps(repeat | {"timestamp": f"{setup.time}000"}))
    await setup.wait_until(at(1))
    assert setup.hours() == {0: (0.4, 46, "stream")}
    assert await setup.history.volumes(market, NOON, NOON) == {NOON: 46}
    assert setup.stream.health().unreadable == 0


async def test_20_a_firewalls_page_is_a_plain_error_and_recording_goes_on(setup, logs):
    await setup.following()
    setup.faults.statuses |= {"/markets/keyset": 403, "/books": 403}
    with pytest.raises(OutsideError, match=r"403.*firewall.*Attention required"):
        await setup.swept()
    setup.faults.statuses["/markets/keyset"] = 200
    with pytest.raises(OutsideError, match="sent no JSON"):
        await setup.swept()
    await setup.wait_until(setup.time + 6 * MINUTE, step=5)
    assert 1 <= len(events(logs, "book_check_failed")) <= 3
    await setup.exchange.quote("1", 0.5, 0.52)
    assert await setup.quotes() == {"1": 0.51}


async def test_16_a_deprecated_address_is_logged_without_its_secret(setup, logs):
    secret = "f3a9c1d27b6e48059a1c7d3e5f2b8a64"

    async def deprecated(_):
        return web.Response(headers={"Deprecation": "true"})

    feed = SimpleNamespace(routes=lambda: [web.get("/{secret}/feed.xml", deprecated)])
    async with serve(feed) as url:
        await setup.http.request(f"{url}/{secret}/feed.xml")
    [entry] = events(logs, "route_deprecated")
    assert "feed.xml" in entry["url"] and secret not in str(entry)
