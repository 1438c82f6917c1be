import asyncio
import json
import random

import pytest
from msgspec.structs import replace
from websockets.asyncio.server import serve

from cruxd.state.records.times import HOUR, MINUTE
from cruxd.state.records.world import Bar, Market, Quote
from cruxd.streams.polymarket.connection import MAX_FRAME_BYTES, MarketSocket
from cruxd.streams.polymarket.fold import Track
from tests.support.polymarket_setup import (
    NOON,
    Canned,
    at,
    events,
    eventually,
    open_polymarket_setup,
)

BLIND = (None, 0, "blind")


async def test_an_hour_is_given_once_as_running_and_once_as_finished(setup):
    await setup.following()
    assert setup.stream.take_quotes() == [Quote("1", 0.4, setup.time)]
    await setup.wait_until(NOON)
    assert setup.stream.take_bars() == [
        Bar("1", at(-1), None, 0, "blind"),
        Bar("1", NOON, 0.4, 0, "stream", complete=False),
    ]
    await setup.exchange.quote("1", 0.5, 0.52)
    await setup.exchange.trade("1", 0.52, 100)
    await setup.wait_until(at(1) - 1)
    assert setup.stream.take_bars() == []
    await setup.wait_until(at(1))
    assert setup.stream.take_bars() == [
        Bar("1", NOON, 0.4, 52, "stream"),
        Bar("1", at(1), 0.51, 0, "stream", complete=False),
    ]


@pytest.mark.parametrize("legacy", [False, True])
async def test_backfill_reproduces_the_streamed_bars(legacy):
    draw = random.Random(7)
    async with open_polymarket_setup(silence_minutes=90, tokens_per_connection=4) as setup:
        markets = await setup.following(5)
        await setup.wait_until(NOON)
        while setup.time < at(24):
            for market in draw.sample(markets, 2):
                bid = draw.uniform(0.1, 0.8)
                await setup.exchange.quote(market.id, bid, bid + draw.uniform(0.001, 0.1))
                await setup.exchange.trade(market.id, bid, draw.uniform(1, 99), yes=bid < 0.5)
            await setup.wait_until(setup.time + draw.choice([1, 299, 900, 1800]), step=HOUR)
        if legacy:
            setup.faults.statuses["/v2/prices-history"] = 500
        streamed = {bar for bar in setup.stream.take_bars() if NOON <= bar.hour < at(24)}
        filled = {bar for m in markets for bar in await setup.history.bars(m, NOON, at(23))}
    assert len(streamed) == 5 * 24
    assert {replace(bar, source="stream") for bar in filled} == streamed


async def test_following_changes_subscriptions_without_disturbing_the_rest():
    async with open_polymarket_setup(tokens_per_connection=4) as setup:
        markets = await setup.following(5)
        assert sorted(len(client.tokens) for client in setup.exchange.clients) == [2, 4, 4]
        await setup.wait_until(at(0.5))
        setup.stream.follow(markets[:1])
        setup.stream.follow(markets[:2])  # dropped and taken back before the socket hears of it
        await setup.wait_until(at(1))
        await eventually(lambda: len(setup.exchange.clients) == 1)
        finished = {b.market_id: b.source for b in setup.stream.take_bars() if b.hour == NOON}
        assert finished == {"1": "stream", "2": "blind"}
        assert setup.stream.health().markets_seen == 2
        assert setup.exchange.requests["/ws/market"] == 3


async def test_a_market_without_tokens_of_its_own_is_followed_but_blind(setup):
    [market] = setup.listed()
    setup.stream.follow([market, replace(market, id="2"), Market(id="3", question="?")])
    await setup.wait_until(at(1))
    sources = {bar.market_id: bar.source for bar in setup.stream.take_bars() if bar.hour == NOON}
    assert sources == {"1": "stream", "2": "blind", "3": "blind"}


async def test_a_quiet_market_stays_seen_only_while_the_rest_book_agrees(setup):
    await setup.following()
    await setup.wait_until(at(1.1))
    setup.faults.statuses["/books"] = 500
    await setup.wait_until(at(1.5))
    assert setup.stream.health().markets_seen == 0
    assert "500" in setup.stream.health().last_error
    setup.faults.statuses.clear()
    await setup.wait_until(at(3))
    assert setup.hours() == {0: (0.4, 0, "stream"), 1: BLIND, 2: (0.4, 0, "stream")}
    assert setup.exchange.requests["/ws/market"] == 1
    assert setup.stream.health().last_error is None


