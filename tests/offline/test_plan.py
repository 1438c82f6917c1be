import pytest

from cruxd.daemon.config.load import load_config
from cruxd.daemon.config.settings import BudgetSettings
from cruxd.daemon.services import budget
from cruxd.daemon.services.roster import Roster
from cruxd.offline.plan import outlook
from cruxd.offline.power import PAPER_SPREAD
from cruxd.sandbox.exchange import PolymarketServer
from cruxd.sandbox.server import serve
from cruxd.scoring.evidence import detectable_gap
from cruxd.state import draws
from cruxd.state.files import open_for_writing
from cruxd.state.records.clock import system_time
from cruxd.state.records.times import DAY, format_day
from tests.support import tapes
from tests.support.budget_week import WEEKS, draw, reservation
from tests.support.judged_week import CLOSING
from tests.support.tapes import FINAL, START


@pytest.fixture
async def gamma(judged):
    """Five eligible events, one with two markets, and two markets that are not eligible."""
    now = system_time()
    exchange = PolymarketServer(system_time)
    changes = {5: {"event_id": "e0"}, 6: {"price": 0.95}, 7: {"volume_month": 5.0}}
    for number in range(8):
        dates = {"id": str(number + 1), "start": now - 100 * DAY, "end": now + 300 * DAY}
        exchange.list_market(tapes.market(number, **dates | changes.get(number, {})))
    async with serve(exchange) as url:
        yield judged.tables()["polymarket"] | {"gamma_url": url}


@pytest.fixture
async def twenty_events(judged):
    now = system_time()
    exchange = PolymarketServer(system_time)
    for number, letter in enumerate("abcdefghijklmnopqrst", 1):
        dates = {"start": now - 100 * DAY, "end": now + 300 * DAY}
        names = {"event_id": letter, "question": f"Will Nor{letter}land hold an election?"}
        exchange.list_market(tapes.market(0, id=str(number), **dates, **names))
    async with serve(exchange) as url:
        yield judged.tables()["polymarket"] | {"gamma_url": url}


async def plan(judged, *arguments, **tables):
    return await judged.cruxd("plan", "--config", judged.config_file(**tables), *arguments)


async def test_a_plan_asks_gamma_and_spends_nothing(judged, gamma):
    ran = await plan(judged, "--days", 70, "--budget", 1000, "--json", price=10, polymarket=gamma)
    report, each = ran.json(), reservation(judged, price=10).dollars / 1.25
    assert (report["eligible_events"], report["eligible_markets"]) == (5, 6)
    # Each event has a window on days 0, 30 and 60, final 33 days later.
    assert (report["opened"], report["final"], report["all_final_after_days"]) == (15, 10, 93)
    assert report["cost"]["dollars"] == pytest.approx(15 * each)
    assert report["gap_by_last_day"]["one_look"] == detectable_gap(10, PAPER_SPREAD).one_look
    assert report["limited_by"] == "markets"
    assert judged.host.requests == 0 and not judged.path.exists()


async def test_a_plan_keeps_to_its_budget(judged, gamma):
    dollars = 3.5 * reservation(judged, price=10).dollars
    text = (await plan(judged, "--days", 20, "--budget", dollars, price=10, polymarket=gamma)).out
    assert "3 windows, limited by the budget" in text and "0 by the last day" in text


async def test_a_plan_says_what_it_cannot_know(judged, gamma):
    assert (
        "price of ada is unknown" in (await plan(judged, "--budget", 5, polymarket=gamma)).mistake()
    )
    assert "not an amount" in (await plan(judged, "--budget", "nan", polymarket=gamma)).mistake()
    assert "unknown price of ada, bo, judge" in (await plan(judged, polymarket=gamma)).out
    text = (await plan(judged, polymarket=gamma, models=[])).out
    assert "unknown until the models are configured" in text and "$0.00" not in text


async def test_a_plan_opens_what_the_daemon_opens(judged):
    limit = BudgetSettings(
        dollars=3.5 * reservation(judged, price=10, windows=WEEKS).dollars, days=2
    )
    tables = {"price": 10, "budget": {"dollars": limit.dollars, "days": 2}}
    async with judged.running(windows=WEEKS | {"per_day": 2, "spread": False}, **tables):
        for day in range(4):
            await judged.go_to(START + day * DAY)
            await draw(judged)
        assert "budget" in draws.latest(judged.db).tally
        config, catalogue = judged.ctx.config, judged.catalogue()
    estimate = budget.estimate(config, Roster(config), {})
    assert outlook(config, catalogue, estimate, [limit], START, 4).opened == 6
    assert len(judged.statuses()) == 6
    report = (await plan(judged, "--db", judged.path, "--json", **tables)).json()
    assert (report["mode"], report["eligible_events"]) == ("demo", 8)


async def test_a_plan_spreads_a_scarce_supply_as_the_daemon_does(judged):
    async with judged.running(windows=WEEKS | {"per_day": 3, "spread": True}):
        for day in range(3):
            await judged.go_to(START + day * DAY)
            await draw(judged)
        config, catalogue = judged.ctx.config, judged.catalogue()
    found = outlook(config, catalogue, budget.estimate(config, Roster(config), {}), [], START, 3)
    assert found.opened == len(judged.statuses()) <= 4 and found.limited_by == "markets"


