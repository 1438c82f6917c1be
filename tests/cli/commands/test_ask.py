import asyncio
from types import SimpleNamespace

import pytest

from cruxd.sandbox.exchange import PolymarketServer
from cruxd.sandbox.model_host import ModelHost, ModelResponse
from cruxd.sandbox.publisher import Publisher
from cruxd.sandbox.server import serve
from cruxd.state import articles
from cruxd.state.files import open_for_writing
from cruxd.state.records.clock import system_time
from cruxd.state.records.times import DAY, HOUR
from cruxd.state.records.world import Article, Market
from tests.support.shell import cruxd, write_config
from tests.support.tapes import answer

ELECTION = "Will Norland hold an early election?"


def story(title, age=HOUR):
    at = system_time() - age
    url = f"https://news.example/{title.replace(' ', '-')}"
    return Article(url=url, source="news.example", title=title, seen_at=at, published_at=at)


@pytest.fixture
async def world(tmp_path):
    exchange, publisher, host = PolymarketServer(system_time), Publisher(system_time), ModelHost()
    usual = {"price": 0.37, "end": system_time() + 90 * DAY}
    for market in (
        Market(id="1", question=ELECTION, event_id="norland", **usual),
        Market(id="2", question="Will Ada win?", event_id="race", **usual),
        Market(id="3", question="Will Bo win?", event_id="race", **usual),
        Market(id="4", question="Will it snow?", closed_at=system_time() - DAY, outcome="No"),
    ):
        exchange.list_market(market)
    publisher.publish("world", story("Norland's Greens call for an early election"))
    publisher.publish("world", story("Ferry strike ends"))
    prompts = []
    host.add("a", lambda request: prompts.append(str(request)) or answer())
    host.add("b", lambda _: ModelResponse("Hard to say."))
    async with serve(exchange, publisher, host) as url:
        entry = {"provider": "openai-compatible", "base_url": f"{url}/v1", "roles": ["generator"]}
        tables = {
            "database": "cruxd.db",
            "polymarket": {"gamma_url": url},
            "news": {"embedding_model": ""},
            "feeds": [{"url": f"{url}/feeds/world.xml"}],
            "models": [entry | {"name": name, "model": name} for name in ("a", "b", "gone")],
        }
        config = write_config(tmp_path / "cruxd.toml", tables)

        def ask(*arguments):
            return asyncio.to_thread(cruxd, "ask", "--config", config, *arguments)

        yield SimpleNamespace(ask=ask, prompts=prompts, host=host)


async def test_each_generator_is_asked_and_nothing_is_stored(world, tmp_path):
    ran = await world.ask("1")
    assert ran.status == 1  # for the model that is gone
    for shown in ("Does the senate vote", "holds no crux", "No reply", "Greens call"):
        assert shown in ran.out
    (prompt,) = world.prompts
    assert "Greens call" in prompt
    assert "Ferry" not in prompt
    assert "0.37" not in prompt
    assert "model_registered" not in ran.err
    assert [path.name for path in tmp_path.iterdir()] == ["cruxd.toml"]


async def test_the_brief_draws_on_the_archive_and_leaves_it_as_it_was(world, tmp_path):
    with open_for_writing(tmp_path / "cruxd.db", "live") as db:
        articles.add(db, [story("Norland rules out an early election", age=5 * DAY)])
    before = (tmp_path / "cruxd.db").read_bytes()
    assert len((await world.ask("1", "--model", "a", "--json")).json()["brief"]) == 2
    assert (tmp_path / "cruxd.db").read_bytes() == before


@pytest.mark.parametrize(
    "name",
    [
        "https://polymarket.com/event/norland/will-norland-hold-an-early-election?tid=7#top",
        "polymarket.com/es/event/norland/",
        " https://polymarket.com/market/Will-Norland-hold-an-early-election",
        "norland",
    ],
)
async def test_a_market_is_found_by_its_address(world, name):
    found = (await world.ask(name, "--model", "a", "--json")).json()
    assert (found["market_id"], found["question"]) == ("1", ELECTION)
    assert "Does the senate vote" in found["cruxes"][0]["question"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["9"], "lists no market"),
        (["https://polymarket.com/event/nothing"], "lists no market"),
        (["4"], "has closed"),
        (["race"], "2 (Will Ada win?); 3 (Will Bo win?)"),
        (["Will it rain?"], "names no market"),
        (["https://polymarket.com/event/../../time"], "names no market"),
        (["1", "--model", "A"], "no generator named"),
    ],
)
async def test_a_mistake_costs_nothing(world, arguments, cause):
    assert cause in (await world.ask(*arguments)).mistake()
    assert not world.host.requests
