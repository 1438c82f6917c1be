"""The catalogue: what a sweep writes, and what the draw makes of it."""

from aiohttp import web
from msgspec.structs import replace

from cruxd.offline.demo import START
from cruxd.sandbox import exchange_rest
from cruxd.state import markets
from cruxd.state.files import open_for_writing
from cruxd.state.records.times import DAY, HOUR
from cruxd.state.records.world import Market
from tests.support import formats
from tests.support.one_window import MARKET, one_window


def list_more(exchange, count):
    """Markets that pass every rule, but of which the news says nothing."""
    like = Market(id="", question="", price=0.5, volume_total=1e5, volume_month=1e4)
    like = replace(like, start=START - 90 * DAY, end=START + 90 * DAY)
    return [
        exchange.list_market(replace(like, id=str(n), question=f"Zorblax {'q' * n}?"))
        for n in range(1, count + 1)
    ]


async def test_a_sweep_writes_only_what_changed_and_the_rest_stays_listed_until_it_goes(tmp_path):
    async with one_window(tmp_path) as s:
        list_more(s.sim.exchange, 3)
        await s.sim.work()
        await s.sim.exchange.quote("2", 0.6, 0.62)
        await s.sim.exchange.close("3", "No")
        await s.sim.run_for(3 * DAY)
        written = dict(map(tuple, s.sim.db.rows("SELECT id, updated_at FROM markets")))
        assert (written["1"], written["2"]) == (START, START + DAY)
        assert [m.id for m in s.sim.daemon.polymarket.catalogue()] == ["1", "2", MARKET]


async def test_the_draw_asks_nothing_about_a_market_that_has_no_news(tmp_path):
    async with one_window(tmp_path) as s:
        list_more(s.sim.exchange, 20)
        await s.sim.work()
        results = [row["result"] for row in s.sim.view("market_choices")]
        assert sorted(results) == ["few_articles"] * 20 + ["opened"]
        assert s.sim.exchange.requests["/v2/prices-history"] == 1


async def test_the_draw_makes_do_with_a_sweep_that_stays_partial(tmp_path, monkeypatch):
    async def first_page_only(state, request):
        if "after_cursor" in request.query:
            raise web.HTTPInternalServerError
        return await exchange_rest.markets(state, request)

    routes = [("GET", "/markets/keyset", first_page_only), *exchange_rest.ROUTES[1:]]
    monkeypatch.setattr(exchange_rest, "ROUTES", routes)
    async with one_window(tmp_path, step=HOUR) as s:
        list_more(s.sim.exchange, 60)
        await s.sim.run_for(HOUR)
        assert s.window()["market_id"] == MARKET
        assert "partial, with 50 markets" in s.events("gamma_failed")[-1]["error"]


def test_a_released_file_keeps_its_catalogue(tmp_path):
    with open_for_writing(formats.load(1, tmp_path / "old.db")) as db:
        latest = db.value("SELECT max(updated_at) FROM markets")
        assert list(markets.listed_since(db, latest)) and not markets.listed_ids(db)