async def test_a_busy_market_costs_no_requests(setup):
    await setup.following()
    for step in range(16):
        await setup.exchange.quote("1", 0.39, 0.42 + step % 2 / 100)
        await setup.wait_until(setup.time + 4 * MINUTE)
    assert setup.hours() == {0: (0.405, 0, "stream")}
    assert setup.exchange.requests["/books"] == 0
    assert all(json.loads(sent)["initial_dump"] for sent in setup.exchange.clients[0].received)


@pytest.mark.parametrize("is_busy", [True, False])
async def test_a_frozen_market_loses_its_hours_since_it_was_told_of_and_no_other_does(
    setup, logs, is_busy
):
    await setup.following(3)
    await setup.wait_until(at(1.5))
    await setup.exchange.quote("1", 0.38, 0.42)
    setup.faults.frozen.add("1")
    await setup.exchange.trade("1", 0.4, 100)  # which the REST book does not show
    for step in range(45):
        if is_busy:
            await setup.exchange.quote("2", 0.39, 0.42 + step % 2 / 100)
        if step == 30:
            await setup.exchange.quote("1", 0.69, 0.71)
        await setup.wait_until(setup.time + 4 * MINUTE)
    await setup.wait_until(at(5))
    hours = {(b.market_id, b.hour): b for b in setup.stream.take_bars() if b.complete}
    assert [hours["1", at(n)].price for n in range(5)] == [0.4, None, None, None, 0.7]
    assert {hours[other, at(n)].source for other in "23" for n in range(5)} == {"stream"}
    assert [entry["market"] for entry in events(logs, "market_frozen")] == ["1"]
    assert setup.exchange.requests["/ws/market"] == 1


async def test_a_market_whose_snapshots_are_stale_too_stays_blind_and_is_named(logs):
    levels = {"bids": [{"price": "0.69"}], "asks": [{"price": "0.71"}]}
    canned = Canned({"/books": []})
    async with open_polymarket_setup(canned) as setup:
        one, _ = await setup.following(2)
        canned.answers["/books"] = [{"asset_id": one.yes_token, **levels}]
        for step in range(32):
            await setup.exchange.quote("2", 0.39, 0.42 + step % 2 / 100)
            await setup.exchange.trade("1", 0.4, 1)  # trades say nothing for the prices
            await setup.wait_until(setup.time + 4 * MINUTE)
        health = setup.stream.health()
        assert health.unseen == ("1",) and "disagrees" in health.last_error
        assert setup.hours() == {0: BLIND, 1: BLIND}
    assert len(events(logs, "market_frozen")) == 1


async def test_a_change_without_best_prices_leaves_the_book_and_has_it_checked(setup):
    [market] = await setup.following()
    await setup.wait_until(at(0.9))
    await setup.exchange.quote("1", 0.59, 0.61)
    leg = {"asset_id": market.yes_token, "price": "0.2", "size": "5", "side": "BUY"}
    bare = json.dumps({"event_type": "price_change", "price_changes": [leg]})
    await setup.exchange.send_frame(bare)
    await setup.wait_until(at(2))
    assert setup.hours()[1] == (0.6, 0, "stream")
    setup.faults.frozen.add("1")
    await setup.exchange.quote("1", 0.7, 0.72)
    await setup.exchange.send_frame(bare)
    await setup.wait_until(setup.time + 30)
    assert (await setup.quotes())["1"] == 0.71


async def test_an_hour_already_given_is_retracted_if_the_socket_proves_to_have_been_stale(setup):
    await setup.following()
    await setup.wait_until(at(1) - 2 * MINUTE)
    await setup.exchange.trade("1", 0.4, 10)
    await setup.exchange.quote("1", 0.38, 0.42)
    await setup.stream.caught_up()
    setup.faults.mute = True
    await setup.exchange.quote("1", 0.6, 0.62)
    await setup.wait_until(at(1))
    assert setup.hours() == {0: (0.4, 4, "stream")}
    await setup.wait_until(at(1.1))
    assert setup.hours() == {0: BLIND}


async def test_books_are_checked_when_data_resumes_after_a_long_silence(setup):
    await setup.following(2)
    setup.faults.mute = True
    await setup.exchange.quote("1", 0.6, 0.62)
    setup.faults.mute = False
    setup.time = at(0.5)
    await setup.exchange.trade("2", 0.4, 1)
    await setup.wait_until(setup.time + 1)
    assert (await setup.quotes())["1"] == 0.61


