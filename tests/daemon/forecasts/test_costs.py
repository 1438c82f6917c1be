import pytest

from cruxd.daemon.services import budget
from cruxd.daemon.services.roster import Roster
from cruxd.state import spending
from cruxd.state.calls import Attribution
from cruxd.state.records.errors import OverBudget
from cruxd.state.records.times import HOUR
from cruxd.state.spending import Cost
from tests.support import tapes
from tests.support.forecast_week import MODES
from tests.support.tapes import START


def estimate(forecasted, **tables):
    config = tapes.config(**forecasted.tables(**tables))
    return budget.estimate(config, Roster(config), {})


async def test_a_budget_that_just_opens_a_window_pays_for_its_forecasts(forecasted):
    expected = estimate(forecasted, price=10)
    assert expected.for_cruxes == estimate(forecasted, price=10, forecasts=None).reservation
    async with forecasted.running(
        price=10, budget={"dollars": expected.reservation.dollars + 1e-9}
    ):
        assert forecasted.ctx.budget.can_open()
        await forecasted.open()
        await forecasted.go_to(START + HOUR)
        assert not forecasted.ctx.budget.can_open()
        spent = sum(bill.dollars for bill in spending.bills(forecasted.db))
        assert spending.spent(forecasted.db).dollars == pytest.approx(spent)
        assert spending.committed(forecasted.db).dollars == pytest.approx(
            expected.reservation.dollars - spent
        )
    assert forecasted.forecasts() == dict.fromkeys((*MODES, "ada", "bo"), "waiting")


@pytest.mark.parametrize("purpose", ["forecast", "inferability"])
async def test_optional_work_stops_at_the_limit_and_leaves_the_verdicts_share(forecasted, purpose):
    limit = round(estimate(forecasted).reservation.calls) + 5
    async with forecasted.running(budget={"calls": limit}):
        await forecasted.open()
        closing = Attribution("close", 1, 1)
        kept = spending.left_for(forecasted.db, closing)
        meter, made = forecasted.ctx.meter("seer", Attribution(purpose, 1)), 0
        with pytest.raises(OverBudget):
            for made in range(limit):  # noqa: B007
                await meter.reserve(None, None)
        assert made >= 4
        assert spending.left_for(forecasted.db, closing) == kept != Cost()
        assert limit - 1 < spending.charged(forecasted.db, START).calls <= limit


async def test_a_dry_run_states_the_calls_that_a_window_then_makes(forecasted):
    tables = {"price": 10, "forecasts": {"max_searches": 1}}
    path = forecasted.config_file(**tables)
    report = (await forecasted.cruxd("forecasts", "--dry-run", "--config", path, "--json")).json()
    said = (await forecasted.cruxd("forecasts", "--dry-run", "--config", path)).out
    assert forecasted.host.requests == 0
    assert not forecasted.path.exists()
    assert f"${report['day_cost']['dollars']:.2f} and 70 calls" in said
    assert (
        report["window_cost"]["dollars"] == estimate(forecasted, **tables).parts["forecast"].dollars
    )
    async with forecasted.running(**tables):
        await forecasted.open()
    assert forecasted.calls("forecast") == report["window_cost"]["calls"] == 7


async def test_measured_forecasts_replace_the_guesses(forecasted):
    await forecasted.run_week()
    async with forecasted.running():
        usage = {
            mode: each for (mode, _), each in spending.measured_usage(forecasted.db, 1).items()
        }
    assert [usage[mode].calls for mode in (*MODES, "crux")] == [1, 1, 1, 2, 1]
    assert usage["crux"].input_tokens > usage["brief"].input_tokens


@pytest.mark.parametrize(
    ("table", "cure"),
    [
        ({"modes": ["no_news"]}, "set cruxes = false"),
        ({"modes": ["brief", "brief"]}, "none twice"),
        ({"modes": ["rag"]}, "naive_rag"),
        ({"modes": ["brief"], "repeat_days": 7}, "add another mode"),
    ],
)
async def test_a_mistake_in_the_table_names_its_cure(forecasted, table, cure):
    path = forecasted.config_file(forecasts=table)
    assert cure in (await forecasted.cruxd("forecasts", "--dry-run", "--config", path)).mistake()


async def test_the_table_needs_a_forecaster(forecasted):
    (path := forecasted.path.with_name("alone.toml")).write_text("[forecasts]\n")
    ran = await forecasted.cruxd("forecasts", "--dry-run", "--config", path)
    assert 'add "forecaster" to the roles' in ran.mistake()
