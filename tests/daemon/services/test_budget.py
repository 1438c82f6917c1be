from collections import Counter

import pytest

from cruxd.sandbox.model_host import ModelResponse
from cruxd.state import spending
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import DAY, HOUR
from tests.support import tapes
from tests.support.budget_week import WEEKS, draw, reservation
from tests.support.judged_week import CLOSING, DEADLINE, EVENT, OPEN, judge, resolved
from tests.support.tapes import END, FINAL, START


@pytest.mark.parametrize("unit", ["dollars", "calls"])
async def test_a_tight_budget_opens_fewer_windows_and_finishes_them_within_it(judged, unit):
    limit = getattr(reservation(judged, price=10, windows=WEEKS), unit) * 2.9
    limits = {unit: round(limit) if unit == "calls" else limit}
    async with judged.running(price=10, budget=limits, windows=WEEKS):
        await draw(judged)
        judged.report()
        await judged.go_to(EVENT, EVENT + HOUR)
        await draw(judged)  # little has been spent, but the rest is promised
        assert judged.statuses() == ["open", "open"]
        await judged.go_to(CLOSING, FINAL)
        assert judged.statuses() == ["final", "final"]
        assert 0 < getattr(spending.charged(judged.db, START), unit) < limit
        assert judged.ctx.budget.can_open()  # what they did not use is free again


async def test_cutting_the_budget_to_nothing_takes_nothing_from_an_open_window(judged):
    async with judged.running(price=10, budget={"dollars": 100}):
        await judged.open()
    async with judged.running(price=10, budget={"dollars": 0, "calls": 0}):
        assert not judged.ctx.budget.can_open()
        judged.report()
        await judged.go_to(EVENT, EVENT + HOUR)
        assert judged.verdict() == resolved("Yes", EVENT)
        await judged.go_to(CLOSING, FINAL)
    assert judged.statuses() == ["final"]


async def test_a_window_past_its_reservation_gives_up_promptness_but_not_its_verdicts(judged):
    async with judged.running(price=0, budget={"dollars": 0}):
        await judged.open()
    async with judged.running(price=10, budget={"dollars": 0, "days": 3}):
        judged.report()
        await judged.go_to(EVENT, EVENT + HOUR)
        assert judged.verdict() == OPEN and not judged.calls("screen")
        await judged.go_to(CLOSING, FINAL - HOUR * 48 + 1)
        assert judged.verdict() == resolved("Yes", EVENT)
        await judged.go_to(FINAL)
        spent = sum(bill.dollars for bill in spending.bills(judged.db))
        # The overrun counts against the next windows, though this one opened before the period.
        assert spending.charged(judged.db, END - DAY).dollars == pytest.approx(spent) and spent > 0
        assert spending.charged(judged.db, END + DAY).dollars == 0
    assert judged.statuses() == ["final"]


async def test_a_broken_resolver_cannot_overrun_for_ever(judged):
    judged.host.add("judge", judge(lambda _: ModelResponse("I cannot say.")))
    async with judged.running(price=0, budget={"dollars": 0}):
        await judged.open()
    async with judged.running(price=10, budget={"dollars": 0}):
        await judged.go_to(*range(CLOSING, END + 13 * DAY, 12 * HOUR))
    assert judged.calls("close") == 2 * 40


async def test_a_closing_runs_searches_do_not_use_up_its_overrun(judged):
    def thorough(prompt):
        if prompt.tool_results:
            return judge()(prompt)
        return ModelResponse(tool_calls=[("search_news", {"query": "Arden Senate funding"})] * 10)

    judged.host.add("judge", judge(thorough))
    judged.silent = range(START + 3 * DAY, START + 5 * DAY)
    async with judged.running(price=0, budget={"dollars": 0}):
        await judged.open()
    outside = {"asknews": judged.outside(), "gdelt": judged.outside()}
    async with judged.running(price=10, budget={"dollars": 0}, **outside):
        await judged.go_to(CLOSING)
    # Each run's own search of the gap asks AskNews once, and GDELT strictly and then loosely.
    made = judged.column("SELECT model FROM model_calls WHERE purpose = 'close'")
    assert Counter(made) == {"judge": 2 * 2, "asknews": 2 * (20 + 1), "gdelt": 2 * (20 + 2)}
    assert judged.verdict() == resolved("No", DEADLINE)


async def test_a_call_is_charged_at_its_most_until_it_is_settled(judged):
    in_flight = []

    def generator(_):
        sql = "SELECT dollars FROM model_calls WHERE model = 'ada'"
        in_flight.extend(judged.column(sql))
        return tapes.answer()

    judged.host.add("ada", generator)
    async with judged.running(price=10, budget={"dollars": 100}):
        await judged.open()
    (call,) = judged.rows("SELECT * FROM model_calls WHERE model = 'ada'")
    assert call["dollars"] == pytest.approx((call["input_tokens"] + call["output_tokens"]) / 1e5)
    assert in_flight[0] > call["dollars"] + 400 / 1e5


async def test_costs_reports_spending_with_paid_searches_and_commitments(judged):
    tables = {"price": 10, "asknews": judged.outside(), "budget": {"dollars": 50, "calls": 900}}
    reserved = reservation(judged, **tables)
    assert reserved.dollars > reservation(judged, price=10).dollars
    async with judged.running(**tables):
        await judged.open()
        await judged.go_to(CLOSING)
    config = judged.config_file(**tables)
    report = (await judged.cruxd("costs", "--config", config, "--json")).json()
    (searches,) = (bill for bill in report["bills"] if bill["name"] == "asknews")
    assert searches["dollars"] == pytest.approx(judged.publisher.asknews.credits * 0.025) != 0
    assert report["spent"]["calls"] == judged.host.requests + searches["calls"]
    assert report["spent"]["dollars"] + report["committed"]["dollars"] == pytest.approx(
        reserved.dollars
    )
    assert report["budget"]["dollars_left"] == pytest.approx(50 - reserved.dollars)
    assert report["budget"]["calls_left"] == pytest.approx(900 - reserved.calls)
    text = (await judged.cruxd("costs", "--config", config)).out
    assert "SIMULATED" in text and f"$50.00, with ${50 - reserved.dollars:.2f} left" in text


async def test_an_unknown_price_is_not_zero(judged):
    with pytest.raises(UserError, match="price of ada is unknown"):
        reservation(judged, budget={"dollars": 5})
    await judged.run_week(budget={"calls": 1000})
    assert set(judged.column("SELECT dollars FROM model_calls")) == {None}
    text = (await judged.cruxd("costs", "--db", judged.path)).out
    assert f"leave out {judged.host.requests} calls of unknown price" in text
