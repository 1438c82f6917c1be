import asyncio
import re
from types import SimpleNamespace

import pytest
from aiohttp import web
from msgspec.structs import replace

from cruxd.cli.doctor.run import checkup
from cruxd.daemon.config.load import load_config
from cruxd.daemon.services.roster import Roster
from cruxd.sandbox import authority
from cruxd.sandbox.exchange import PolymarketServer
from cruxd.sandbox.model_host import ModelHost, ModelResponse
from cruxd.sandbox.publisher import Publisher
from cruxd.sandbox.server import serve
from cruxd.sandbox.world_player import settings_for
from cruxd.state.files import open_for_writing
from cruxd.state.records.clock import system_time
from cruxd.state.records.times import DAY, HOUR
from cruxd.state.records.world import Article, Market
from tests.support.shell import closed_port, cruxd, write_config

HISTORY = {"price history", "legacy price history", "trades"}


class Front:
    """Stands before the sandbox's routes, to answer in their place."""

    def __init__(self, *parts):
        self._parts = parts
        self.rewrites = {}

    def routes(self):
        for route in (route for part in self._parts for route in part.routes()):

            async def handle(request, inner=route.handler):
                response = await inner(request)
                if rewrite := self.rewrites.get(request.path):
                    text = rewrite(response.body.decode())
                    return web.Response(text=text, content_type="application/json")
                return response

            yield web.route(route.method, route.path, handle)


@pytest.fixture
async def world(tmp_path, monkeypatch):
    now = system_time()
    exchange, publisher, host = PolymarketServer(system_time), Publisher(system_time), ModelHost()
    market = Market(id="7", question="Will the dam open?", event_id="1", tags=("Politics",))
    exchange.list_market(
        replace(market, start=now - 9 * DAY, end=now + 90 * DAY, volume_total=5e4, volume_month=5e3)
    )
    for hours in range(12, -1, -1):
        await exchange.quote("7", 0.40 + hours / 1000, 0.42, at=now - hours * HOUR)
        await exchange.trade("7", 0.41, 100, at=now - hours * HOUR - 1)
    publisher.add_feed("world")
    story = {"url": "https://example.org/a", "source": "example.org", "title": "A government falls"}
    publisher.publish("world", Article(**story, published_at=now - HOUR, seen_at=now - HOUR))
    host.add("asker", lambda _: ModelResponse("ready"))
    host.add("judge", lambda _: ModelResponse(tool_calls=[("search_news", {"query": "weather"})]))
    monkeypatch.setenv("ASKNEWS_API_KEY", publisher.asknews.api_key)
    async with serve(front := Front(exchange, publisher, host)) as url:
        yield SimpleNamespace(
            exchange=exchange, host=host, rewrites=front.rewrites, tables=tables_for(url)
        )


def tables_for(url):
    served = {"provider": "openai-compatible", "base_url": f"{url}/v1"}
    return settings_for(url) | {
        "database": "x.db",
        "feeds": [{"url": f"{url}/feeds/world.xml"}],
        "asknews": {"url": url},
        "gdelt": {"url": url},
        "models": [
            served | {"name": name, "model": name, "roles": [role]}
            for name, role in (("asker", "generator"), ("judge", "resolver"))
        ],
    }


async def doctor(tmp_path, tables):
    """The command's output, and the names of the checks that were not ok, by result."""
    config = write_config(tmp_path / "c.toml", tables)
    ran = await asyncio.to_thread(cruxd, "doctor", "--config", config)
    results = {}
    for result, name in re.findall(r"(?m)^(warning|failed|skipped) +(feed\b|.+?(?=: ))", ran.out):
        results.setdefault(result, set()).add(name)
    assert (ran.status, ran.err) == (int("failed" in results), "")
    assert "fault in cruxd" not in ran.out
    return ran.out, results


async def test_a_sound_setup_passes_and_nothing_is_written(world, tmp_path):
    out, results = await doctor(tmp_path, world.tables)
    assert results == {}, out
    assert "13 ok, 0 warnings, 0 failed" in out and world.host.requests == 2
    assert [path.name for path in tmp_path.iterdir()] == ["c.toml"]


async def test_a_run_without_outside_search_is_warned_of(world, tmp_path):
    del world.tables["asknews"], world.tables["gdelt"]
    out, results = await doctor(tmp_path, world.tables)
    assert results == {"warning": {"outside search"}} and "feeds only" in out


async def test_with_no_network_each_source_fails_with_a_cure(tmp_path, monkeypatch):
    monkeypatch.setenv("ASKNEWS_API_KEY", "hush")
    with closed_port() as url:
        out, results = await doctor(tmp_path, tables_for(url))
    assert results == {
        "failed": {"Gamma", "feed", "AskNews", "GDELT", "model asker", "model judge"},
        "skipped": {"price socket", "order book", *HISTORY},
    }
    assert "Cure: check the network and polymarket.gamma_url" in out and "hush" not in out


