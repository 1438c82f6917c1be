"""Prices and news through collectors: nothing twice, nothing lost, and a true account of both."""

import pytest
from msgspec.structs import replace

from cruxd.daemon.cluster import collector as collecting
from cruxd.daemon.cluster import messages
from cruxd.daemon.cluster.collected_feeds import UNPOLLED
from cruxd.daemon.cluster.messages import Bars, Poll, Share, encode
from cruxd.daemon.cluster.process import link_for
from cruxd.offline.demo import START
from cruxd.state import articles, collected_bars, markets, prices
from cruxd.state.database import StorageError
from cruxd.state.records.times import DAY, HOUR, MINUTE
from cruxd.state.records.world import Bar, FeedState
from cruxd.streams.nats.connection import NatsConnection
from tests.support import tapes
from tests.support.cluster_runs import all_stored, running
from tests.support.waiting import until

HOUR_AGO = START - HOUR


@pytest.fixture(autouse=True)
def _collectors(cluster):
    cluster.tables["nats"] |= {"collectors": True, "patience_seconds": 3600}


@pytest.fixture
async def send(cluster):
    """Puts a collector's message on the broker, and waits until the daemon has dealt with it."""
    link = link_for(cluster.config(), "test")
    async with cluster.daemon() as daemon, running(link.run(NatsConnection.lost)):
        markets.save(cluster.db, [tapes.market()], START)

        async def send(message):
            await link.deliver(messages.COLLECTED_SUBJECT, messages.COLLECTED, encode(message))
            await link.persist(all_stored)

        send.feed = daemon.ctx.config.feeds[0].key
        yield send


def seen(collector, price=0.4, hour=HOUR_AGO, market="m0"):
    return Bars(collector=collector, bars=(Bar(market, hour, price, 100.0, "stream"),))


def blind(collector):
    return Bars(collector=collector, bars=(Bar("m0", HOUR_AGO, None, 0.0, "blind"),))


async def follow(daemon, *collectors):
    await daemon.service.step()
    for collector in collectors:
        await collector.check_in()
        await collector.stream.caught_up()
        await collector.check_in()


@pytest.mark.parametrize(
    ("told", "stands"),
    [
        ([seen("a"), seen("b", 0.5), seen("a")], (0.4, 100.0, "stream")),
        ([seen("a"), blind("b")], (0.4, 100.0, "stream")),
        ([blind("b"), seen("a")], (0.4, 100.0, "stream")),
        ([seen("a"), blind("a")], (None, 0.0, "blind")),
        ([seen("a"), seen("b", 0.5), blind("a")], (0.5, 100.0, "stream")),
        ([seen("a"), seen("b", 0.5), blind("b")], (0.4, 100.0, "stream")),
        ([seen("a"), seen("b"), blind("a"), blind("b")], (None, 0.0, "blind")),
    ],
)
async def test_an_hour_counts_once_and_only_its_witness_can_take_it_back(
    cluster, send, told, stands
):
    for message in told:
        await send(message)
    assert [tuple(row) for row in cluster.db.rows("SELECT price, volume, source FROM bars")] == [
        stands
    ]


async def test_a_collector_can_take_back_the_days_in_which_a_market_was_frozen(cluster, send):
    await send(seen("a", hour=START - 3 * DAY))
    await send(seen("a"))
    await send(Bars(collector="a", bars=(Bar("m0", START - 3 * DAY, None, 0.0, "blind"),)))
    assert cluster.db.column("SELECT source FROM bars ORDER BY hour") == ["blind", "stream"]


async def test_bars_that_cannot_be_true_are_set_aside(cluster, send):
    await send(seen("a", hour=START))
    await send(seen("a", market="unheard-of"))
    await send(Poll(collector="a", state=FeedState(url="http://127.0.0.1/unlisted")))
    await send(seen("a"))
    reasons = [row["reason"] for row in tapes.view(cluster.db, "set_aside")]
    for cause, reason in zip(("yet to come", "not know", "not list"), reasons, strict=True):
        assert cause in reason
    assert cluster.db.value("SELECT count(*) FROM bars") == 1
    with pytest.raises(messages.Unusable, match="price is out of range"):
        messages.decode(encode(seen("a")).replace(b"0.4", b"40"), Bars)


async def test_a_message_waits_with_the_broker_while_the_disk_is_full(cluster, send, monkeypatch):
    merge, tries = collected_bars.merge, []

    def fail_at_first(*arguments):
        tries.append(arguments)
        if len(tries) == 1:
            raise StorageError("database or disk is full")
        return merge(*arguments)

    monkeypatch.setattr(collected_bars, "merge", fail_at_first)
    await send(seen("a"))
    assert (len(tries), cluster.db.value("SELECT count(*) FROM bars")) == (2, 1)
    assert not tapes.view(cluster.db, "set_aside")


