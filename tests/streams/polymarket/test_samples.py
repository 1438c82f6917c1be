"""Every recorded payload is read correctly, or is listed here as one that we do not use."""

import json
from collections import Counter

import pytest

from cruxd.state.records.times import HOUR, floor_hour, parse_time
from cruxd.state.records.world import Market
from cruxd.streams.polymarket.fold import Fold, Watch
from cruxd.streams.polymarket.frames import Pong, Refused, Resolved, Top, Unreadable, decode
from cruxd.streams.polymarket.listing import read_market
from tests.support.polymarket_setup import Canned, open_polymarket_setup

NOW = parse_time("2026-12-01")

UNUSED = {
    "SOURCES.md": "not a payload",
    "clob/clob_market_closed_binary_accepting_true.json": "closure is read from Gamma",
    "clob/clob_scalar_endpoints.json": "a midpoint alone hides an empty side, so we read books",
    "gamma/gamma_tags.json": "tags come with each market",
}
# The first market in each file: id, price, tradable, outcome, when it closed.
MARKETS = {
    "gamma/gamma_market.json": ("1557558", 0.505, True, None, None),
    "gamma/gamma_market_protocol_v2.json": ("5931597", None, True, None, None),
    "gamma/markets_page.json": ("540817", 0.51, True, None, None),
    "gamma/gamma_event.json": ("559657", 0.0105, True, None, None),
    "gamma/gamma_market_closed_binary_accepting_false.json": (
        ("1460332", 0, False, "No", "2026-03-19T23:20:15")
    ),
    "gamma/gamma_market_closed_binary_accepting_true.json": (
        ("1812085", 1, False, "Yes", "2026-05-09T02:07:01")
    ),
    "gamma/gamma_market_closed_nonbinary_legacy.json": (
        ("43", pytest.approx(0.58433117), False, None, "2021-01-02T21:45:52")
    ),
    "gamma/gamma_market_closed_zero_zero_legacy.json": (
        ("12", None, False, None, "2020-11-02T16:31:01")
    ),
    "gamma/gamma_market_sports_market_money_line.json": (
        ("1878152", 1, False, "Yes", "2026-04-05T19:37:33")
    ),
}
# Best prices as a pair, a trade as its cash in millionths, and anything else as its type.
FRAMES = {
    "ws/clob_best_bid_ask.json": [(0.8, 0.82)],
    "ws/clob_book_snapshot_array.json": [(0.8, 0.82), (0.18, 0.19)],
    "ws/clob_price_change.json": [(0.18, 0.19), (0.81, 0.82)],
    "ws/clob_last_trade_price.json": [2_000_000],
    "ws/clob_market_resolved.json": [Resolved],
    "ws/clob_new_market.json": [],
    "ws/clob_tick_size_change.json": [],
    "ws/clob_text_frames.json": [Pong, Refused, Refused],
    "ws/legacy_2024_book.json": [(0.511, 0.514)],
    "ws/legacy_2024_last_trade_price.json": [41_911_760],
    "ws/legacy_2024_price_change.json": [Unreadable],  # it has no best prices, so it must alarm
    "ws/protocol_v2_session_start.jsonl": [(0, 1), Pong],
    "ws/raw_trades_2026-09-30.jsonl": [10_200_000, 25_000_000],
}
RESOLVED_MARKETS = "gamma/btc_5m_markets_2026-07-24.jsonl"
SESSION = "ws/raw_frames_2026-09-30.jsonl"
PRICES = "data_api/data_v2_prices_history.json"
TRADES = "data_api/data_v2_trades.json"
LEGACY_PRICES = "clob/clob_prices_history.json"


@pytest.fixture
def folder(shared):
    return shared / "samples" / "polymarket"


def load(path):
    if path.suffix == ".jsonl":
        return [json.loads(line) for line in path.read_text().splitlines()]
    return json.loads(path.read_text())


