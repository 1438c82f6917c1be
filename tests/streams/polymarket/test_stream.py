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
from tests.streams.polymarket.rig import NOON, Canned, at, events, eventually, rigged

BLIND = (None, 0, "blind")


async def test_an_hour_is_given_once_as_running_and_once_as_finished(rig):
    await rig.following()
    assert rig.stream.take_quotes() == [Quote("1", 0.4, rig.time)]
    await rig.wait_until(NOON)
    assert rig.stream.take_bars() == [
        Bar("1", at(-1), None, 0, "blind"),
        Bar("1", NOON, 0.4, 0, "stream", complete=False),
    ]
    await rig.exchange.quote("1", 0.5, 0.52)
    await rig.exchange.trade("1", 0.52, 100)
    await rig.wait_until(at(1) - 1)
    assert rig.stream.take_bars() == []
    await rig.wait_until(at(1))
    assert rig.stream.take_bars() == [
        Bar("1", NOON, 0.4, 52, "stream"),
        Bar("1", at(1), 0.51, 0, "stream", complete=False),
    ]


@pytest.mark.parametrize("legacy", [False, True])
async def test_backfill_reproduces_the_streamed_bars(legacy):
    draw = random.Random(7)
    async with rigged(silence_minutes=90, tokens_per_connection=4) as rig:
        markets = await rig.following(5)
        await rig.wait_until(NOON)
        while rig.time < at(24):
            for market in draw.sample(markets, 2):
                bid = draw.uniform(0.1, 0.8)
                await rig.exchange.quote(market.id, bid, bid + draw.uniform(0.001, 0.1))
                await rig.exchange.trade(market.id, bid, draw.uniform(1, 99), yes=bid < 0.5)
            await rig.wait_until(rig.time + draw.choice([1, 299, 900, 1800]), step=HOUR)
        if legacy:
            rig.faults.statuses["/v2/prices-history"] = 500
        streamed = {bar for bar in rig.stream.take_bars() if NOON <= bar.hour < at(24)}
        filled = {bar for m in markets for bar in await rig.history.bars(m, NOON, at(23))}
    assert len(streamed) == 5 * 24
    assert {replace(bar, source="stream") for bar in filled} == streamed


async def test_following_changes_subscriptions_without_disturbing_the_rest():
    async with rigged(tokens_per_connection=4) as rig:
        markets = await rig.following(5)
        assert sorted(len(client.tokens) for client in rig.exchange.clients) == [2, 4, 4]
        await rig.wait_until(at(0.5))
        rig.stream.follow(markets[:1])
        rig.stream.follow(markets[:2])  # dropped and taken back before the socket hears of it
        await rig.wait_until(at(1))
        await eventually(lambda: len(rig.exchange.clients) == 1)
        finished = {b.market_id: b.source for b in rig.stream.take_bars() if b.hour == NOON}
        assert finished == {"1": "stream", "2": "blind"}
        assert rig.stream.health().markets_seen == 2
        assert rig.exchange.requests["/ws/market"] == 3


async def test_a_market_without_tokens_of_its_own_is_followed_but_blind(rig):
    [market] = rig.listed()
    rig.stream.follow([market, replace(market, id="2"), Market(id="3", question="?")])
    await rig.wait_until(at(1))
    sources = {bar.market_id: bar.source for bar in rig.stream.take_bars() if bar.hour == NOON}
    assert sources == {"1": "stream", "2": "blind", "3": "blind"}


async def test_a_quiet_market_stays_seen_only_while_the_rest_book_agrees(rig):
    await rig.following()
    await rig.wait_until(at(1.1))
    rig.faults.statuses["/books"] = 500
    await rig.wait_until(at(1.5))
    assert rig.stream.health().markets_seen == 0
    assert "500" in rig.stream.health().last_error
    rig.faults.statuses.clear()
    await rig.wait_until(at(3))
    assert rig.hours() == {0: (0.4, 0, "stream"), 1: BLIND, 2: (0.4, 0, "stream")}
    assert rig.exchange.requests["/ws/market"] == 1
    assert rig.stream.health().last_error is None


async def test_a_busy_connection_costs_no_requests(rig):
    await rig.following(2)
    while rig.time < at(1):
        await rig.exchange.trade("2", 0.4, 1)
        await rig.wait_until(rig.time + 4 * MINUTE)
    assert rig.hours() == {0: (0.4, 0, "stream")}
    assert rig.exchange.requests["/books"] == 0


async def test_an_hour_already_given_is_retracted_if_the_socket_proves_to_have_been_stale(rig):
    await rig.following()
    await rig.wait_until(at(1) - 2 * MINUTE)
    await rig.exchange.trade("1", 0.4, 10)
    await rig.stream.caught_up()
    rig.faults.mute = True
    await rig.exchange.quote("1", 0.6, 0.62)
    await rig.wait_until(at(1))
    assert rig.hours() == {0: (0.4, 4, "stream")}
    await rig.wait_until(at(1.1))
    assert rig.hours() == {0: BLIND}


