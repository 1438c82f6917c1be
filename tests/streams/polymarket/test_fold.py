from itertools import accumulate, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from cruxd.state.records.times import DAY, HOUR, floor_hour
from cruxd.state.records.world import Bar
from cruxd.streams.polymarket.fold import LONGEST_GAP, Fold, Watch
from cruxd.streams.polymarket.frames import Top, Trade
from tests.support.polymarket_setup import NOON, at


def connect(fold, track, bid=0.39, ask=0.41):
    watch = Watch()
    fold.attach(track, watch)
    fold.top(watch, Top("yes", bid, ask, 0, True))
    fold.top(watch, Top("no", 1 - ask, 1 - bid, 0, True))
    return watch


def watching(silence=2 * HOUR):
    """A fold at noon that has seen its one market since just before."""
    fold = Fold(NOON - 1, max_spread=0.25, silence_seconds=silence)
    watch = connect(fold, fold.add("1", ("yes", "no")))
    fold.advance(NOON)
    fold.take_bars()
    fold.take_quotes()
    return fold, watch


def finished(fold, until):
    fold.advance(until)
    return [bar for bar in fold.take_bars() if bar.complete]


@pytest.mark.parametrize(
    ("bid", "ask", "prices"),
    [
        (0.3, 0.55, [0.425]),
        (0.3, 0.551, []),
        (0, 0.001, [0.0005]),
        (0.9, 1, [0.95]),
        (0, 0.41, []),
        (0, 1, []),
        (0.6, 0.5, []),
    ],
)
def test_what_counts_as_a_quote(bid, ask, prices):
    fold, watch = watching()
    fold.top(watch, Top("yes", bid, ask, 0))
    assert [quote.price for quote in fold.take_quotes()] == prices


def test_a_book_that_loses_its_quote_carries_the_last_one_and_not_the_last_hours():
    fold, watch = watching(silence=DAY)
    fold.top(watch, Top("yes", 0.05, 0.07, 0))
    fold.top(watch, Top("yes", 0, 1, 0))
    bars = finished(fold, at(3))
    assert [(bar.price, bar.source) for bar in bars[1:]] == [(0.06, "carried"), (None, "carried")]


@pytest.mark.parametrize("book", [(0, 1), (0.3, 0.9), (0.61, 0.39)])
@pytest.mark.parametrize(
    ("trades", "price"),
    [
        ([("yes", 0.6, 500)], 0.6),
        ([("no", 0.4, 500)], 0.6),
        ([("yes", 0.6, 5)] * 4, 0.6),
        ([("yes", 0.6, 500), ("yes", 0.89, 1)], 0.6),
        ([("yes", 0.89, 1)], None),
    ],
)
def test_trades_price_a_book_that_has_no_quote_but_dust_does_not(book, trades, price):
    fold, watch = watching(silence=DAY)
    fold.top(watch, Top("yes", *book, 0))
    for number, (token, paid, cash) in enumerate(trades):
        fold.trade(watch, Trade(token, cash * 10**6, number, 0, paid))
    _, hour = finished(fold, at(2))
    assert (hour.price or 0.4, hour.source) == (price or 0.4, "carried")


@pytest.mark.parametrize(("paid", "price"), [(0.6, 0.6), (0.41, None)])
def test_a_trade_that_prints_before_the_book_empties_counts_if_it_swept_it(paid, price):
    fold, watch = watching(silence=DAY)
    fold.trade(watch, Trade("yes", 10**8, "sweep", 0, paid))
    fold.top(watch, Top("yes", 0, 1, 0))
    assert finished(fold, at(2))[1].price == price


@pytest.mark.parametrize(
    ("book", "source"),
    [((0.45, 0.75), "blind"), ((0.61, 0.59), "blind"), ((0, 0.3), "blind"), ((0.41, 1), "carried")],
)
def test_a_price_is_not_carried_once_the_book_rules_it_out(book, source):
    fold, watch = watching(silence=DAY)
    fold.top(watch, Top("yes", *book, 0))
    assert [bar.source for bar in finished(fold, at(3))] == ["stream", source, source]


@pytest.mark.parametrize(
    ("bid", "ask", "book"),
    [
        (None, None, (0.39, 0.41)),
        (0.4, None, (0.4, 0.41)),
        (None, 0.4, (0.39, 0.4)),
        (0.9, None, (0.9, 1)),
        (None, 0.1, (0, 0.1)),
    ],
)
def test_a_side_that_an_event_leaves_out_stands_unless_it_is_crossed(bid, ask, book):
    fold, watch = watching()
    fold.top(watch, Top("yes", bid, ask, 0))
    track = fold.tracks["1"]
    assert (track.bid, track.ask) == book and track.doubted


def test_an_overtaken_event_is_dropped_but_one_bad_stamp_freezes_nothing():
    fold, watch = watching()
    fold.top(watch, Top("yes", 0.5, 0.52, NOON * 1000 + 600))
    fold.top(watch, Top("yes", 0.1, 0.12, NOON * 1000))
    assert [quote.price for quote in fold.take_quotes()] == [0.51]
    fold.top(watch, Top("yes", 0.5, 0.52, (NOON + DAY) * 1000))
    fold.top(watch, Top("yes", 0.2, 0.22, NOON * 1000 + 700))
    assert [quote.price for quote in fold.take_quotes()] == [0.21]


