import json
from contextlib import suppress

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from cruxd.state.records.errors import OutsideError
from cruxd.state.records.times import DAY, parse_time
from cruxd.streams.polymarket.listing import read_market
from tests.support.polymarket_setup import NOON, Canned, events, open_polymarket_setup

RECORD = {
    "id": "1",
    "question": "Will it rain?",
    "conditionId": "0x" + "ab" * 31,
    "outcomes": '["Yes", "No"]',
    "outcomePrices": '["0.3", "0.7"]',
    "clobTokenIds": '["11", "12"]',
    "positionIds": ["21", "22"],
    "active": True,
    "acceptingOrders": True,
    "volume": "12.5",
    "endDate": "2026-03-02T12:00:00.41Z",
}


def read(**changes):
    return read_market(RECORD | changes, NOON)


async def test_markets_come_back_as_they_were_listed(setup):
    listed = setup.listed(
        2,  # one of each protocol version
        description="Rules.",
        event_id="9",
        tags=("World Elections",),
        start=NOON - DAY,
        volume_month=1500,
        exclusive=True,
        label="Smith",
    )
    listed = [replace(each, slugs=(f"will-{each.id}-happen",)) for each in listed]
    assert await setup.swept() == listed
    await setup.exchange.trade("1", 0.4, 100)
    moved = replace(listed[0], volume_total=20_100, volume_month=1600)
    assert await setup.gamma.lookup(["1", "1"]) == [moved]


@pytest.mark.parametrize("fields", [{"volume_total": 9_999}, {"end": NOON - 1}])
async def test_the_sweep_leaves_out_what_is_small_or_ends_soon(setup, fields):
    setup.listed(**fields)
    assert await setup.swept() == []


async def test_pages_shrink_until_they_are_accepted(setup):
    setup.listed(30)
    setup.faults.refuse_pages_over = 20
    assert len(await setup.swept()) == 30
    setup.faults.refuse_pages_over = 0
    with pytest.raises(OutsideError, match="406"):
        await setup.swept()


async def test_a_long_lookup_is_split_and_an_empty_one_asks_nothing(setup):
    setup.listed(130)
    assert await setup.gamma.lookup([]) == []
    assert len(await setup.gamma.lookup(map(str, range(200)))) == 130


async def test_a_lookup_never_returns_a_market_that_was_not_asked_for():
    async with open_polymarket_setup(
        Canned({"/markets/keyset": {"markets": [RECORD, RECORD | {"id": 2}]}})
    ) as setup:
        assert [market.id for market in await setup.gamma.lookup(["2"])] == ["2"]
        with pytest.raises(OutsideError, match="other than those asked for"):
            await setup.gamma.lookup(["3"])


async def test_an_unreadable_record_costs_only_itself_but_a_page_of_them_is_a_failure(logs):
    canned = Canned({"/markets/keyset": {"markets": [RECORD, None, {"id": "2"}]}})
    async with open_polymarket_setup(canned) as setup:
        assert [market.id for market in await setup.swept()] == ["1"]
        assert setup.gamma.unreadable == events(logs, "market_unreadable")[0]["count"] == 2
        for answer in ({"markets": [{"id": "2"}]}, [RECORD], {"data": []}):
            canned.answers["/markets/keyset"] = answer
            with pytest.raises(OutsideError, match=r"sent no market|unknown shape"):
                await setup.swept()


class DamagedGamma:
    """Lists markets 1 to 9, two a page. It answers 500 for any page that holds a `fatal` one."""

    def __init__(self, fatal=(), garbled=()):
        self.fatal, self.garbled, self.requests = fatal, garbled, 0

    def routes(self):
        return [web.get("/markets/keyset", self._answer)]

    async def _answer(self, request):
        self.requests += 1
        query = request.query
        ids = [n for n in range(1, 10) if "id" not in query or str(n) in query.getall("id")]
        ids = sorted(ids, reverse=query.get("ascending") == "false") * (query["closed"] == "false")
        first = int(query.get("after_cursor", 0))
        if set(self.fatal) & set(shown := ids[first : first + 2]):
            return web.json_response({"error": "internal"}, status=500)
        rows = [
            RECORD | {"id": n} | ({"question": "\ud800"} if n in self.garbled else {})
            for n in shown
        ]
        cursor = str(first + 2) if ids[first + 2 :] else None
        return web.Response(text=json.dumps({"markets": rows, "next_cursor": cursor}))