async def test_books_are_checked_when_data_resumes_after_a_long_silence(rig):
    await rig.following(2)
    rig.faults.mute = True
    await rig.exchange.quote("1", 0.6, 0.62)
    rig.faults.mute = False
    rig.time = at(0.5)
    await rig.exchange.trade("2", 0.4, 1)
    await rig.wait_until(rig.time + 1)
    assert (await rig.quotes())["1"] == 0.61


async def test_unreadable_rest_books_are_a_failure_not_a_settlement(logs):
    async with rigged(Canned({"/books": [{"token": "renamed"}]})) as rig:
        await rig.following()
        await rig.wait_until(at(0.2))
        await rig.exchange.quote("1", 0.5, 0.52)
        assert await rig.quotes() == {"1": 0.51}
    assert "sent no books" in events(logs, "book_check_failed")[0]["error"]


async def test_a_resolved_market_is_reported_once_and_comes_back_if_reopened(rig):
    await rig.following()
    await rig.exchange.close("1", "split")
    await rig.wait_until(at(0.5))
    assert (rig.stream.take_resolved(), rig.stream.take_resolved()) == (["1"], [])
    assert rig.exchange.requests["/ws/market"] == 1
    rig.exchange.reopen("1")
    await rig.exchange.quote("1", 0.2, 0.22)
    await rig.wait_until(at(2))
    assert rig.hours() == {0: BLIND, 1: (0.21, 0, "stream")}


async def test_a_close_for_resolution_stands_in_for_a_lost_announcement(rig):
    await rig.following()
    await rig.exchange.drop_connections(1000, "all subscribed assets resolved")
    await eventually(lambda: rig.stream.health().connections_wanted == 0)
    assert rig.stream.take_resolved() == ["1"]


async def test_an_outage_is_blind_and_names_its_cause(rig):
    await rig.following()
    await rig.wait_until(at(0.5))
    rig.exchange.down = True
    await rig.wait_until(at(1.5))
    health = rig.stream.health()
    assert (health.connections_up, health.connections_wanted, health.markets_seen) == (0, 1, 0)
    assert "cannot reach ws://127.0.0.1" in health.last_error and "503" in health.last_error
    rig.exchange.down = False
    await rig.wait_until(at(3))
    assert rig.hours() == {0: BLIND, 1: BLIND, 2: (0.4, 0, "stream")}


async def test_a_socket_that_stops_answering_heartbeats_is_replaced(logs):
    async with rigged(heartbeat_seconds=0.05) as rig:
        await rig.following()
        rig.faults.no_pong = True
        await eventually(lambda: any("no heartbeat" in entry.get("error", "") for entry in logs))
        await eventually(lambda: rig.exchange.requests["/ws/market"] > 1)


async def test_a_frame_over_the_limit_drops_the_socket_and_one_under_it_does_not(rig, logs):
    await rig.following()
    await rig.exchange.send_frame("[" + " " * 2**21 + "]")
    await rig.stream.caught_up()
    assert not events(logs, "stream_disconnected")
    await rig.exchange.send_frame(" " * (MAX_FRAME_BYTES + 1))
    await eventually(lambda: events(logs, "stream_disconnected"))
    assert "1009" in events(logs, "stream_disconnected")[0]["error"]


async def test_a_jump_of_the_clock_either_way_is_blind_and_recording_resumes(rig):
    await rig.following()
    await rig.wait_until(at(0.5))
    rig.time = at(3.5)
    assert rig.hours() == dict.fromkeys(range(3), BLIND)
    rig.time = at(1.5)
    await rig.wait_until(at(3))
    assert rig.hours() == {1: BLIND, 2: (0.4, 0, "stream")}


async def test_cancelling_closes_the_sockets_and_nothing_is_seen_afterwards(rig):
    await rig.following()
    rig.running.cancel()
    await asyncio.wait([rig.running])
    await eventually(lambda: not rig.exchange.clients)
    assert rig.stream.health().markets_seen == 0


async def test_a_message_in_fragments_is_joined_and_a_fault_of_ours_is_not_swallowed(rig):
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
            replace(rig.settings, ws_url=url),
            rig.now,
            on_frame=lambda _, frame: messages.append(json.loads(frame)),
            on_lost=lambda *_: pytest.fail("the fault passed for a lost connection"),
        )
        connection.add(Track("1", ("11", "12")))
        with pytest.raises(json.JSONDecodeError):
            await connection.run()
    assert messages == [[1, 2], [3]]
