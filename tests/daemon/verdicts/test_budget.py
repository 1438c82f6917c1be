import pytest

from cruxd.daemon.lifecycle.draw import Draw
from cruxd.daemon.services import budget
from cruxd.daemon.services.roster import Roster
from cruxd.sandbox.model_host import ModelResponse
from cruxd.state import spending
from cruxd.state.records.errors import UserError
from cruxd.state.records.times import DAY, HOUR
from tests.daemon import rig
from tests.daemon.rig import END, FINAL, START
from tests.daemon.verdicts.court import CLOSING, DEADLINE, EVENT, OPEN, judge, resolved

WEEKS = {"days": 7, "per_day": "all", "min_articles": 0}


def reservation(court, **tables):
    config = rig.config(**court.tables(**tables))
    return budget.estimate(config, Roster(config), {}).reservation


async def draw(court):
    await Draw(court.ctx, court).tick()
    await court.service.step()


@pytest.mark.parametrize("unit", ["dollars", "calls"])
async def test_a_tight_budget_opens_fewer_windows_and_finishes_them_within_it(court, unit):
    limit = getattr(reservation(court, price=10), unit) * 2.9
    limits = {unit: round(limit) if unit == "calls" else limit}
    async with court.running(price=10, budget=limits, windows=WEEKS):
        await draw(court)
        court.report()
        await court.go_to(EVENT, EVENT + HOUR)
        await draw(court)  # little has been spent, but the rest is promised
        assert court.statuses() == ["open", "open"]
        await court.go_to(CLOSING, FINAL)
        assert court.statuses() == ["final", "final"]
        assert 0 < getattr(spending.charged(court.db, START), unit) < limit
        assert court.ctx.budget.can_open()  # what they did not use is free again


async def test_cutting_the_budget_to_nothing_takes_nothing_from_an_open_window(court):
    async with court.running(price=10, budget={"dollars": 100}):
        await court.open()
    async with court.running(price=10, budget={"dollars": 0, "calls": 0}):
        assert not court.ctx.budget.can_open()
        court.report()
        await court.go_to(EVENT, EVENT + HOUR)
        assert court.verdict() == resolved("Yes", EVENT)
        await court.go_to(CLOSING, FINAL)
    assert court.statuses() == ["final"]


async def test_a_window_past_its_reservation_gives_up_promptness_but_not_its_verdicts(court):
    async with court.running(price=0, budget={"dollars": 0}):
        await court.open()
    async with court.running(price=10, budget={"dollars": 0, "days": 3}):
        court.report()
        await court.go_to(EVENT, EVENT + HOUR)
        assert court.verdict() == OPEN and not court.calls("screen")
        await court.go_to(CLOSING, FINAL - HOUR * 48 + 1)
        assert court.verdict() == resolved("Yes", EVENT)
        await court.go_to(FINAL)
        spent = sum(bill.dollars for bill in spending.bills(court.db))
        # The overrun counts against the next windows, though this one opened before the period.
        assert spending.charged(court.db, END - DAY).dollars == pytest.approx(spent) and spent > 0
        assert spending.charged(court.db, END + DAY).dollars == 0
    assert court.statuses() == ["final"]


async def test_a_broken_resolver_cannot_overrun_for_ever(court):
    court.host.add("judge", judge(lambda _: ModelResponse("I cannot say.")))
    async with court.running(price=0, budget={"dollars": 0}):
        await court.open()
    async with court.running(price=10, budget={"dollars": 0}):
        await court.go_to(*range(CLOSING, END + 13 * DAY, 12 * HOUR))
    assert court.calls("close") == 2 * 40


async def test_a_closing_runs_searches_do_not_use_up_its_overrun(court):
    def thorough(prompt):
        if prompt.tool_results:
            return judge()(prompt)
        return ModelResponse(tool_calls=[("search_news", {"query": "Arden Senate funding"})] * 10)

    court.host.add("judge", judge(thorough))
    court.silent = range(START + 3 * DAY, START + 5 * DAY)
    async with court.running(price=0, budget={"dollars": 0}):
        await court.open()
    outside = {"asknews": court.outside(), "gdelt": court.outside()}
    async with court.running(price=10, budget={"dollars": 0}, **outside):
        await court.go_to(CLOSING)
    assert court.calls("close") == 2 * (40 + 2)
    assert court.verdict() == resolved("No", DEADLINE)


async def test_a_call_is_charged_at_its_most_until_it_is_settled(court):
    in_flight = []

    def generator(_):
        sql = "SELECT dollars FROM model_calls WHERE model = 'ada'"
        in_flight.extend(court.column(sql))
        return rig.answer()

    court.host.add("ada", generator)
    async with court.running(price=10, budget={"dollars": 100}):
        await court.open()
    (call,) = court.rows("SELECT * FROM model_calls WHERE model = 'ada'")
    assert call["dollars"] == pytest.approx((call["input_tokens"] + call["output_tokens"]) / 1e5)
    assert in_flight[0] > call["dollars"] + 400 / 1e5


async def test_costs_reports_spending_with_paid_searches_and_commitments(court):
    tables = {"price": 10, "asknews": court.outside(), "budget": {"dollars": 50, "calls": 900}}
    reserved = reservation(court, **tables)
    assert reserved.dollars > reservation(court, price=10).dollars
    async with court.running(**tables):
        await court.open()
        await court.go_to(CLOSING)
    config = court.config_file(**tables)
    report = (await court.cruxd("costs", "--config", config, "--json")).json()
    (searches,) = (bill for bill in report["bills"] if bill["name"] == "asknews")
    assert searches["dollars"] == pytest.approx(court.room.asknews.credits * 0.025) != 0
    assert report["spent"]["calls"] == court.host.requests + searches["calls"]
    assert report["spent"]["dollars"] + report["committed"]["dollars"] == pytest.approx(
        reserved.dollars
    )
    assert report["budget"]["dollars_left"] == pytest.approx(50 - reserved.dollars)
    assert report["budget"]["calls_left"] == pytest.approx(900 - reserved.calls)
    text = (await court.cruxd("costs", "--config", config)).out
    assert "SIMULATED" in text and f"$50.00, with ${50 - reserved.dollars:.2f} left" in text


async def test_an_unknown_price_is_not_zero(court):
    with pytest.raises(UserError, match="price of ada is unknown"):
        reservation(court, budget={"dollars": 5})
    await court.run_week(budget={"calls": 1000})
    assert set(court.column("SELECT dollars FROM model_calls")) == {None}
    text = (await court.cruxd("costs", "--db", court.path)).out
    assert f"leave out {court.host.requests} calls of unknown price" in text