async def test_shares_divide_the_markets_and_a_missing_one_shows(cluster):
    halves = Share(1, 2), Share(2, 2)
    async with cluster.daemon() as daemon, cluster.collector("a", halves[0]) as first:
        await follow(daemon, first)
        health = daemon.polymarket.stream.health()
        assert 0 < health.markets_seen < health.markets_followed
        assert "for every share" in health.last_error
        assert len(health.unseen) == health.markets_followed - health.markets_seen
        assert all(map(halves[1].holds, health.unseen))

        async with (
            cluster.collector("b", halves[1]) as second,
            cluster.collector("c", halves[1]) as twin,
        ):
            await follow(daemon, first, second, twin)
            health = daemon.polymarket.stream.health()
            assert (health.markets_seen, health.last_error) == (health.markets_followed, None)
            shares = [each.stream.health().markets_followed for each in (first, second)]
            assert sum(shares) == health.markets_followed
            daemon.polymarket.flush()
            assert len(tapes.view(cluster.db, "quotes")) == health.markets_followed


async def test_a_collector_keeps_all_that_it_saw_while_the_broker_was_away(cluster):
    async with cluster.daemon() as daemon, cluster.collector() as collector:
        await follow(daemon, collector)
        await cluster.nats.stop(kill=True)
        player = cluster.simulated.player
        while (at := player.next_at()) < START + DAY:
            cluster.clock.time = at
            await player.play()
            await collector.stream.caught_up()
            await collector.stream.check_quiet()
            await collector.gather()
            await until(lambda: not collector._polling)
        await daemon.feeds.tick()
        assert {state.error for state in articles.feed_states(cluster.db).values()} == {UNPOLLED}
        assert cluster.nats.url in daemon.hub.obstacle()

        await cluster.nats.start()
        await collector.finish()
        async with cluster.connection() as connection:
            await all_stored(connection)
    followed = daemon.polymarket.stream.health().markets_followed
    hours = cluster.db.column(
        "SELECT count(*) FROM bars WHERE hour >= ? AND complete GROUP BY hour", START
    )
    assert hours == [followed] * 23
    assert cluster.db.value("SELECT count(*) FROM bars WHERE source = 'stream'") > len(hours)
    assert cluster.db.column("SELECT DISTINCT seen_at FROM articles") == [cluster.clock.time]


async def test_a_feed_counts_as_read_when_it_was_and_not_when_we_hear_of_it(cluster, send):
    read_at = START - 3 * HOUR
    state = FeedState(url=send.feed, succeeded_at=read_at, due_at=read_at + 10 * MINUTE)
    await send(Poll(collector="a", state=state, articles=(tapes.article("Undated news", read_at),)))
    assert articles.feed_states(cluster.db)[send.feed].succeeded_at == read_at
    (article,) = articles.get(cluster.db, [1])
    assert (article.seen_at, article.published_at) == (START, read_at)

    await send(Poll(collector="a", state=replace(state, succeeded_at=START + DAY)))
    assert articles.feed_states(cluster.db)[send.feed].succeeded_at == START


async def test_a_feed_fails_only_if_no_collector_can_read_it(cluster, send):
    good = FeedState(url=send.feed, succeeded_at=START, due_at=START + 10 * MINUTE)
    bad = Poll(collector="b", state=FeedState(url=send.feed, failures=3, error="403"))
    await send(Poll(collector="a", state=good))
    await send(bad)
    assert articles.feed_states(cluster.db)[send.feed] == good
    cluster.clock.time += HOUR
    await send(bad)
    assert articles.feed_states(cluster.db)[send.feed] == replace(bad.state, succeeded_at=START)


async def test_a_collector_with_a_wrong_clock_collects_nothing(cluster):
    async with (
        cluster.daemon() as daemon,
        cluster.collector(now=lambda: START + 5 * MINUTE) as collector,
    ):
        await follow(daemon, collector)
        assert not collector.feeds_due()
        health = daemon.polymarket.stream.health()
        assert (health.markets_seen, health.last_error) == (0, "the clock of c is wrong")


async def test_a_full_backlog_loses_its_oldest(cluster, monkeypatch):
    monkeypatch.setattr(collecting, "MAX_BACKLOG_BYTES", 500)
    async with (
        cluster.daemon(),
        cluster.collector(feeds=[]) as collector,
        cluster.connection() as connection,
    ):
        markets.save(cluster.db, [tapes.market()], START)
        for age in range(20, 0, -1):
            collector._queue(seen("c", hour=START - age * HOUR))
        await collector.finish()
        await all_stored(connection)
    lost = prices.unseen_hours(cluster.db, "m0", START - 20 * HOUR, HOUR_AGO)
    assert lost[0] == START - 20 * HOUR and HOUR_AGO not in lost