@pytest.mark.parametrize(
    ("path", "old", "new", "check"),
    [
        ("/markets/keyset", '"markets"', '"items"', "Gamma"),
        ("/markets/keyset", '"volume1mo"', '"volume30d"', "Gamma"),
        ("/markets/keyset", '"tags"', '"labels"', "Gamma"),
        ("/books", '"asset_id"', '"token"', "order book"),
        ("/books", 's":', 'sides":', "order book"),
        ("/v2/prices-history", '"price"', '"mid"', "price history"),
        ("/v2/prices-history", '"price":0.', '"price":4', "price history"),
        ("/prices-history", '"history"', '"points"', "legacy price history"),
        ("/v2/status", '"lag_seconds"', '"lag"', "trades"),
        ("/v2/trades", '"size"', '"shares"', "trades"),
        ("/v1/news/search", '"as_dicts"', '"results"', "AskNews"),
        ("/api/v2/doc/doc", '"seendate"', '"date"', "GDELT"),
    ],
)
async def test_an_answer_of_a_changed_shape_is_noticed(world, tmp_path, path, old, new, check):
    world.rewrites[path] = lambda body: body.replace(old, new)
    out, results = await doctor(tmp_path, world.tables)
    assert results["failed"] == {check}, out
    assert "the service has changed" in out


async def test_a_web_page_in_place_of_a_feed_or_a_model_is_noticed(world, tmp_path):
    for path in ("/feeds/world.xml", "/v1/chat/completions"):
        world.rewrites[path] = lambda _: "<!DOCTYPE html><html><p>Sign in</p></html>"
    _, results = await doctor(tmp_path, world.tables)
    assert results == {"failed": {"feed", "model asker", "model judge"}}


async def test_a_socket_that_opens_but_sends_no_book_fails(world, tmp_path):
    world.exchange.faults.mute = True
    world.tables["polymarket"]["heartbeat_seconds"] = 0.1
    _, results = await doctor(tmp_path, world.tables)
    assert results == {"failed": {"price socket"}}


async def test_what_works_for_now_gets_a_warning(world, tmp_path):
    world.exchange.faults.deprecated = True
    world.host.add("judge", lambda _: ModelResponse("I would rather not."))
    out, results = await doctor(tmp_path, world.tables)
    assert results == {"warning": {"Gamma", "order book", *HISTORY, "model judge"}}
    assert "route_deprecated" in out and "called no tool" in out


async def test_mistakes_on_this_machine_are_all_named_at_once(world, tmp_path, monkeypatch):
    monkeypatch.delenv("ASKNEWS_API_KEY")
    world.tables |= {"database": "no/x.db", "news": {"embedding_model": "./empty"}}
    world.tables["models"][0] |= {"provider": "openai", "api_key_env": "UNSET_KEY"}
    world.tables["budget"] = {"dollars": 10}
    out, results = await doctor(tmp_path, world.tables)
    assert results == {"failed": {"database", "AskNews", "embedding model", "roles", "model asker"}}
    assert "set UNSET_KEY" in out and "there is no folder" in out


async def test_a_name_with_a_new_meaning_is_found_while_the_daemon_runs(world, tmp_path):
    config = load_config(write_config(tmp_path / "c.toml", world.tables))
    with open_for_writing(config.database_path, "live") as db:
        Roster(config).register(db, system_time())
        assert "in use by a running cruxd" in (await doctor(tmp_path, world.tables))[0]
        world.tables["models"][0]["max_tokens"] = 99
        out, results = await doctor(tmp_path, world.tables)
    assert results == {"failed": {"database"}} and "a name keeps its meaning" in out


async def test_a_wrong_clock_and_a_missing_webhook_are_noticed(world, tmp_path):
    async with serve(authority.Authority(lambda: system_time() + HOUR)) as url:
        world.tables["proof"] = {"authority_url": url + authority.PATH}
        world.tables["alerts"] = {"webhook_env": "UNSET_WEBHOOK"}
        out, results = await doctor(tmp_path, world.tables)
    assert results == {"warning": {"timestamp authority"}, "failed": {"alerts"}}
    assert "check this clock" in out


async def test_a_model_that_never_answers_is_given_up_on(world, tmp_path):
    world.host.add("asker", lambda _: asyncio.Event().wait())
    config = load_config(write_config(tmp_path / "c.toml", world.tables))
    findings = {each.name: each async for each in checkup(config, system_time, seconds=0.5)}
    assert findings["model asker"].detail == "it did not answer in 0.5 s"
