import pytest
from msgspec.structs import replace

from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import DAY, HOUR, MINUTE
from cruxd.state.records.world import Bar, Market
from tests.support.polymarket_setup import NOON, Canned, at, events, open_polymarket_setup, page

MARKET = Market(id="1", question="?", condition_id="0xc", yes_token="11", no_token="12")


def trade(hours, **changes):
    row = {"condition_id": "0xc", "token_id": "11", "price": 0.5, "size": 2}
    return row | {"timestamp": at(hours), "transaction_hash": f"0x{hours}"} | changes


def bucket(start, price, seconds=300):
    return {"timestamp": start, "price": price, "resolution_seconds": seconds}


async def asked(route, path, answer):
    """What a route makes of this answer for the five hours from noon, by hours after noon."""
    async with open_polymarket_setup(Canned({path: answer})) as setup:
        setup.time = at(5)
        found = await getattr(setup.history, route)(MARKET, NOON, at(4))
    return {(hour - NOON) // HOUR: value for hour, value in found.items()}


async def test_bars_stop_at_the_running_hour_and_take_no_price_from_later(setup):
    [market] = setup.listed()
    setup.time = at(1.5)
    await setup.exchange.quote("1", 0.59, 0.61, at=NOON + 1)
    await setup.exchange.trade("1", 0.6, 10, at=at(1) - 1)
    await setup.exchange.trade("1", 0.4, 10, at=at(1), yes=False)
    assert await setup.history.bars(market, at(-2), at(9)) == [
        Bar("1", NOON, 0.4, 6, "backfill"),
        Bar("1", at(1), 0.6, 4, "backfill", complete=False),
    ]


@pytest.mark.parametrize(("lag", "known"), [(0, 5), (3 * HOUR, 2)])
async def test_without_a_status_a_busy_market_vouches_for_a_quiet_one(setup, lag, known):
    quiet, busy = setup.listed(2)
    setup.time = at(6)
    await setup.exchange.trade(quiet.id, 0.4, 10, at=at(0.5))
    for hour in (2.5, 5.5):
        await setup.exchange.trade(busy.id, 0.4, 10, at=at(hour))
    setup.exchange.faults.statuses["/v2/status"] = 404
    assert not await setup.history.volumes(quiet, NOON, at(5))
    await setup.history.volumes(busy, NOON, at(5))
    setup.exchange.faults.trades_lag = lag
    assert (
        list((await setup.history.volumes(quiet, NOON, at(5))).values()) == [4, 0, 0, 0, 0][:known]
    )


async def test_a_settlement_is_not_a_price(setup):
    setup.listed()
    setup.time = at(1) - MINUTE
    await setup.exchange.close("1", "split")
    setup.time = at(6)
    [market] = await setup.gamma.lookup(["1"])
    assert await setup.history.bars(market, NOON, at(5)) == [Bar("1", NOON, 0.4, 0, "backfill")]


async def test_only_buckets_that_ended_lately_give_a_price():
    rows = [
        bucket(at(-3), 0.1, seconds=3 * HOUR),  # its price may be three hours old
        bucket(NOON, 0.2),
        bucket(at(1) - 10, 0.5, seconds=0),
        bucket(at(2) - 60, 0.3),  # ends after the hour
        bucket(at(3) - 300, 1),
        {"timestamp": "soon"},
    ]
    assert await asked("prices", "/v2/prices-history", page(rows)) == {1: 0.2, 2: 0.2, 3: 0.3}


async def test_a_legacy_point_counts_up_to_a_minute_late_and_bridges_one_skipped_hour():
    points = [{"t": NOON + 60, "p": 0.2}, {"t": at(3) + 61, "p": 0.3}, {"t": at(4.5), "p": 0.9}]
    answer = {"history": points}
    assert await asked("legacy_prices", "/prices-history", answer) == {0: 0.2, 1: 0.2, 4: 0.3}


async def test_hours_bridged_into_a_longer_gap_are_taken_from_the_other_route():
    answers = {
        "/v2/prices-history": page([bucket(NOON - 300, 0.4), bucket(at(4) - 300, 0.6)]),
        "/prices-history": {"history": [{"t": at(hour), "p": 0.6} for hour in range(1, 5)]},
    }
    async with open_polymarket_setup(Canned(answers)) as setup:
        setup.time = at(5)
        prices = await setup.history.prices_by_either_route(MARKET, NOON, at(4))
    assert [prices[at(hour)] for hour in range(5)] == [0.4, 0.6, 0.6, 0.6, 0.6]


@pytest.mark.parametrize(
    ("sampled", "paid", "known"),
    [
        (0.4, [0.4, 0.6, 0.6], 1),
        (0.5, [0.4, 0.4, 0.4], 0),
        (0.4, [0.4, 0.6, 0.4], 5),
        (0.4, [0.2, 0.6, 0.2], 5),
        (0.4, [0.5, 0.5, 0.5], 5),
    ],
    ids=["stale", "an empty book's", "one sweep", "both sides", "within a quote's spread"],
)
async def test_a_history_that_trades_belie_gives_no_bars(sampled, paid, known):
    rows = [trade(n + 0.5, token_id="12", price=1 - p, size=500) for n, p in enumerate(paid)]
    answers = {
        "/v2/status": {"data": {"serving": {"lag_seconds": 0}}},
        "/v2/trades": page(rows[::-1]),
        "/v2/prices-history": page([bucket(at(hour) - 300, sampled) for hour in range(6)]),
    }
    async with open_polymarket_setup(Canned(answers)) as setup:
        setup.time = at(6)
        bars = await setup.history.bars(MARKET, NOON, at(4))
    assert [bar.hour for bar in bars] == [at(hour) for hour in range(known)]


async def test_the_last_point_of_a_history_that_has_stalled_is_not_carried_on():
    rows = [bucket(NOON - 300, 0.2), bucket(NOON, 0.2)]
    assert await asked("prices", "/v2/prices-history", page(rows)) == {0: 0.2}
    answer = {"history": [{"t": NOON + 30, "p": 0.2}]}
    assert await asked("legacy_prices", "/prices-history", answer) == {0: 0.2}


@pytest.mark.parametrize(
    ("status", "known", "delay"),
    [
        ({"age_seconds": 1, "serving": {"lag_seconds": 2}}, 5, None),
        ({"age_seconds": 1, "serving": {"lag_seconds": 10_900}}, 2, "up to 4 h behind"),
        ({"age_seconds": 7300.5, "serving": {"lag_seconds": 0}}, 3, "up to 3 h behind"),
        ({"age_seconds": 1, "serving": {"lag_seconds": 99_000}}, 0, "up to 28 h behind"),
        ({"serving": {"lag_seconds": None}}, 1, "does not say how far"),
        (None, 1, "does not say how far"),
    ],
)
async def test_hours_that_the_index_of_trades_has_not_passed_stay_unknown(status, known, delay):
    answers = {
        "/v2/status": {"data": status},
        "/v2/trades": page([trade(1.5), trade(0.5)]),
        "/v2/prices-history": page([bucket(at(hour) - 300, 0.5) for hour in range(6)]),
    }
    async with open_polymarket_setup(Canned(answers)) as setup:
        setup.time = at(5) + 10 * MINUTE
        bars = await setup.history.bars(replace(MARKET, volume_total=4), NOON, at(4))
    whole = [Bar("1", at(hour), 0.5, hour < 2, "backfill") for hour in range(5)]
    assert bars == whole[:known]
    assert delay in str(setup.history.delay(at(4))) if delay else not setup.history.delay(at(4))


@pytest.mark.parametrize("other", [{"size": 8}, {"proxy_wallet": "0xb"}, {"side": "SELL"}])
async def test_each_fill_of_one_transaction_counts(other):
    volumes = await asked("volumes", "/v2/trades", page([trade(0.5), trade(0.5, **other)]))
    assert volumes[0] == 1 + other.get("size", 2) / 2


@pytest.mark.parametrize("age_days", [70, 100])
async def test_old_hours_come_from_coarser_buckets_and_then_from_the_legacy_route(setup, age_days):
    [market] = setup.listed()
    setup.time = NOON + age_days * DAY
    assert len(await setup.history.bars(market, NOON, at(9))) == 10
    assert setup.exchange.requests["/prices-history"] == (age_days > 90)


async def test_a_failing_price_route_is_logged_and_an_outage_is_not_an_empty_answer(setup, logs):
    [market] = setup.listed()
    setup.time = at(2)
    setup.faults.statuses["/v2/prices-history"] = 429
    assert len(await setup.history.bars(market, NOON, at(1))) == 2
    assert len(events(logs, "price_route_failed")) == 1
    setup.faults.statuses["/prices-history"] = 410
    with pytest.raises(OutsideError) as raised:
        await setup.history.bars(market, NOON, at(1))
    assert raised.value.retry_after == 120
    del setup.faults.statuses["/v2/prices-history"]
    assert await setup.history.bars(market, at(-9), at(-8)) == []


async def test_prices_without_trades_make_no_bars(setup):
    [market] = setup.listed(volume_total=0)
    setup.time = at(2)
    assert await setup.history.bars(market, NOON, at(1)) == []
    with pytest.raises(OutsideError, match="lacks the trades"):
        await setup.history.bars(replace(market, volume_total=50_000), NOON, at(1))
    setup.faults.statuses["/v2/trades"] = 503
    with pytest.raises(OutsideError, match="503"):
        await setup.history.bars(market, NOON, at(1))


async def test_the_walk_through_trades_stops_once_it_is_past_the_first_hour(setup):
    [market] = setup.listed()
    setup.time, setup.faults.page_size = at(100), 1
    for hour in range(100):
        await setup.exchange.trade("1", 0.5, 2, at=at(hour))
    volumes = await setup.history.volumes(market, at(80), at(81))
    assert (volumes, setup.exchange.requests["/v2/trades"]) == ({at(80): 1, at(81): 1}, 3)


@pytest.mark.parametrize(
    ("answer", "volumes"),
    [
        (page([trade(3.5), trade(3.5), trade(1.5)]), {0: 0, 1: 1, 2: 0, 3: 1, 4: 0}),
        (page([trade(3.5), trade(2.5)], cursor="stuck"), {3: 1, 4: 0}),
        (page([trade(3.5), trade(2.7, size="?"), trade(2.5)]), {0: 0, 1: 0, 4: 0}),
        (page([trade(3.5), None]), {4: 0}),
        (page([]), {}),
        (page([trade(5.9), trade(5.8), trade(3.5)], cursor="stuck"), {4: 0}),
    ],
    ids=["repeated row", "stuck cursor", "bad row", "bad last row", "empty", "our clock is slow"],
)
async def test_only_hours_seen_whole_have_a_volume(answer, volumes):
    assert await asked("volumes", "/v2/trades", answer) == volumes


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [
        (page([trade(1, condition_id="0xd")]), "another market"),
        (page([trade(1), trade(2)]), "not newest first"),
        (page([{"renamed": 1}, {"renamed": 2}]), "no trade that can be read"),
        ([trade(1)], "unknown shape"),
    ],
)
async def test_trades_that_cannot_be_trusted_are_a_failure(answer, complaint):
    with pytest.raises(OutsideError, match=complaint):
        await asked("volumes", "/v2/trades", answer)
