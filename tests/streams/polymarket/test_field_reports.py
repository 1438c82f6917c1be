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
from tests.streams.polymarket.rig import NOON, at, events, eventually, rigged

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


async def test_01_a_socket_that_goes_mute_is_replaced_and_its_price_is_not_fresh(rig, logs):
    await rig.following()
    await rig.wait_until(at(0.5))
    rig.faults.mute = True
    await rig.exchange.quote("1", 0.69, 0.71)
    await rig.exchange.send_frame('{"event_type": "new_market", "id": "7"}')
    await rig.wait_until(at(1.5))
    assert "REST book" in events(logs, "stream_disconnected")[0]["error"]
    assert rig.stream.health().markets_seen == 0
    rig.faults.mute = False
    await rig.exchange.drop_connections()
    await rig.wait_until(at(3))
    assert rig.hours() == {0: BLIND, 1: BLIND, 2: (0.7, 0, "stream")}


async def test_01_a_socket_that_sends_no_snapshot_is_given_up(logs):
    async with rigged(heartbeat_seconds=0.05) as rig:
        rig.faults.mute = True
        await rig.following()
        await eventually(lambda: "no snapshot" in (rig.stream.health().last_error or ""))
        rig.faults.mute = False
        await eventually(lambda: rig.stream.health().markets_seen == 1)


async def test_02_no_socket_is_opened_and_no_heartbeat_sent_before_there_is_a_subscription(logs):
    async with rigged(heartbeat_seconds=0.01) as rig:
        rig.stream.follow([])
        await asyncio.sleep(0.05)
        await rig.stream.caught_up()
        assert not rig.exchange.requests
        await rig.following()
        await eventually(lambda: rig.stream.health().frames > 3)
    assert not any("1008" in entry.get("error", "") for entry in logs)


async def test_03_subscriptions_are_chunked_on_reconnecting_too(rig):
    rig.faults.max_tokens_per_frame = 100
    await rig.following(180)
    rig.time += 2 * MINUTE
    await rig.exchange.drop_connections()
    await rig.stream.caught_up()
    assert rig.stream.health().markets_seen == 180
    assert rig.exchange.requests["/ws/market"] == 2


async def test_03_a_socket_that_opens_without_data_does_not_reset_the_backoff(rig):
    rig.faults.max_tokens_per_frame = 0
    await rig.following()
    await rig.wait_until(rig.time + 100, step=1)
    assert 5 <= rig.exchange.requests["/ws/market"] <= 20


async def test_04_tokens_that_a_full_connection_ignores_move_to_another(rig, logs):
    rig.faults.max_tokens_per_socket = 8
    await rig.following(10)
    assert rig.stream.health().markets_seen == 4
    await rig.wait_until(rig.time + 2 * MINUTE, step=30)
    health = rig.stream.health()
    assert (health.markets_seen, health.connections_up) == (10, 3)
    assert events(logs, "snapshots_missing")[0]["markets"] == 6


async def test_05_a_slow_consumer_close_is_a_gap_that_backfill_mends(rig, logs):
    [market] = await rig.following()
    await rig.wait_until(at(0.5))
    await rig.exchange.trade("1", 0.4, 100)
    await rig.exchange.drop_connections(1013, "slow consumer: send buffer full")
    await rig.exchange.trade("1", 0.4, 50)
    await rig.wait_until(at(2))
    assert rig.hours() == {0: BLIND, 1: (0.4, 0, "stream")}
    assert "1013" in events(logs, "stream_disconnected")[0]["error"]
    assert [bar.volume for bar in await rig.history.bars(market, NOON, NOON)] == [60]


async def test_06_an_unannounced_settlement_invents_no_price_and_is_not_resubscribed(rig):
    await rig.following(2)
    await rig.wait_until(at(0.1))
    await rig.quotes()
    rig.faults.silent_resolution = True
    await rig.exchange.close("1", "Yes")
    assert await rig.quotes() == {}
    for _ in range(2):
        await rig.exchange.drop_connections()
        await rig.wait_until(rig.time + 10 * MINUTE)
    [settled] = await rig.gamma.lookup(["1"])
    assert (settled.outcome, rig.stream.take_resolved()) == ("Yes", [])
    assert settled.yes_token not in "".join(rig.exchange.clients[0].received)
    assert rig.stream.health().markets_seen == 1