async def test_measured_figures_replace_the_assumed_once_enough_windows_are_final(
    judged, monkeypatch
):
    async with judged.running(price=10):
        await judged.open(0)
        judged.price_jumps_at = START  # so that here the same crux scores nothing
        await judged.open(1)
        judged.report()
        await judged.go_to(CLOSING, FINAL)
        judged.catalogue()
    report = (await plan(judged, "--db", judged.path, "--json", price=10)).json()
    assert not report["cost_is_measured"] and report["spread"] == PAPER_SPREAD
    monkeypatch.setattr(budget, "MEASURED_OVER_WINDOWS", 2)
    monkeypatch.setattr("cruxd.offline.power.MIN_WINDOWS", 2)
    report = (await plan(judged, "--db", judged.path, "--json", price=10)).json()
    (spent,) = judged.column("SELECT total(dollars) FROM model_calls WHERE purpose = 'close'")
    assert report["window_cost"]["close"]["dollars"] == pytest.approx(spent / 2, rel=0.01)
    assert report["spread"] == pytest.approx(judged.crux()["kl"] / 2**0.5)
    # What these stand-ins used says nothing of other models that take their names.
    others = [model | {"model": "real"} for model in judged.tables(price=10)["models"]]
    tables = {"models": others, "resolver": {"allow_generator": True}}
    report = (await plan(judged, "--db", judged.path, "--json", **tables)).json()
    assert not report["cost_is_measured"]
    assert report["window_cost"]["generate"]["dollars"] == pytest.approx(2 * 4_500 / 1e5)


async def test_the_table_that_it_writes_holds_the_run_to_the_plan(judged, gamma):
    dollars = round(5 * reservation(judged, price=10).dollars)
    tables = {"price": 10, "polymarket": gamma, "budget": {"dollars": dollars / 3}}
    options = "--days", 80, "--budget", dollars
    assert "Remove dollars from [budget]" in (await plan(judged, *options, **tables)).out
    planned = (await plan(judged, *options, "--json", **tables)).json()
    table = (await plan(judged, *options, "--toml", **tables)).out
    path = judged.config_file(price=10, polymarket=gamma)
    path.write_text(f"{path.read_text()}\n{table}")
    terms = load_config(path).study
    assert (terms.models, terms.dollars) == (("ada", "bo"), dollars)
    assert str(terms.last_day) == format_day(system_time() + 79 * DAY)
    again = (await judged.cruxd("plan", "--config", path, "--json")).json()
    assert (again["days"], again["opened"]) == (80, planned["opened"])
    assert again["limited_by"] == "budget" and again["cost"]["dollars"] <= dollars


def test_the_cost_follows_reasoning_length_pages_and_searches():
    def parts(reasoning=None, **tables):
        each = {"input_price": 1, "output_price": 1, "reasoning": reasoning}
        url = "http://127.0.0.1:1"
        models = [tapes.model("ada", url) | each, tapes.model("judge", url, "resolver") | each]
        config = tapes.config(models=models, exa={"url": url}, **tables)
        return budget.estimate(config, Roster(config), {}).parts

    usual, week = parts(), parts(windows={"days": 7})
    assert parts("low")["generate"].dollars < usual["generate"].dollars
    assert parts("high")["generate"].dollars == pytest.approx((4_000 + 6_000) / 1e6)
    assert week["screen"].calls == pytest.approx(usual["screen"].calls * 7 / 30)
    assert week["close"] == usual["close"] and week["search"].calls < usual["search"].calls
    assert parts(pages={})["close"].dollars > usual["close"].dollars


async def test_with_no_cruxes_the_spread_comes_from_the_prices(judged, twenty_events, monkeypatch):
    monkeypatch.setattr("cruxd.offline.power.MIN_WINDOWS", 2)
    markets = [tapes.market(number) for number in range(8)]
    quiet = tapes.step(START + 3 * DAY, 0.40, 0.41)
    prices = [reading for each in markets for reading in tapes.readings(each.id, quiet)]
    recorded = tapes.tape(markets, prices, windows=[tapes.window("m0"), tapes.window("m1")])
    with open_for_writing(judged.path, "replay") as db:
        await tapes.play(db, recorded)
    (oracle,) = set(judged.column("SELECT oracle_kl FROM ranked_windows"))
    assert "add --fetch" in (await plan(judged, "--db", judged.path)).mistake()
    options = "--db", judged.path, "--fetch", "--json"
    report = (await plan(judged, *options, polymarket=twenty_events)).json()
    assert (report["mode"], report["eligible_events"]) == ("replay", 20)
    assert report["spread_source"] == "prices" and 0 < report["spread"] < oracle
    assert 0 < report["detectable"]["bits"] < oracle and 0 < report["detectable"]["share"] < 1
    tables = {"polymarket": twenty_events, "windows": {"per_day": 1}}
    report = (await plan(judged, *options, "--days", 2, **tables)).json()
    assert report["gap_when_all_final"]["anytime"] is None  # it would be above the oracle


async def test_many_windows_on_few_events_promise_no_winner(judged, gamma):
    tables = {"price": 1, "polymarket": gamma, "windows": {"days": 8}}
    text = (await plan(judged, "--days", 200, **tables)).out
    assert "on 5 events" in text and "four times in five" not in text and "samples" not in text
    found = (await plan(judged, "--days", 200, "--json", **tables)).json()["detectable"]
    assert found == {"windows": 125, "tests": 1, "bits": None, "share": None}


async def test_more_samples_help_where_markets_are_scarce_and_not_money(judged, twenty_events):
    tables = {"price": 1, "polymarket": twenty_events, "windows": {"days": 8}}
    assert "More samples would help" in (await plan(judged, "--days", 200, **tables)).out
    dollars = 70 * reservation(judged, **tables).dollars
    text = (await plan(judged, "--days", 200, "--budget", dollars, **tables)).out
    assert "More samples would not help" in text
