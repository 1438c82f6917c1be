from collections import Counter

import pytest

from cruxd.daemon.config.settings import WindowSettings
from cruxd.daemon.lifecycle import quota
from cruxd.daemon.lifecycle.eligibility import market_rejection, window_end
from cruxd.results.caveats import caveats, labels
from cruxd.results.export_tape import write_tape
from cruxd.state import chain
from cruxd.state.files import open_for_writing
from cruxd.state.records.times import DAY, HOUR, format_time
from cruxd.streams.tapes.reader import read_tape
from tests.support.tapes import START, config, market, play, readings, tape, view


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({}, None),
        ({"tradable": False}, "not_tradable"),
        ({"outcomes": ("Red", "Blue")}, "not_yes_no"),
        ({"end": None}, "no_planned_end"),
        ({"start": START, "end": START + 59 * DAY}, "short_life"),
        ({"end": START + 10 * DAY - 1}, "ends_too_soon"),
        ({"end": START + 10 * DAY}, None),
        ({"volume_total": 9_999.0}, "low_volume"),
        ({"volume_month": 999.0}, "low_recent_volume"),
        ({"price": 0.1}, "price"),
        ({"price": 0.9}, "price"),
        ({"tags": ("Sports",)}, "topic"),
        ({"question": "Will ETH reach 9,000?"}, "topic"),
        ({"question": "Will the Netherlands call an election?"}, None),
    ],
)
def test_the_rules_of_choice(changes, reason):
    assert market_rejection(market(**changes), START, WindowSettings()) == reason


def test_a_window_ends_at_a_midnight():
    settings, start = WindowSettings(), START + 9 * HOUR
    assert window_end(start, START + 200 * DAY, settings) == START + 30 * DAY
    assert window_end(start, START + 20 * DAY + 23 * HOUR, settings) == START + 17 * DAY


def listed(markets, days):
    """Each has its 24 hours of history at START, and not before."""
    span = {"first": START - DAY, "last": START + days * DAY}
    return tape(markets, [reading for each in markets for reading in readings(each.id, **span)])


def opened(db):
    return [(row["market_id"], row["window_start"]) for row in view(db, "window_scores")]


async def test_each_day_opens_up_to_its_quota(db):
    await play(db, listed([market(n) for n in range(5)], 3), config(windows={"per_day": 2}))
    days = [format_time(START + day * DAY) for day in (0, 0, 1, 1, 2)]
    assert [start for _, start in opened(db)] == days
    assert len(dict(opened(db))) == 5


async def test_the_seed_fixes_the_draw(tmp_path):
    chosen = []
    for run, seed in enumerate((1, 1, 2)):
        with open_for_writing(tmp_path / f"{run}.db", "replay") as db:
            settings = config(windows={"per_day": 3, "seed": seed})
            await play(db, listed([market(n) for n in range(8)], 0), settings)
            chosen.append(opened(db))
    assert chosen[0] == chosen[1] != chosen[2]


@pytest.mark.parametrize(
    ("twin", "reason"),
    [
        ({"event_id": "e0"}, "event_held"),
        ({"question": "Will Arden build the bridge, 2032?"}, "question_held"),
    ],
)
async def test_a_window_holds_its_story_until_its_end(db, twin, reason):
    await play(db, listed([market(0), market(1, **twin)], 7), config(windows={"days": 7}))
    assert [start for _, start in opened(db)] == [format_time(START), format_time(START + 7 * DAY)]
    results = [row["result"] for row in view(db, "market_choices")]
    assert {"short_history", "opened", reason} <= set(results)


async def test_a_void_window_holds_nothing(db):
    first = market(0, closed_at=START + 2 * DAY + HOUR)
    later = readings("m1", first=START + DAY, last=START + 4 * DAY)
    prices = readings("m0", first=START - DAY, last=START + 2 * DAY) + later
    await play(db, tape([first, market(1, event_id="e0")], prices))
    assert opened(db) == [("m0", format_time(START)), ("m1", format_time(START + 3 * DAY))]


@pytest.mark.parametrize("days", [1, 3, 7, 30])
def test_a_window_of_any_length_opens_after_midnight(days):
    settings = WindowSettings(days=days)
    assert market_rejection(market(), START + 9 * HOUR, settings) is None
    late = market_rejection(market(), START + 23 * HOUR, settings)
    assert late == ("ends_too_soon" if days == 1 else None)


@pytest.mark.parametrize(
    ("rules", "changes", "reason"),
    [
        ({"watch": ("m1",)}, {}, "not_chosen"),
        ({"watch": (512,)}, {"id": "512", "tags": ("Sports",)}, None),
        ({"watch": ("https://example.org/event/Bridges?tid=1",)}, {}, None),
        ({"watch": ("example.org/event/bridges/belmar",)}, {}, "not_chosen"),
        ({"watch": ("arden",)}, {"price": 0.95}, "price"),
        ({"include_tags": ("us-politics",)}, {"tags": ("U.S. Politics",)}, None),
        ({"include_tags": ("Economy",)}, {"tags": ("World",)}, "not_chosen"),
        ({"include_tags": ("Economy",), "watch": ("arden",)}, {}, None),
        ({"include_tags": ("Economy",)}, {"tags": ("Economy", "Crypto")}, "topic"),
        ({"include_tags": ("NBA",)}, {"tags": ("NBA", "Sports")}, None),
        ({"exclude_tags": ("world",), "watch": ("m0",)}, {"tags": ("World",)}, "excluded_tag"),
    ],
)
def test_an_operator_chooses_among_the_markets(rules, changes, reason):
    named = market(slugs=("arden", "bridges"), **changes)
    assert market_rejection(named, START, WindowSettings(**rules)) == reason


async def test_a_scarce_supply_leaves_no_day_empty(db):
    rules = {"per_day": 4, "days": 4, "spread": True}
    await play(db, listed([market(n) for n in range(6)], 7), config(windows=rules))
    by_day = list(Counter(start for _, start in opened(db)).values())
    assert sorted(by_day[:4]) == [1, 1, 2, 2] and by_day[4:] == by_day[:4]
    assert labels(caveats(db)) == "4-day windows, spread draw"


@pytest.mark.parametrize(("mode", "first_day"), [("live", 1), ("replay", None)])
def test_a_replay_is_spread_only_if_asked(mode, first_day):
    markets = [market(n) for n in range(4)]
    assert quota.lowered(WindowSettings(per_day=4, days=4), START, 0, markets, mode) == first_day


async def test_a_choice_is_marked_as_it_was_at_each_opening_and_through_a_tape(db, tmp_path):
    two = listed([market(0), market(1)], 1)
    await play(db, two, config(windows={"watch": ["m1", "m9"]}), START + HOUR)
    await play(db, two)
    assert opened(db) == [("m1", format_time(START)), ("m0", format_time(START + DAY))]
    (caveat,) = caveats(db, provisional=True)
    assert "of 2 windows, 1 drawn only from a watch list of 2." in caveat.text
    assert not caveats(db) and chain.first_fault(db) is None
    write_tape(db, tmp_path, article_text=False)
    with open_for_writing(tmp_path / "again.db", "replay") as again:
        await play(again, read_tape(tmp_path))
        assert caveats(again, provisional=True) == [caveat]