def test_a_market_is_not_seen_until_both_snapshots_have_come():
    fold = Fold(NOON - 1, max_spread=0.25, silence_seconds=DAY)
    watch = Watch()
    fold.attach(fold.add("1", ("yes", "no")), watch)
    fold.top(watch, Top("yes", 0.39, 0.41, 0, True))
    assert {bar.source for bar in finished(fold, at(2))} == {"blind"}


@pytest.mark.parametrize(
    "trade",
    [
        Trade("no", None, "no size", 0),
        Trade("no", 1, "a stale feed", at(-3) * 1000),
        Trade("no", 1, "a slow clock", at(3) * 1000),
    ],
    ids=lambda trade: trade.key,
)
def test_a_trade_that_cannot_be_placed_blinds_its_hour(trade):
    fold, watch = watching()
    fold.trade(watch, trade)
    assert finished(fold, at(1)) == [Bar("1", NOON, None, 0, "blind")]


def test_a_trade_repeated_after_the_turn_of_the_hour_counts_once():
    fold, watch = watching()
    for time in (at(1) - 1, at(1)):
        fold.advance(time)
        fold.trade(watch, Trade("yes", 3_000_000, "same", 0))
    assert [bar.volume for bar in finished(fold, at(2))] == [3, 0]


def test_a_small_step_back_over_the_hour_repeats_and_loses_nothing():
    fold, _ = watching()
    assert finished(fold, NOON - 5) == []
    assert finished(fold, at(1)) == [Bar("1", NOON, 0.4, 0, "stream")]


def test_a_jump_of_years_is_bounded_and_is_unsaid_by_the_jump_back():
    fold, _ = watching(silence=600)
    assert len(finished(fold, NOON + 9999 * DAY)) == LONGEST_GAP // HOUR + 1
    fold.advance(NOON + 19999 * DAY)
    assert finished(fold, at(0.5)) == []


actions = st.one_of(
    st.tuples(st.just("quote"), st.integers(0, 60), st.integers(0, 30)),
    st.tuples(st.just("trade"), st.sampled_from(["yes", "no"]), st.integers(1, 10**7)),
    st.tuples(st.sampled_from(["take", "vouch", "vouch", "vouch", "reconnect"])),
)
steps = st.sampled_from([0, 1, 599, 900, 900, 1800, 1800, 1801, 7200])


@settings(max_examples=150)
@given(st.lists(st.tuples(steps, actions), min_size=10, max_size=40))
def test_bars_equal_those_worked_out_afterwards_from_the_whole_record(script):
    silence = 1800
    fold, watch = watching(silence)
    times = list(accumulate((step for step, _ in script), initial=NOON))[1:]
    books, trades, heard, drops, bars = [(NOON - 1, 39, 41)], [], [NOON - 1], [], []
    for number, (time, (_, (kind, *values))) in enumerate(zip(times, script, strict=True)):
        fold.advance(time)
        if kind == "take":
            bars += fold.take_bars()
            continue
        if kind != "trade":  # trades say nothing for the prices
            heard.append(time)
        if kind == "quote":
            books.append((time, values[0], sum(values) or 100))
            fold.top(watch, Top("yes", books[-1][1] / 100, books[-1][2] / 100, time * 1000))
        elif kind == "trade":
            trades.append((time, values[1]))
            for _ in range(2):
                fold.trade(watch, Trade(*values, number, time * 1000))
        elif kind == "vouch":
            fold.confirm(fold.tracks["1"])
        else:
            drops.append(time)
            watch = connect(fold, fold.tracks["1"], books[-1][1] / 100, books[-1][2] / 100)
    end = floor_hour(times[-1]) + HOUR
    bars = [bar for bar in bars if bar.complete] + finished(fold, end)
    leaps = [(a, b) for a, b in pairwise([NOON, *times, end]) if b - a > silence]

    def expected(hour):
        instants = [hour, *(time for time in heard if hour < time < hour + HOUR), hour + HOUR]
        longest_silence = max(i - max(time for time in heard if time < i) for i in instants)
        slept = any(asleep < hour + HOUR and hour <= awake for asleep, awake in leaps)
        if longest_silence > silence or slept or hour in map(floor_hour, drops):
            return Bar("1", hour, None, 0, "blind")
        earlier = [book[1:] for book in books if book[0] < hour]
        bid, ask = earlier[-1]
        held = [(low + high) / 2 for low, high in earlier if low < high <= low + 25][-1]
        if not bid - 2 <= held <= ask + 2:
            return Bar("1", hour, None, 0, "blind")
        price = (bid + ask) / 200 if bid < ask <= bid + 25 else None
        volume = sum(micros for time, micros in trades if floor_hour(time) == hour) / 1e6
        return Bar("1", hour, price, volume, "stream" if price else "carried")

    bars = [replace(bar, price=None) if bar.source == "carried" else bar for bar in bars]
    assert bars == [expected(hour) for hour in range(NOON, end, HOUR)]
