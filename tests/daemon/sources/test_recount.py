"""Hours that passed for known and were wrong end in the true score, or in a void window."""

import pytest

from cruxd.offline.demo import START
from cruxd.results.integrity import problems
from cruxd.sandbox.world import MarketListing, PriceMove, WorldTrade
from cruxd.state.records.times import DAY, HOUR, MINUTE
from tests.support.one_window import END, FINAL, MARKET, RULED_AT, one_window, world_with_ruling

RISE = 0.1170  # bits, from 0.40 to 0.60
STOP, BACK = START + 12 * HOUR, START + 42 * HOUR


def market(book=(0.59, 0.61), paid=0.6, trades_until=FINAL + 5 * DAY):
    """It is at 0.40 until the ruling, and has this book after. $500 is traded in each hour."""
    world = world_with_ruling()
    kept = [h for h in world.happenings if not isinstance(h, PriceMove | WorldTrade)]
    listed_at = next(h.at for h in kept if isinstance(h, MarketListing))
    kept += [PriceMove(listed_at, MARKET, 0.39, 0.41), PriceMove(RULED_AT, MARKET, *book)]
    for at in range(START - 5 * DAY + 20 * MINUTE, trades_until, HOUR):
        price = paid if at > RULED_AT else 0.4
        kept.append(WorldTrade(at, MARKET, price, 500 / price))
    world.happenings = sorted(kept, key=lambda each: each.at)
    return world


async def ending(s, by=FINAL):
    """The score, or why there is none."""
    await s.sim.run_until(by)
    assert not problems(s.sim.db)
    window = s.window()
    if window["status"] != "final":
        return window["void_reason"] or window["status"]
    return round(s.cruxes("kl")[0], 4)


async def stop(s, since=STOP, until=BACK):
    await s.sim.run_until(since)
    await s.sim.stop()
    await s.sim.run_until(until)
    await s.sim.start()


@pytest.mark.parametrize(
    ("catches_up", "result"),
    [(BACK + 6 * HOUR, RISE), (FINAL + DAY, RISE), (FINAL + 4 * DAY, "price_gap")],
)
async def test_an_index_that_is_behind_and_does_not_say_so(tmp_path, catches_up, result):
    async with one_window(tmp_path, market()) as s:
        s.sim.exchange.faults.trades_stop_at = STOP
        await stop(s)
        await s.sim.run_until(catches_up)
        s.sim.exchange.faults.trades_stop_at = None
        assert await ending(s, max(FINAL, catches_up + 12 * HOUR)) == result


async def test_an_index_that_is_behind_at_a_restart_after_the_window_was_due(tmp_path):
    async with one_window(tmp_path, market()) as s:
        s.sim.exchange.faults.trades_stop_at = STOP
        await stop(s, until=FINAL + HOUR)
        assert await ending(s, FINAL + 36 * HOUR) == "settling"
        s.sim.exchange.faults.trades_stop_at = None
        assert await ending(s, FINAL + 2 * DAY) == RISE


async def test_an_index_that_stops_costs_no_window_whose_hours_it_had_passed(tmp_path):
    async with one_window(tmp_path, market()) as s:
        await stop(s)
        await s.sim.run_for(DAY)
        s.sim.exchange.faults.trades_stop_at = START
        assert await ending(s) == RISE


async def test_a_market_that_has_only_gone_quiet_keeps_its_backfilled_hours(tmp_path):
    async with one_window(tmp_path, market(trades_until=END - 6 * HOUR)) as s:
        await stop(s, END - 12 * HOUR, END + 6 * HOUR)
        assert await ending(s) == RISE and not s.events("trades_missed")


@pytest.mark.parametrize("trades_until", [FINAL, RULED_AT])
@pytest.mark.parametrize("book", [(0, 1), (0.45, 0.75), (0.3, 0.9), (0.61, 0.59)])
async def test_a_book_with_no_quote_follows_a_history_that_moves(tmp_path, book, trades_until):
    async with one_window(tmp_path, market(book, trades_until=trades_until)) as s:
        await s.sim.run_until(RULED_AT + 1)
        await s.sim.exchange.quote(MARKET, 0.59, 0.61, at=RULED_AT - 1)  # in the history alone
        assert await ending(s) == RISE


@pytest.mark.parametrize("samples_any_book", [False, True])
async def test_trades_price_an_empty_book_when_history_does_not(tmp_path, samples_any_book):
    async with one_window(tmp_path, market((0, 1))) as s:
        s.sim.exchange.faults.samples_any_book = samples_any_book
        await s.sim.run_until(FINAL)
        prices = [hour["price"] for hour in s.hours(START + DAY, END)]
        assert prices == [0.4] * 2 + [0.6] * 46 and s.window()["status"] == "final"


@pytest.mark.parametrize("trades_until", [FINAL, RULED_AT])
@pytest.mark.parametrize("book", [(0, 1), (0.01, 0.99), (0, 0.41), (0.39, 1)])
async def test_a_market_that_only_loses_its_quote_keeps_its_price(tmp_path, book, trades_until):
    async with one_window(tmp_path, market(book, 0.4, trades_until)) as s:
        s.sim.exchange.faults.samples_any_book = True
        assert await ending(s) == 0


@pytest.mark.parametrize("samples_any_book", [False, True])
async def test_an_empty_book_that_trades_during_a_stop_has_no_price(tmp_path, samples_any_book):
    async with one_window(tmp_path, market((0, 1))) as s:
        s.sim.exchange.faults.samples_any_book = samples_any_book
        await stop(s)
        assert await ending(s) == "price_gap"


@pytest.mark.parametrize("book", [(0, 1), (0, 0.41), (0.39, 1)])
async def test_a_backfill_gives_a_quiet_book_no_price_that_it_never_had(tmp_path, book):
    async with one_window(tmp_path, market(book, trades_until=RULED_AT)) as s:
        s.sim.exchange.faults.samples_any_book = True
        await stop(s, RULED_AT + HOUR, RULED_AT + 5 * HOUR)
        assert await ending(s) == 0
        assert {hour["price"] for hour in s.hours(START, END)} == {0.4}
