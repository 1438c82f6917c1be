import pytest
from msgspec.structs import replace

from cruxd.daemon.lifecycle.bearing import find_gaps
from cruxd.daemon.lifecycle.outages import event_time
from cruxd.daemon.sources import holes
from cruxd.state import articles, coverage, retention
from cruxd.state.files import open_for_writing
from cruxd.state.records.benchmark import Crux, Verdict, Window
from cruxd.state.records.times import DAY, HOUR
from cruxd.state.records.world import Article, FeedState
from cruxd.streams.news.feeds import PollResult
from tests.support.tapes import START

ZERO = START + 60


@pytest.fixture
def db(tmp_path):
    with open_for_writing(tmp_path / "x.db", "demo") as opened:
        yield opened


def story(hour, title="Ferry sails", dated=True):
    at = ZERO + hour * HOUR
    url = f"https://x.example/{title}/{hour}"
    return Article(
        url=url,
        fingerprints=(url,),
        source="x",
        title=title,
        published_at=at if dated else None,
        seen_at=at,
    )


def last_ten(hour, **how):
    return [story(each, **how) for each in range(hour, hour - 10, -1)]


def poll(db, hour, items=None, feed="a", failed=False):
    """With no items, the answer is a 304."""
    now = ZERO + hour * HOUR
    before = articles.feed_states(db).get(feed, FeedState(url=feed))
    state = replace(before, failures=1) if failed else FeedState(url=feed, succeeded_at=now)
    seen = [replace(each, seen_at=now) for each in items or ()]
    holes.store_poll(db, PollResult(state, seen, listed=items is not None), before, now)
    articles.save_feed_state(db, state)