@pytest.mark.parametrize(("fatal", "reached"), [(4, "129876"), (1, "98765432")])
async def test_a_page_that_keeps_failing_costs_only_itself(fatal, reached):
    found = ""
    async with open_polymarket_setup(DamagedGamma(fatal=[fatal])) as setup:
        with pytest.raises(OutsideError, match="500"):
            async for markets in setup.gamma.sweep(0, NOON):
                found += "".join(market.id for market in markets)
    assert sorted(found) == sorted(reached)


async def test_a_page_of_records_that_are_not_valid_json_does_not_end_the_sweep():
    async with open_polymarket_setup(DamagedGamma(garbled=[3, 4, 5])) as setup:
        assert [market.id for market in await setup.swept()] == list("126789")
        assert setup.gamma.unreadable == 3


async def test_a_record_that_fails_a_lookup_is_singled_out_but_an_outage_is_not_searched():
    gamma = DamagedGamma(fatal=[4])
    async with open_polymarket_setup(gamma) as setup:
        assert sorted(market.id for market in await setup.gamma.lookup("12345")) == list("1235")
        with pytest.raises(OutsideError, match="500"):
            await setup.gamma.lookup(["4"])
    async with open_polymarket_setup() as setup:
        setup.faults.statuses["/markets/keyset"] = 500
        with pytest.raises(OutsideError, match="500"):
            await setup.gamma.lookup(map(str, range(300)))
        assert setup.exchange.requests.total() <= 15


async def test_the_sweep_lists_a_market_whose_listed_end_has_passed_but_whose_question_has_not():
    record = RECORD | {"question": "Truce by December 31, 2026?", "endDate": "2026-01-31"}
    async with open_polymarket_setup(Canned({"/markets/keyset": {"markets": [record]}})) as setup:
        assert [market.end for market in await setup.swept()] == [parse_time("2027-01-01") - 1]


@pytest.mark.parametrize(
    ("changes", "outcome"),
    [
        ({"version": "v2", "closed": True, "resolutionStatus": "active"}, None),
        ({"version": "v2", "closed": False, "resolutionStatus": "resolved"}, "Yes"),
        ({"version": "v1", "closed": False, "umaResolutionStatus": "resolved"}, "Yes"),
    ],
)
def test_a_market_has_an_outcome_once_its_protocol_calls_it_resolved(changes, outcome):
    market = read(outcomePrices='["1", "0"]', **changes)
    assert (market.outcome, market.closed_at, market.tradable) == (outcome, NOON, False)


@pytest.mark.parametrize(
    ("changes", "yes_token"),
    [
        ({}, "11"),
        ({"version": "v1"}, "11"),
        ({"version": "v2"}, "21"),
        ({"version": "v3"}, None),
        ({"version": "v2", "positionIds": None}, None),
        ({"outcomes": ["A", "B", "C"]}, None),
    ],
)
def test_tokens_are_chosen_by_version(changes, yes_token):
    market = read(**changes)
    assert (market.yes_token, market.tradable) == (yes_token, yes_token is not None)


def test_a_short_condition_id_is_padded_and_strings_are_read_as_numbers():
    market = read()
    assert (market.condition_id, market.volume_total) == (RECORD["conditionId"] + "00", 12.5)


def test_a_market_whose_yes_comes_second_is_turned_round():
    market = read(outcomes='["No", "Yes"]')
    assert (market.outcomes, market.price) == (("Yes", "No"), 0.7)
    assert (market.yes_token, market.no_token) == ("12", "11")
    assert read(outcomes=["no", "yes"], closed=True, outcomePrices=[1, 0]).outcome == "No"


@pytest.mark.parametrize(
    ("changes", "outcome"),
    [
        ({"outcomePrices": '["1", "0"]'}, "Yes"),
        ({"outcomePrices": '["0.5", "0.5"]'}, "split"),
        ({"outcomePrices": '["0", "0"]'}, None),
        ({"outcomePrices": None}, None),
        ({"outcomePrices": '["1", "0"]', "umaResolutionStatus": "disputed"}, None),
    ],
)
def test_outcomes_of_closed_markets(changes, outcome):
    market = read(closed=True, **changes)
    assert (market.outcome, market.closed_at, market.tradable) == (outcome, NOON, False)


def test_an_open_market_has_no_outcome_whatever_its_price():
    assert read(outcomePrices='["1", "0"]').outcome is None


@given(
    st.sampled_from(sorted(RECORD)),
    st.none() | st.integers() | st.floats() | st.text() | st.lists(st.text() | st.floats()),
)
def test_a_damaged_record_is_refused_or_harmless(field, value):
    with suppress(ValueError):
        market = read(**{field: value})
        assert market.price is None or 0 <= market.price <= 1
        assert not market.tradable or market.yes_token != market.no_token