async def test_07_a_crossed_book_is_not_sampled_and_the_events_own_best_prices_win(rig):
    [market] = await rig.following()
    await rig.quotes()
    await rig.exchange.send_frame(json.dumps(book(market, ["0.53"], ["0.53"])))
    assert await rig.quotes() == {}
    frame = change(market, "0.53", "0.54", price="0.53", side="SELL", size="9")
    await rig.exchange.send_frame(json.dumps(frame))
    assert await rig.quotes() == {"1": 0.535}


async def test_08_the_best_level_is_found_wherever_it_comes(rig):
    [market] = await rig.following()
    assert await rig.quotes() == {"1": 0.4}  # the sandbox puts 0.01 and 0.99 first
    frame = book(market, ["0.3", "0.31", "0.01"], ["0.33", "0.99", "0.4"])
    await rig.exchange.send_frame(json.dumps(frame))
    assert await rig.quotes() == {"1": 0.32}


async def test_09_a_change_of_shape_raises_one_alarm_and_blinds_the_hour(rig, logs):
    [market] = await rig.following()
    await rig.wait_until(at(0.5))
    old_shape = {"event_type": "price_change", "asset_id": market.yes_token, "changes": []}
    for _ in range(3 * SURGE_PER_MINUTE):
        await rig.exchange.send_frame(json.dumps(old_shape))
    await rig.wait_until(at(1))
    assert rig.stream.health().unreadable == 3 * SURGE_PER_MINUTE
    assert len(events(logs, "frame_unreadable")) == 1
    assert len(events(logs, "frames_unreadable_surge")) == 1
    assert rig.hours() == {0: BLIND}


async def test_10_new_fields_new_events_and_one_bad_element_cost_nothing_else(rig):
    one, two = await rig.following(2)
    frame = [
        book(one, ["0.2"], ["0.22"]) | {"novel": {"x": [1]}},
        {"event_type": "novel"},
        change(one, "many", "0.9"),
        change(two, "0.6", "0.62", novel=1),
    ]
    await rig.exchange.send_frame(json.dumps(frame))
    assert await rig.quotes() == {"1": 0.21, "2": 0.61}
    assert rig.stream.health().unreadable == 1


async def test_11_plain_text_is_a_refusal_and_an_empty_number_is_absent(rig, logs):
    rig.faults.refuse_subscriptions = True
    [market] = await rig.following()
    assert events(logs, "subscription_refused")[0]["error"] == "INVALID OPERATION"
    rig.faults.refuse_subscriptions = False
    await rig.wait_until(rig.time + 2 * MINUTE, step=30)
    assert await rig.quotes() == {"1": 0.4}
    await rig.exchange.send_frame(json.dumps(change(market, "", "0.2") | {"timestamp": ""}))
    assert await rig.quotes() == {}
    assert rig.stream.health().unreadable == 0


async def test_12_a_short_page_is_not_the_last(rig):
    rig.faults.page_size = 7
    rig.listed(30)
    assert len(await rig.swept()) == 30
    assert len(await rig.gamma.lookup(map(str, range(1, 31)))) == 30


async def test_13_a_cursor_that_never_advances_aborts_the_sweep(rig):
    rig.listed(120)
    assert len(await rig.swept()) == 120
    rig.faults.stuck_cursor = True
    with pytest.raises(OutsideError, match="repeats itself"):
        await rig.swept()
    assert rig.exchange.requests["/markets/keyset"] == 3 + 2


async def test_14_a_closed_market_is_asked_for_before_it_is_thought_gone(rig):
    rig.listed(2)
    await rig.exchange.close("2", "No")
    assert [market.id for market in await rig.swept()] == ["1"]
    found = await rig.gamma.lookup(["1", "2", "3"])
    assert [(m.id, m.closed_at, m.outcome, m.tradable) for m in found] == [
        ("1", None, None, True),
        ("2", rig.time, "No", False),
    ]