def decoded(path):
    if path.name == "clob_text_frames.json":
        frames = load(path)
    elif path.suffix == ".jsonl":
        received = (line for line in load(path) if line.get("dir", "recv") == "recv")
        frames = [line.get("payloadUtf8") or line["data"] for line in received]
    else:
        frames = [path.read_text()]
    return [event for frame in frames for event in decode(frame.encode())]


def test_every_file_is_accounted_for(folder):
    known = {*UNUSED, *MARKETS, *FRAMES, RESOLVED_MARKETS, SESSION, PRICES, TRADES, LEGACY_PRICES}
    assert {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()} == known


@pytest.mark.parametrize("name", MARKETS)
def test_markets(folder, name):
    content = load(folder / name)
    records = content if isinstance(content, list) else [content]
    records = records[0].get("markets", records)
    markets = [read_market(record, NOW) for record in records]
    first, (*expected, closed) = markets[0], MARKETS[name]
    assert [first.id, first.price, first.tradable, first.outcome] == expected
    assert first.closed_at == (closed and parse_time(closed))
    for market, record in zip(markets, records, strict=True):
        assert [market.yes_token, market.no_token] == json.loads(record["clobTokenIds"])
        assert market.event_id == record.get("events", [{}])[0].get("id")
        assert market.volume_month == record.get("volume1mo", 0)
        assert market.exclusive == record.get("negRisk", False)
        assert market.label == record.get("groupItemTitle", "")


def test_a_day_of_resolved_markets(folder):
    records = load(folder / RESOLVED_MARKETS)
    markets = [read_market(record, NOW) for record in records]
    winners = Counter(json.loads(record["outcomePrices"]).index("1") for record in records)
    assert Counter(m.outcome for m in markets) == {"Yes": winners[0], "No": winners[1]}
    assert all(market.closed_at < NOW and not market.tradable for market in markets)


@pytest.mark.parametrize("name", FRAMES)
def test_frames(folder, name):
    found = [
        (event.bid, event.ask) if isinstance(event, Top) else getattr(event, "micros", type(event))
        for event in decoded(folder / name)
    ]
    assert found == FRAMES[name]


def test_a_recorded_session_folds_to_its_last_midpoint(folder):
    tops = decoded(folder / SESSION)
    assert len(tops) == 2 + 2 * 10  # none is dropped for sharing a hash
    fold, watch = Fold(tops[-1].stamp_ms // 1000, max_spread=0.25, silence_seconds=600), Watch()
    track = fold.add("1", (tops[-2].token, tops[-1].token))
    fold.attach(track, watch)
    for top in tops:
        fold.top(watch, top)
    assert [quote.price for quote in fold.take_quotes()] == [0.495]
    assert fold.is_seen(track, fold.now)


async def test_histories(folder):
    answers = {
        "/v2/prices-history": load(folder / PRICES),
        "/v2/trades": load(folder / TRADES),
        "/prices-history": load(folder / LEGACY_PRICES),
    }
    # The recording stops seven minutes before an hour, which a later point shows to be skipped.
    buckets = answers["/v2/prices-history"]["data"]
    buckets.append(buckets[-1] | {"timestamp": buckets[-1]["timestamp"] + 90 * 60, "price": 0.5})
    trade, points = answers["/v2/trades"]["data"][0], answers["/prices-history"]["history"]
    market = Market(id="1", question="?", condition_id=trade["condition_id"], yes_token="1")
    first, last = floor_hour(points[0]["t"]), floor_hour(points[-1]["t"])
    async with open_polymarket_setup(Canned(answers)) as setup:
        setup.time = points[-1]["t"]
        legacy = await setup.history.legacy_prices(market, first, last)
        prices = await setup.history.prices(market, first - 3 * HOUR, last)
        volumes = await setup.history.volumes(market, first, last)
        assert setup.history.unreadable == 0
    assert list(legacy.values()) == [0.365] * 5 + [0.375] * 17
    assert prices == {first - 2 * HOUR: 0.365, first - HOUR: 0.365}
    # The page has more behind it, so only the hour after its oldest trade is whole.
    assert volumes == {last: pytest.approx(25 + 12 * 0.38)}