def found(db):
    return [
        ((h.since - ZERO) // HOUR, h.until and (h.until - ZERO) // HOUR, h.cause)
        for h in coverage.holes(db, 0, ZERO + 999 * DAY)
    ]


@pytest.mark.parametrize(
    ("first", "second", "until"),
    [
        (last_ten(0), last_ten(60), 51),
        (last_ten(0), last_ten(60)[::-1], 51),
        (last_ten(0, dated=False), last_ten(60, dated=False), 60),
        (last_ten(0), [story(55), story(59), story(51)], 60),
        (last_ten(0), [*last_ten(60), story(-30)], 60),
        ([story(-500), *last_ten(0)], [story(-500), *last_ten(60)], 51),
        ([story(0)], [story(58)], 58),
    ],
    ids=["dated", "oldest first", "undated", "unordered", "backdated", "pinned", "one item"],
)
def test_a_poll_that_shares_nothing_with_the_last_leaves_a_hole(db, first, second, until):
    poll(db, 0, first)
    poll(db, 60, second, feed="b")  # that another feed brought them first changes nothing
    poll(db, 60, second)
    assert found(db) == [(0, until, "unread")]


def test_a_feed_of_one_item_that_is_polled_on_time_has_no_hole(db):
    for hour in range(4):
        poll(db, hour, [story(hour)])
    assert found(db) == []


def test_a_hole_is_open_while_a_feed_fails_or_is_empty_and_goes_if_nothing_passed(db):
    poll(db, 0, last_ten(0))
    poll(db, 1, failed=True)
    assert found(db) == [(0, None, "failing")]
    poll(db, 2)
    assert found(db) == []
    poll(db, 3, [])
    poll(db, 4)
    assert found(db) == [(2, None, "empty")]
    poll(db, 5, last_ten(5))
    assert found(db) == []


@pytest.mark.parametrize(("thawed", "left"), [(60, [(0, 51, "frozen")]), (1, [])])
def test_a_busy_feed_that_stands_still_is_frozen(db, thawed, left):
    poll(db, 0, last_ten(0))
    poll(db, 0, [story(-96 * n, "Notice") for n in range(9)], feed="slow")
    poll(db, 30)
    poll(db, 30, feed="slow")
    poll(db, 59, last_ten(0))
    assert found(db) == [(0, None, "frozen")]
    poll(db, 60, last_ten(thawed))
    assert found(db) == left


@pytest.mark.parametrize("stale", [None, last_ten(0)], ids=["304", "the same items"])
@pytest.mark.parametrize("then_fails", [False, True])
def test_a_hole_reaches_back_over_the_hours_of_a_stale_copy(db, stale, then_fails):
    poll(db, 0, last_ten(0))
    for hour in range(1, 21):
        poll(db, hour, stale, failed=then_fails and hour > 15)
    poll(db, 21, last_ten(21))
    assert [(since, until) for since, until, _ in found(db)] == [(0, 21)]


@pytest.mark.parametrize("precision", ["stated", "date_only"])
def test_only_a_hole_before_its_first_report_can_move_an_event(precision):
    verdict = Verdict(resolution="Yes", rule="yes_event", resolved_at=ZERO, precision=precision)
    assert event_time(verdict) == ZERO


def test_a_feed_whose_items_were_pruned_is_not_empty(db):
    poll(db, 0, last_ten(0))
    retention.delete(db, retention.unused(db, ZERO + 1))
    poll(db, 1, last_ten(0))
    poll(db, 2, last_ten(2))
    assert found(db) == []


@pytest.mark.parametrize(("back", "left"), [(5, []), (60, [(0, 51, "unread")])])
def test_a_feed_that_format_1_read_is_judged_by_its_dates(db, back, left):
    articles.save_feed_state(db, FeedState(url="a", succeeded_at=ZERO))
    poll(db, back, last_ten(back))
    assert found(db) == left


def test_a_loss_is_taken_back_by_a_feed_that_still_lists_it(db):
    poll(db, 0, last_ten(0))
    coverage.record_loss(db, ZERO, ZERO + 4 * HOUR)
    poll(db, 4, last_ten(4))
    assert found(db) == []


@pytest.mark.parametrize(("queued", "left"), [(20, []), (5, [(5, 20, "unread")])])
def test_a_brokers_backlog_fills_our_absence_only_as_far_as_it_goes(db, queued, left):
    holes.store_messages(db, last_ten(0), ZERO)
    holes.note_failure(db, holes.BROKER, ZERO + HOUR)
    assert found(db) == [(0, None, "failing")]
    for batch in [story(hour) for hour in range(1, queued + 1)], []:
        holes.store_messages(db, batch, ZERO + 20 * HOUR)
    assert found(db) == left


def general(title):
    return [*last_ten(0), *(story(-hour, title) for hour in (1, 2, 3))]


TRUCE = "Arden and Borovia discuss a ceasefire"
BANK = [story(-12 * n, "Bank of Arden issues a notice") for n in range(20)]
ENVOY = [story(-12 * n, TRUCE) for n in range(20)]


@pytest.mark.parametrize(
    ("lost", "whole", "bears"),
    [
        (BANK, last_ten(0), False),
        (BANK, general(TRUCE), False),
        (general(TRUCE), general(TRUCE), False),
        (general(TRUCE), general("Ceasefire talks of Arden and Borovia stall"), True),
        (general(TRUCE), last_ten(0, title="Team wins"), True),
        (last_ten(0), last_ten(0, title="Team wins"), True),
        (last_ten(0), BANK, True),
        (last_ten(0), ENVOY, True),
        (ENVOY, last_ten(0), True),
    ],
)
def test_a_hole_bears_unless_whole_feeds_would_have_told_as_much(db, lost, whole, bears):
    poll(db, 0, lost)
    poll(db, 0, whole, feed="b")
    poll(db, 1, failed=True)
    question = "Will Arden and Borovia sign a ceasefire by Friday?"
    window = Window(market_id="m", start=ZERO, end=ZERO + 7 * DAY, question="")
    crux = Crux(
        id=1, question=question, criteria="", start=ZERO, sealed_at=ZERO, deadline=window.end
    )
    assert bool(find_gaps(db, window, crux, ZERO + HOUR)) == bears