async def test_15_a_finished_game_with_a_one_sided_book_is_carried_not_resolved(rig):
    rig.stream.follow(rig.listed(end=NOON - DAY))
    await rig.exchange.quote("1", None, 0.001)
    await rig.wait_until(at(3))
    assert rig.hours() == dict.fromkeys(range(3), (None, 0, "carried"))
    [market] = await rig.gamma.lookup(["1"])
    assert (market.closed_at, market.outcome, rig.stream.take_resolved()) == (None, None, [])


async def test_16_deprecation_is_logged_once_and_a_retired_route_fails_loudly(rig, logs):
    rig.listed()
    rig.faults.deprecated = True
    assert await rig.swept() == await rig.swept() != []
    assert len(events(logs, "route_deprecated")) == 1
    rig.faults.statuses["/markets/keyset"] = 410
    with pytest.raises(OutsideError, match="retired") as raised:
        await rig.swept()
    assert raised.value.status == 410


async def test_17_long_histories_are_asked_for_in_parts_and_an_empty_one_is_unknown(rig):
    [market] = rig.listed()
    rig.time = NOON + 40 * DAY
    for route in (rig.history.prices, rig.history.legacy_prices):
        assert len(await route(market, NOON, rig.time)) == 40 * 24 + 1
    rig.faults.empty_history = True
    rig.exchange.requests.clear()
    assert await rig.history.bars(market, NOON, at(5)) == []
    assert rig.exchange.requests.total() == 2  # each price route, once


async def test_18_hours_beyond_repeating_trade_pages_are_unknown_not_zero(rig):
    [market] = rig.listed()
    rig.time = at(10)
    for trade in range(40):
        await rig.exchange.trade("1", 0.5, 10, at=NOON + trade * HOUR // 4)
    rig.faults.page_size, rig.faults.trades_repeat_after = 1, 10
    bars = await rig.history.bars(market, NOON, at(9))
    assert [(bar.hour, bar.volume) for bar in bars] == [(at(8), 20), (at(9), 20)]
    assert rig.exchange.requests["/v2/trades"] == 2


async def test_19_volume_is_takers_cash_on_both_tokens_counted_once(rig):
    [market] = await rig.following()
    await rig.wait_until(at(0.5))
    await rig.exchange.trade("1", 0.4, 100)
    await rig.exchange.trade("1", 0.6, 10, yes=False)
    [newest] = (
        await rig.http.json(f"{rig.url}/v2/trades", {"condition": market.condition_id, "limit": 1})
    )["data"]
    repeat = newest | {"event_type": "last_trade_price", "asset_id": newest["token_id"]}
    await rig.exchange.send_frame(json.dumps(repeat | {"timestamp": f"{rig.time}000"}))
    await rig.wait_until(at(1))
    assert rig.hours() == {0: (0.4, 46, "stream")}
    assert await rig.history.volumes(market, NOON, NOON) == {NOON: 46}
    assert rig.stream.health().unreadable == 0


async def test_20_a_firewalls_page_is_a_plain_error_and_recording_goes_on(rig, logs):
    await rig.following()
    rig.faults.statuses |= {"/markets/keyset": 403, "/books": 403}
    with pytest.raises(OutsideError, match=r"403.*firewall.*Attention required"):
        await rig.swept()
    rig.faults.statuses["/markets/keyset"] = 200
    with pytest.raises(OutsideError, match="sent no JSON"):
        await rig.swept()
    await rig.wait_until(rig.time + 6 * MINUTE, step=5)
    assert 1 <= len(events(logs, "book_check_failed")) <= 3
    await rig.exchange.quote("1", 0.5, 0.52)
    assert await rig.quotes() == {"1": 0.51}


async def test_16_a_deprecated_address_is_logged_without_its_secret(rig, logs):
    secret = "f3a9c1d27b6e48059a1c7d3e5f2b8a64"

    async def deprecated(_):
        return web.Response(headers={"Deprecation": "true"})

    feed = SimpleNamespace(routes=lambda: [web.get("/{secret}/feed.xml", deprecated)])
    async with serve(feed) as url:
        await rig.http.request(f"{url}/{secret}/feed.xml")
    [entry] = events(logs, "route_deprecated")
    assert "feed.xml" in entry["url"] and secret not in str(entry)
