from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from cruxd.state.records.times import DAY, HOUR
from cruxd.state.records.world import Article, Bar, Market, Quote
from cruxd.streams.tapes.playback import Playback
from cruxd.streams.tapes.tape import Reading, Tape, TapeMarket

T0 = 20_000 * DAY


def at(hours):
    return T0 + round(hours * HOUR)


def play(*readings, news=(), **market):
    """Each reading is (hours, price, volume)."""
    entry = TapeMarket(Market(id="m", question="?", **market), volume_before=100)
    rows = [Reading("m", at(hours), price, volume) for hours, price, volume in readings]
    return Playback(Tape(folder=Path(), markets={"m": entry}, readings=rows, news=list(news)))


def shape(bars):
    return [((bar.hour - T0) // HOUR, bar.price, bar.volume, bar.source) for bar in bars]


def test_an_hour_has_the_price_at_its_start_and_the_volume_within_it():
    playback = play((0.5, 0.4, 1), (1, 0.5, 2), (1.5, 0.6, 4), (2.5, None, 8), (3.5, 0.7, 16))
    assert shape(playback.advance(at(5)).bars) == [
        (1, 0.5, 6, "tape"),
        (2, 0.6, 8, "tape"),
        (3, None, 16, "carried"),
        (4, 0.7, 0, "tape"),
    ]


def test_a_reading_holds_for_six_hours_inclusive():
    playback = play((0, 0.5, 0), (7.5, 0.6, 9))
    playback.advance(at(6))
    assert playback.catalogue(at(6))[0].price == 0.5
    assert playback.catalogue(at(6) + 1)[0].price is None
    assert shape(playback.advance(at(9)).bars) == [
        (6, 0.5, 0, "tape"),
        (7, None, 0, "blind"),
        (8, 0.6, 0, "tape"),
    ]


def test_bars_start_with_the_first_priced_hour():
    assert shape(play((0, None, 1), (9, 0.5, 2)).advance(at(10)).bars) == [(9, 0.5, 2, "tape")]


def test_the_running_hour_comes_on_request_and_again_when_complete():
    playback = play((0, 0.5, 1), (0.5, 0.6, 2))
    assert playback.advance(at(0)).bars == []
    assert playback.advance(at(0.25), running=True).bars == [Bar("m", T0, 0.5, 1, "tape", False)]
    later = playback.advance(at(1))
    assert later.bars == [Bar("m", T0, 0.5, 3, "tape", True)]
    assert later.quotes == [Quote("m", 0.6, at(0.5))]


def test_a_market_and_its_closure_are_unknown_before_their_time():
    playback = play((1, 0.5, 1), (2.75, 0.99, 1), closed_at=at(2.5), outcome="Yes")
    assert playback.advance(at(1) - 1).markets == playback.catalogue(at(1) - 1) == []
    [known] = playback.advance(at(1)).markets
    assert (known.tradable, known.closed_at, known.outcome) == (True, None, None)
    assert playback.advance(at(2.5) - 1).markets == []
    [closed] = playback.advance(at(2.5)).markets
    assert (closed.tradable, closed.closed_at, closed.outcome) == (False, at(2.5), "Yes")
    after = playback.advance(at(9), running=True)
    assert (after.markets, after.quotes, shape(after.bars)) == ([], [], [(2, 0.5, 0, "tape")])


def test_the_month_forgets_and_the_total_does_not():
    playback = play((0, 0.5, 1), (1, 0.5, 2), (721, 0.5, 4))
    playback.advance(at(720))
    [market] = playback.catalogue(at(720))
    assert (market.volume_total, market.volume_month) == (103, 2)


def test_articles_arrive_when_seen():
    old, new = (Article(url="u", source="s", title="t", seen_at=at(hours)) for hours in (-50, 1))
    playback = play((0, 0.5, 0), news=[old, new])
    assert playback.advance(T0).articles == [old]
    assert playback.next_article_at() == at(1)
    assert playback.advance(at(1)).articles == [new]
    assert playback.next_article_at() is None


QUARTERS = st.integers(0, 120).map(lambda quarter: quarter / 4)
READINGS = st.dictionaries(
    QUARTERS, st.tuples(st.sampled_from([None, 0.0, 0.5]), st.integers(0, 9)), min_size=1
).map(lambda readings: [(hours, *readings[hours]) for hours in sorted(readings)])


@given(READINGS, st.lists(QUARTERS))
def test_steps_change_no_complete_bar(readings, stops):
    stepped = play(*readings)
    bars = [bar for hours in [*sorted(stops), 40] for bar in stepped.advance(at(hours), True).bars]
    assert [bar for bar in bars if bar.complete] == play(*readings).advance(at(40)).bars


@given(READINGS, QUARTERS)
def test_the_future_changes_nothing(readings, hours):
    hours += readings[0][0]
    whole = play(*readings, closed_at=at(hours) + 1, outcome="No")
    past = play(*(reading for reading in readings if reading[0] <= hours))
    assert whole.advance(at(hours), True) == past.advance(at(hours), True)
    assert whole.catalogue(at(hours)) == past.catalogue(at(hours))