async def test_unreadable_rest_books_are_a_failure_not_a_settlement(logs):
    async with open_polymarket_setup(Canned({"/books": [{"token": "renamed"}]})) as setup:
        await setup.following()
        await setup.wait_until(at(0.2))
        await setup.exchange.quote("1", 0.5, 0.52)
        assert await setup.quotes() == {"1": 0.51}
    assert "sent no books" in events(logs, "book_check_failed")[0]["error"]


async def test_a_resolved_market_is_reported_once_and_comes_back_if_reopened(setup):
    await setup.following()
    await setup.exchange.close("1", "split")
    await setup.wait_until(at(0.5))
    assert (setup.stream.take_resolved(), setup.stream.take_resolved()) == (["1"], [])
    assert setup.exchange.requests["/ws/market"] == 1
    setup.exchange.reopen("1")
    await setup.exchange.quote("1", 0.2, 0.22)
    await setup.wait_until(at(2))
    assert setup.hours() == {0: BLIND, 1: (0.21, 0, "stream")}


async def test_a_close_for_resolution_stands_in_for_a_lost_announcement(setup):
    await setup.following()
    await setup.exchange.drop_connections(1000, "all subscribed assets resolved")
    await eventually(lambda: setup.stream.health().connections_wanted == 0)
    assert setup.stream.take_resolved() == ["1"]


async def test_an_outage_is_blind_and_names_its_cause(setup):
    await setup.following()
    await setup.wait_until(at(0.5))
    setup.exchange.down = True
    await setup.wait_until(at(1.5))
    health = setup.stream.health()
    assert (health.connections_up, health.connections_wanted, health.markets_seen) == (0, 1, 0)
    assert "cannot reach ws://127.0.0.1" in health.last_error and "503" in health.last_error
    setup.exchange.down = False
    await setup.wait_until(at(3))
    assert setup.hours() == {0: BLIND, 1: BLIND, 2: (0.4, 0, "stream")}


async def test_a_socket_that_stops_answering_heartbeats_is_replaced(logs):
    async with open_polymarket_setup(heartbeat_seconds=0.05) as setup:
        await setup.following()
        setup.faults.no_pong = True
        await eventually(lambda: any("no heartbeat" in entry.get("error", "") for entry in logs))
        await eventually(lambda: setup.exchange.requests["/ws/market"] > 1)


async def test_a_frame_over_the_limit_drops_the_socket_and_one_under_it_does_not(setup, logs):
    await setup.following()
    await setup.exchange.send_frame("[" + " " * 2**21 + "]")
    await setup.stream.caught_up()
    assert not events(logs, "stream_disconnected")
    await setup.exchange.send_frame(" " * (MAX_FRAME_BYTES + 1))
    await eventually(lambda: events(logs, "stream_disconnected"))
    assert "1009" in events(logs, "stream_disconnected")[0]["error"]


async def test_a_jump_of_the_clock_either_way_is_blind_and_recording_resumes(setup):
    await setup.following()
    await setup.wait_until(at(0.5))
    setup.time = at(3.5)
    assert setup.hours() == dict.fromkeys(range(3), BLIND)
    setup.time = at(1.5)
    await setup.wait_until(at(3))
    assert setup.hours() == {1: BLIND, 2: (0.4, 0, "stream")}


async def test_cancelling_closes_the_sockets_and_nothing_is_seen_afterwards(setup):
    await setup.following()
    setup.running.cancel()
    await asyncio.wait([setup.running])
    await eventually(lambda: not setup.exchange.clients)
    assert setup.stream.health().markets_seen == 0


async def test_a_message_in_fragments_is_joined_and_a_fault_of_ours_is_not_swallowed(setup):
    async def answer(socket):
        await socket.recv()
        await socket.send(["[1,", "", "2", "]"])
        await socket.send("[3]")
        await socket.send("not JSON")
        await socket.wait_closed()

    messages = []
    async with serve(answer, "127.0.0.1", 0) as server:
        url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        connection = MarketSocket(
            replace(setup.settings, ws_url=url),
            setup.now,
            on_frame=lambda _, frame: messages.append(json.loads(frame)),
            on_lost=lambda *_: pytest.fail("the fault passed for a lost connection"),
        )
        connection.add(Track("1", ("11", "12")))
        with pytest.raises(json.JSONDecodeError):
            await connection.run()
    assert messages == [[1, 2], [3]]
