import json
from unittest.mock import ANY

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cruxd.streams.polymarket.frames import Pong, Refused, Resolved, Top, Trade, Unreadable, decode

TRADE = {"event_type": "last_trade_price", "asset_id": "7", "price": "0.25", "size": "10"}
BEST = {"event_type": "best_bid_ask", "asset_id": "7", "best_bid": ".48", "best_ask": 0.5}
LEG = {"asset_id": "7", "best_bid": "0.1", "best_ask": "0.2"}
CHANGE = {"event_type": "price_change", "timestamp": "5", "price_changes": [LEG]}
BOOK = {"event_type": "book", "asset_id": "7", "bids": [{"price": "0.1"}], "asks": []}
RESOLVED = {"event_type": "market_resolved", "assets_ids": ["7", "8"]}

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


def read(message):
    return decode(json.dumps(message).encode())


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (BEST, [Top("7", 0.48, 0.5, 0)]),
        (CHANGE, [Top("7", 0.1, 0.2, 5)]),
        (CHANGE | {"price_changes": [{"asset_id": "7"}]}, [Top("7", None, None, 5)]),
        (BOOK, [Top("7", 0.1, 1, 0, whole_book=True)]),
        (BOOK | {"bids": [{"price": "0.1", "size": "0"}]}, [Top("7", 0, 1, 0, whole_book=True)]),
        (BOOK | {"bids": [{"price": "0.1", "size": "0.00"}]}, [Top("7", 0, 1, 0, whole_book=True)]),
        (TRADE, [Trade("7", 2_500_000, ANY, 0, 0.25)]),
        (TRADE | {"size": ""}, [Trade("7", None, ANY, 0, 0.25)]),
        (RESOLVED, [Resolved(["7", "8"])]),
        ({"event_type": "tick_size_change", "timestamp": []}, []),
        ([], []),
    ],
)
def test_events(message, expected):
    assert read(message) == expected


def test_text_frames():
    assert decode(b"PONG") == [Pong()]
    assert decode(b"INVALID MESSAGE\n") == [Refused("INVALID MESSAGE")]
    assert decode(b"NO NEW ASSETS") == []


@pytest.mark.parametrize(
    "frame",
    [
        b"hello",
        b"{",
        b"[1,",
        b"{}",
        b"[null]",
        b'{"event_type": "book", "asset_id": "\xff"}',
        pytest.param(b"[" * 100_000, id="deep array"),
        pytest.param(b'{"a":' * 100_000, id="deep object"),
        *(json.dumps(BEST | {"best_bid": bad}).encode() for bad in ("nan", "1.5", "-0.1", [])),
        *(json.dumps(TRADE | {"size": bad}).encode() for bad in ("inf", "-1", "1e300")),
        json.dumps(CHANGE | {"timestamp": "9" * 400}).encode(),
    ],
)
def test_a_bad_frame_is_one_short_complaint(frame):
    [event] = decode(frame)
    assert isinstance(event, Unreadable) and len(event.cause) < 500


def test_a_bad_leg_costs_only_itself():
    for bad in (LEG | {"best_ask": "2"}, LEG | {"best_ask": {}}, {"price": "0.5"}, None):
        first, second = read(CHANGE | {"price_changes": [bad, LEG]})
        assert isinstance(first, Unreadable) and second == Top("7", 0.1, 0.2, 5)


def test_fills_of_one_transaction_are_told_apart_but_a_repeat_is_not():
    fills = [{}, {"size": 10.0}, {"size": "1000"}, {"price": "0.5", "size": "5"}]
    keys = [read(TRADE | {"transaction_hash": "0xa"} | fill)[0].key for fill in fills]
    assert keys[0] == keys[1] and len(set(keys)) == 3


def test_trades_without_a_hash_are_told_apart_by_their_contents():
    keys = [read(TRADE | {"timestamp": stamp})[0].key for stamp in ("1", "1", "2")]
    assert keys[0] == keys[1] != keys[2]


@given(st.binary() | values.map(lambda value: json.dumps(value).encode()))
def test_noise_is_never_a_price(frame):
    assert not any(isinstance(event, Top | Trade) for event in decode(frame))


@given(st.sampled_from([TRADE, BEST, CHANGE, BOOK, RESOLVED]), st.data())
def test_a_damaged_element_yields_nothing_impossible_and_spares_its_neighbours(message, data):
    damaged = message | {data.draw(st.sampled_from([*message, "timestamp"])): data.draw(values)}
    for event in read(damaged):
        assert not isinstance(event, Top) or all(0 <= (x or 0) <= 1 for x in (event.bid, event.ask))
        assert not isinstance(event, Trade) or (event.micros or 0) >= 0
    alone = json.dumps(damaged)
    if not any(broken in alone for broken in ("NaN", "Infinity")):  # else the array is no JSON
        events = read([BEST, damaged, CHANGE])
        assert [events[0], events[-1]] == read(BEST) + read(CHANGE)


@given(st.lists(st.integers(1, 499), min_size=1), st.lists(st.integers(500, 999), min_size=1))
def test_the_top_of_a_book_does_not_depend_on_its_order(bids, asks):
    sides = {
        side: [{"price": f"0.{mills:03}", "size": "1"} for mills in levels]
        for side, levels in (("bids", bids), ("asks", asks))
    }
    assert read(BOOK | sides) == [Top("7", max(bids) / 1000, min(asks) / 1000, 0, True)]
