from collections import defaultdict
from itertools import pairwise

import pytest

from cruxd.sandbox.world import (
    FEEDS,
    Closure,
    MarketListing,
    PriceMove,
    Publication,
    World,
    WorldTrade,
)
from cruxd.state.records.times import DAY, HOUR, parse_time

START = parse_time("2026-01-01")
END = START + 75 * DAY


@pytest.fixture(scope="module")
def world():
    return World(1, START, 75, 90)


def of_kind(world, kind):
    return [happening for happening in world.happenings if isinstance(happening, kind)]


def by_market(world, kind):
    grouped = defaultdict(list)
    for happening in of_kind(world, kind):
        grouped[happening.market_id].append(happening)
    return grouped


def news_of(world, market):
    place = market.question.split()[1]
    return [p for p in of_kind(world, Publication) if p.article.title.startswith(place + " ")]


def test_the_seed_decides_everything():
    one, same, other = (World(seed, START, 10, 5).happenings for seed in (1, 1, 2))
    assert one == same != other


def test_it_is_sparse_ordered_and_on_the_half_hour(world):
    times = [happening.at for happening in world.happenings]
    assert times == sorted(times)
    assert {time % HOUR for time in times} == {1800}
    assert times[0] == START - 14 * DAY + 1800
    assert len(times) <= 25_000
    articles = [p.article for p in of_kind(world, Publication)]
    assert len({a.url for a in articles}) == len({a.title for a in articles}) == len(articles)
    assert len(articles) <= 3_500
    assert {p.feed for p in of_kind(world, Publication)} == set(FEEDS)


def test_markets_are_distinct_and_mostly_eligible(world):
    for field in ("id", "event_id", "condition_id", "yes_token", "no_token"):
        assert len({getattr(market, field) for market in world.markets}) == 90
    assert len({market.question.split(" by ")[0] for market in world.markets}) == 90
    assert all(m.end - m.start >= 60 * DAY and m.end > END + 33 * DAY for m in world.markets)
    eligible = [
        m
        for m in world.markets
        if m.volume_total >= 10_000 and 0.1 < m.price < 0.9
        if "Sports" not in m.tags and "Bitcoin" not in m.question
    ]
    assert len(eligible) == 82


def test_markets_trade_daily_from_listing_to_closure(world):
    listed = {h.market.id: h.at for h in of_kind(world, MarketListing)}
    closed = {h.market_id: h.at for h in of_kind(world, Closure)}
    assert (sum(at > START for at in listed.values()), len(closed)) == (10, 4)
    trades = by_market(world, WorldTrade)
    for market in world.markets:
        times = [trade.at for trade in trades[market.id]]
        assert times[0] == listed[market.id]
        assert times[-1] == closed.get(market.id) or times[-1] >= END - DAY
        assert max(b - a for a, b in pairwise(times)) <= DAY
        if market.volume_total >= 10_000:
            assert min(trade.price * trade.size for trade in trades[market.id]) >= 1000
    assert all(0 < move.bid < move.ask < 1 for move in of_kind(world, PriceMove))


def test_every_market_has_three_articles_in_any_14_days(world):
    closed = {h.market_id: h.at for h in of_kind(world, Closure)}
    for market in world.markets:
        news = news_of(world, market)
        times = [START - 14 * DAY, *(p.at for p in news), closed.get(market.id, END)]
        assert max(b - a for a, b in zip(times, times[3:], strict=False)) < 14 * DAY
        subject = market.question.removeprefix("Will ").split(" by ")[0].split()
        assert all(word in p.article.summary for p in news for word in subject)


@pytest.mark.parametrize("markets", [1, 90])
def test_no_day_is_without_news(markets):
    times = [p.at for p in of_kind(World(3, START, 40, markets), Publication)]
    assert max(b - a for a, b in pairwise([START - 14 * DAY, *times, START + 40 * DAY])) < DAY


def test_prices_jump_only_with_a_report_and_in_its_direction(world):
    moves, jumps = by_market(world, PriceMove), 0
    for market in world.markets:
        titles = defaultdict(str)
        for publication in news_of(world, market):
            titles[publication.at] += publication.article.title
        for before, after in pairwise(moves[market.id]):
            if abs(change := after.bid - before.bid) > 0.05:
                verbs = ("approves", "goes ahead") if change > 0 else ("rejects", "gives up")
                assert any(verb in titles[after.at] for verb in verbs)
                jumps += 1
    assert jumps > 200


def test_too_many_markets_are_refused():
    with pytest.raises(ValueError, match="1 to 300 markets"):
        World(1, START, 10, 301)
